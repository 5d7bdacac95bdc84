"""Refining candidates to the continuous optimum, from many starts at once and without derivatives."""

from collections.abc import Callable

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.experiment.region import Region

_OFFSETS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4])
_MAX_ROUNDS = 60


def climb(
    height: Callable[[Floats], Floats], region: Region, starts: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """The local maxima of `height` (points → values) above `starts`, and their heights.

    Each round tries nine positions along every factor, then all the best moves together. A factor's step
    follows the size of its move, until it is `tolerance` times what it was and a narrow peak is resolved.
    """

    def best_of(trials: Floats) -> tuple[Floats, Floats]:
        flat = region.project(trials.reshape(-1, inputs))
        values = np.where(region.violation(flat) <= 0, height(flat), -np.inf).reshape(trials.shape[:-1])
        return flat.reshape(trials.shape), np.where(np.isnan(values), -np.inf, values)

    inputs = starts.shape[1]
    points, heights = starts.copy(), np.empty(len(starts))
    steps = region.local_scale(starts) / 8
    enough, active = tolerance * steps, np.arange(len(starts))
    for _ in range(_MAX_ROUNDS):
        here, rows = points[active], np.arange(len(active))
        trials, values = best_of(_along_each_factor(region, here, steps[active]))
        chosen, (second, best) = values.argmax(axis=2), np.sort(values).T[-2:].mT
        with np.errstate(invalid="ignore"):
            is_sharp = (best - second > tolerance**2 * np.abs(best)) & (steps[active] > 1e-8 * enough[active])
        moves, values = trials[rows[:, None], np.arange(inputs), chosen], values.max(axis=2)
        if inputs > 1:
            together, value = best_of(moves[:, np.arange(inputs), np.arange(inputs)][:, None])
            moves, values = np.concatenate([moves, together], axis=1), np.concatenate([values, value], axis=1)
        points[active], heights[active] = moves[rows, values.argmax(axis=1)], values.max(axis=1)
        steps[active] *= np.maximum(np.abs(_OFFSETS[chosen]) / 2, 0.15)
        unsettled = np.where(region.is_continuous, (steps[active] > enough[active]) | is_sharp, chosen != 0)
        active = active[unsettled.any(axis=1)]
        if not len(active):
            break
    return points, heights


def distinct_peaks(region: Region, points: Floats, heights: Floats, count: int) -> Integers:
    """The highest points, leaving out those that are close to a higher one."""
    scales, left = region.local_scale(points), np.argsort(-heights, kind="stable")[: 50 * count]
    peaks: list[int] = []
    while len(left) and len(peaks) < count:
        peaks.append(left[0])
        reach = np.where(region.is_continuous, np.maximum(scales[left], scales[left[0]]) / 2, 0)
        left = left[(np.abs(points[left] - points[left[0]]) > reach).any(axis=1)]
    return np.array(peaks)


def _along_each_factor(region: Region, points: Floats, steps: Floats) -> Floats:
    """Shape (points, factor moved, offset, factor)."""
    inputs = points.shape[1]
    trials = np.tile(points[:, None, None], (1, inputs, len(_OFFSETS), 1))
    for i in range(inputs):
        if i in region.levels:
            positions = np.searchsorted(region.levels[i], points[:, i, None]) + _OFFSETS
            trials[:, i, :, i] = region.levels[i].take(positions, mode="clip")
        else:
            trials[:, i, :, i] += steps[:, i, None] * _OFFSETS
    return trials
