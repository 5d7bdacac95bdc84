"""How the size of an output's errors changes with its level.

Noise often grows with the signal, and a disturbance that enters ahead of a nonlinearity shows most where that is steep.
"""

import numpy as np
from scipy.special import chdtrc

from oedflow.arrays import Floats

LEAST_ROWS = 50
DEGREE = 4
"""Of the log variance, as a polynomial in the level's rank. It allows for a hump between two flat ends."""
_STEPS = 30
_WIDEST = 5.0
"""In the log variance, on either side of its mean."""


def learn_envelope(innovations: Floats, levels: Floats, significance: float) -> Floats | None:
    """Each row's factor on the sd, if Koenker's test finds that these white values' squares follow the level."""
    distinct, ranks = np.unique(levels, return_inverse=True)
    if len(levels) < LEAST_ROWS or len(distinct) < 2:
        return None
    powers = np.polynomial.legendre.legvander(2 * ranks / ranks.max() - 1, min(DEGREE, len(distinct) - 1))
    basis, squares = np.linalg.qr(powers).Q, innovations**2 / np.mean(innovations**2)
    if not chdtrc(basis.shape[1] - 1, np.sum((basis.T @ (squares - 1)) ** 2) / squares.var()) < significance:
        return None
    logs = np.zeros(len(squares))
    for _ in range(_STEPS):  # Fisher scoring for a gamma law with a log link.
        step = basis @ (basis.T @ (squares * np.exp(-logs) - 1))
        logs = np.clip(logs + step / max(1.0, np.abs(step).max()), -_WIDEST, _WIDEST)
    return np.asarray(np.exp(logs / 2))
