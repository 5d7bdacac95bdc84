"""The inputs that may take any value, as numbers in the unit cube.

Each number places a value between the least and the largest that it may have after the one before. So a range and a
`max_step` hold at every point of the cube, and a ramp at full speed lies on its faces.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.experiment.corridor import INSIDE
from oedflow.experiment.space import InputSpace

_WIDEST = 10.0
"""In root mean squares, where only power bounds an input."""


def continuous_inputs(space: InputSpace) -> list[int]:
    bounds = space.bounds
    return [j for j in bounds.free.tolist() if not bounds.level_counts[j] and bounds.usual[j, 1] > bounds.usual[j, 0]]


class UnitCube:
    """About a sequence, whose other inputs stay."""

    def __init__(self, space: InputSpace, sequence: Floats) -> None:
        bounds, rows, self._sequence = space.bounds, np.arange(space.samples), sequence
        self._owners = np.full(sequence.shape, -1)
        """For each entry of the sequence, the value that it repeats."""
        ends, reaches = [np.empty((2, 0))], list[float]()
        for j in continuous_inputs(space):
            sources = bounds.sources[j, : len(rows)] if bounds.has_times[j] else rows - rows % bounds.hold[j]
            firsts = np.unique(sources[sources >= 0])
            self._owners[:, j] = np.where(sources >= 0, len(reaches) + np.searchsorted(firsts, sources), -1)
            widest = _WIDEST * math.sqrt(bounds.power[j])
            ends.append(bounds.corridors[j][:, firsts].clip(-widest, widest))
            reaches += [math.inf, *[INSIDE * bounds.max_step[j]] * (len(firsts) - 1)][: len(firsts)]
        self._ends, self._reaches, self._is_moved = np.hstack(ends), np.array(reaches), self._owners >= 0
        values = np.zeros(len(reaches))
        values[self._owners[self._is_moved]] = sequence[self._is_moved]
        before = np.roll(values, 1)
        low, high = np.maximum(self._ends[0], before - reaches), np.minimum(self._ends[1], before + reaches)
        self.start = np.divide(values - low, high - low, out=np.zeros_like(values), where=high > low).clip(0, 1)

    def sequence(self, point: Floats) -> tuple[Floats, Floats]:
        """With each value's derivatives by its own number, and by the value before it."""
        found, sequence = np.empty((3, len(point))), self._sequence.copy()
        _unfold(point, self._ends, self._reaches, found)
        sequence[self._is_moved] = found[0, self._owners[self._is_moved]]
        return sequence, found[1:]

    def pull_back(self, slopes: Floats, derivatives: Floats) -> Floats:
        """From a gradient by the sequence to that by the point."""
        found = np.bincount(self._owners[self._is_moved], slopes[self._is_moved], derivatives.shape[1])
        if derivatives[1].any():
            _carry_back(derivatives[1], found)
        return np.asarray(found * derivatives[0])


@kernel
def _unfold(point: Floats, ends: Floats, reaches: Floats, found: Floats) -> None:
    before = 0.0
    for k in range(len(point)):
        low, high = max(ends[0, k], before - reaches[k]), min(ends[1, k], before + reaches[k])
        found[0, k] = before = low + point[k] * (high - low)
        found[1, k] = high - low
        found[2, k] = (1 - point[k]) * (low > ends[0, k]) + point[k] * (high < ends[1, k])


@kernel
def _carry_back(shares: Floats, slopes: Floats) -> None:
    for k in range(len(slopes) - 1, 0, -1):
        slopes[k - 1] += shares[k] * slopes[k]
