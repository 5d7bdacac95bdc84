"""A case's `inputs`: what each input is allowed to do."""

from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from oedflow.experiment.sampling import SLACK, ticks
from oedflow.schema import Count, File, Interval, Misplaced, Number, Positive, Section

_EXCLUDED = {
    "constant": {"at", "every", "hold", "max_step", "power", "first", "last"},
    "at": {"every", "hold", "power"},
    "every": {"hold"},
}


class InputSpec(Section):
    levels: list[Number] | None = Field(default=None, min_length=1, max_length=1000)
    range: Interval | None = None
    power: Positive | None = None
    hold: Count = 1
    max_step: Positive | None = None
    constant: bool = False
    at: list[Number] | None = Field(default=None, min_length=1, max_length=100_000)
    every: Positive | None = None
    first: Number | None = None
    last: Number | None = None
    given: File | None = None

    @property
    def has_own_clock(self) -> bool:
        return bool(self.constant or self.at or self.every)

    @property
    def has_memory(self) -> bool:
        """Whether its values constrain one another, or depend on their place."""
        return any(each is not None for each in (self.max_step, self.power, self.first, self.last))

    def changes(self, start: float, end: float) -> list[float] | None:
        """If it has a clock of its own: the times of its doses, or at which it may change."""
        if self.every:
            return ticks(start, max(start, end - 1000 * SLACK * self.every), self.every)
        return [start] if self.constant else self.at

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.given is not None:
            if others := self.model_fields_set - {"given"}:
                raise Misplaced("a given input is not chosen, so this does not apply. Remove it", min(others))
            return self
        for key, excluded in _EXCLUDED.items():
            if getattr(self, key) and (others := self.model_fields_set & excluded):
                raise Misplaced(f"it cannot be combined with '{key}'. Keep one of the two", min(others))
        if self.levels is not None:
            self._check_levels(sorted(self.levels))
        elif self.range is None and self.power is None:
            raise ValueError("say what the input may do: give 'levels', 'range', 'power' or 'given'")
        elif self.power is not None:
            self._check_power(self.power, min(max(0.0, self.range[0]), self.range[1]) if self.range else 0.0)
        return self

    def _check_power(self, power: float, nearest_zero: float) -> None:
        if power <= nearest_zero**2:
            raise Misplaced(f"every input in the range has power {nearest_zero**2:g} or more. Raise it", "power")
        for key in ("first", "last"):
            if getattr(self, key) not in (None, nearest_zero):
                raise Misplaced(f"beside 'power' it can only be {nearest_zero:g}. Change it, or remove one", key)

    def _check_levels(self, levels: list[float]) -> None:
        if others := [key for key in ("range", "power") if getattr(self, key) is not None]:
            raise Misplaced("it cannot be combined with 'levels'. Keep one of the two", others[0])
        gaps = [high - low for low, high in pairwise(levels)]
        if 0 in gaps:
            raise Misplaced("a level is listed twice. List each once", "levels")
        if self.max_step is not None and gaps and self.max_step < max(gaps) * (1 - 1e-12):
            raise Misplaced(f"neighbouring levels are up to {max(gaps):g} apart. Raise it to that", "max_step")
