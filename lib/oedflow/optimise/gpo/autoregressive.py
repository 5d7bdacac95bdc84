"""Stationary autoregressive inputs, A(q) u = e, as in (22) and (23).

A point holds the reflection coefficients of A, mapped from (-1, 1) to the unit interval, and then the
amplitude. A has all its zeros inside the unit circle exactly when every reflection coefficient lies in (-1,
1), so the cube holds the stable processes and no others.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oedflow.arrays import Floats
from oedflow.experiment.constraints import InputSpec

_LARGEST_REFLECTION = 0.999
_LEAST_AMPLITUDE = 0.01
_OVERDRIVE = 2
"""The largest standard deviation in a `range`, in its widths. Clipping then makes the input nearly binary."""


def predictors(reflections: ArrayLike) -> list[Floats]:
    """Levinson's recursion: the coefficients 1, a_1, ... of A for each order from 0 up."""
    orders = [np.ones(1)]
    for reflection in np.asarray(reflections):
        padded = np.append(orders[-1], 0.0)
        orders.append(padded + reflection * padded[::-1])
    return orders


def stationary_noise(reflections: ArrayLike, length: int, rng: np.random.Generator) -> Floats:
    """A realisation with unit variance from its first value on: it starts with the shorter predictors."""
    orders = [(-coefficients[1:]).tolist() for coefficients in predictors(reflections)]
    innovation_sds = np.sqrt(np.cumprod([1, *(1 - np.square(reflections))]))
    stages = np.minimum(np.arange(length), len(orders) - 1)
    values: list[float] = []
    for stage, innovation in zip(stages, (innovation_sds[stages] * rng.standard_normal(length)).tolist(), strict=True):
        values.append(innovation + sum(map(float.__mul__, orders[stage], reversed(values), strict=False)))
    return np.array(values)


class Autoregression:
    def __init__(self, name: str, limits: InputSpec, order: int) -> None:
        self.names = [name]
        self.dimension = order + 1
        self._limits = limits

    def project(self, points: Floats) -> Floats:
        return np.clip(points, 0, 1)

    def random_points(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.random((count, self.dimension))

    def draw(self, point: Floats, samples: int, rng: np.random.Generator) -> Floats:
        reflections, amplitude = _decode(point)
        hold = self._limits.hold
        noise = stationary_noise(reflections, -(-samples // hold), rng)[np.arange(samples) // hold]
        return _within_limits(noise, amplitude, self._limits)[:, None]

    def describe(self, point: Floats) -> dict[str, Any]:
        reflections, amplitude = _decode(point)
        return {"coefficients": predictors(reflections)[-1].tolist(), "amplitude": amplitude}


def _decode(point: Floats) -> tuple[Floats, float]:
    # The sine spends more of the cube near ±1, where the spectrum changes fastest.
    return _LARGEST_REFLECTION * np.sin(np.pi * (point[:-1] - 0.5)), max(float(point[-1]), _LEAST_AMPLITUDE)


def _within_limits(noise: Floats, amplitude: float, limits: InputSpec) -> Floats:
    """Scale a realisation so that it, and not only its process, obeys the range and the power."""
    low, high = limits.range or (-math.inf, math.inf)
    if limits.power is None:
        return np.clip((low + high) / 2 + amplitude * _OVERDRIVE * (high - low) * noise, low, high)
    rest = min(max(0.0, low), high)
    spare = (limits.power - rest**2) * (1 - 1e-12)
    swing = np.clip(noise * math.sqrt(spare / np.mean(noise**2)), low - rest, high - rest)
    if rest and swing.any():
        # The positive root of mean((rest + share * swing)²) = power.
        square, cross = np.mean(swing**2), rest * np.mean(swing)
        swing *= min(1.0, spare / (cross + math.sqrt(cross**2 + square * spare)))
    return np.clip(rest + amplitude * swing, low, high)


def autoregressions(inputs: Mapping[str, InputSpec], order: int) -> list[Autoregression]:
    return [Autoregression(name, limits, order) for name, limits in inputs.items()]
