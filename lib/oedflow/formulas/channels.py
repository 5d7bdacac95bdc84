"""The numbers by which a schedule drives a model through one step. They follow the states in a frame.

A transition always covers one unit of pseudo-time, with the rates multiplied by the step's length. So a lane has its
own length, a length that depends on a dead time is differentiated like any formula, and a dose is a step of no length
whose only rate is the amount.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from oedflow.formulas.definition import TIME, ModelSpec
from oedflow.formulas.syntax import Tree

DURATION = "(duration)"
"""The step's length, less any shifts. In discrete time it is 1, or 0 for a step that only gives a dose or measures."""
KICK = "(kick)"
"""The factor on the states' noise, which arrives at the step's end."""
ELAPSED = "(elapsed)"
"""The share of the step gone by. Only the integrator changes it from 0."""


def slope(name: str) -> str:
    return f"(slope of {name})"


def level(output: str) -> str:
    """The sd of an output that states no noise."""
    return f"(noise of {output})"


def starts_after(shift: int) -> str:
    """1 if the step starts at an event that this shift postpones."""
    return f"(start {shift})"


def ends_after(shift: int) -> str:
    return f"(end {shift})"


@dataclass(frozen=True)
class Channels:
    spec: ModelSpec

    @cached_property
    def driven(self) -> list[str]:
        """Those that depend on the inputs' values. A dose's is the amount that the step gives, or is infusing."""
        return [*self.spec.input_names, *(slope(name) for name in self.spec.ramps if name in self.spec.inputs)]

    @cached_property
    def names(self) -> list[str]:
        spec = self.spec
        if not spec.states:
            return self.driven
        return [
            *self.driven,
            DURATION,
            *[KICK] * (spec.is_continuous and spec.has_process_noise),
            *[TIME] * spec.uses_clock,
            *[ELAPSED] * bool(spec.ramps),
            *self.of_shifts,
            *map(level, spec.unknown_noises),
        ]

    @cached_property
    def of_shifts(self) -> list[str]:
        return [name(shift) for shift in range(len(self.spec.shifts)) for name in (starts_after, ends_after)]

    def row(self, name: str) -> int:
        """In a frame, or -1 if the model needs no such channel."""
        return len(self.spec.states) + self.names.index(name) if name in self.names else -1

    @cached_property
    def length(self) -> Tree:
        return ("+", DURATION, self._shifted(ends_after), ("*", -1.0, self._shifted(starts_after)))

    def ramps(self, within_step: bool) -> dict[str, Tree]:
        """The clock and each interpolated input, at the step's start or within it."""
        offset = ("+", self._shifted(starts_after), ("*", self.length, ELAPSED if within_step else 0.0))

        def value(name: str) -> Tree:
            if name not in self.spec.inputs:
                return ("+", name, offset)
            return ("+", name, ("*", slope(name), ("+", offset, ("*", -1.0, self.spec.delay(name)))))

        return {name: value(name) for name in self.spec.ramps}

    def _shifted(self, weight: Callable[[int], str]) -> Tree:
        return ("+", 0.0, *(("*", weight(k), shift) for k, shift in enumerate(self.spec.shifts)))
