"""The point-mass filter's measurement step, with the score and the information that it gives.

Let φ₁ and φ₂ be the first two orthonormal polynomials of the measurement under its predicted law. The score s has
the coefficients a = E[s φ] = ∇E[φ] on them, which the grid gives exactly. So a₁a₁ᵀ + a₂a₂ᵀ + r rᵀ, with the rest
r = s − a₁φ₁ − a₂φ₂, has the mean of s sᵀ and far less noise; for a linear Gaussian model r is zero.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import exp, finite_or_zero, log
from oedflow.engine.jit import helper
from oedflow.engine.lanes import LANES, VALUE
from oedflow.estimators.densities import IMPOSSIBLE, central_powers, log_density, orthonormal, score, variance_slope
from oedflow.estimators.grid.points import Points


@helper
def measure(
    grid: Points, size: int, values: Floats, count: bool, likelihood: Floats, information: Floats, lanes: int
) -> None:
    """Condition on one output, and add its score and information."""
    moments, slopes = _predict(grid, size, count, lanes)
    evidence = _condition(grid, size, values, count, lanes)
    p = len(information)
    parts = np.empty((3, p))
    for lane in range(lanes):
        likelihood[VALUE, lane] += evidence[VALUE, lane]
        variance, sd = moments[1, lane], math.sqrt(moments[1, lane])
        z, curved, skew, norm = orthonormal(
            values[lane] - moments[0, lane], variance, moments[2, lane], moments[3, lane]
        )
        for c in range(p):
            likelihood[1 + c, lane] += evidence[1 + c, lane]
            parts[0, c] = slopes[0, c, lane] / sd
            parts[1, c] = (slopes[1, c, lane] / variance - skew * parts[0, c]) * norm
            parts[2, c] = evidence[1 + c, lane] - parts[0, c] * z - parts[1, c] * curved
        for c in range(p):
            for d in range(p):
                information[c, d, lane] += (
                    parts[0, c] * parts[0, d] + parts[1, c] * parts[1, d] + parts[2, c] * parts[2, d]
                )


@helper
def _predict(grid: Points, size: int, count: bool, lanes: int) -> tuple[Floats, Floats]:
    """The measurement's mean and next three central moments, and the derivatives of the first two."""
    mass, mean, sd = grid
    moments, slopes = np.zeros((4, LANES)), np.zeros((2, mass.shape[1] - 1, LANES))
    for i in range(size):
        for lane in range(lanes):
            moments[0, lane] += mass[i, VALUE, lane] * mean[i, VALUE, lane]
    for i in range(size):
        for lane in range(lanes):
            weight = mass[i, VALUE, lane]
            gap = mean[i, VALUE, lane] - moments[0, lane]
            own = finite_or_zero(sd[i, VALUE, lane] ** 2)
            square, cube, fourth = central_powers(gap, mean[i, VALUE, lane], own, count)
            moments[1, lane] += weight * square
            moments[2, lane] += weight * cube
            moments[3, lane] += weight * fourth
        for c in range(slopes.shape[1]):
            for lane in range(lanes):
                weight = mass[i, VALUE, lane]
                gap = mean[i, VALUE, lane] - moments[0, lane]
                spread = finite_or_zero(sd[i, VALUE, lane])
                moved, shift = mass[i, 1 + c, lane], mean[i, 1 + c, lane]
                slopes[0, c, lane] += moved * gap + weight * shift
                widening = 2 * gap + variance_slope(mean[i, VALUE, lane], spread**2, count)
                slopes[1, c, lane] += moved * (gap**2 + spread**2) + weight * (
                    widening * shift + 2 * spread * sd[i, 1 + c, lane]
                )
    return moments, slopes


@helper
def _condition(grid: Points, size: int, values: Floats, count: bool, lanes: int) -> Floats:
    """Bayes's rule on the masses and their derivatives. Returns the log density of `values` and its gradient."""
    mass, mean, sd = grid
    duals = mass.shape[1]
    evidence, factors, peak = np.zeros((duals, LANES)), np.empty((size, LANES)), np.full(LANES, IMPOSSIBLE)
    for i in range(size):
        for lane in range(lanes):
            density = log_density(values[lane], mean[i, VALUE, lane], sd[i, VALUE, lane], count)
            factors[i, lane] = density if mass[i, VALUE, lane] > 0 else IMPOSSIBLE
            peak[lane] = max(peak[lane], factors[i, lane])
    for i in range(size):
        for lane in range(lanes):
            factors[i, lane] = exp(factors[i, lane] - peak[lane])
        for c in range(1, duals):
            for lane in range(lanes):
                spread = sd[i, VALUE, lane]
                direct = score((values[lane] - mean[i, VALUE, lane]) / spread, spread, mean[i, c, lane], sd[i, c, lane])
                mass[i, c, lane] += mass[i, VALUE, lane] * finite_or_zero(direct)
        for c in range(duals):
            for lane in range(lanes):
                mass[i, c, lane] *= factors[i, lane]
                evidence[c, lane] += mass[i, c, lane]
    for c in range(1, duals):
        for lane in range(lanes):
            evidence[c, lane] /= evidence[VALUE, lane]
    for i in range(size):
        for lane in range(lanes):
            mass[i, VALUE, lane] /= evidence[VALUE, lane]
        for c in range(1, duals):
            for lane in range(lanes):
                mass[i, c, lane] = mass[i, c, lane] / evidence[VALUE, lane] - mass[i, VALUE, lane] * evidence[c, lane]
    for lane in range(lanes):
        evidence[VALUE, lane] = peak[lane] + log(evidence[VALUE, lane]) if peak[lane] > IMPOSSIBLE else math.nan
    return evidence
