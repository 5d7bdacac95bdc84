"""The Fisher information of a dynamic experiment, by whichever method suits the model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import OVERFLOW, ModelFailure, Unreliable
from oedflow.estimators import kalman
from oedflow.estimators.extended import prediction
from oedflow.estimators.grid import grid
from oedflow.estimators.particle import particle
from oedflow.estimators.planning import plan
from oedflow.estimators.result import Information
from oedflow.estimators.settings import AutoEstimator, Estimator
from oedflow.estimators.setup import Experiment
from oedflow.io.config.case import grid_applies
from oedflow.model.model import Model


@dataclass(frozen=True)
class Method:
    applies: Callable[[Model], bool]
    estimate: Callable[[Experiment, AutoEstimator, np.random.Generator], Information]
    is_exact: bool = False


METHODS = {
    "kalman": Method(lambda model: model.spec.is_linear_gaussian, lambda run, *_: kalman.information(run), True),
    "sensitivities": Method(lambda model: model.is_deterministic, lambda run, *_: prediction.information(run), True),
    "grid": Method(lambda model: grid_applies(model.spec), grid.information),
    "particle": Method(lambda model: True, particle.information),
}
"""In order of preference: `auto` takes the first that applies and finds itself reliable."""


def methods_for(model: Model, settings: Estimator) -> list[str]:
    """The paper's estimator is not one of the information, so its settings count as `auto`."""
    if settings.method not in METHODS:
        return [name for name, method in METHODS.items() if method.applies(model)]
    return [settings.method]


def estimate_information(
    model: Model,
    inputs: Floats,
    settings: Estimator,
    rng: np.random.Generator,
    theta: Floats | None = None,
    *,
    measured: np.ndarray | None = None,
    error: float | None = None,
) -> Information:
    """The true information of `inputs` (samples, inputs). `error` overrides the settings' target for log det."""
    experiment = plan(model, inputs, theta, measured)
    tuning = settings if isinstance(settings, AutoEstimator) else AutoEstimator()
    if error is not None:
        tuning = tuning.model_copy(update={"error": error})
    reasons = []
    for name in methods_for(model, settings):
        try:
            result = METHODS[name].estimate(experiment, tuning, rng)
        except Unreliable as reason:
            reasons.append(str(reason))
            continue
        if not np.isfinite(result.matrix).all():
            raise ModelFailure(OVERFLOW)
        return result
    raise Unreliable(
        f"Any estimate of the information would be unreliable: {'; and '.join(reasons)}. "
        "Check the noise levels, which are standard deviations."
    )
