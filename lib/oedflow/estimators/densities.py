"""The density of a measurement and its derivatives, for compiled filters.

A Poisson count enters with sd √mean, which makes the Gaussian formula for the score its own as well.
"""

import math

from oedflow.arrays import Floats
from oedflow.engine.elementary import log
from oedflow.engine.jit import hot, inline
from oedflow.engine.lanes import MEAN, SD, VALUE, Functions, is_count

IMPOSSIBLE = -1e300
"""The log density of a point outside the model's domain."""
_LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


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


@hot
def add_log_densities(model: Functions, seen: Floats, measurement: Floats, totals: Floats) -> None:
    """Add the log density of one sample's outputs to each lane's total."""
    for j in range(model.outputs):
        value, count = measurement[j], is_count(model, j)
        for lane in range(len(totals)):
            totals[lane] += log_density(value, seen[VALUE, MEAN, j, lane], seen[VALUE, SD, j, lane], count)
