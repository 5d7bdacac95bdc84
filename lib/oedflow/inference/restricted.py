"""The terms of a series' restricted likelihood, under many disturbances at once.

It is the filter of `oedflow.model.disturbance`. There each step waits for the one before, so here the disturbances are
the lanes of loops that vectorise.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import hot, inline, kernel
from oedflow.model.disturbance import DAMPING, FREQUENCY, SHARE, filter_step, riccati_step, transition

_LANES = 32
_A, _B, _D, _SHARE, _KNOWN, _JOINT, _OTHER, _FIRST, _SECOND, _WEIGHT, _PRODUCT, _END = range(0, 12 * _LANES, _LANES)
"""Offsets in one array, which show the compiler that they do not overlap."""
_FACTORS = 32
"""So many precisions can be multiplied without overflow."""


@kernel
def restricted_terms(gaps: Floats, columns: Floats, own: int, settings: Floats, out: Floats) -> None:
    """For each disturbance: log det Σ, log det Xᵀ Σ⁻¹ X, and the generalised sum of squares of the last column on X.

    Each experiment has its `own` first columns. The disturbances' sizes are taken as 1.
    """
    count, width = columns.shape
    out.fill(0.0)
    for start in range(0, len(settings), _LANES):
        used, work = min(_LANES, len(settings) - start), np.zeros(_END)
        states, gram = np.zeros((width, 3 * _LANES)), np.zeros((width, width, _LANES))
        for h in range(used):
            work[_SHARE + h], work[_PRODUCT + h] = settings[start + h, SHARE], 1.0
        for k in range(count):
            for h in range(used if k == 0 or gaps[k] != gaps[k - 1] else 0):
                phase, damping = gaps[k] * settings[start + h, FREQUENCY], settings[start + h, DAMPING]
                work[_A + h], work[_B + h], work[_D + h] = transition(phase, damping)
            _add_row(work, columns[k], states, gram)
            is_last = k + 1 == count
            for h in range(used if is_last or k % _FACTORS == 0 else 0):
                out[start + h, 0] -= math.log(work[_PRODUCT + h])
                work[_PRODUCT + h] = 1.0
            for h in range(used if is_last or (own and gaps[k + 1] == np.inf) else 0):
                out[start + h, 1] += _absorb(gram[:, :, h], width - 1 if is_last else own)
                out[start + h, 2] = gram[-1, -1, h]


@inline
def _add_row(work: Floats, row: Floats, states: Floats, gram: Floats) -> None:
    """Each column's `states` are the filter's two, and then its innovation."""
    for h in range(_LANES):
        move = work[_A + h], work[_B + h], work[_D + h]
        learnt = work[_KNOWN + h], work[_JOINT + h], work[_OTHER + h]
        learnt, (work[_FIRST + h], work[_SECOND + h]), weight = riccati_step(move, work[_SHARE + h], learnt)
        work[_KNOWN + h], work[_JOINT + h], work[_OTHER + h] = learnt
        work[_WEIGHT + h], work[_PRODUCT + h] = weight, work[_PRODUCT + h] * weight
    for i in range(len(row)):
        own, value = states[i], row[i]
        for h in range(_LANES):
            move, gains = (work[_A + h], work[_B + h], work[_D + h]), (work[_FIRST + h], work[_SECOND + h])
            own[h], own[_LANES + h], own[2 * _LANES + h] = filter_step(move, gains, (own[h], own[_LANES + h]), value)
        for j in range(i + 1):
            for h in range(_LANES):
                gram[i, j, h] += own[2 * _LANES + h] * states[j, 2 * _LANES + h] * work[_WEIGHT + h]


@hot
def _absorb(gram: Floats, count: int) -> float:
    """Eliminate and clear the first columns of a lower triangle. Returns their log determinant, without empty ones."""
    log_det = 0.0
    for k in range(count):
        pivot = gram[k, k]
        log_det += math.log(pivot) if pivot > 0 else 0.0
        for i in range(k + 1, len(gram) if pivot > 0 else 0):
            for j in range(k + 1, i + 1):
                gram[i, j] -= gram[i, k] * gram[j, k] / pivot
        for i in range(k, len(gram)):
            gram[i, k] = 0.0
    return log_det
