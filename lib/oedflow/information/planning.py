"""Setting up an experiment, with as many steps in a sample as its process noise needs."""

from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.information import prediction
from oedflow.information.experiment import Experiment
from oedflow.information.matrices import generalised_inverse
from oedflow.model.lanes import SD, VALUE
from oedflow.model.model import Model
from oedflow.model.simulate import simulate
from oedflow.model.stages import stages_of

SUBSTEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
TOLERANCE = 0.004
"""The most by which twice the substeps may move log det, or the log of a predicted output's variance."""
TOO_STIFF = (
    f"The estimate is unreliable: a noisy state settles too fast for {SUBSTEPS[-1]} steps a sample. "
    "Remove its noise, or shorten sample_time."
)


def plan(model: Model, inputs: Floats, theta: Floats | None = None, measured: np.ndarray | None = None) -> Experiment:
    """By default it has the nominal parameters and measures everything. Raises ModelFailure if it cannot run."""
    theta, inputs = model.nominal if theta is None else theta, np.asarray(inputs, dtype=float)
    if measured is None:
        measured = np.ones((len(inputs), len(model.outputs)), dtype=bool)
    data = np.where(measured, simulate(model, theta, inputs).outputs, np.nan)
    experiment = Experiment(model, theta, inputs, measured, stages_of(model))
    if len(experiment.stages) == 1:
        return experiment
    for substeps in SUBSTEPS:
        coarse, fine = (replace(experiment, stages=stages_of(model, k)) for k in (substeps, 2 * substeps))
        if _agree(coarse, fine, data):
            return coarse
    return replace(coarse, stages_suffice=False)


def _agree(coarse: Experiment, fine: Experiment, data: Floats) -> bool:
    """Judged by the extended Kalman filter, on noise-free data."""
    theta, pair = coarse.theta[None], (coarse, fine)
    first, second = (prediction.likelihoods(run, theta, data).information[0] for run in pair)
    spreads = [prediction.predict(run, theta, data)[SD, ..., VALUE] for run in pair]
    gaps = np.sum(generalised_inverse(second) * (first - second)), 2 * np.log(spreads[0] / spreads[1]).mean()
    return not np.any(np.abs(gaps) > TOLERANCE)
