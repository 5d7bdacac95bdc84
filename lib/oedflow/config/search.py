"""A case's `search`: how the input of a dynamic experiment is found."""

from typing import Annotated, Literal

from pydantic import Field

from oedflow.config.base import Positive, Section, one_of
from oedflow.config.gpo import GpoSearch


class SequenceSearch(Section):
    method: Literal["sequence"] = "sequence"
    effort: Annotated[Positive, Field(le=1000)] = 1.0
    """How long the search runs, relative to the default."""


Search = Annotated[SequenceSearch | GpoSearch, one_of(SequenceSearch, GpoSearch)]
