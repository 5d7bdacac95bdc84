"""Plants whose records have a disturbance that their config leaves out. The records are made without oedflow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import cont2discrete, lfilter


class Plant(NamedTuple):
    model: str
    truth: dict[str, float]
    respond: Callable[[np.ndarray], np.ndarray]
    levels: tuple[float, float]
    hold: int
    noise: float
    samples: int


def _tank(u):
    """By Runge-Kutta steps of a quarter of a sample."""
    levels, h = [], 2.0
    for flow in u:
        levels.append(h)
        for _ in range(4):
            slopes = [0.0]
            for share in (0, 0.5, 0.5, 1):
                slopes.append(0.3 * flow - 0.2 * np.sqrt(h + share * slopes[-1] / 4))
            h += np.dot(slopes[1:], [1, 2, 2, 1]) / 24
    return np.array(levels)


def _heater(u):
    system = cont2discrete(([0.7], np.polymul([60, 1], [12, 1])), 3.0)
    return 21 + lfilter(system[0][0], system[1], u)


PLANTS = {
    "lag": Plant(
        """
        parameters: {a: 0.85, b: 0.25}
        inputs: [u]
        states: {x: {next: a*x + b*u}}
        outputs: {y: {mean: x, noise: 0.05}}
        """,
        {"a": 0.9, "b": 0.2},
        lambda u: lfilter([0, 0.2], [1, -0.9], u),
        *((-1, 1), 15, 0.05, 300),
    ),
    "resonance": Plant(
        """
        parameters: {a1: 1.4, a2: -0.6, b: 0.2, offset: 0.5}
        inputs: [u]
        states: {x: {next: a1*x + a2*z + b*u}, z: {next: x}}
        outputs: {y: {mean: x + offset}}
        """,
        {"a1": 1.5, "a2": -0.7, "b": 0.25, "offset": 1.0},
        lambda u: 1 + lfilter([0, 0.25], [1, -1.5, 0.7], u),
        *((-1, 1), 6, 0.1, 500),
    ),
    "tank": Plant(
        """
        parameters: {inflow: 0.25, outflow: 0.25, start: 1.5, sigma: 0.1}
        inputs: [u]
        sample_time: 1
        states: {h: {rate: inflow*u - outflow*sqrt(h), initial: start}}
        outputs: {y: {mean: h, noise: sigma}}
        """,
        {"inflow": 0.3, "outflow": 0.2, "start": 2.0},
        _tank,
        *((0.6, 1.4), 20, 0.04, 400),
    ),
    "heater": Plant(
        """
        parameters: {gain: 0.5, slow: 80, fast: {value: 8, bounds: [1, 30]}, ambient: 20}
        inputs: [u]
        sample_time: 3
        states: {core: {rate: (gain*u - core)/slow}, probe: {rate: (core - probe)/fast}}
        outputs: {y: {mean: ambient + probe}}
        """,
        {"gain": 0.7, "slow": 60, "fast": 12, "ambient": 21},
        _heater,
        *((0, 40), 25, 0.15, 600),
    ),
    "saturation": Plant(
        """
        parameters: {a: 0.7, b: 0.4, top: 1.5}
        inputs: [u]
        states: {x: {next: a*x + b*u}}
        outputs: {y: {mean: top*tanh(x), noise: 0.03}}
        """,
        {"a": 0.8, "b": 0.3, "top": 2},
        lambda u: 2 * np.tanh(lfilter([0, 0.3], [1, -0.8], u)),
        *((-1, 1), 8, 0.03, 250),
    ),
    "valve": Plant(
        """
        parameters: {a: 0.6, b: 0.1, flow: 4}
        inputs: [u]
        states: {x: {next: a*x + b*u}}
        outputs: {y: {mean: flow*exp(x)}}
        """,
        {"a": 0.7, "b": 0.2, "flow": 5},
        lambda u: 5 * np.exp(lfilter([0, 0.2], [1, -0.7], u)),
        *((-1, 1), 10, 0.1, 350),
    ),
}


def _coloured(poles, count, rng):
    """Stationary, with unit variance."""
    denominator = np.poly(poles)
    scale = np.linalg.norm(lfilter([1], denominator, np.eye(1, 2000)[0]))
    return lfilter([1], denominator, rng.standard_normal(count + 2000))[2000:] / scale


DISTURBANCES = {
    "none": lambda n, rng: np.zeros(n),
    "AR(1) drift": lambda n, rng: 3.2 * _coloured([0.95], n, rng),
    "smooth drift": lambda n, rng: 3 * _coloured([0.9] * 4, n, rng),
    "at the input": lambda n, rng: _coloured([0.8], n, rng),
    "slow sine": lambda n, rng: 3 * np.sin(2 * np.pi * (np.arange(n) / n * rng.uniform(1.5, 4) + rng.random())),
    "weak drift": lambda n, rng: 0.3 * _coloured([0.97], n, rng),
    "large smooth drift": lambda n, rng: 10 * _coloured([0.97] * 4, n, rng),
}
"""In units of the noise. That at the input is in tenths of the input's range."""


def record(plant, kind, seed, inputs=None):
    rng, count = np.random.default_rng(seed), plant.samples
    u = np.repeat(rng.choice(plant.levels, count // plant.hold + 1), plant.hold)[:count] if inputs is None else inputs
    extra = DISTURBANCES[kind](len(u), rng)
    if kind == "at the input":
        y = plant.respond(u + extra * np.ptp(plant.levels) / 10)
    else:
        y = plant.respond(u) + plant.noise * extra
    return pd.DataFrame({"u": u, "y": y + plant.noise * rng.standard_normal(len(u))})


def two_steps(plant):
    """An input that is as slow as a drift."""
    return np.repeat(np.array(plant.levels[::-1], float), plant.samples // 2)


def covered(summary, truth):
    """For each parameter, whether its interval holds the truth."""
    ends = np.array([summary["intervals"][name] for name in truth], dtype=float)
    return ~(ends[:, 0] > list(truth.values())) & ~(ends[:, 1] < list(truth.values()))
