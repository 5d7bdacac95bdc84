"""The exact information and likelihood of a linear Gaussian model.

The Kalman filter is run in dual numbers, which gives each prediction ŷ and its variance S with their
derivatives. One measurement then carries the information E[∇ŷ ∇ŷᵀ]/S + ∇S ∇Sᵀ/(2S²). The filter's mean and its
derivatives are linear in the innovations, so their joint covariance, the *spread*, gives the expectation.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import helper, kernel
from oedflow.estimators import sensitivities
from oedflow.estimators.linear_system import Affine, initial_law, output_laws, transition_laws
from oedflow.estimators.result import Information, JointLikelihood, Likelihood, Likelihoods
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.experiment.schedule import UNMEASURED
from oedflow.model.model import Model

NAME, IS_MONTE_CARLO = "kalman", False
STEPS_AT_ONCE = 500


class _Filter(NamedTuple):
    """Dual arrays: the first axis is the value and then its derivative by each parameter."""

    mean: Floats
    covariance: Floats
    spread: Floats
    """(1 + p, n, (1 + p) n) for the expected information; its last axis is empty when filtering data."""
    log_likelihood: Floats
    information: Floats


def applies(model: Model) -> bool:
    return bool(model.states) and model.spec.is_linear_gaussian


def information(setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    return Information(_run(setup, setup.theta, None).information, NAME)


def likelihood(setups: Sequence[Setup], rng: np.random.Generator) -> Likelihood:
    if setups[0].model.is_deterministic:  # There is nothing to filter.
        return sensitivities.likelihood(setups)
    return JointLikelihood(setups, [partial(likelihoods, setup) for setup in setups])


def likelihoods(setup: Setup, thetas: Floats, data: Floats) -> Likelihoods:
    finals = [_run(setup, theta, outputs) for theta, outputs in zip(thetas, data, strict=True)]
    dual = np.array([final.log_likelihood for final in finals])
    return Likelihoods(dual[:, 0], dual[:, 1:], np.array([final.information for final in finals]))


@np.errstate(all="ignore")
def _run(setup: Setup, theta: Floats, outputs: Floats | None) -> _Filter:
    """Without `outputs`, it gives the expected information."""
    model, schedule = setup.model, setup.scheduler.at(theta) if setup.model.spec.shifts else setup.schedule
    mean, covariance = map(np.ascontiguousarray, initial_law(model, theta, schedule.drive[0]))
    duals, n = mean.shape
    spread = np.zeros((duals, n, duals * n if outputs is None else 0))
    state = _Filter(mean.reshape(duals, n, 1), covariance, spread, np.zeros(duals), np.zeros((duals - 1, duals - 1)))
    measured = setup.experiment.measured[schedule.intervals] & (schedule.rows != UNMEASURED)[:, None]
    values = np.zeros(measured.shape) if outputs is None else outputs[schedule.intervals]
    for first in range(0, len(schedule), STEPS_AT_ONCE):
        steps = slice(first, first + STEPS_AT_ONCE)
        laws = output_laws(model, theta, schedule.drive[steps]), transition_laws(model, theta, schedule.drive[steps])
        _filter(*laws, values[steps], measured[steps], state)
    return state


@kernel
def _filter(seen: Affine, move: Affine, outputs: Floats, measured: np.ndarray, state: _Filter) -> None:
    duals, n, width = state.spread.shape
    row, moved_mean = np.empty((duals, 1, n)), np.empty((duals, n, 1))
    prediction, cross, projected = np.empty((duals, 1, 1)), np.empty((duals, 1, n)), np.empty((duals, 1, 1))
    variance, gain = np.empty(duals), np.empty((duals, n))
    half_covariance, half_spread = np.empty((duals, n, n)), np.empty((duals, n, width))
    for t in range(len(outputs)):
        for j in range(outputs.shape[1]):
            if not measured[t, j]:
                continue
            for c in range(duals):
                for i in range(n):
                    row[c, 0, i] = seen.matrix[t, c, j, i]
            _product(row, state.mean, prediction)
            _product(row, state.covariance, cross)
            _product(row, cross.reshape(duals, n, 1), projected)
            for c in range(duals):
                prediction[c, 0, 0] += seen.offset[t, c, j]
                variance[c] = projected[c, 0, 0] + seen.covariance[t, c, j, j]
                for i in range(n):
                    gain[c, i] = (cross[c, 0, i] - (gain[0, i] * variance[c] if c else 0.0)) / variance[0]
            innovation = 0.0 if width else outputs[t, j] - prediction[0, 0, 0]
            _score(prediction, variance, innovation, state)
            _update(prediction, cross, gain, innovation, state)
            if width:
                _update_spread(row, gain, variance[0], state)

        matrix = move.matrix[t]
        _product(matrix, state.mean, moved_mean)
        _product(matrix, state.covariance, half_covariance)
        for c in range(duals):
            _transpose(half_covariance[c])
        _product(matrix, half_covariance, state.covariance)
        for c in range(duals):
            for i in range(n):
                state.mean[c, i, 0] = moved_mean[c, i, 0] + move.offset[t, c, i]
                for k in range(i + 1):  # Mirrored, because an asymmetry from rounding could grow.
                    state.covariance[c, i, k] += move.covariance[t, c, i, k]
                    state.covariance[c, k, i] = state.covariance[c, i, k]
        if width:
            _product(matrix, state.spread, half_spread)
            _transpose(half_spread.reshape(width, width))
            _product(matrix, half_spread, state.spread)


@helper
def _product(left: Floats, right: Floats, out: Floats) -> None:
    """A matrix product with the product rule along the first axis."""
    for c in range(len(left)):
        for i in range(left.shape[1]):
            for k in range(right.shape[2]):
                out[c, i, k] = 0.0
            for j in range(left.shape[2]):
                value, derivative = left[0, i, j], left[c, i, j] if c else 0.0
                for k in range(right.shape[2]):
                    out[c, i, k] += value * right[c, j, k] + derivative * right[0, j, k]


@helper
def _transpose(square: Floats) -> None:
    for i in range(len(square)):
        for j in range(i):
            square[i, j], square[j, i] = square[j, i], square[i, j]


@helper
def _score(prediction: Floats, variance: Floats, innovation: float, state: _Filter) -> None:
    size, surprise = variance[0], innovation**2 / variance[0]
    state.log_likelihood[0] -= 0.5 * (surprise + np.log(2 * math.pi * size))
    for c in range(1, len(variance)):
        state.log_likelihood[c] += (innovation * prediction[c, 0, 0] + 0.5 * (surprise - 1) * variance[c]) / size
        for d in range(1, len(variance)):
            from_variance = 0.5 * variance[c] * variance[d] / size
            state.information[c - 1, d - 1] += (prediction[c, 0, 0] * prediction[d, 0, 0] + from_variance) / size


@helper
def _update(prediction: Floats, cross: Floats, gain: Floats, innovation: float, state: _Filter) -> None:
    duals, n = gain.shape
    for c in range(duals):
        for i in range(n):
            through_value = gain[0, i] if c else 0.0
            state.mean[c, i, 0] += gain[c, i] * innovation - through_value * prediction[c, 0, 0]
            for k in range(n):
                state.covariance[c, i, k] -= gain[c, i] * cross[0, 0, k] + through_value * cross[c, 0, k]


@helper
def _update_spread(row: Floats, gain: Floats, variance: float, state: _Filter) -> None:
    """The covariance of `_update`'s mean over all data, and the information that this randomness adds."""
    duals, n, width = state.spread.shape
    cross, transposed = np.empty((duals, 1, width)), np.empty((duals, n, duals))
    _product(row, state.spread, cross)
    for c in range(duals):
        for d in range(duals):
            for k in range(n):
                transposed[d, k, c] = cross[c, 0, d * n + k]
    joint = np.empty((duals, 1, duals))
    _product(row, transposed, joint)
    for c in range(duals):
        for d in range(duals):
            if c and d:
                state.information[c - 1, d - 1] += joint[c, 0, d] / variance
            for i in range(n):
                left = gain[0, i] if c else 0.0
                for k in range(n):
                    right = gain[0, k] if d else 0.0
                    state.spread[c, i, d * n + k] += (
                        gain[c, i] * gain[d, k] * variance
                        + left * right * joint[c, 0, d]
                        - left * transposed[d, k, c]
                        - right * transposed[c, i, d]
                    )
