"""The density of a measurement and its derivatives, for compiled filters.

A Poisson count enters with sd √mean, which makes the Gaussian formula for the score its own as well.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import finite_or_zero, log
from oedflow.engine.jit import hot, inline
from oedflow.engine.lanes import MEAN, SD, VALUE, Functions, is_count

IMPOSSIBLE = -1e300
"""The log density of a point outside the model's domain."""
_LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


def log_factorials(counts: Floats) -> Floats:
    distinct, which = np.unique(counts, return_inverse=True)
    return np.array([math.lgamma(count + 1) for count in distinct.tolist()])[which]


def count_constant(is_count: np.ndarray, measured: np.ndarray, data: Floats) -> Floats:
    """For each data set, what `log_density` leaves out of the log likelihood."""
    return -log_factorials(data[:, measured & is_count]).sum(axis=1) if is_count.any() else np.zeros(len(data))


@inline
def log_density(value: float, mean: float, sd: float, count: bool) -> float:
    """Without a count's -log(value!), which depends on no parameter."""
    log_sd, residual = log(sd), (value - mean) / sd
    density = 2 * value * log_sd - mean if count else -0.5 * residual * residual - log_sd - _LOG_SQRT_TWO_PI
    return density if density > IMPOSSIBLE else IMPOSSIBLE


@inline
def score(residual: float, sd: float, mean_change: float, sd_change: float) -> float:
    """The change in log density, given the residual in units of sd."""
    return (residual * mean_change + (residual * residual - 1) * sd_change) / sd


@inline
def central_powers(gap: float, variance: float, count: bool) -> tuple[float, float, float]:
    """The expected square, cube and fourth power of a measurement's distance from a point `gap` below its mean."""
    poisson = 1.0 * count  # Every cumulant of a count equals its mean.
    fourth = gap**4 + variance * (6 * gap**2 + 3 * variance + poisson * (4 * gap + 1))
    return gap**2 + variance, gap**3 + variance * (3 * gap + poisson), fourth


@inline
def orthonormal(gap: float, variance: float, third: float, fourth: float) -> tuple[float, float, float, float]:
    """For a law with these central moments, its first two orthonormal polynomials at `gap` from its mean.

    They are z and (z² − 1 − skew × z) × norm. The skew and the norm follow them.
    """
    sd = math.sqrt(variance)
    z, skew = gap / sd, third / variance / sd
    norm = finite_or_zero(1 / math.sqrt(fourth / variance / variance - 1 - skew**2))
    return z, (z * z - 1 - skew * z) * norm, skew, norm


@hot
def add_log_densities(model: Functions, seen: Floats, measurement: Floats, totals: Floats) -> None:
    """Add the log density of one sample's outputs to each lane's total."""
    for j in range(model.outputs):
        value, count = measurement[j], is_count(model, j)
        for lane in range(len(totals)):
            totals[lane] += log_density(value, seen[VALUE, MEAN, j, lane], seen[VALUE, SD, j, lane], count)
