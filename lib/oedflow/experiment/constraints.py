"""A case's `inputs`: what each input is allowed to do."""

from itertools import pairwise
from typing import Self

from pydantic import Field, model_validator

from oedflow.schema import Count, File, Interval, Misplaced, Number, Positive, Section


class InputSpec(Section):
    levels: list[Number] | None = Field(default=None, min_length=1, max_length=1000)
    range: Interval | None = None
    power: Positive | None = None
    hold: Count = 1
    max_step: Positive | None = None
    at: list[Number] | None = Field(default=None, min_length=1, max_length=100_000)
    given: File | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.given is not None:
            if others := self.model_fields_set - {"given"}:
                raise Misplaced("a given input is not chosen, so this does not apply. Remove it", min(others))
        elif self.at and (others := self.model_fields_set & {"hold", "max_step", "power"}):
            raise Misplaced("it cannot be combined with 'at'. Keep one of the two", min(others))
        elif self.levels is not None:
            self._check_levels(sorted(self.levels))
        elif self.range is None and self.power is None:
            raise ValueError("say what the input may do: give 'levels', 'range', 'power' or 'given'")
        elif self.range is not None and self.power is not None:
            least = min(max(0.0, self.range[0]), self.range[1]) ** 2
            if self.power <= least:
                raise Misplaced(f"every input in the range has power {least:g} or more. Raise it", "power")
        return self

    def _check_levels(self, levels: list[float]) -> None:
        if others := [key for key in ("range", "power") if getattr(self, key) is not None]:
            raise Misplaced("it cannot be combined with 'levels'. Keep one of the two", others[0])
        gaps = [high - low for low, high in pairwise(levels)]
        if 0 in gaps:
            raise Misplaced("a level is listed twice. List each once", "levels")
        if self.max_step is not None and gaps and self.max_step < max(gaps) * (1 - 1e-12):
            raise Misplaced(f"neighbouring levels are up to {max(gaps):g} apart. Raise it to that", "max_step")
