"""One-step predictions of the outputs, and the likelihood that treats their errors as independent.

With no noise on the states, that is the exact likelihood, and it gives the exact information. Otherwise it is the
extended Kalman filter's approximation, which is smooth and cheap, and so serves to find where to start a fit.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, fill_rows
from oedflow.estimators.extended.filter import (
    begin,
    condition,
    differentiate_output,
    new_filter,
    observe,
    predict_output,
    propagate,
)
from oedflow.estimators.result import Information, Likelihoods
from oedflow.estimators.setup import Experiment
from oedflow.experiment.stages import DURATION, NOISE_SCALE, stages_of
from oedflow.model.model import TOLERANCE, Model

RELATIVE_STEP = 1e-5


def predict(experiment: Experiment, thetas: Floats, data: Floats) -> Floats:
    """For each row of `thetas` and its data set: shape (2, sets, samples, outputs, 1 + p).

    The first axis is MEAN and SD, and the last the value and then its derivatives.
    """
    model, out = experiment.model, np.empty((2, *data.shape, 1 + thetas.shape[1]))
    functions, noisy = model.functions(experiment.tolerance), not model.is_deterministic
    _predict(functions, experiment.stages, noisy, thetas, experiment.inputs, data, experiment.measured, out)
    return out


def sensitivities(model: Model, theta: Floats, inputs: Floats, tolerance: float = TOLERANCE) -> Floats:
    """`predict` for the noise-free run: shape (2, samples, outputs, 1 + p)."""
    unseen = np.zeros((len(inputs), len(model.outputs)), bool)
    out = np.empty((2, 1, *unseen.shape, 1 + len(theta)))
    _predict(model.functions(tolerance), stages_of(model), False, theta[None], inputs, 0.0 * unseen[None], unseen, out)
    return out[:, 0]


def information(experiment: Experiment) -> Information:
    laws = sensitivities(experiment.model, experiment.theta, experiment.inputs, experiment.fine_tolerance)[:, None]
    total = _likelihoods(experiment, laws, laws[MEAN, ..., VALUE])
    return Information(total.information[0] / len(experiment.inputs), "sensitivities")


def likelihoods(experiment: Experiment, thetas: Floats, data: Floats) -> Likelihoods:
    if experiment.model.is_deterministic:
        return _likelihoods(experiment, predict(experiment, thetas, data), data)
    # The filter's own derivatives leave out the gain's, which is all that a noise level changes.
    sets, p = thetas.shape
    steps = RELATIVE_STEP * np.maximum(
        np.abs(thetas), np.where(experiment.theta == 0, 1.0, 0.01 * np.abs(experiment.theta))
    )
    shifted = thetas[:, None] + steps[:, None] * np.eye(1 + p, p, -1)
    values = predict(experiment, shifted.reshape(-1, p), np.repeat(data, 1 + p, axis=0))[..., VALUE]
    laws = np.moveaxis(values.reshape(2, sets, 1 + p, *data.shape[1:]), 2, -1)
    laws[..., 1:] = (laws[..., 1:] - laws[..., :1]) / steps[:, None, None]
    return _likelihoods(experiment, laws, data)


def _likelihoods(experiment: Experiment, laws: Floats, data: Floats) -> Likelihoods:
    """A law that failed where there is a measurement gives NaN."""
    model, measured, (mean, sd) = experiment.model, experiment.measured, laws[..., VALUE]
    with np.errstate(all="ignore"):
        residuals = np.where(measured, (data - mean) / sd, 0.0)
        relative = np.where(measured[..., None], laws[..., 1:] / sd[..., None], 0.0)
        gaussian = -0.5 * residuals**2 - np.log(sd * math.sqrt(2 * math.pi))
        poisson = model.is_count & model.is_deterministic
        values = np.where(measured, np.where(poisson, 2 * data * np.log(sd) - mean, gaussian), 0.0).sum(axis=(1, 2))
        by_mean, by_sd = relative.reshape(2, len(data), -1, relative.shape[-1])
        flat = residuals.reshape(len(data), 1, -1)
        scores = (flat @ by_mean + (flat**2 - 1) @ by_sd)[:, 0]
        return Likelihoods(values, scores, by_mean.mT @ by_mean + 2 * by_sd.mT @ by_sd)


@kernel
def _predict(
    model: Functions,
    stages: Floats,
    noisy: bool,
    thetas: Floats,
    inputs: Floats,
    data: Floats,
    measured: np.ndarray,
    out: Floats,
) -> None:
    n, state, precision = model.states, new_filter(model, thetas[0], noisy), np.empty(LANES)
    for first in range(0, len(thetas), LANES):
        lanes = min(LANES, len(thetas) - first)
        for lane in range(lanes):
            for c in range(model.parameters):
                state.frame[n + model.inputs + c, lane] = thetas[first + lane, c]
        begin(model, state, lanes)
        for t in range(len(inputs)):
            fill_rows(state.frame, n, inputs[t])
            for j in range(model.outputs):
                if j == 0 or noisy:
                    observe(model, state, lanes)
                predict_output(state, j, lanes)
                differentiate_output(state, j, SD, lanes)
                for lane in range(lanes):
                    mean = out[MEAN, first + lane, t, j, VALUE] = state.seen[VALUE, MEAN, j, lane]
                    out[SD, first + lane, t, j, VALUE] = math.copysign(
                        math.sqrt(state.variance[lane]), state.seen[VALUE, SD, j, lane]
                    )
                    for moment in range(2):
                        for c in range(model.parameters):
                            out[moment, first + lane, t, j, 1 + c] = state.slopes[moment, c, lane]
                    precision[lane] = 1 / state.variance[lane]
                    for i in range(n if noisy and measured[t, j] else 0):
                        state.frame[i, lane] += (
                            state.cross[i, lane] * precision[lane] * (data[first + lane, t, j] - mean)
                        )
                if measured[t, j]:
                    condition(state, precision, lanes)
            for stage in range(len(stages)):
                propagate(model, state, stages[stage, DURATION], stages[stage, NOISE_SCALE], lanes)
