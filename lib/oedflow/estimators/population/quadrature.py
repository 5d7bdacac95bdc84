"""Rules for the mean of a function of standard normal deviates."""

from functools import cache
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri
lazy from scipy.stats import qmc

from oedflow.arrays import Floats


class Fineness(NamedTuple):
    orders: tuple[int, ...]
    """Gauss-Hermite nodes along each axis, for one deviate, two and so on."""
    points: int
    """For more deviates than those serve."""
    slack: float
    """A factor on the integrator's tolerance, whose error need be no smaller than the rule's."""
    passes: int = 0
    """Rough ones that first move the nodes to the posterior's mean and spread (Naylor and Smith, 1982)."""


ROUGH = Fineness((7, 5, 3, 3), 128, 100)
"""It finds where to start. Three nodes can shrink the scatter of an estimate by a tenth."""
USUAL = Fineness((41, 11, 4, 4, 3), 256, 100)
FINE = Fineness((81, 21, 7, 6, 5, 4), 4096, 1, passes=2)


class Quadrature(NamedTuple):
    nodes: Floats
    log_weights: Floats


@cache
def rule(size: int, fineness: Fineness) -> Quadrature:
    orders, count, *_ = fineness
    if size <= len(orders):
        nodes, weights = np.polynomial.hermite_e.hermegauss(orders[size - 1])
        grid = np.indices([len(nodes)] * size).reshape(size, -1).T
        return Quadrature(nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=1))
    return Quadrature(mirrored_points(count, size), np.full(count, -np.log(count)))


@cache
def mirrored_points(count: int, size: int) -> Floats:
    """Sobol's points and their mirror images, with exactly unit covariance if they are enough for that."""
    half = evenly_normal(count // 2, size, np.random.default_rng(0))
    if len(half) > size:
        half = np.linalg.solve(np.linalg.cholesky(half.T @ half / len(half)), half.T).T
    return np.vstack([half, -half])


def evenly_normal(count: int, size: int, rng: np.random.Generator) -> Floats:
    """Standard normal draws (count, size) from a scrambled Sobol sequence. The count is a power of 2."""
    return np.asarray(ndtri(qmc.Sobol(size, rng=rng).random(count).clip(1e-10, 1 - 1e-10)))
