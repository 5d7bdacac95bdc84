"""The particle filter's measurement step, with the score that it gives.

As in `oedflow.estimators.grid.measurement`, the score is split into its coefficients on the first two orthonormal
polynomials of the measurement, and an uncorrelated rest.
"""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import chained, finite_or_zero
from oedflow.engine.jit import hot, inline
from oedflow.engine.lanes import MEAN, SD, VALUE, Functions, is_count
from oedflow.estimators.densities import IMPOSSIBLE, central_powers, log_density, orthonormal, score, variance_slope
from oedflow.estimators.particle.resampling import dot, exponentiate, total

LONG, SHORT = 0, 1
AGES = 3
WORK_ROWS = 6
_VARIANCE, _LOG_DENSITY = 1, 2


class Filtered(NamedTuple):
    """What a run records, with zeros where nothing is measured."""

    coefficients: Floats
    """(2, 2, samples, outputs, p): with a LONG and a SHORT memory, the score's on each of the two polynomials."""
    scores: Floats
    """(2, samples, outputs, p): with a LONG and a SHORT memory."""
    polynomials: Floats
    """(2, samples, outputs): their values at the measurement."""
    log_likelihood: Floats
    """(samples, outputs), with NaN where no particle explains the measurement."""
    inverse_sizes: Floats
    """(samples, outputs): one over the effective number of particles."""
    draws: Floats
    """From a pilot, (steps, n, draws): the filtered states at the start of each step."""


@inline
def differentiate(
    law: Floats, moment: int, quantity: int, c: int, n: int, cloud: Floats, first: int, out: Floats, row: int
) -> None:
    """out[row] = the total derivative of a law's mean or sd by parameter c."""
    lanes = out.shape[1]
    for lane in range(lanes):
        out[row, lane] = law[1 + n + c, moment, quantity, lane]
    for j in range(n):
        for lane in range(lanes):
            change = cloud[np.uint64(n + c * n + j), np.uint64(first + lane)]
            out[row, lane] += chained(law[1 + j, moment, quantity, lane], change)


@hot
def store_outputs(
    model: Functions,
    seen: Floats,
    values: Floats,
    measured: np.ndarray,
    scratch: Floats,
    cloud: Floats,
    laws: Floats,
    changes: Floats,
    first: int,
) -> None:
    """For one block: each output's mean, variance and log density, and their derivatives."""
    lanes = scratch.shape[1]
    for j in range(len(values)):
        value, count = values[j], is_count(model, j)
        if not measured[j]:
            continue
        for lane in range(lanes):
            k, mean, sd = np.uint64(first + lane), seen[VALUE, MEAN, j, lane], seen[VALUE, SD, j, lane]
            laws[j, MEAN, k], laws[j, _VARIANCE, k] = finite_or_zero(mean), finite_or_zero(sd * sd)
            laws[j, _LOG_DENSITY, k] = log_density(value, mean, sd, count)
        for c in range(changes.shape[2]):
            differentiate(seen, MEAN, j, c, model.states, cloud, first, scratch, MEAN)
            differentiate(seen, SD, j, c, model.states, cloud, first, scratch, SD)
            for lane in range(lanes):
                k, sd = np.uint64(first + lane), seen[VALUE, SD, j, lane]
                increment = score((value - seen[VALUE, MEAN, j, lane]) / sd, sd, scratch[MEAN, lane], scratch[SD, lane])
                changes[j, MEAN, c, k] = finite_or_zero(scratch[MEAN, lane])
                through_mean = variance_slope(seen[VALUE, MEAN, j, lane], sd * sd, count) * scratch[MEAN, lane]
                changes[j, _VARIANCE, c, k] = finite_or_zero(2 * sd * scratch[SD, lane] + through_mean)
                changes[j, _LOG_DENSITY, c, k] = finite_or_zero(increment)


@hot
def measure(
    law: Floats,
    changes: Floats,
    value: float,
    count: bool,
    sums: Floats,
    youngest: int,
    weights: Floats,
    work: Floats,
    result: Filtered,
    t: int,
    j: int,
) -> None:
    """Reweight by one measurement, and record what it tells."""
    size, p = len(weights), changes.shape[1]
    posterior, reweighting, first, second, third, fourth = work[0], work[1], work[2], work[3], work[4], work[5]
    predicted = dot(weights, law[MEAN])
    peak = exponentiate(law[_LOG_DENSITY], posterior)
    evidence = dot(weights, posterior)
    if peak <= IMPOSSIBLE or not evidence > 0:
        result.log_likelihood[t, j], result.inverse_sizes[t, j] = math.nan, 1.0
        return
    for k in range(size):
        posterior[k] *= weights[k] * (1 / evidence)
        reweighting[k] = posterior[k] - weights[k]
    for k in range(size):  # Each particle's share of the measurement's central moments.
        weight, gap = weights[k], law[MEAN, k] - predicted
        square, cube, power = central_powers(gap, law[MEAN, k], law[_VARIANCE, k], count)
        first[k], second[k], third[k], fourth[k] = weight * gap, weight * square, weight * cube, weight * power
    variance = total(second)
    sd = math.sqrt(variance)
    z, curved, skew, norm = orthonormal(value - predicted, variance, total(third), total(fourth))
    for k in range(size):
        second[k] -= weights[k] * variance
    result.polynomials[0, t, j], result.polynomials[1, t, j] = z, curved
    result.log_likelihood[t, j], result.inverse_sizes[t, j] = peak + math.log(evidence), dot(posterior, posterior)
    for c in range(p):
        increments, shifts = changes[_LOG_DENSITY, c], changes[MEAN, c]
        own, slope = dot(posterior, increments), dot(weights, shifts)
        widening = dot(weights, changes[_VARIANCE, c]) + 2 * dot(first, shifts)
        for age in range(AGES):
            part, memory = sums[(youngest + AGES - age) % AGES * p + c], LONG if age == AGES - 1 else SHORT
            own, slope, widening = own + dot(reweighting, part), slope + dot(first, part), widening + dot(second, part)
            result.scores[memory, t, j, c], result.coefficients[memory, 0, t, j, c] = own, slope / sd
            result.coefficients[memory, 1, t, j, c] = (widening / variance - skew * slope / sd) * norm
        newest = sums[youngest * p + c]
        for k in range(size):
            newest[k] += increments[k]
    for k in range(size):
        weights[k] = posterior[k]
