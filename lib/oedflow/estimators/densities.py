"""The density of a measurement and its derivatives, for compiled filters and for independent errors alike.

A count enters with its own sd, which makes the Gaussian formula for the score its own as well. Its variance over its
mean is the chance q that a trial fails, and Poisson's law is the binomial one at q = 1.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import finite_or_zero, log
from oedflow.engine.jit import hot, hot_kernel, inline
from oedflow.engine.lanes import MEAN, SD, VALUE, Functions, is_count

IMPOSSIBLE = -1e300
"""The log density of a point outside the model's domain."""
_FAR_TAIL = -30.0
_LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


@inline
def failing(mean: float, variance: float) -> float:
    """A count's q."""
    return variance / mean if variance < mean else 1.0


@inline
def log_density(value: float, mean: float, sd: float, count: bool) -> float:
    """Without what `ObservationLaws.log_constant` gives."""
    log_sd = log(sd)
    if count:
        q = failing(mean, sd * sd)
        log_q = log(q)
        density = 2 * value * (log_sd - log_q) + mean * (log_q / (1 - q) if q < 1 else -1.0)
    else:
        density = -0.5 * ((value - mean) / sd) ** 2 - log_sd - _LOG_SQRT_TWO_PI
    return density if density > IMPOSSIBLE else IMPOSSIBLE


@hot_kernel
def count_log_densities(values: Floats, means: Floats, sds: Floats, out: Floats) -> None:
    """NaN outside the model's domain."""
    for k in range(len(out)):
        density = log_density(values[k], means[k], sds[k], np.bool_(True))  # type: ignore[arg-type]
        out[k] = density if density > IMPOSSIBLE else np.nan


@inline
def censored(margin: float) -> tuple[float, float, float]:
    """For a Gaussian measurement known only to lie beyond a limit, which its mean passes by `margin` sds.

    The log probability of that, how many sds further its expected value lies, and the share of its variance that is
    thereby removed.
    """
    if margin < _FAR_TAIL:  # From the continued fraction of Mills's ratio, where erfc would underflow.
        excess = -1 / (margin + 2 / (margin + 3 / (margin + 4 / margin)))
        shift = excess - margin
        return -0.5 * margin**2 - _LOG_SQRT_TWO_PI - math.log(shift), shift, shift * excess
    chance = 0.5 * math.erfc(-margin / math.sqrt(2))
    shift = math.exp(-0.5 * margin**2 - _LOG_SQRT_TWO_PI) / chance
    return math.log(chance), shift, shift * (shift + margin)


@hot
def update_weights(gap: float, variance: float, side: int) -> tuple[float, float]:
    """By which a Kalman filter's covariance and mean move, for a value or limit `gap` above the prediction."""
    if side == 0:
        return 1 / variance, gap / variance
    _, shift, removed = censored(-side * gap / math.sqrt(variance))
    return removed / variance, side * shift / math.sqrt(variance)


@hot_kernel
def censored_terms(margins: Floats, out: Floats) -> None:
    for k in range(len(margins)):
        out[0, k], out[1, k], out[2, k] = censored(margins[k])


@inline
def score(residual: float, sd: float, mean_change: float, sd_change: float) -> float:
    """The change in log density, given the residual in units of sd."""
    return (residual * mean_change + (residual * residual - 1) * sd_change) / sd


@inline
def variance_slope(mean: float, variance: float, count: bool) -> float:
    """A count's variance by its mean, which is also its third cumulant over its variance."""
    return 2 * failing(mean, variance) - 1 if count else 0.0


@inline
def central_powers(gap: float, mean: float, variance: float, count: bool) -> tuple[float, float, float]:
    """The expected square, cube and fourth power of a measurement's distance from a point `gap` below its mean."""
    third = variance_slope(mean, variance, count)
    fourth = gap**4 + variance * (6 * gap**2 + 3 * variance + 4 * gap * third + count * (1.5 * third**2 - 0.5))
    return gap**2 + variance, gap**3 + variance * (3 * gap + third), fourth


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
