"""The objective's gradient by every sample of the input, at a cost that is linear in the samples.

One step of the linearised filter is differentiated by finite differences, with the steps as lanes. A costate
then carries the effect on all later samples backward in time.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.extended.linearised_kernel import Steps
from oedflow.goals.objective import Objective

RELATIVE_STEP, INTEGRATED_STEP = 1e-6, 2e-3
"""An integrator's result jumps as its own steps change, so its differences must be taken wider than that."""
NUMBERS_AT_ONCE = 150_000


def gradient(objective: Objective, sequence: Floats) -> Floats:
    slopes, runs = np.zeros_like(sequence), objective.information_filter
    totals = objective.information(sequence[..., None])[:, 0]
    weights = objective.criterion.gradient(totals) / len(totals)
    for weight, single, history in zip(weights, runs.singly, runs.histories(sequence), strict=True):
        slopes += _slopes(single, sequence, history, weight, objective.penalty)
    if watching := objective.limit_filter:
        slopes += _slopes(
            watching, sequence, watching.histories(sequence)[0], np.zeros_like(totals[0]), objective.penalty
        )
    return slopes


def _slopes(single: LinearisedFilter, sequence: Floats, history: Floats, weight: Floats, penalty: float) -> Floats:
    """Of tr(weight × information) − penalty × excess."""
    schedule, rows = single.schedule, history.shape[1]
    points = np.vstack([history.T, schedule.drives(sequence[..., None])[..., 0].T, single.fixed.T]).copy()
    width, slopes = rows + schedule.driven, np.zeros((len(schedule), schedule.driven))
    sizes = np.abs(points[:width]).mean(axis=1)
    steps = (INTEGRATED_STEP if single.model.is_continuous else RELATIVE_STEP) * np.where(sizes > 0, sizes, 1.0)
    nudges = np.zeros((len(points), 1 + width, 1))
    nudges[:width, 1:, 0] = np.diag(steps)
    costate, chunk = np.zeros(rows), max(8, NUMBERS_AT_ONCE // (width * (width + weight.size)))
    no_channels = np.empty((1, 0))
    for last in range(len(slopes), 0, -chunk):
        span = slice(max(last - chunk, 0), last)
        kinds, count = single.kinds_of_step[span], last - span.start
        after, rewards = np.empty((rows, 1 + width, count)), np.empty((1 + width, count))
        for kind in (distinct := set(kinds.tolist())):  # Lanes share what a step measures.
            alike = slice(None) if len(distinct) == 1 else kinds == kind
            moved = (points[:, None, span][..., alike] + nudges).reshape(len(points), -1)
            marks = single.marks[span][alike][:1]
            step = single.advance(Steps(moved[None, rows:], no_channels, marks), single.thetas, moved[:rows])
            gained = step.information.reshape(-1, weight.size) @ weight.ravel() - penalty * step.excess
            after[..., alike] = step.snapshots.reshape(rows, 1 + width, -1)
            rewards[:, alike] = gained.reshape(1 + width, -1)
        _pull_back(after, rewards, steps, costate, slopes[span])
    if single.model.spec.starts_from_inputs:
        first = Steps((points[rows:, None, :1] + nudges[rows:])[None, ..., 0], no_channels, single.marks[:1])
        starts = single.advance(first, single.thetas, record=True).history[0]
        slopes[0] += np.nan_to_num(costate @ (starts[:, 1 + rows :] - starts[:, :1]) / steps[rows:])
    return schedule.pull_back(slopes)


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
