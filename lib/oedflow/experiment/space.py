"""What a case lets its inputs do, and the nearest sequence that obeys it."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.jit import hot, inline, kernel
from oedflow.errors import UserError
from oedflow.experiment.constraints import InputSpec
from oedflow.io.config.root import Job
from oedflow.io.tables.table import read_table

CREST = 3.0
"""How many times its root mean square a trial signal may reach, where only power bounds it."""
_DUST = 1e-9
"""A value this close to an end of its range is that end: a pump at 1e-13 volts is off."""
_INSIDE = 1 - 1e-12
"""Keeps a step or a power inside its bound whatever the rounding."""


class Bounds(NamedTuple):
    """One entry for each input. A bound that is not set is infinite."""

    free: Integers
    """The indices of the inputs that are chosen, not given."""
    low: Floats
    high: Floats
    usual: Floats
    """Shape (inputs, 2): a finite range from which trial values are drawn."""
    power: Floats
    hold: Integers
    max_step: Floats
    levels: Floats
    """Shape (inputs, most levels), ascending."""
    level_counts: Integers
    """0 for an input without levels."""


@dataclass(frozen=True)
class InputSpace:
    """Sequences have shape (samples, inputs), and batches of them one more axis at the end."""

    names: list[str]
    bounds: Bounds
    given: Floats
    """A sequence with the given inputs filled in."""

    @classmethod
    def of(cls, job: Job, like: Floats | None = None) -> Self:
        """With `like`, the length and the given inputs are that sequence's."""
        names, samples = job.model.inputs, job.case.samples
        specs = [job.case.inputs[name] for name in names]
        if like is not None:
            return cls(names, _bounds(specs), like)
        given = np.zeros((samples, len(names)))
        for column, (name, spec) in enumerate(zip(names, specs, strict=True)):
            if spec.given is not None:
                values = read_table(spec.given, [name], sample_time=job.model.sample_time).inputs[:samples, 0]
                if len(values) < samples:
                    raise UserError(
                        f"{spec.given}: it has {len(values)} rows of '{name}', and the case has {samples} "
                        "samples. Add rows, or lower 'samples'."
                    )
                given[:, column] = values
        return cls(names, _bounds(specs), given)

    @property
    def samples(self) -> int:
        return len(self.given)

    def shortened(self, samples: int) -> Self:
        return replace(self, given=self.given[:samples])

    def with_given(self, chosen: Floats) -> Floats:
        """A whole sequence, from the columns of the chosen inputs."""
        sequence = self.given.copy()
        sequence[:, self.bounds.free] = chosen
        return sequence

    def nearest(self, batch: Floats) -> Floats:
        """Admissible sequences close to these. One that is admissible stays as it is."""
        repaired = np.repeat(self.given[:, :, None], batch.shape[2], axis=2)
        _repair_batch(self.bounds, batch, repaired)
        return repaired

    def breaches(self, sequence: Floats) -> list[str]:
        """The chosen inputs that this sequence takes outside their constraints, beyond rounding."""
        moved = np.abs(self.nearest(sequence[..., None])[..., 0] - sequence).max(axis=0)
        return [self.names[j] for j in self.bounds.free if moved[j] > 1e-3 * np.abs(self.bounds.usual[j]).max()]


def _bounds(specs: list[InputSpec]) -> Bounds:
    levels = np.zeros((len(specs), max(len(spec.levels or [0]) for spec in specs)))
    ends, usual = np.full((len(specs), 2), [-math.inf, math.inf]), np.zeros((len(specs), 2))
    for j, spec in enumerate(specs):
        if spec.levels is not None:
            levels[j, : len(spec.levels)] = sorted(spec.levels)
            ends[j] = min(spec.levels), max(spec.levels)
        elif spec.range is not None:
            ends[j] = spec.range
        if spec.given is None:
            usual[j] = np.clip(np.array([-1, 1]) * CREST * math.sqrt(spec.power or math.inf), *ends[j])
    return Bounds(
        np.flatnonzero([spec.given is None for spec in specs]),
        ends[:, 0].copy(),
        ends[:, 1].copy(),
        usual,
        np.array([spec.power or math.inf for spec in specs]),
        np.array([spec.hold for spec in specs]),
        np.array([spec.max_step or math.inf for spec in specs]),
        levels,
        np.array([len(spec.levels or ()) for spec in specs]),
    )


@kernel
def _repair_batch(bounds: Bounds, batch: Floats, repaired: Floats) -> None:
    samples = len(batch)
    values = np.empty(samples)
    for candidate in range(batch.shape[2]):
        for j in bounds.free:
            for t in range(samples):
                values[t] = batch[t, j, candidate]
            repair(bounds, j, values, np.int64(0), samples)
            for t in range(samples):
                repaired[t, j, candidate] = values[t]


@hot
def repair(bounds: Bounds, j: int, values: Floats, first: Any, last: int) -> tuple[int, int]:
    """Make input j admissible, given that it is outside [first, last). Returns the stretch now changed."""
    hold, samples, reach = bounds.hold[j], len(values), bounds.max_step[j]
    levels, low, high = bounds.levels[j, : bounds.level_counts[j]], bounds.low[j], bounds.high[j]
    dust = _DUST * (bounds.usual[j, 1] - bounds.usual[j, 0])
    first = t = first // hold * hold
    while t < samples and (t < last or abs(values[t] - values[t - 1]) > reach):
        value = min(max(values[min(t + hold // 2, samples - 1)], low), high)
        value = low if value - low < dust else high if high - value < dust else value
        previous = values[t - 1] if t and reach < math.inf else value
        if len(levels):
            value = _nearest_level(levels, value, previous, reach if t else math.inf)
        elif abs(value - previous) > reach:
            value = previous + math.copysign(reach * _INSIDE, value - previous)
        values[t] = value
        for k in range(t + 1, min(t + hold, samples)):
            values[k] = value
        t += hold
    if bounds.power[j] < math.inf and _shrink_to_power(values, bounds.power[j], low, high):
        return 0, samples
    return first, min(t, samples)


@inline
def _nearest_level(levels: Floats, value: float, previous: float, reach: float) -> float:
    best, distance = previous, math.inf
    for index in range(len(levels)):
        level = levels[index]
        closer = (abs(level - value) < distance) & (abs(level - previous) * _INSIDE <= reach)
        best, distance = (level, abs(level - value)) if closer else (best, distance)
    return best


@hot
def _shrink_to_power(values: Floats, power: float, low: float, high: float) -> bool:
    """Scale towards the admissible value nearest zero, which keeps every other constraint."""
    anchor = min(max(0.0, low), high)
    linear = quadratic = 0.0
    for t in range(len(values)):
        linear += anchor * (values[t] - anchor)
        quadratic += (values[t] - anchor) ** 2
    spare = len(values) * (power * _INSIDE - anchor**2)
    if quadratic + 2 * linear <= spare:
        return False
    factor = spare / (linear + math.sqrt(linear**2 + quadratic * spare))
    for t in range(len(values)):
        values[t] = min(max(anchor + factor * (values[t] - anchor), low), high)
    return True
