"""The Fisher information of a dynamic experiment, by whichever method suits the model."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.estimator import Estimator
from oedflow.information import grid, kalman
from oedflow.information.experiment import plan
from oedflow.information.result import Information
from oedflow.model.model import Model


def estimate_information(
    model: Model, inputs: Floats, settings: Estimator, rng: np.random.Generator, theta: Floats | None = None
) -> Information:
    experiment = plan(model, inputs, theta)
    if model.is_linear_gaussian and settings.method != "grid":
        return kalman.information(experiment)
    return grid.information(experiment, getattr(settings, "error", 0.005), rng)
