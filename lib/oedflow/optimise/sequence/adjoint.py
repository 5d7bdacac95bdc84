"""The objective's gradient by every sample of the input, at a cost that is linear in the samples.

One step of the linearised filter is differentiated by finite differences, with the samples as lanes. A costate
then carries the effect on all later samples backward in time.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.goals.objective import Objective

RELATIVE_STEP, INTEGRATED_STEP = 1e-6, 2e-3
"""An integrator's result jumps as its own steps change, so its differences must be taken wider than that."""
NUMBERS_AT_ONCE = 150_000


def gradient(objective: Objective, sequence: Floats) -> Floats:
    slopes, one = np.zeros_like(sequence), sequence[..., None]
    outcome = objective.information_filter.run(one, record=True)
    totals = outcome.information[:, 0] + objective.base
    for k, (criterion, single) in enumerate(zip(objective.criteria, objective.information_filter.singly, strict=True)):
        weight = criterion.gradient(totals[k]) / len(totals)
        _add_slopes(single, np.hstack([outcome.history[..., k], sequence]).T, weight, objective.penalty, slopes)
    if limit_filter := objective.limit_filter:
        history = limit_filter.run(one, record=True).history[..., 0]
        _add_slopes(limit_filter, np.hstack([history, sequence]).T, np.zeros_like(totals[0]), objective.penalty, slopes)
    return slopes


def _add_slopes(single: LinearisedFilter, points: Floats, weight: Floats, penalty: float, slopes: Floats) -> None:
    """Of tr(weight × information) − penalty × excess. `points` has each sample's snapshot, and below it its inputs."""
    width, rows = len(points), len(points) - slopes.shape[1]
    sizes = np.abs(points).mean(axis=1)
    steps = (INTEGRATED_STEP if single.model.spec.sample_time else RELATIVE_STEP) * np.where(sizes > 0, sizes, 1.0)
    costate, chunk = np.zeros(rows), max(8, NUMBERS_AT_ONCE // (width * (width + weight.size)))
    for last in range(len(slopes), 0, -chunk):
        span = slice(max(last - chunk, 0), last)
        moved = (points[:, None, span] + np.diag(steps, 1)[:-1, :, None]).reshape(width, -1)
        step = single.run(moved[None, rows:], moved[:rows])
        rewards = step.information.reshape(-1, weight.size) @ weight.ravel() - penalty * step.excess[0]
        after = step.snapshots.reshape(rows, 1 + width, -1)
        _pull_back(after, rewards.reshape(1 + width, -1), steps, costate, slopes[span])


@kernel
def _pull_back(after: Floats, rewards: Floats, steps: Floats, costate: Floats, slopes: Floats) -> None:
    """Index 0 of `after` and `rewards` is the step itself, and index 1 + i the step with coordinate i moved."""
    rows, effects = len(costate), np.empty(len(steps))
    for t in range(len(slopes) - 1, -1, -1):
        for i in range(len(steps)):
            change = rewards[1 + i, t] - rewards[0, t]
            for row in range(rows):
                change += costate[row] * (after[row, 1 + i, t] - after[row, 0, t])
            effects[i] = change / steps[i] if np.isfinite(change) else 0.0
        for row in range(rows):
            costate[row] = effects[row]
        for j in range(slopes.shape[1]):
            slopes[t, j] += effects[rows + j]
