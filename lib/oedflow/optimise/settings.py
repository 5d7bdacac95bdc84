"""A case's `search`: how the input of a dynamic experiment is found."""

from typing import Annotated, Literal

from pydantic import Field

from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.schema import Positive, Section, one_of


class SequenceSearch(Section):
    method: Literal["sequence"] = "sequence"
    effort: Annotated[Positive, Field(le=1000)] = 1.0
    """How long the search runs, relative to the default."""


Search = Annotated[SequenceSearch | GpoSearch, one_of(SequenceSearch, GpoSearch)]
