"""The objective's gradient by every sample of the input, at a cost that is linear in the samples.

One step of the linearised filter is differentiated by finite differences, with the samples as lanes. A costate
then carries the effect on all later samples backward in time.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.information import linearised
from oedflow.model.jit import kernel
from oedflow.search.objective import Objective

RELATIVE_STEP = 1e-6
NUMBERS_AT_ONCE = 500_000


def gradient(objective: Objective, sequence: Floats) -> Floats:
    history = np.empty((*objective.first_snapshots.shape, len(sequence)))
    information = objective.run(sequence[..., None], history)[0][:, 0] + objective.base
    weights = np.zeros((len(history), *information.shape[1:]))
    for k, (criterion, total) in enumerate(zip(objective.criteria, information, strict=True)):
        weights[k] = criterion.gradient(total) / len(information)
    slopes = np.zeros_like(sequence)
    for k, (snapshots, weight) in enumerate(zip(history, weights, strict=True)):
        _add_scenario(objective, k, np.vstack([snapshots, sequence.T]), weight, slopes)
    return slopes


def _add_scenario(objective: Objective, k: int, points: Floats, weight: Floats, slopes: Floats) -> None:
    """`points` has a column for each sample: the snapshot, and below it the inputs."""
    whole = objective.scenarios
    scenario = whole._replace(
        thetas=whole.thetas[[k]], informs=whole.informs[[k]], watched=whole.watched[[k]]
    )
    width, rows, p = len(points), len(points) - slopes.shape[1], len(weight)
    sizes = np.abs(points).mean(axis=1)
    steps = RELATIVE_STEP * np.where(sizes > 0, sizes, 1.0)
    costate, chunk = np.zeros(rows), max(64, NUMBERS_AT_ONCE // (width * (width + p * p)))
    for last in range(len(slopes), 0, -chunk):
        span = slice(max(last - chunk, 0), last)
        moved = (points[:, None, span] + np.diag(steps, 1)[:-1, :, None]).reshape(width, -1)
        snapshots, count = moved[None, :rows].copy(), moved.shape[1]
        information, excess = np.empty((1, count, p, p)), np.zeros(count)
        no_history = np.empty((1, 0, 0))
        linearised.run(
            objective.functions,
            scenario,
            objective.watch,
            moved[None, rows:],
            snapshots,
            no_history,
            information,
            excess,
        )
        rewards = information.reshape(count, -1) @ weight.ravel() - objective.penalty * excess
        _pull_back(
            snapshots.reshape(rows, 1 + width, -1),
            rewards.reshape(1 + width, -1),
            steps,
            costate,
            slopes[span],
        )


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
