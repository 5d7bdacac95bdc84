"""The information and the likelihood of experiments, by whichever estimator suits the model."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import OVERFLOW, ModelFailure, Unreliable
from oedflow.estimators import kalman, sensitivities
from oedflow.estimators.grid import grid
from oedflow.estimators.particle import particle
from oedflow.estimators.planning import plan
from oedflow.estimators.result import Estimator, Information, Likelihood
from oedflow.estimators.settings import AutoEstimator, EstimatorSettings
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import Model

Found = TypeVar("Found")

ESTIMATORS: list[Estimator] = [kalman, sensitivities, grid, particle]
"""In order of preference: `auto` takes the first that applies and finds itself reliable."""


def estimators_for(model: Model, settings: EstimatorSettings) -> list[Estimator]:
    """The paper's estimator is not one of the information, so its settings count as `auto`."""
    named = [estimator for estimator in ESTIMATORS if settings.method == estimator.NAME]
    return named or [estimator for estimator in ESTIMATORS if estimator.applies(model)]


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
    setup, tuning = plan(model, experiment, theta), settings if isinstance(settings, AutoEstimator) else AutoEstimator()
    if error is not None:
        tuning = tuning.model_copy(update={"error": error})
    _, result = _first_reliable(model, settings, lambda estimator: estimator.information(setup, tuning, rng))
    if not np.isfinite(result.matrix).all():
        raise ModelFailure(OVERFLOW)
    return result


def true_likelihood(
    setups: Sequence[Setup], settings: EstimatorSettings, rng: np.random.Generator
) -> tuple[Estimator, Likelihood]:
    """By the first estimator that is reliable at the setups' own parameters."""
    return _first_reliable(setups[0].model, settings, lambda estimator: estimator.likelihood(setups, rng))


def _first_reliable(
    model: Model, settings: EstimatorSettings, attempt: Callable[[Estimator], Found]
) -> tuple[Estimator, Found]:
    reasons = []
    for estimator in estimators_for(model, settings):
        try:
            return estimator, attempt(estimator)
        except Unreliable as reason:
            reasons.append(str(reason))
    raise Unreliable(
        f"Any estimate of the information would be unreliable: {'; and '.join(reasons)}. "
        "Check the noise levels, which are standard deviations."
    )
