"""A case's `next`: how the next runs of a regression experiment are chosen."""

from typing import Literal

from oedflow.config.base import Count, Positive, Section


class NextRun(Section):
    rule: Literal["bayes", "conditional", "robust", "L", "D"] = "bayes"
    runs: Count = 1
    variance: Positive | None = None
    length: Positive | None = None
