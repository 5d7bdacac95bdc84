"""The parts of a model as they are written: a parameter, a table, an input, a state and an output."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from oedflow.schema import Bounds, Formula, Misplaced, Name, Number, Positive, Section, as_list

_LAWS = {"mean": "noise", "counts": None, "probability": "trials", "median": "log_noise"}
"""The key that names each observation law, and the key that goes with it."""
MOST_VARIATION = 3
MOST_CORRELATED = 0.999
LEAST_MEDIAN = 1e-300
"""It lets a log-normal output be 0 where it is not measured, as before a dose is absorbed."""


class _Valued(Section):
    """A number alone stands for its `value`."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, content: Any) -> Any:
        return content if isinstance(content, dict | cls) else {"value": content}


class Variation(_Valued):
    value: Positive
    """The sd of the parameter's logarithm, or with a normal law that of the parameter."""
    law: Literal["log-normal", "normal"] = "log-normal"
    known: bool = False
    sd: Annotated[Number, Field(ge=0)] | None = None
    correlation: dict[Name, Annotated[Number, Field(ge=-MOST_CORRELATED, le=MOST_CORRELATED)]] = {}

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if self.known and self.sd:
            raise Misplaced("a variation that is known has no doubt. Remove one of the two", "sd")
        if self.law == "log-normal" and self.value > MOST_VARIATION:
            raise ValueError(f"it is the sd of a logarithm, up to {MOST_VARIATION}. For 30%, write 0.3")
        return self


class Parameter(_Valued):
    value: Number
    bounds: Bounds = (-math.inf, math.inf)
    sd: Annotated[Number, Field(ge=0)] | None = None
    """Without it the value is a guess, which may be a little off. With 0 it is exact for the purposes of design."""
    per: Literal["experiment"] | None = None
    variation: Variation | None = None

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if not self.bounds[0] <= self.value <= self.bounds[1]:
            raise Misplaced(f"{self.value:g} is outside the bounds. Change it, or widen them", "value")
        if self.variation and self.variation.law == "log-normal" and self.value == 0:
            raise Misplaced("a value of 0 cannot vary by a factor. Give the variation 'law: normal'", "variation")
        return self


class Lookup(Section):
    """A function of one argument: linear between the points, and constant beyond them."""

    x: list[Number] = Field(min_length=2, max_length=1000)
    y: list[Number]

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x)} values and y has {len(self.y)}. Give one y for each x")
        if any(left >= right for left, right in pairwise(self.x)):
            raise Misplaced("the values must increase. Sort the points by x", "x")
        return self


class Input(Section):
    dose: Name | None = None
    duration: Formula | None = None
    fraction: Formula | None = None
    delay: Formula | None = None
    between: Literal["held", "linear"] = "held"
    levels: list[str] | None = Field(default=None, min_length=1, max_length=1000)
    """Of a categorical factor, whose value is the level's position."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.dose is None and (unused := self.model_fields_set & {"duration", "fraction"}):
            raise Misplaced("only a dose has this. Add 'dose: STATE', or remove it", min(unused))
        if self.between == "linear" and (self.dose or self.levels):
            raise Misplaced("a dose or a level cannot be interpolated. Remove it", "between")
        if self.levels and (self.dose or len({level.casefold() for level in self.levels}) < len(self.levels)):
            raise Misplaced("list each level once, and give a dose none", "levels")
        return self


def by_name(inputs: Any) -> Any:
    """A list holds names, or mappings from a name to its properties."""
    if not isinstance(entries := as_list(inputs), list):
        return entries
    mappings = [entry if isinstance(entry, dict) else {str(entry): {}} for entry in entries]
    pairs = [*mapping.items() for mapping in mappings]
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a name is listed twice. List each once")
    return dict(pairs)


class State(Section):
    next: Formula | None = None
    rate: Formula | None = None
    noise: Formula = "0"
    initial: Formula = "0"
    initial_sd: Formula = "0"

    @model_validator(mode="after")
    def _check_dynamics(self) -> Self:
        if (self.next is None) == (self.rate is None):
            raise ValueError("give either 'next' (discrete time) or 'rate' (continuous time)")
        return self


class Output(Section):
    mean: Formula | None = None
    noise: Formula | None = None
    counts: Formula | None = None
    probability: Formula | None = None
    trials: Formula | None = None
    median: Formula | None = None
    log_noise: Formula | None = None
    loq: Number | None = None
    """The limit of quantification."""

    @property
    def is_count(self) -> bool:
        return self.counts is not None or self.probability is not None

    @property
    def centre(self) -> str:
        """The formula of its mean, on the scale of logarithms if it is log-normal."""
        if self.median:
            return f"log(({self.median}) + {LEAST_MEDIAN})"
        return f"({self.trials})*({self.probability})" if self.probability else self.mean or self.counts or ""

    @property
    def spread(self) -> str | None:
        return self.noise or self.log_noise

    def with_spread(self, text: str) -> Output:
        return Output.model_validate(
            self.model_dump(exclude_unset=True) | {"log_noise" if self.median else "noise": text}
        )

    @model_validator(mode="after")
    def _check_law(self) -> Self:
        given = {key for key, text in self if isinstance(text, str)}
        if len(laws := given & _LAWS.keys()) != 1:
            raise ValueError(
                "give either 'mean' (Gaussian noise), 'counts' (Poisson), 'probability' (binomial) "
                "or 'median' (log-normal)"
            )
        law = laws.pop()
        for key in sorted(given - {law, _LAWS[law]}):
            own = f"'{law}' goes with '{_LAWS[law]}'" if _LAWS[law] else "counts have Poisson noise already"
            (other,) = (name for name, companion in _LAWS.items() if companion == key)
            raise Misplaced(f"{own}. Remove this key, or write '{other}' in place of '{law}'", key)
        if self.loq is not None and (self.is_count or (self.median and self.loq <= 0)):
            raise Misplaced("a count has none, and that of a log-normal output is above 0. Remove it", "loq")
        if law == "probability" and self.trials is None:
            raise Misplaced("a binomial count needs it. Give a number, or the input that holds it", "trials")
        return self
