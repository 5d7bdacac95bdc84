"""The information and likelihood of a model with one noisy state, from the point-mass filter."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.errors import Unreliable
from oedflow.estimators.grid.filter import GridSteps, filter_on_grid
from oedflow.estimators.grid.points import MAX_POINTS
from oedflow.estimators.replicates import FIT_ERROR, USUAL_WORK, log_det_error, relative_traces, shortfall, work_allowed
from oedflow.estimators.result import Information, JointLikelihood, Likelihood, Likelihoods
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.model.model import FILTER_TOLERANCE, Model

NAME, IS_MONTE_CARLO = "grid", False
SPACING = 1.2
"""Between points, in standard deviations of the sharpest factor. The rule's error is near 2 exp(−2π²/1.2²)."""
REFINEMENT = 1.6
MAX_REFINEMENTS = 5
CHECKED_DATA_SETS = 16
MOST_BLOCKS = 32
WORK_PER_TERM, WORK_PER_SLOPE = 2e-8, 4e-7


def applies(model: Model) -> bool:
    return model.spec.has_one_noisy_state


def information(setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    error = settings.error
    spacing, grid_error, replicates, work = checked_spacing(setup, error, rng)
    blocks = 1
    while blocks > 0:
        batch, cost = _replicates(setup, setup.draw_data(rng, blocks * LANES), spacing)
        replicates, work = np.concatenate([replicates, batch]), work + cost
        growth = min((log_det_error(replicates) / error) ** 2 - 1, 3)
        affordable = int((work_allowed(error) - work) / cost * blocks)
        blocks = min(math.ceil(growth * len(replicates) / LANES), affordable, MOST_BLOCKS)
    total_error = float(np.hypot(log_det_error(replicates), grid_error))
    return Information(replicates.mean(axis=0), NAME, total_error, shortfall(total_error, error), work)


def likelihood(setups: Sequence[Setup], rng: np.random.Generator) -> Likelihood:
    spacings = [checked_spacing(setup, FIT_ERROR, rng)[0] for setup in setups]
    return JointLikelihood(setups, [partial(likelihoods, *pair) for pair in zip(setups, spacings, strict=True)])


def likelihoods(setup: Setup, spacing: float, thetas: Floats, data: Floats) -> Likelihoods:
    return _filter(setup, thetas, data, spacing)[0]


def checked_spacing(setup: Setup, error: float, rng: np.random.Generator) -> tuple[float, float, Floats, float]:
    """A spacing that a finer grid confirms on the same data, the gap between them, its replicates and work."""
    data = setup.draw_data(rng, CHECKED_DATA_SETS)
    spacing, (coarse, work) = SPACING, _replicates(setup, data, SPACING)
    for _ in range(MAX_REFINEMENTS):
        fine, cost = _replicates(setup, data, spacing / REFINEMENT)
        work += cost
        gap = float(np.abs(relative_traces(fine.mean(axis=0), fine - coarse)).mean())
        if gap < error / 2:
            return spacing, gap, fine, work
        if work > USUAL_WORK / 2:
            break
        spacing, coarse = spacing / REFINEMENT, fine
    raise Unreliable(f"the grid is too coarse: refining it still moves log det by {gap:.2g}")


def _replicates(setup: Setup, data: Floats, spacing: float) -> tuple[Floats, float]:
    result, work = _filter(setup, np.tile(setup.theta, (len(data), 1)), data, spacing)
    if not (np.isfinite(result.values).all() and np.isfinite(result.information).all()):
        raise Unreliable(
            f"the grid is too coarse: it would need over {MAX_POINTS} points, because a noise is "
            "so small beside the state's uncertainty"
        )
    return result.information, work


def _filter(setup: Setup, thetas: Floats, data: Floats, spacing: float) -> tuple[Likelihoods, float]:
    model, measured, (sets, p) = setup.model, setup.experiment.measured, thetas.shape
    functions, terms, slopes = model.functions(FILTER_TOLERANCE), 0, model.integrator_work
    duals, matrices = np.empty((sets, 1 + p)), np.empty((sets, p, p))
    for schedule, members in setup.scheduler.groups(model.shifts(thetas)):
        steps = GridSteps(schedule.drive, schedule.rows, schedule.kicks, measured)
        for block in np.split(members, range(LANES, len(members), LANES)):
            dual, matrix = np.zeros((1 + p, len(block))), np.zeros((p, p, len(block)))
            terms += filter_on_grid(
                functions, steps, thetas[block], np.moveaxis(data[block], 0, -1), spacing, dual, matrix
            )
            duals[block], matrices[block] = dual.T, matrix.T
    work = WORK_PER_TERM * terms + WORK_PER_SLOPE * (model.integrator_work - slopes)
    return Likelihoods(duals[:, 0] + setup.log_constant(data), duals[:, 1:], matrices), work
