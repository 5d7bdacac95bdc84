"""An output's errors in time: white noise, and a disturbance that is a damped oscillator driven by noise.

With little damping it is a slow sine, with more a smooth drift, and with much an Ornstein-Uhlenbeck process. Its two
states have the identity as their stationary covariance. A Kalman filter makes all of it linear in the rows.

A disturbance is a row of four numbers: the SIZE of the whole error in units of the output's sd, the disturbance's
SHARE of that variance, its natural FREQUENCY and its DAMPING ratio. `gaps` are the times since the measurement before,
and are infinite at an experiment's first.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import hot, inline, kernel

SIZE, SHARE, FREQUENCY, DAMPING = range(4)
WHITE = np.array([1.0, 0.0, 1.0, 1.0])
GAIN, PRECISION, COEFFICIENTS = 4, 6, 7
"""A measurement's coefficients: the transition to it, the filter's two gains, and one over the innovation's sd."""


def coefficients(gaps: Floats, disturbance: Floats) -> Floats:
    out = np.empty((COEFFICIENTS, len(gaps)))
    _filter(gaps, disturbance, np.empty((0, 0)), out, np.empty((2, 0, 0)))
    return out


def correlations(lags: Floats, disturbance: Floats) -> Floats:
    """Of the disturbance alone, for lags of any shape."""
    return coefficients(np.abs(lags).ravel(), disturbance)[0].reshape(lags.shape)


def whitened(gaps: Floats, disturbance: Floats, columns: Floats) -> Floats:
    """L⁻¹ times the columns (measurements, k), where L Lᵀ is the errors' covariance."""
    return _applied(gaps, disturbance, columns)[0]


def carried(gaps: Floats, disturbance: Floats, columns: Floats) -> Floats:
    """The strictly lower triangle of the disturbance's correlation matrix, times the columns."""
    return _applied(gaps, disturbance, columns)[1]


def _applied(gaps: Floats, disturbance: Floats, columns: Floats) -> Floats:
    out = np.empty((2, *columns.shape))
    _filter(gaps, disturbance, columns, np.empty((COEFFICIENTS, len(gaps))), out)
    return out


@kernel
def _filter(gaps: Floats, disturbance: Floats, columns: Floats, steps: Floats, out: Floats) -> None:
    fill_coefficients(gaps, disturbance, steps)
    states = np.zeros((4, columns.shape[1]))
    for k in range(len(columns)):
        for c in range(columns.shape[1]):
            out[0, k, c] = whiten(steps, k, columns[k, c], states, c)
            out[1, k, c], states[3, c] = _moved(steps, k, states[2, c], states[3, c])
            states[2, c] = out[1, k, c] + columns[k, c]


@hot
def fill_coefficients(gaps: Floats, disturbance: Floats, out: Floats) -> None:
    """The Riccati recursion, on how far the states' covariance lies below the stationary one."""
    share, last = disturbance[SHARE], -1.0
    a = b = d = known = joint = other = 0.0
    for k in range(len(gaps)):
        if gaps[k] != last:
            last = gaps[k]
            a, b, d = _transition(last * disturbance[FREQUENCY], disturbance[DAMPING])
        upper, lower = (a * known + b * joint, a * joint + b * other), (d * joint - b * known, d * other - b * joint)
        known, joint, other = a * upper[0] + b * upper[1], d * upper[1] - b * upper[0], d * lower[1] - b * lower[0]
        precision = 1 / (1 - share * known)
        first, second = share * (1 - known) * precision, -share * joint * precision
        out[0, k], out[1, k], out[2, k], out[3, k] = a, b, -b, d
        out[GAIN, k], out[GAIN + 1, k], out[PRECISION, k] = first, second, math.sqrt(precision) / disturbance[SIZE]
        known, joint, other = known + first * (1 - known), joint - first * joint, other - second * joint


@inline
def _transition(phase: float, damping: float) -> tuple[float, float, float]:
    """exp(phase × [[0, 1], [−1, −2 damping]]) is [[a, b], [−b, d]]."""
    if phase == np.inf:
        return 0.0, 0.0, 0.0
    root = max(math.sqrt(abs(1 - damping**2)), 1e-6)
    if damping < 1:
        decay = math.exp(-damping * phase)
        even, odd = decay * math.cos(root * phase), decay * math.sin(root * phase) / root
    else:
        slow, fast = math.exp(-phase * (damping - root)), math.exp(-phase * (damping + root))
        even, odd = (slow + fast) / 2, (slow - fast) / (2 * root)
    return even + damping * odd, odd, even - damping * odd


@inline
def _moved(steps: Floats, k: int, first: float, second: float) -> tuple[float, float]:
    return steps[0, k] * first + steps[1, k] * second, steps[2, k] * first + steps[3, k] * second


@inline
def whiten(steps: Floats, k: int, value: float, states: Floats, series: int) -> float:
    """The next value of one series, by column k of the coefficients."""
    first, second = _moved(steps, k, states[0, series], states[1, series])
    innovation = value - first
    states[0, series] = first + steps[GAIN, k] * innovation
    states[1, series] = second + steps[GAIN + 1, k] * innovation
    return innovation * steps[PRECISION, k]
