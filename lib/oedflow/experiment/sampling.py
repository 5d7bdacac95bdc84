"""A case's `times`: when to measure, as a list or as times to be chosen, for all outputs or for each."""

import math
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from oedflow.schema import Count, Interval, Misplaced, Name, Number, Positive, Section

MAX_SAMPLES = 100_000
MAX_CHOSEN = 1000
MAX_TICKS = 10_000
"""Candidate times on a clock."""
SLACK = 1e-9
"""The share of a gap or a tick by which rounding may fall short of it."""


def ticks(first: float, last: float, every: float) -> list[float]:
    """With 15 digits, as in a table, so that the third tick of 0.1 is 0.3."""
    return [float(f"{first + k * every:.15g}") for k in range(1 + math.floor((last - first) / every + SLACK))]


def _as_windows(ends: Any) -> Any:
    return ends if isinstance(ends, list) and ends and isinstance(ends[0], list | tuple) else [ends]


class TimesSpec(Section):
    count: Annotated[Count, Field(le=MAX_CHOSEN)] | None = None
    range: Annotated[list[Interval], BeforeValidator(_as_windows), Field(max_length=1000)]
    gap: Annotated[Number, Field(ge=0)] = 0.0
    every: Positive | None = None
    outputs: Count | None = None
    """How many of the outputs are measured at each time. By default, all."""

    @property
    def size(self) -> int:
        return self.count or sum(1 + int((high - low) / (self.every or 1.0)) for low, high in self.range)

    def windows(self, is_continuous: bool) -> list[tuple[float, float]]:
        """Where a time may lie. A tick of a clock is a window of no width."""
        if not (every := self.every or float(not is_continuous)):
            return self.range
        return [(tick, tick) for low, high in self.range for tick in ticks(low, high, every)]

    def check_room(self, is_continuous: bool) -> None:
        if not is_continuous and not all(
            time.is_integer() for time in (*(a for a, _ in self.range), self.every or 1.0)
        ):
            raise Misplaced("in discrete time these count samples. Give whole numbers", "range")
        every, most = self.every or float(not is_continuous), MAX_TICKS if self.count else MAX_SAMPLES
        if every and sum(high - low for low, high in self.range) / every > most:
            raise Misplaced(f"its clock has over {most:,} ticks. Lengthen 'every', or shorten this", "range")
        room, free = 0, -math.inf
        for low, high in self.windows(is_continuous) if self.gap and self.count else ():
            fitting = 1 + math.floor((high - max(low, free)) / self.gap + SLACK)
            if fitting > 0:
                room, free = room + fitting, max(low, free) + fitting * self.gap
        if self.gap and self.count and room < self.count:
            raise Misplaced(
                f"only {room} times fit in the range at this distance, and the count is {self.count}. Lower one", "gap"
            )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(before[1] >= after[0] for before, after in pairwise(self.range)):
            raise Misplaced("the windows must follow one another. Sort them, and join those that meet", "range")
        if self.count is None and self.every is None:
            raise ValueError("give 'count' to have the times chosen, or 'every' for a regular clock")
        if self.count is None and (unused := self.model_fields_set & {"gap", "outputs"}):
            raise Misplaced("it applies only to times that are chosen. Add 'count', or remove it", min(unused))
        return self


def _is_spec(content: Any) -> bool:
    """An output may be named `count` too, but its times are a list or a mapping."""
    if not isinstance(content, dict):
        return isinstance(content, TimesSpec)
    has_scalar = not all(isinstance(value, list | dict) for value in content.values())
    return content.keys() == {"range"} or (has_scalar and not content.keys().isdisjoint(TimesSpec.model_fields))


def _entry(content: Any) -> Any:
    is_spec = isinstance(content, dict | TimesSpec)
    return TimesSpec.model_validate(content) if is_spec else _adapter("number").validate_python(content)


def _as_entries(content: Any) -> Any:
    return [_entry(content)] if isinstance(content, str | int | float | dict | TimesSpec) else content


type Entries = list[float | TimesSpec]
_Entries = Annotated[
    list[Annotated[Any, BeforeValidator(_entry)]],
    BeforeValidator(_as_entries),
    Field(min_length=1, max_length=MAX_SAMPLES),
]


@cache
def _adapter(kind: str) -> TypeAdapter[Any]:
    by_output = Annotated[dict[Name, _Entries], Field(min_length=1)]
    return TypeAdapter({"number": Number, "shared": _Entries, "by output": by_output}[kind])


def _times(content: Any) -> Any:
    is_by_output = isinstance(content, dict) and not _is_spec(content)
    return _adapter("by output" if is_by_output else "shared").validate_python(content)


Times = Annotated[Entries | dict[str, Entries], BeforeValidator(_times)]
