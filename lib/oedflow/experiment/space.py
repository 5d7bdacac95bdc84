"""What a case lets its inputs do, and the nearest sequence that obeys it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.jit import hot, inline, kernel
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.corridor import INSIDE, corridor
from oedflow.experiment.experiment import Experiment
from oedflow.formulas.definition import ModelSpec

CREST = 3.0
"""How many times its root mean square a trial signal may reach, where only power bounds it."""
_DUST = 1e-9
"""A value this close to an end of its range is that end: a pump at 1e-13 volts is off."""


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
    has_times: Mask
    sources: Integers
    """Shape (inputs, rows). The row whose value an input that `has_times` repeats here, or -1 for no dose."""
    corridors: Floats
    """Shape (inputs, 2, rows): the least and the largest value in each row."""


@dataclass(frozen=True)
class InputSpace:
    """Sequences have shape (samples, inputs), and batches of them one more axis at the end."""

    names: list[str]
    bounds: Bounds
    template: Experiment
    """The clock, what is measured, and the given inputs."""

    @classmethod
    def of(cls, model: ModelSpec, constraints: Mapping[str, InputSpec], template: Experiment) -> Self:
        """An input without constraints is given."""
        specs = {name: constraints.get(name) or InputSpec.model_construct(given=Path()) for name in model.inputs}
        clock = template.times
        sources = [
            _sources(spec.changes(template.start, clock[-1]), model.inputs[name].dose is not None, clock)
            for name, spec in specs.items()
        ]
        table = np.array(sources, dtype=np.int64).reshape(len(specs), len(template))
        return cls(list(model.inputs), bounds_of(model, specs, table), template)

    @property
    def given(self) -> Floats:
        return self.template.inputs

    @property
    def samples(self) -> int:
        return len(self.template)

    def experiment(self, inputs: Floats) -> Experiment:
        return self.template.with_inputs(inputs)

    def shortened(self, samples: int) -> Self:
        return replace(self, template=self.experiment(self.given[:samples]))

    def with_given(self, chosen: Floats) -> Floats:
        """A whole sequence, from the columns of the chosen inputs."""
        sequence = self.given.copy()
        sequence[:, self.bounds.free] = chosen
        return sequence

    def nearest(self, batch: Floats) -> Floats:
        """Admissible sequences close to these. One that is admissible stays as it is."""
        return repaired(self.bounds, batch, self.given)

    def breaches(self, sequence: Floats) -> list[str]:
        """The chosen inputs that this sequence takes outside their constraints, beyond rounding."""
        moved = np.abs(self.nearest(sequence[..., None])[..., 0] - sequence).max(axis=0)
        return [self.names[j] for j in self.bounds.free if moved[j] > 1e-3 * np.abs(self.bounds.usual[j]).max()]


def _sources(times: list[float] | None, is_dose: bool, clock: Floats) -> Integers:
    rows, chosen = np.arange(len(clock)), np.searchsorted(clock, np.array(times or []) - 1e-12 * np.abs(clock).max())
    sources = np.where(np.isin(rows, chosen), rows, -1)
    return sources if is_dose else np.maximum.accumulate(sources).clip(min=0)


def bounds_of(model: ModelSpec, constraints: Mapping[str, InputSpec], sources: Integers) -> Bounds:
    specs, rows = list(constraints.values()), np.arange(sources.shape[1])
    corridors = np.empty((len(specs), 2, len(rows)))
    for j, (name, spec) in enumerate(constraints.items()):
        shows_first = model.starts_from_inputs or model.delay(name) != 0.0
        corridors[j] = corridor(name, spec, -(-len(rows) // spec.hold), shows_first)[:, rows // spec.hold]
    levels = np.zeros((len(specs), max((len(spec.levels or [0]) for spec in specs), default=1)))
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
        np.array([spec.hold for spec in specs], dtype=np.int64),
        np.array([spec.max_step or math.inf for spec in specs]),
        levels,
        np.array([len(spec.levels or ()) for spec in specs], dtype=np.int64),
        np.array([spec.has_own_clock for spec in specs], dtype=bool),
        sources,
        corridors,
    )


def repaired(bounds: Bounds, batch: Floats, given: Floats) -> Floats:
    found = np.repeat(given[:, :, None], batch.shape[2], axis=2)
    _repair_batch(bounds, batch, found)
    return found


@kernel
def _repair_batch(bounds: Bounds, batch: Floats, found: Floats) -> None:
    samples = len(batch)
    values = np.empty(samples)
    for candidate in range(batch.shape[2]):
        for j in bounds.free:
            for t in range(samples):
                values[t] = batch[t, j, candidate]
            repair(bounds, j, values, np.int64(0), samples)
            for t in range(samples):
                found[t, j, candidate] = values[t]


@hot
def repair(bounds: Bounds, j: int, values: Floats, first: Any, last: int) -> tuple[int, int]:
    """Make input j admissible, given that it is outside [first, last). Returns the stretch now changed."""
    hold, samples, reach = bounds.hold[j], len(values), bounds.max_step[j]
    levels, low, high = bounds.levels[j, : bounds.level_counts[j]], bounds.low[j], bounds.high[j]
    dust = _DUST * (bounds.usual[j, 1] - bounds.usual[j, 0])
    first, last = (0, samples) if bounds.has_times[j] else (first, last)
    first = t = first // hold * hold
    while t < samples and (t < last or abs(values[t] - values[t - 1]) > reach):
        floor, ceiling = bounds.corridors[j, 0, t], bounds.corridors[j, 1, t]
        value = min(max(values[min(t + hold // 2, samples - 1)], floor), ceiling)
        value = floor if value - floor < dust else ceiling if ceiling - value < dust else value
        previous = values[t - 1] if t and reach < math.inf else value
        if len(levels):
            value = _nearest_level(levels, value, previous, reach if t else math.inf)
        elif abs(value - previous) > reach:
            value = min(max(previous + math.copysign(reach * INSIDE, value - previous), floor), ceiling)
        values[t] = value
        for k in range(t + 1, min(t + hold, samples)):
            values[k] = value
        t += hold
    for k in range(samples if bounds.has_times[j] else 0):
        values[k] = values[bounds.sources[j, k]] if bounds.sources[j, k] >= 0 else 0.0
    if bounds.power[j] < math.inf and _shrink_to_power(values, bounds.power[j], low, high):
        return 0, samples
    return first, min(t, samples)


@inline
def _nearest_level(levels: Floats, value: float, previous: float, reach: float) -> float:
    best, distance = previous, math.inf
    for index in range(len(levels)):
        level = levels[index]
        closer = (abs(level - value) < distance) & (abs(level - previous) * INSIDE <= reach)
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
    spare = len(values) * (power * INSIDE - anchor**2)
    if quadratic + 2 * linear <= spare:
        return False
    factor = spare / (linear + math.sqrt(linear**2 + quadratic * spare))
    for t in range(len(values)):
        values[t] = min(max(anchor + factor * (values[t] - anchor), low), high)
    return True
