"""The rules that take the model to be right. Each returns the function that it minimises."""

from collections.abc import Callable

import numpy as np

from oedflow.arrays import Floats
from oedflow.sequential.linearisation import LinearisedFit, trace

Scores = Callable[[Floats], Floats]
"""Points (candidates, inputs) → values (batch, candidates)."""


def d_rule(line: LinearisedFit) -> Scores:
    """(3), as the log determinant of the estimate's covariance after the run."""
    before = np.linalg.slogdet(line.covariance)[1] + 2 * np.linalg.slogdet(line.basis)[1]

    def scores(points: Floats) -> Floats:
        gradients, noise = line.candidates(points)
        return before[:, None] + _log_det(noise) - _log_det(line.update(gradients, noise)[1])

    return scores


def l_rule(line: LinearisedFit) -> Scores:
    """(14): the integrated variance of the fitted curve after the run."""
    before = np.linalg.trace(line.covariance)

    def scores(points: Floats) -> Floats:
        solved, _, gain = line.update(*line.candidates(points))
        return before[:, None] - trace(gain, solved)

    return scores


def _log_det(matrices: Floats) -> Floats:
    if matrices.shape[1] == 1:
        return np.log(matrices[:, 0, 0])
    return np.linalg.slogdet(matrices.transpose(0, 3, 1, 2))[1]
