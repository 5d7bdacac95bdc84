"""The information and likelihood of a model with one noisy state, from the point-mass filter."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.estimator import AutoEstimator
from oedflow.errors import Unreliable
from oedflow.information.experiment import Experiment
from oedflow.information.grid_filter import MAX_POINTS, filter_on_grid
from oedflow.information.replicates import log_det_error, relative_traces, shortfall
from oedflow.information.result import Information, Likelihoods
from oedflow.model.lanes import LANES
from oedflow.model.model import FILTER_TOLERANCE

SPACING = 1.2
"""Between points, in standard deviations of the sharpest factor. The rule's error is near 2 exp(−2π²/1.2²)."""
REFINEMENT = 1.6
MAX_REFINEMENTS = 5
CHECKED_DATA_SETS = 16
WORK_LIMIT = 5e8
"""Some ten seconds. Counted in operations, not time, so that results do not depend on the machine."""


def information(experiment: Experiment, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    error = settings.error
    spacing, grid_error, first = checked_spacing(experiment, error, rng)
    batches, work = [first], 0
    while len(batches) == 1 or (log_det_error(np.concatenate(batches)) > error and work < WORK_LIMIT):
        # Each batch matches all before it, so the error is judged only a few times.
        runs = min(max(LANES, LANES * (sum(map(len, batches)) // LANES)), 16 * LANES)
        batch, cost = _replicates(experiment, experiment.draw_data(rng, runs), spacing)
        batches.append(batch)
        work += cost
    replicates = np.concatenate(batches)
    total_error = float(np.hypot(log_det_error(replicates), grid_error))
    matrix = replicates.mean(axis=0) / len(experiment.inputs)
    return Information(matrix, "grid", total_error, shortfall(total_error, error))


def likelihoods(experiment: Experiment, spacing: float, thetas: Floats, data: Floats) -> Likelihoods:
    return _filter(experiment, thetas, data, spacing)[0]


def checked_spacing(
    experiment: Experiment, error: float, rng: np.random.Generator
) -> tuple[float, float, Floats]:
    """A spacing that a finer grid confirms on the same data, the gap between the two, and those replicates."""
    data = experiment.draw_data(rng, CHECKED_DATA_SETS)
    spacing, (coarse, _) = SPACING, _replicates(experiment, data, SPACING)
    for _ in range(MAX_REFINEMENTS):
        fine, work = _replicates(experiment, data, spacing / REFINEMENT)
        gap = float(np.abs(relative_traces(fine.mean(axis=0), fine - coarse)).mean())
        if gap < error / 2:
            return spacing, gap, fine
        if work > WORK_LIMIT / 4:
            break
        spacing, coarse = spacing / REFINEMENT, fine
    raise Unreliable(f"the grid is too coarse: refining it still moves log det by {gap:.2g}")


def _replicates(experiment: Experiment, data: Floats, spacing: float) -> tuple[Floats, int]:
    result, work = _filter(experiment, np.tile(experiment.theta, (len(data), 1)), data, spacing)
    if not (np.isfinite(result.values).all() and np.isfinite(result.information).all()):
        raise Unreliable(
            f"the grid is too coarse: it would need over {MAX_POINTS} points, because a noise is "
            "so small beside the state's uncertainty"
        )
    return result.information, work


def _filter(experiment: Experiment, thetas: Floats, data: Floats, spacing: float) -> tuple[Likelihoods, int]:
    functions, p = experiment.model.functions(FILTER_TOLERANCE), thetas.shape[1]
    duals, matrices, work = [], [], 0
    for first in range(0, len(data), LANES):
        block = slice(first, first + LANES)
        lanes = len(data[block])
        dual, matrix = np.zeros((1 + p, lanes)), np.zeros((p, p, lanes))
        by_lane = np.moveaxis(data[block], 0, -1)
        work += filter_on_grid(
            functions, experiment.stages, thetas[block], experiment.inputs, by_lane, spacing, dual, matrix
        )
        duals.append(dual.T)
        matrices.append(matrix.T)
    joined = np.concatenate(duals)
    return Likelihoods(joined[:, 0], joined[:, 1:], np.concatenate(matrices)), work
