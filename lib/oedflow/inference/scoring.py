"""Fisher scoring with Levenberg and Marquardt's damping, within bounds, for many problems at once.

For least squares it is the Gauss-Newton method. Steps are scaled by the information's diagonal, so the
parameters' units do not matter.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.jit import kernel
from oedflow.errors import ModelFailure

Likelihood = Callable[[Floats], tuple[float, Floats, Floats]]
"""θ → (log likelihood, score, information). Where undefined, it raises ModelFailure or returns NaN."""
Likelihoods = Callable[[Floats, Integers], tuple[Floats, Floats, Floats]]
"""The same for rows of θ. The second argument says which of the starts each row descends from."""

_LEAST_DAMPING, _MOST_DAMPING = 1e-13, 1e12


@dataclass(frozen=True)
class Maxima:
    """One row for each start."""

    thetas: Floats
    log_likelihoods: Floats
    scores: Floats
    information: Floats
    converged: np.ndarray


def one_at_a_time(likelihood: Likelihood) -> Likelihoods:
    def evaluate(thetas: Floats, _: Integers) -> tuple[Floats, Floats, Floats]:
        count, p = thetas.shape
        values, scores, information = np.full(count, np.nan), np.zeros((count, p)), np.zeros((count, p, p))
        for row, theta in enumerate(thetas):
            with suppress(ModelFailure):
                values[row], scores[row], information[row] = likelihood(theta)
        return values, scores, information

    return evaluate


def ascend(likelihoods: Likelihoods, starts: Floats, bounds: Floats, tolerance: float, iterations: int = 200) -> Maxima:
    """Climb from each start until a step promises less than `tolerance` in log likelihood."""
    low, high = bounds.T
    thetas, active = np.clip(starts, low, high), np.arange(len(starts))
    damping, converged = np.full(len(starts), 1e-3), np.zeros(len(starts), bool)
    with np.errstate(all="ignore"):
        values, scores, information = _checked(likelihoods, thetas, active)
        active = active[values > -np.inf]
        for _ in range(iterations):
            steps, promises = np.empty((len(active), len(low))), np.empty(len(active))
            _damped_steps(thetas, scores, information, damping, bounds, active, steps, promises)
            done = ((promises < tolerance) & (damping[active] < 1)) | (damping[active] > _MOST_DAMPING)
            converged[active[done]] = True
            active, steps, promises = active[~done], steps[~done], promises[~done]
            if not len(active):
                break
            trials = np.clip(thetas[active] + steps, low, high)
            new = _checked(likelihoods, trials, active)
            gains = new[0] - values[active]
            # A gain that small is lost in the rounding of the likelihood, and the score is the better guide.
            unseen = (promises < 1e-10) & (np.abs(gains) < 1e-10) & (damping[active] < 1e-3)
            better = (gains > 0) | unseen
            agreement = np.where(unseen, 1, np.clip(gains / promises, 0, 1))
            factors = np.where(better, np.maximum(1 - (2 * agreement - 1) ** 3, 0.1), 8)
            damping[active] = np.maximum(damping[active], _LEAST_DAMPING) * factors
            for kept, fresh in zip((thetas, values, scores, information), (trials, *new), strict=True):
                kept[active[better]] = fresh[better]
    return Maxima(thetas, values, scores, information, converged)


def _checked(likelihoods: Likelihoods, thetas: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
    values, scores, information = likelihoods(thetas, which)
    is_defined = np.isfinite(values + np.einsum("bi->b", scores) + np.einsum("bij->b", information))
    return np.where(is_defined, values, -np.inf), scores, information


@kernel
def _damped_steps(
    thetas: Floats,
    scores: Floats,
    information: Floats,
    damping: Floats,
    bounds: Floats,
    active: Integers,
    steps: Floats,
    promises: Floats,
) -> None:
    """Solve (information + damping · its diagonal) step = score, holding what presses against a bound."""
    p = thetas.shape[1]
    work, scale, held = np.empty((p, p + 1)), np.empty(p), np.empty(p, np.bool_)
    for row in range(len(active)):
        n = active[row]
        for i in range(p):
            end = bounds[i, 1] if scores[n, i] > 0 else bounds[i, 0]
            held[i] = thetas[n, i] == end or not information[n, i, i] > 1e-300
        for _ in range(p):
            for i in range(p):
                scale[i] = 0.0 if held[i] else 1 / math.sqrt(information[n, i, i])
            for i in range(p):
                for j in range(p):
                    work[i, j] = information[n, i, j] * scale[i] * scale[j]
                work[i, i] = 1 + damping[n]
                work[i, p] = scores[n, i] * scale[i]
            for pivot in range(p):
                for i in range(p):
                    factor = 0.0 if i == pivot else work[i, pivot] / work[pivot, pivot]
                    for j in range(pivot, p + 1):
                        work[i, j] -= factor * work[pivot, j]
            settled, promises[row] = True, 0.0
            for i in range(p):
                steps[row, i] = step = work[i, p] / work[i, i] * scale[i]
                promises[row] += step * (scores[n, i] + damping[n] * information[n, i, i] * step) / 2
                if step != 0 and thetas[n, i] == (bounds[i, 1] if step > 0 else bounds[i, 0]):
                    held[i], settled = True, False
            if settled:
                break
