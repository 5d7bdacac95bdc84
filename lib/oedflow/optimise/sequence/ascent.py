"""Gradient ascent on inputs that may take any value.

Each iteration tries many mixes of the gradient and the last step at once, and keeps the best admissible one.
That is the method of conjugate gradients with its two coefficients searched, so it needs no smoothness.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.space import InputSpace
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.adjoint import gradient

_MIXES = np.reshape(np.meshgrid(2.0 ** np.arange(-8, 8), [0.0, 0.6, 1.0, 1.8]), (2, -1))
_FEW_MIXES = np.reshape(np.meshgrid(4.0 ** np.arange(-4, 4), [0.0, 1.0]), (2, -1))
"""Strides and momenta. Each costs a run for every parameter vector, so with many vectors fewer are tried."""
_LEAST_GAIN = 2e-6
_PATIENCE = 4


def ascend(objective: Objective, start: Floats, iterations: int) -> Floats:
    space = objective.space
    current, score, momentum = start, objective.score(start), np.zeros_like(start)
    stride, idle = 0.05, 0
    strides, momenta = _MIXES if len(objective.thetas) == 1 else _FEW_MIXES
    for _ in range(iterations if has_continuous_input(space) and np.isfinite(score) else 0):
        direction = _direction(space, current, gradient(objective, current))
        batch = space.nearest(
            current[..., None] + direction[..., None] * stride * strides + momentum[..., None] * momenta
        )
        scores = objective.scores(batch)
        best = scores.argmax()
        idle = 0 if scores[best] > score + _LEAST_GAIN else idle + 1
        if idle == _PATIENCE or not scores[best] > score:
            break
        current, score, momentum = batch[..., best].copy(), scores[best], batch[..., best] - current
        stride = min(stride * strides[best], 1.0)
    return current


def has_continuous_input(space: InputSpace) -> bool:
    return not space.bounds.level_counts[space.bounds.free].all()


def _direction(space: InputSpace, current: Floats, slopes: Floats) -> Floats:
    """The part of the gradient that the constraints allow, with a largest move of one whole range."""
    bounds, direction = space.bounds, np.zeros_like(slopes)
    widths = np.ptp(bounds.usual, axis=1)
    for j in bounds.free[bounds.level_counts[bounds.free] == 0]:
        values = current[:, j]
        # Values that are held, or tied by the largest step, can only move together.
        tied = (np.arange(1, len(values)) % bounds.hold[j] > 0) | _pressed(values, slopes[:, j], bounds.max_step[j])
        sources = bounds.sources[j, : len(values)]
        groups = np.r_[0, np.cumsum(np.diff(sources) != 0 if bounds.has_times[j] else ~tied)]
        slope = (np.bincount(groups, slopes[:, j]) / np.bincount(groups))[groups] * (
            (sources >= 0) | ~bounds.has_times[j]
        )
        blocked = np.where(slope > 0, values >= bounds.high[j], values <= bounds.low[j])
        slope[np.bincount(groups, blocked)[groups] > 0] = 0
        outward = slope @ values
        if outward > 0 and np.mean(values**2) > 0.999999 * bounds.power[j]:
            slope -= values * outward / (values @ values)
        direction[:, j] = slope * widths[j]
    return np.asarray(direction * widths / max(np.abs(direction).max(), np.finfo(float).tiny))


def _pressed(values: Floats, slopes: Floats, max_step: float) -> np.ndarray:
    """Which steps are at their bound, with the gradient pulling them further apart."""
    steps = np.diff(values)
    return np.asarray((np.abs(steps) > 0.999999 * max_step) & (steps * np.diff(slopes) > 0))
