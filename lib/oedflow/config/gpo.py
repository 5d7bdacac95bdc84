"""The settings of Gaussian process optimisation over an input family."""

from typing import Literal

from oedflow.config.base import Count, Section


class GpoSearch(Section):
    method: Literal["gpo"]
    family: Literal["markov", "ar"] = "markov"
    order: Count = 1
    iterations: Count = 500
