"""The top of a marginal likelihood, with its observed information.

The fine quadrature is too dear to climb, so the usual one gives the shape, and the fine one corrects its slope once.
"""

from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators import matrices
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.result import Likelihood, Likelihoods
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.refinement import polished
from oedflow.inference.restarts import Maximum

_ROUGHLY, _FINELY = 2e-4, 2e-5
"""Tolerances in log likelihood, for each individual."""
_CALIBRATING_SETS = 8
_STEP = 0.1
"""In standard errors, for the differences."""


@dataclass(frozen=True)
class _Corrected:
    """A `Likelihood`. The matrix T turns the first-order information F into the observed one, as T F Tᵀ."""

    usual: Likelihood
    centre: Floats
    value_tilt: Floats
    score_tilt: Floats
    turn: Floats

    def __call__(self, thetas: Floats, data: Floats) -> Likelihoods:
        values, scores, information = self.usual(thetas, data)
        values = values + (thetas[:, 0] - self.centre) @ self.value_tilt
        return Likelihoods(values, scores + self.score_tilt, self.turn @ information @ self.turn.T)


def marginal_maximum(
    usual: LogLikelihood, fine: LogLikelihood, start: Maximum, count: int
) -> tuple[LogLikelihood, Maximum]:
    """With a likelihood to profile. There are so many individuals."""
    near = polished(usual, start, _ROUGHLY * count)
    corrected = replace(usual, likelihood=_corrected(usual, fine, near))
    top = polished(corrected, near, _FINELY * count)
    _, score, information = _at(corrected, top.vector)
    low, high = usual.layout.bounds.T
    is_free = (low < top.vector) & (top.vector < high)
    step = matrices.generalised_inverse(information * np.outer(is_free, is_free)) @ (score * is_free)
    # The last step is too short for the value to show its gain, and the score is the more exact.
    vector = (top.vector + step).clip(low, high) if step @ score < 0.1 else top.vector
    return corrected, replace(
        top, vector=vector, log_likelihood=_at(fine, vector)[0], information=Arrow(information, 0)
    )


def calibrated(usual: LogLikelihood, information: Floats) -> LogLikelihood:
    """For data sets simulated at the nominal values, where its information is then this true one on average."""
    nominal, sets = usual.layout.nominal, min(len(usual.data), _CALIBRATING_SETS)
    linear = usual(np.tile(nominal, (sets, 1)), np.arange(sets))[2].mean(axis=0)
    return replace(
        usual, likelihood=_Corrected(usual.likelihood, nominal, 0 * nominal, 0 * nominal, _turn(information, linear))
    )


def _turn(wanted: Floats, linear: Floats) -> Floats:
    if not (np.isfinite(wanted + linear).all() and min(map(matrices.log_det, (wanted, linear))) > -np.inf):
        return np.eye(len(linear))
    return np.asarray(np.linalg.cholesky(wanted) @ np.linalg.inv(np.linalg.cholesky(linear)))


def _corrected(usual: LogLikelihood, fine: LogLikelihood, near: Maximum) -> _Corrected:
    """A parameter by a bound is left as it is, and so is the information if the differences show no maximum."""
    vector, linear, (low, high) = near.vector, near.information.rows, usual.layout.bounds.T
    steps, turn = _STEP / np.sqrt(np.diag(linear)), np.eye(len(vector))
    value_tilt, score_tilt = np.zeros((2, len(vector)))
    if len(free := np.flatnonzero((vector - steps > low) & (vector + steps < high))):
        block, moves, score = np.ix_(free, free), np.diag(steps)[free], _at(fine, vector)[1][free]
        values, scores, _ = usual(vector + np.vstack([moves, -moves]), np.arange(2 * len(free)))
        (higher, lower), (above, below) = np.split(values, 2), np.split(scores[:, free], 2)
        if np.isfinite(values.sum() + scores.sum() + score.sum()):
            value_tilt[free] = score - (higher - lower) / (2 * steps[free])
            score_tilt[free] = score - _at(usual, vector)[1][free]
            curvature = (below - above) / (4 * steps[free, None])
            turn[block] = _turn(curvature + curvature.T, linear[block])
    return _Corrected(usual.likelihood, vector, value_tilt, score_tilt, turn)


def _at(likelihood: LogLikelihood, vector: Floats) -> tuple[float, Floats, Floats]:
    values, scores, information = likelihood(vector[None], np.zeros(1, int))
    return float(values[0]), scores[0], information[0]
