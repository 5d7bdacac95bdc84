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

type Pair = tuple[float, float]
type Triple = tuple[float, float, float]

SIZE, SHARE, FREQUENCY, DAMPING = range(4)
WHITE = np.array([1.0, 0.0, 1.0, 1.0])
GAIN, PRECISION, COEFFICIENTS = 3, 5, 6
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
            out[1, k, c], states[3, c] = _moved(_transition_at(steps, k), states[2, c], states[3, c])
            states[2, c] = out[1, k, c] + columns[k, c]


@hot
def fill_coefficients(gaps: Floats, disturbance: Floats, out: Floats) -> None:
    last, move, learnt = -1.0, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for k in range(len(gaps)):
        if gaps[k] != last:
            last = gaps[k]
            move = transition(last * disturbance[FREQUENCY], disturbance[DAMPING])
        learnt, (out[GAIN, k], out[GAIN + 1, k]), precision = riccati_step(move, disturbance[SHARE], learnt)
        out[0, k], out[1, k], out[2, k] = move
        out[PRECISION, k] = math.sqrt(precision) / disturbance[SIZE]


@inline
def riccati_step(move: Triple, share: float, learnt: Triple) -> tuple[Triple, Pair, float]:
    """What is `learnt` after one more measurement, the filter's gains, and one over the innovation's variance.

    `learnt` is the upper triangle of how far the states' covariance lies below the stationary one.
    """
    known, joint, other = learnt
    left, right = _moved(move, known, joint), _moved(move, joint, other)
    (known, joint), other = _moved(move, left[0], right[0]), _moved(move, left[1], right[1])[1]
    precision = 1 / (1 - share * known)
    first, second = share * (1 - known) * precision, -share * joint * precision
    return (known + first * (1 - known), joint - first * joint, other - second * joint), (first, second), precision


@inline
def filter_step(move: Triple, gains: Pair, states: Pair, value: float) -> Triple:
    """The two states after one more value, and its innovation."""
    first, second = _moved(move, states[0], states[1])
    innovation = value - first
    return first + gains[0] * innovation, second + gains[1] * innovation, innovation


@inline
def transition(phase: float, damping: float) -> Triple:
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
def _transition_at(steps: Floats, k: int) -> Triple:
    return steps[0, k], steps[1, k], steps[2, k]


@inline
def _moved(move: Triple, first: float, second: float) -> Pair:
    a, b, d = move
    return a * first + b * second, d * second - b * first


@inline
def whiten(steps: Floats, k: int, value: float, states: Floats, series: int) -> float:
    """The next value of one series, by column k of the coefficients."""
    gains, before = (steps[GAIN, k], steps[GAIN + 1, k]), (states[0, series], states[1, series])
    states[0, series], states[1, series], innovation = filter_step(_transition_at(steps, k), gains, before, value)
    return innovation * steps[PRECISION, k]
