"""The information and the likelihood of experiments, by whichever estimator suits the model."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import OVERFLOW, ModelFailure, Unreliable
from oedflow.estimators import kalman, matrices, sensitivities
from oedflow.estimators.extended.estimator import CheckedFilter
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.grid import grid
from oedflow.estimators.particle import particle
from oedflow.estimators.planning import plan
from oedflow.estimators.population.estimator import PopulationEstimator, first_order
from oedflow.estimators.result import Estimator, Information, Likelihood
from oedflow.estimators.settings import AutoEstimator, EstimatorSettings
from oedflow.estimators.setup import FIT_TOLERANCE, Setup
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import Model

ESTIMATORS: list[Estimator] = [
    PopulationEstimator("quadrature", is_linearised=False),
    PopulationEstimator("linearised", is_linearised=True),
    kalman,
    sensitivities,
    grid,
    CheckedFilter(only_if_sharp=True),
    particle,
    CheckedFilter(only_if_sharp=False),
]
"""In order of preference: `auto` takes the first that applies and finds itself reliable."""


def estimators_for(model: Model, settings: EstimatorSettings) -> list[Estimator]:
    """The paper's estimator is not one of the information, so its settings count as `auto`."""
    named = [estimator for estimator in ESTIMATORS if settings.method == estimator.NAME]
    return named[-1:] or [estimator for estimator in ESTIMATORS if estimator.applies(model)]


def estimate_information(
    model: Model,
    experiment: Experiment,
    settings: EstimatorSettings,
    rng: np.random.Generator,
    theta: Floats | None = None,
    *,
    error: float | None = None,
) -> Information:
    """The true information. `error` overrides the settings' target for log det."""
    white = model if model.disturbances is None else model.disturbed(None)
    setup, tuning = plan(white, experiment, theta), settings if isinstance(settings, AutoEstimator) else AutoEstimator()
    if error is not None:
        tuning = tuning.model_copy(update={"error": error})
    if white is not model and model.is_deterministic:
        result = Information(_linearised(model, setup), estimators_for(white, settings)[0].NAME)
    else:
        _, result = _first_reliable(white, settings, lambda estimator: estimator.information(setup, tuning, rng))
    if not np.isfinite(result.matrix).all():
        raise ModelFailure(OVERFLOW)
    if white is model or model.is_deterministic:
        return result
    # What the linearised filter overlooks of the noise on the states stays.
    overlooked = matrices.excess_over(result.matrix, _linearised(white, setup)) / np.max(model.unexplained_noise) ** 2
    return replace(result, matrix=_linearised(model, setup) + overlooked)


def linearised_information(model: Model, thetas: Floats, experiment: Experiment, tolerance: float) -> Floats:
    """What a search goes by, at each of `thetas`."""
    if model.variations:
        return first_order(model, thetas, experiment)
    return np.asarray(LinearisedFilter(model, thetas, experiment, tolerance=tolerance).run()[0][:, 0])


def _linearised(model: Model, setup: Setup) -> Floats:
    """This filter takes disturbances out exactly."""
    return np.asarray(linearised_information(model, setup.theta[None], setup.experiment, FIT_TOLERANCE)[0])


def true_likelihood(
    setups: Sequence[Setup], settings: EstimatorSettings, rng: np.random.Generator
) -> tuple[Estimator, Likelihood]:
    """By the first estimator that is reliable at the setups' own parameters."""
    return _first_reliable(setups[0].model, settings, lambda estimator: estimator.likelihood(setups, rng))


def _first_reliable[Found](
    model: Model, settings: EstimatorSettings, attempt: Callable[[Estimator], Found]
) -> tuple[Estimator, Found]:
    reasons = []
    for estimator in estimators_for(model, settings):
        try:
            return estimator, attempt(estimator)
        except Unreliable as reason:
            reasons.append(str(reason))
    raise Unreliable(
        f"Any estimate of the information would be unreliable: {'; and '.join(dict.fromkeys(filter(None, reasons)))}. "
        "Check the noise levels, which are standard deviations."
    )
