"""The exact information and likelihood of a model whose states, if it has any, have no noise.

Its measurements are independent, so both follow from the outputs' derivatives by the parameters.
"""

from collections.abc import Callable, Sequence

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.extended.prediction import Predictor, noise_free_laws
from oedflow.estimators.independent import IndependentErrors, information_roots
from oedflow.estimators.result import Information
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import row_owners
from oedflow.model.model import Model
from oedflow.model.response import Response, respond

NAME, IS_MONTE_CARLO = "sensitivities", False


def applies(model: Model) -> bool:
    return model.is_deterministic


def information(setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    if setup.model.states:  # The schedule gives each output its level of noise.
        roots = information_roots(Response.of(noise_free_laws(setup, setup.fine_tolerance)[:, None]))[0]
    else:
        roots = information_roots(respond(setup.model, setup.theta[None], setup.experiment.inputs))[0]
        roots = roots / np.tile(setup.model.noise_levels, 2)[:, None]
    flat = np.where(np.tile(setup.experiment.measured.T, (2, 1)), roots, 0.0).reshape(len(roots), -1)
    with np.errstate(all="ignore"):
        return Information(flat @ flat.T, NAME)


def likelihood(setups: Sequence[Setup], rng: np.random.Generator | None = None) -> IndependentErrors:
    return IndependentErrors(setups, _responder(setups, min(setup.tolerance for setup in setups)))


def _responder(setups: Sequence[Setup], tolerance: float) -> Callable[[Floats, Floats], Response]:
    model = setups[0].model
    if model.states:
        predictor = Predictor(setups, tolerance)
        return lambda thetas, _: Response.of(predictor(thetas))
    points = np.concatenate([setup.experiment.inputs for setup in setups])
    owners = row_owners([setup.experiment for setup in setups])

    def at_runs(thetas: Floats, _: Floats) -> Response:
        if thetas.shape[1] == 1:
            return respond(model, thetas[:, 0], points)
        return Response.of(model.observe(thetas[:, owners], points).moments)

    return at_runs
