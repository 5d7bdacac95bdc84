"""Fisher scoring with Levenberg and Marquardt's damping, within bounds, for many problems at once.

For least squares it is the Gauss-Newton method. Steps are scaled by the information's diagonal, so the
parameters' units do not matter.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.elimination import eliminate
from oedflow.engine.jit import hot_kernel, section

Surface = Callable[[Floats, Integers], tuple[Floats, Floats, Floats]]
"""From rows of θ to their log likelihoods, which are NaN where undefined, their scores, and their `Arrow`s' rows.

The second argument says which of the starts each row descends from.
"""

_LEAST_DAMPING, _MOST_DAMPING = 1e-13, 1e12


@dataclass(frozen=True)
class Maxima:
    """One row for each start."""

    thetas: Floats
    log_likelihoods: Floats
    scores: Floats
    information: Floats
    converged: np.ndarray


class _Room(NamedTuple):
    """For solving one start's step."""

    scale: Floats
    held: Mask
    diagonal: Floats
    systems: Floats
    """One for each experiment, with its right-hand side."""


def ascend(
    likelihoods: Surface,
    starts: Floats,
    bounds: Floats,
    tolerance: float,
    iterations: int = 200,
    own: int = 0,
    first_damping: float = 1e-3,
    is_inexact: bool = False,
) -> Maxima:
    """Climb from each start until a step promises less than `tolerance` in log likelihood.

    Each experiment has so many parameters of its `own`. If the score `is_inexact` as the value's slope, steps near
    the top fail however short they are, so a damped step's small promise counts too.
    """
    low, high = bounds.T
    thetas, active = np.clip(starts, low, high), np.arange(len(starts))
    damping, converged = np.full(len(starts), first_damping), np.zeros(len(starts), bool)
    with np.errstate(all="ignore"):
        values, scores, information = _checked(likelihoods, thetas, active)
        active, (size, width) = active[values > -np.inf], information.shape[1:]
        systems = np.empty((1 + (size - width) // max(own, 1), width, width + 1))
        room = _Room(np.empty(size), np.empty(size, bool), np.empty(size), systems)
        for _ in range(iterations):
            steps, promises = np.empty((len(active), len(low))), np.empty(len(active))
            _damped_steps(thetas, scores, information, damping, bounds, own, active, steps, promises, room)
            done = ((promises < tolerance) & (is_inexact | (damping[active] < 1))) | (damping[active] > _MOST_DAMPING)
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


def _checked(likelihoods: Surface, thetas: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
    values, scores, information = likelihoods(thetas, which)
    is_defined = np.isfinite(values + np.einsum("bi->b", scores) + np.einsum("bij->b", information))
    return np.where(is_defined, values, -np.inf), scores, information


@hot_kernel
def _damped_steps(
    thetas: Floats,
    scores: Floats,
    information: Floats,
    damping: Floats,
    bounds: Floats,
    own: int,
    active: Integers,
    steps: Floats,
    promises: Floats,
    room: _Room,
) -> None:
    """Solve (information + damping · its diagonal) step = score, holding what presses against a bound."""
    size, width = information.shape[1:]
    scale, held, diagonal, work = room
    for row in range(len(active)):
        n = active[row]
        for i in range(size):
            diagonal[i] = information[n, i, i if i < width else width - own + (i - width) % own]
            held[i] = thetas[n, i] == bounds[i, 1 if scores[n, i] > 0 else 0] or not diagonal[i] > 1e-300
        for _ in range(width):
            for i in range(size):
                scale[i] = 0.0 if held[i] else 1 / math.sqrt(diagonal[i])
            _solve_arrow(information[n], scores[n], scale, damping[n], own, work, steps[row])
            settled, promises[row] = True, 0.0
            for i in range(size):
                step = steps[row, i]
                promises[row] += step * (scores[n, i] + damping[n] * diagonal[i] * step) / 2
                if step != 0 and thetas[n, i] == bounds[i, 1 if step > 0 else 0]:
                    held[i], settled = True, False
            if settled:
                break


@section
def _solve_arrow(
    rows: Floats, score: Floats, scale: Floats, damping: float, own: int, work: Floats, step: Floats
) -> None:
    """Eliminate each experiment's own parameters, and pass what is left of the shared system to the next."""
    width, shared, last = rows.shape[1], rows.shape[1] - own, len(work) - 1
    for e in range(len(work)):
        for i in range(width):
            row = i if i < shared else i + e * own
            for j in range(width if i >= shared else shared):
                work[e, i, j] = rows[row, j] * scale[row] * scale[j if j < shared else j + e * own]
                work[e, j, i] = work[e, i, j]
            work[e, i, i], work[e, i, width] = 1 + damping, score[row] * scale[row]
        for i in range(shared if e else 0):
            work[e, i, width] = work[e - 1, i, width]
            for j in range(shared):
                work[e, i, j] = work[e - 1, i, j]
        eliminate(work[e], shared, width)
    eliminate(work[last, :shared], 0, shared)
    for j in range(shared):
        step[j] = work[last, j, width] * scale[j]
    for e in range(len(work)):
        for i in range(shared, width):
            total = work[e, i, width]
            for j in range(shared):
                total -= work[e, i, j] * work[last, j, width]
            step[i + e * own] = total * scale[i + e * own]
