"""The tanks and the reactor of the examples, by a Runge-Kutta loop that shares no code with the library."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, qmc


class Plant(NamedTuple):
    rates: Callable
    start: Callable
    excess: Callable
    interval: float
    values: list
    sds: list
    noise: float
    best_known: float
    """The mean log det per sample of an input that an augmented Lagrangian found, which keeps the limits in 99.6%."""


def tanks(x, u, theta):
    heads = np.sqrt(np.maximum(x, 0))
    return np.array([0.04 * u - theta[0] * heads[0], theta[1] * heads[0] - theta[2] * heads[1]])


def reactor(x, u, theta):
    reaction = theta[0] * np.exp(-theta[1] * (1 / x[1] - 1 / 350)) * x[0]
    return np.array([1 - x[0] - reaction, 350 - x[1] + (5e4 * reaction + theta[2] * (u - x[1]) / 100) / 239])


PLANTS = {
    "tanks": Plant(
        tanks,
        lambda theta: (0.08 / theta[0]) ** 2 * np.array([1 + 0 * theta[1], (theta[1] / theta[2]) ** 2]),
        lambda x: x.max(axis=0) - 20,
        5,
        [0.05, 0.05, 0.06],
        [0.005, 0.005, 0.006],
        0.1,
        37.767,
    ),
    "reactor": Plant(
        reactor,
        lambda theta: [[0.927], [317.7]] + 0 * theta[:2],
        lambda x: x[1] - 340,
        0.1,
        [1, 8750, 5e4],
        [0.05, 200, 1500],
        0.3,
        -20.965,
    ),
}


@np.errstate(all="ignore")
def run(plant, inputs, thetas, substeps):
    """The second state at each sample, and whether the limits are kept."""
    x, h, outputs, is_kept = plant.start(thetas), plant.interval / substeps, [], True
    for u in inputs:
        outputs.append(x[1])
        for _ in range(substeps):
            a = plant.rates(x, u, thetas)
            b = plant.rates(x + h / 2 * a, u, thetas)
            c = plant.rates(x + h / 2 * b, u, thetas)
            x = x + h / 6 * (a + 2 * b + 2 * c + plant.rates(x + h * c, u, thetas))
            is_kept = is_kept & (plant.excess(x) <= 0)
    return np.array(outputs), is_kept


def judged(name, inputs):
    """The efficiency against the best known input, over the draws that keep the limits, and the share that do."""
    plant = PLANTS[name]
    thetas = (plant.values + plant.sds * norm.ppf(qmc.Sobol(3, rng=1).random(2**15))).T
    is_kept = np.concatenate([run(plant, inputs, each.copy(), 3)[1] for each in np.split(thetas, 8, axis=1)])
    some = thetas[:, :512][:, is_kept[:512]]
    # Wide differences, since fixed steps have wild derivatives where a tank is nearly dry.
    steps = 2e-3 * np.diag(plant.values)[..., None]
    slopes = np.array(
        [(run(plant, inputs, some + h, 16)[0] - run(plant, inputs, some - h, 16)[0]) / (2 * h.sum()) for h in steps]
    )
    log_dets = np.linalg.slogdet(np.einsum("atk,btk->kab", slopes, slopes) / (plant.noise**2 * len(inputs)))[1]
    return np.exp((log_dets.mean() - plant.best_known) / 3), is_kept.mean()
