"""The embedded Runge-Kutta pairs. In each, the last stage is the result, so its slope starts the next step."""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats

STAGES = 7


class Tableau(NamedTuple):
    stages: int
    weights: Floats
    """Row s gives stage s from the slopes. Row 0 gives the error: the result less the embedded one."""
    times: Floats
    """Each stage's share of the way through the step."""
    error_order: int
    stable_step: float
    """The longest stable step, times the spectral radius of the Jacobian."""
    kink_factor: float
    """How far the error estimate may fall short on a step across a kink."""


def _tableau(rows: list[list[float]], embedded: list[float], order: int, stable: float, kink: float) -> Tableau:
    weights = np.zeros((STAGES, STAGES))
    for stage, row in enumerate(rows, 1):
        weights[stage, : len(row)] = row
    weights[0, : len(embedded)] = weights[len(rows), : len(embedded)] - embedded
    return Tableau(len(rows) + 1, weights, np.r_[0, weights[1:].sum(axis=1)], order, stable, kink)


BOGACKI_SHAMPINE = _tableau(
    [[1 / 2], [0, 3 / 4], [2 / 9, 1 / 3, 4 / 9]], [7 / 24, 1 / 4, 1 / 3, 1 / 8], order=3, stable=2.5, kink=5.0
)
"""Orders 3 and 2 (Bogacki and Shampine, 1989), for loose tolerances."""

DORMAND_PRINCE = _tableau(
    [
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ],
    [5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40],
    order=5,
    stable=3.3,
    kink=100.0,
)
"""Orders 5 and 4 (Dormand and Prince, 1980)."""

KENNEDY_CARPENTER = _tableau(
    [
        [1 / 4, 1 / 4],
        [8611 / 62500, -1743 / 31250, 1 / 4],
        [5012029 / 34652500, -654441 / 2922500, 174375 / 388108, 1 / 4],
        [15267082809 / 155376265600, -71443401 / 120774400, 730878875 / 902184768, 2285395 / 8070912, 1 / 4],
        [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211, 1 / 4],
    ],
    [4586570599 / 29645900160, 0, 178811875 / 945068544, 814220225 / 1159782912, -3700637 / 11593932, 61727 / 225920],
    order=4,
    stable=np.inf,
    kink=100.0,
)
"""Orders 4 and 3, L-stable: the diagonally implicit half of ARK4(3)6L[2]SA (Kennedy, Carpenter, 2003)."""
