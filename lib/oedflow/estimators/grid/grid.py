"""The information and likelihood of a model with one noisy state, from the point-mass filter."""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.errors import Unreliable
from oedflow.estimators.grid.filter import filter_on_grid
from oedflow.estimators.grid.points import MAX_POINTS
from oedflow.estimators.replicates import USUAL_WORK, log_det_error, relative_traces, shortfall, work_allowed
from oedflow.estimators.result import Information, Likelihoods
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Experiment
from oedflow.model.model import FILTER_TOLERANCE

SPACING = 1.2
"""Between points, in standard deviations of the sharpest factor. The rule's error is near 2 exp(−2π²/1.2²)."""
REFINEMENT = 1.6
MAX_REFINEMENTS = 5
CHECKED_DATA_SETS = 16
MOST_BLOCKS = 32
WORK_PER_TERM, WORK_PER_SLOPE = 2e-8, 4e-7


def information(experiment: Experiment, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    error = settings.error
    spacing, grid_error, replicates, work = checked_spacing(experiment, error, rng)
    blocks = 1
    while blocks > 0:
        batch, cost = _replicates(experiment, experiment.draw_data(rng, blocks * LANES), spacing)
        replicates, work = np.concatenate([replicates, batch]), work + cost
        growth = min((log_det_error(replicates) / error) ** 2 - 1, 3)
        affordable = int((work_allowed(error) - work) / cost * blocks)
        blocks = min(math.ceil(growth * len(replicates) / LANES), affordable, MOST_BLOCKS)
    total_error = float(np.hypot(log_det_error(replicates), grid_error))
    matrix = replicates.mean(axis=0) / len(experiment.inputs)
    return Information(matrix, "grid", total_error, shortfall(total_error, error), work)


def likelihoods(experiment: Experiment, spacing: float, thetas: Floats, data: Floats) -> Likelihoods:
    return _filter(experiment, thetas, data, spacing)[0]


def checked_spacing(
    experiment: Experiment, error: float, rng: np.random.Generator
) -> tuple[float, float, Floats, float]:
    """A spacing that a finer grid confirms on the same data, the gap between them, its replicates and work."""
    data = experiment.draw_data(rng, CHECKED_DATA_SETS)
    spacing, (coarse, work) = SPACING, _replicates(experiment, data, SPACING)
    for _ in range(MAX_REFINEMENTS):
        fine, cost = _replicates(experiment, data, spacing / REFINEMENT)
        work += cost
        gap = float(np.abs(relative_traces(fine.mean(axis=0), fine - coarse)).mean())
        if gap < error / 2:
            return spacing, gap, fine, work
        if work > USUAL_WORK / 2:
            break
        spacing, coarse = spacing / REFINEMENT, fine
    raise Unreliable(f"the grid is too coarse: refining it still moves log det by {gap:.2g}")


def _replicates(experiment: Experiment, data: Floats, spacing: float) -> tuple[Floats, float]:
    result, work = _filter(experiment, np.tile(experiment.theta, (len(data), 1)), data, spacing)
    if not (np.isfinite(result.values).all() and np.isfinite(result.information).all()):
        raise Unreliable(
            f"the grid is too coarse: it would need over {MAX_POINTS} points, because a noise is "
            "so small beside the state's uncertainty"
        )
    return result.information, work


def _filter(experiment: Experiment, thetas: Floats, data: Floats, spacing: float) -> tuple[Likelihoods, float]:
    functions, p = experiment.model.functions(FILTER_TOLERANCE), thetas.shape[1]
    duals, matrices, terms, slopes = [], [], 0, experiment.model.integrator_work
    for first in range(0, len(data), LANES):
        block = slice(first, first + LANES)
        lanes = len(data[block])
        dual, matrix = np.zeros((1 + p, lanes)), np.zeros((p, p, lanes))
        by_lane, measured = np.moveaxis(data[block], 0, -1), experiment.measured
        terms += filter_on_grid(
            functions, experiment.stages, thetas[block], experiment.inputs, by_lane, measured, spacing, dual, matrix
        )
        duals.append(dual.T)
        matrices.append(matrix.T)
    work = WORK_PER_TERM * terms + WORK_PER_SLOPE * (experiment.model.integrator_work - slopes)
    joined = np.concatenate(duals)
    return Likelihoods(joined[:, 0], joined[:, 1:], np.concatenate(matrices)), work
