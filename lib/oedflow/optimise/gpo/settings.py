"""The settings of Gaussian process optimisation over an input family."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.cycles import MAX_CYCLES, prime_cycles
from oedflow.schema import Count, Misplaced, Number, Section

MAX_ORDER = 50
MAX_ITERATIONS = 100_000
_STARTS = 20


class GpoSearch(Section):
    method: Literal["gpo"]
    family: Literal["markov", "ar"] = "markov"
    order: Annotated[Count, Field(le=MAX_ORDER)] = 1
    iterations: Annotated[Count, Field(ge=2, le=MAX_ITERATIONS)] = 500
    """How many inputs are scored, the random starts included."""
    starts: Count | None = None
    xi: Number = 0.01
    """The improvement that counts as none, in units of the criterion."""
    jitter: Annotated[Number, Field(ge=0, le=1)] = 0.01

    @property
    def random_starts(self) -> int:
        return self.starts or min(_STARTS, self.iterations // 2)

    @model_validator(mode="after")
    def _check_starts(self) -> Self:
        if self.random_starts >= self.iterations:
            raise Misplaced("the starts are part of the iterations. Use fewer, or more iterations", "starts")
        return self

    def check_against(self, inputs: Mapping[str, InputSpec], samples: int) -> None:
        """Refuse what the family cannot obey. The keys of a fault start at the case."""
        chosen = {name: entry for name, entry in inputs.items() if entry.given is None}
        for name, entry in chosen.items():
            if entry.max_step is not None or entry.at:
                raise Misplaced(
                    "a random input cannot obey it. Remove it, or use 'search: {method: sequence}'",
                    *("inputs", name, "at" if entry.at else "max_step"),
                )
            if self.family == "markov" and entry.levels is None:
                raise Misplaced("the markov family needs 'levels'. Give them, or use 'family: ar'", "inputs", name)
            if self.family == "ar" and entry.levels is not None:
                raise Misplaced(
                    "the ar family needs 'power' or 'range'. Give one, or use 'family: markov'",
                    *("inputs", name, "levels"),
                )
            if self.order > math.ceil(samples / entry.hold):
                raise Misplaced(f"'{name}' takes fewer values in the whole run. Lower it", "search", "order")
        if self.family == "markov":
            self._check_cycles(chosen)

    def _check_cycles(self, inputs: Mapping[str, InputSpec]) -> None:
        for names in in_step(inputs):
            letters = math.prod(len(inputs[name].levels or ()) for name in names)
            if prime_cycles(letters, self.order) is None:
                raise Misplaced(
                    f"on {letters} levels, this order has over {MAX_CYCLES} extreme points. "
                    "Use a lower order, fewer levels, or 'search: {method: sequence}'",
                    *("search", "order"),
                )


def in_step(inputs: Mapping[str, InputSpec]) -> list[list[str]]:
    """The inputs, grouped by their `hold`. A group is one Markov chain, so its inputs can move together."""
    groups: dict[int, list[str]] = {}
    for name, entry in inputs.items():
        groups.setdefault(entry.hold, []).append(name)
    return list(groups.values())
