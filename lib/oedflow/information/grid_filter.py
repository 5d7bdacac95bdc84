"""A point-mass filter with its tangent, for models with one noisy state.

Each lane filters its own data set on its own grid, which is laid afresh at every stage over the predicted
density and spaced to resolve the sharpest factor that will multiply it. The trapezoidal rule converges faster
than any power on such smooth integrands, so about twenty points usually give six digits.

For a measurement y with predicted mean μ and variance V, the score s splits into the part linear in y,
s̃ = ∇μ (y − μ)/V, and an uncorrelated rest. The filter adds ∇μ ∇μᵀ/V + (s − s̃)(s − s̃)ᵀ to the information: this has
the mean of s sᵀ and far less noise.
"""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.densities import IMPOSSIBLE, log_density, score
from oedflow.model.elementary import exp, finite_or_zero, log
from oedflow.model.jit import helper, inline, kernel
from oedflow.model.lanes import (
    LANES,
    MEAN,
    SD,
    VALUE,
    Functions,
    call,
    fill_rows,
    is_count,
    new_frame,
    new_result,
)
from oedflow.model.stages import DURATION, NOISE_SCALE

MAX_POINTS = 2048
NEGLIGIBLE = 1e-10
"""Masses below this are dropped."""
MINOR = 1e-4
"""Masses below this have no say in the spacing."""
REACH = math.sqrt(-2 * math.log(NEGLIGIBLE))
PROBES = (-3.0, -1.5, 0.0, 1.5, 3.0)


class _Points(NamedTuple):
    """Arrays of shape (points, 1 + p, LANES): a value, then its derivatives by the parameters."""

    mass: Floats
    mean: Floats
    sd: Floats


@kernel
def filter_on_grid(
    model: Functions,
    stages: Floats,
    thetas: Floats,
    inputs: Floats,
    data: Floats,
    spacing: float,
    likelihood: Floats,
    information: Floats,
) -> int:
    """Filter up to LANES data sets (samples, outputs, lanes), at `spacing` standard deviations a point.

    It fills the dual log `likelihood` (1 + p, lanes) and the `information` (p, p, lanes), with NaN in a lane that
    needs more than MAX_POINTS or loses all its mass. It returns a count of the work done.
    """
    lanes, duals = len(thetas), 1 + model.parameters
    frame = new_frame(model, thetas[0])
    for lane in range(lanes):
        for j in range(model.parameters):
            frame[1 + model.inputs + j, lane] = thetas[lane, j]
    start, move, seen = new_result(model, 1), new_result(model, 1), new_result(model, model.outputs)
    shape = (MAX_POINTS, duals, LANES)
    sources = _Points(np.empty(shape), np.empty(shape), np.empty(shape))
    grid = _Points(np.empty(shape), np.empty(shape), np.empty(shape))
    positions, drift = np.empty((MAX_POINTS, LANES)), np.zeros((duals, LANES))
    low, high, needed = np.empty(LANES), np.empty(LANES), np.empty(LANES)

    call(model.initial, frame, start, lanes, 0.0, 0)
    _store_law(start, 0, 1.0, drift, sources, 0, lanes)
    for c in range(duals):
        for lane in range(lanes):
            sources.mass[0, c, lane] = grid.mass[0, c, lane] = c == VALUE
    size, kept, work = 1, 1, 0
    for t in range(len(inputs)):
        fill_rows(frame, 1, inputs[t])
        for stage in range(len(stages)):
            duration, scale = stages[stage, DURATION], stages[stage, NOISE_SCALE]
            fixed_start = t == 0 and stage == 0 and start[VALUE, SD, 0, 0] == 0
            for c in range(duals):  # Only a fixed initial state moves with the parameters.
                for lane in range(lanes):
                    drift[c, lane] = sources.mean[0, c, lane] if fixed_start else 0.0
            if fixed_start:
                for lane in range(lanes):
                    positions[0, lane] = drift[VALUE, lane]
            else:
                _span(
                    model,
                    frame,
                    move,
                    seen,
                    sources,
                    kept,
                    duration,
                    scale,
                    stage == 0,
                    low,
                    high,
                    needed,
                    lanes,
                )
                size = _lay_grid(low, high, needed, spacing, positions, likelihood, lanes)
                work += _spread(sources, kept, positions, size, grid.mass, lanes)
            for output in range(model.outputs if stage == 0 else 0):
                for i in range(size):
                    _place(frame, positions, i, lanes)
                    call(model.output_derivatives, frame, seen, lanes, 0.0, 0)
                    _store_law(seen, output, 1.0, drift, grid, i, lanes)
                _measure(grid, size, data[t, output], is_count(model, output), likelihood, information, lanes)
            kept = _prune(grid.mass, positions, size, sources.mass, lanes)
            for i in range(kept):
                _place(frame, positions, i, lanes)
                call(model.transition_derivatives, frame, move, lanes, duration, model.context)
                _store_law(move, 0, scale, drift, sources, i, lanes)
        if np.isnan(likelihood[VALUE]).all():
            break
    return work


@helper
def _place(frame: Floats, positions: Floats, point: int, lanes: int) -> None:
    for lane in range(lanes):
        frame[0, lane] = positions[point, lane]


@helper
def _store_law(
    law: Floats, quantity: int, scale: float, drift: Floats, points: _Points, i: int, lanes: int
) -> None:
    """Keep one point's law. Outside the model's domain its sd is NaN and its mean and derivatives are 0."""
    mean, sd = points.mean, points.sd
    for lane in range(lanes):
        value = law[VALUE, MEAN, quantity, lane]
        mean[i, VALUE, lane] = finite_or_zero(value)
        sd[i, VALUE, lane] = scale * law[VALUE, SD, quantity, lane] + 0 * value
    for c in range(1, mean.shape[1]):
        for lane in range(lanes):
            mean[i, c, lane] = finite_or_zero(
                law[1 + c, MEAN, quantity, lane] + law[1, MEAN, quantity, lane] * drift[c, lane]
            )
        for lane in range(lanes):
            sd[i, c, lane] = scale * finite_or_zero(
                law[1 + c, SD, quantity, lane] + law[1, SD, quantity, lane] * drift[c, lane]
            )


@helper
def _span(
    model: Functions,
    frame: Floats,
    move: Floats,
    seen: Floats,
    sources: _Points,
    kept: int,
    duration: float,
    scale: float,
    measured: bool,
    low: Floats,
    high: Floats,
    needed: Floats,
    lanes: int,
) -> None:
    """The ends of the predicted density, and how many standard deviations of the sharpest factor lie between."""
    own, ahead = np.zeros(LANES), np.zeros(LANES)
    for lane in range(lanes):
        low[lane], high[lane] = math.inf, -math.inf
    for i in range(kept):
        for lane in range(lanes):
            mass, mean, sd = (
                sources.mass[i, VALUE, lane],
                sources.mean[i, VALUE, lane],
                abs(sources.sd[i, VALUE, lane]),
            )
            reach = sd * math.sqrt(2 * log(mass / NEGLIGIBLE))  # NaN for an invalid point, which then loses.
            low[lane] = mean - reach if mean - reach < low[lane] else low[lane]
            high[lane] = mean + reach if mean + reach > high[lane] else high[lane]
            own[lane] = 1 / sd**2 if (mass > MINOR) & (1 / sd**2 > own[lane]) else own[lane]
    for probe in PROBES:
        for lane in range(lanes):
            frame[0, lane] = (low[lane] + high[lane] + (high[lane] - low[lane]) * probe / REACH) / 2
        call(model.transition_derivatives, frame, move, lanes, duration, model.context)
        call(model.output_derivatives, frame, seen, lanes, 0.0, 0)
        for lane in range(lanes):
            needed[lane] = _precision(move, 0, scale, lane)
        for output in range(model.outputs if measured else 0):
            for lane in range(lanes):
                needed[lane] += _precision(seen, output, 1.0, lane)
        for lane in range(lanes):
            ahead[lane] = max(ahead[lane], needed[lane])
    for lane in range(lanes):
        needed[lane] = (high[lane] - low[lane]) * math.sqrt(own[lane] + ahead[lane])


@inline
def _precision(law: Floats, quantity: int, scale: float, lane: int) -> float:
    """The Fisher information that a draw from `law` holds about the state."""
    slope, widening = law[1, MEAN, quantity, lane] / scale, law[1, SD, quantity, lane]
    return finite_or_zero((slope * slope + 2 * widening * widening) / law[VALUE, SD, quantity, lane] ** 2)


@helper
def _lay_grid(
    low: Floats,
    high: Floats,
    needed: Floats,
    spacing: float,
    positions: Floats,
    likelihood: Floats,
    lanes: int,
) -> int:
    size = 2
    for lane in range(lanes):
        if 0 < needed[lane] / spacing < MAX_POINTS - 2 and not math.isnan(likelihood[VALUE, lane]):
            size = max(size, int(needed[lane] / spacing) + 2)
        else:
            likelihood[VALUE, lane] = low[lane] = math.nan
    for i in range(size):
        for lane in range(lanes):
            positions[i, lane] = low[lane] + (high[lane] - low[lane]) * (i / (size - 1))
    return size


@helper
def _spread(sources: _Points, kept: int, positions: Floats, size: int, mass: Floats, lanes: int) -> int:
    """The prediction: each source's mass spread by its transition density, over the points within its reach."""
    duals, work = mass.shape[1], 0
    precision, height = np.empty(LANES), np.empty(LANES)
    density, residuals, terms = np.empty(LANES), np.empty(LANES), np.empty((3, duals, LANES))
    for j in range(size):
        for c in range(duals):
            for lane in range(lanes):
                mass[j, c, lane] = 0.0
    for i in range(kept):
        first, last = size, 0
        for lane in range(lanes):
            step, sd = positions[1, lane] - positions[0, lane], sources.sd[i, VALUE, lane]
            precision[lane] = finite_or_zero(1 / sd)
            height[lane] = finite_or_zero(step * abs(precision[lane]) / math.sqrt(2 * math.pi))
            centre = (sources.mean[i, VALUE, lane] - positions[0, lane]) / step
            reach = abs(sd) * math.sqrt(2 * log(sources.mass[i, VALUE, lane] / NEGLIGIBLE) + 4) / step
            valid = abs(centre) + reach < 1e9
            first = min(first, int(centre - reach + 1 if valid else 1e9))
            last = max(last, int(centre + reach + 1 if valid else 0.0))
        for c in range(duals):  # The mass's derivative is a quadratic in the residual.
            for lane in range(lanes):
                weight = sources.mass[i, VALUE, lane] * precision[lane] if c else 0.0
                terms[2, c, lane] = weight * finite_or_zero(sources.sd[i, c, lane])
                terms[1, c, lane] = weight * sources.mean[i, c, lane]
                terms[0, c, lane] = sources.mass[i, c, lane] - terms[2, c, lane]
        for j in range(max(first, 0), min(last, size)):
            work += duals
            for lane in range(lanes):
                residuals[lane] = (positions[j, lane] - sources.mean[i, VALUE, lane]) * precision[lane]
                density[lane] = height[lane] * exp(-0.5 * residuals[lane] ** 2)
            for c in range(duals):
                for lane in range(lanes):
                    z = residuals[lane]
                    mass[j, c, lane] += density[lane] * (
                        terms[0, c, lane] + z * (terms[1, c, lane] + z * terms[2, c, lane])
                    )
    return work


@helper
def _measure(
    grid: _Points, size: int, values: Floats, count: bool, likelihood: Floats, information: Floats, lanes: int
) -> None:
    """Condition on one output in the lanes where it was measured, and add its score and information."""
    mass, mean, sd = grid.mass, grid.mean, grid.sd
    duals = mass.shape[1]
    predicted, variance, peak = np.zeros((duals, LANES)), np.zeros(LANES), np.full(LANES, IMPOSSIBLE)
    evidence, factors = np.zeros((duals, LANES)), np.empty((size, LANES))
    for i in range(size):
        for lane in range(lanes):
            predicted[VALUE, lane] += mass[i, VALUE, lane] * mean[i, VALUE, lane]
            density = log_density(values[lane], mean[i, VALUE, lane], sd[i, VALUE, lane], count)
            factors[i, lane] = density if mass[i, VALUE, lane] > 0 else IMPOSSIBLE
            peak[lane] = max(peak[lane], factors[i, lane])
    for i in range(size):
        for lane in range(lanes):
            deviation = mean[i, VALUE, lane] - predicted[VALUE, lane]
            variance[lane] += mass[i, VALUE, lane] * finite_or_zero(deviation**2 + sd[i, VALUE, lane] ** 2)
            factors[i, lane] = exp(factors[i, lane] - peak[lane])
        for c in range(1, duals):
            for lane in range(lanes):
                weight, spread = mass[i, VALUE, lane], sd[i, VALUE, lane]
                deviation = mean[i, VALUE, lane] - predicted[VALUE, lane]
                predicted[c, lane] += mass[i, c, lane] * deviation + weight * mean[i, c, lane]
                direct = score(
                    (values[lane] - mean[i, VALUE, lane]) / spread, spread, mean[i, c, lane], sd[i, c, lane]
                )
                mass[i, c, lane] += weight * finite_or_zero(direct)
        for c in range(duals):
            for lane in range(lanes):
                mass[i, c, lane] *= factors[i, lane]
                evidence[c, lane] += mass[i, c, lane]
    for i in range(size):
        for lane in range(lanes):
            mass[i, VALUE, lane] /= evidence[VALUE, lane]
        for c in range(1, duals):
            for lane in range(lanes):
                mass[i, c, lane] = (mass[i, c, lane] - mass[i, VALUE, lane] * evidence[c, lane]) / evidence[
                    VALUE, lane
                ]

    for lane in range(lanes):
        if math.isnan(values[lane]):
            continue
        likelihood[VALUE, lane] += (
            peak[lane] + log(evidence[VALUE, lane]) if peak[lane] > IMPOSSIBLE else math.nan
        )
        slope = (values[lane] - predicted[VALUE, lane]) / variance[lane]
        for c in range(1, duals):
            evidence[c, lane] /= evidence[VALUE, lane]
            likelihood[c, lane] += evidence[c, lane]
            evidence[c, lane] -= slope * predicted[c, lane]
        for c in range(1, duals):
            for d in range(1, duals):
                linear = predicted[c, lane] * predicted[d, lane] / variance[lane]
                information[c - 1, d - 1, lane] += linear + evidence[c, lane] * evidence[d, lane]


@helper
def _prune(mass: Floats, positions: Floats, size: int, kept_mass: Floats, lanes: int) -> int:
    """Move each lane's points that matter to the front. Lanes with fewer are padded with massless ones."""
    counts = np.zeros(LANES, np.int64)
    for i in range(size):
        for lane in range(lanes):
            slot = np.uint64(counts[lane])
            positions[slot, lane] = positions[i, lane]
            for c in range(mass.shape[1]):
                kept_mass[slot, c, lane] = mass[i, c, lane]
            counts[lane] += mass[i, VALUE, lane] > NEGLIGIBLE
    kept = max(1, counts.max())
    for lane in range(lanes):
        for i in range(counts[lane], kept):
            for c in range(mass.shape[1]):
                kept_mass[i, c, lane] = 0.0
    return int(kept)
