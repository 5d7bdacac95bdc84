"""The point-mass filter's grid: where to lay it, how mass moves onto it, and which points to keep."""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.elementary import exp, finite_or_zero, log
from oedflow.engine.jit import helper, inline
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows
from oedflow.experiment.schedule import UNMEASURED

MAX_POINTS = 2048
NEGLIGIBLE = 1e-10
"""Masses below this are dropped."""
MINOR = 1e-4
"""Masses below this have no say in the spacing."""
REACH = math.sqrt(-2 * math.log(NEGLIGIBLE))
PROBES = (-3.0, -1.5, 0.0, 1.5, 3.0)


class Points(NamedTuple):
    """Arrays of shape (points, 1 + p, LANES): a value, then its derivatives by the parameters."""

    mass: Floats
    mean: Floats
    sd: Floats


class Laws(NamedTuple):
    """A frame, and the results of a transition and of the outputs."""

    frame: Floats
    move: Floats
    seen: Floats


class Span(NamedTuple):
    """For each lane: the ends of the predicted density, and how many sds of the sharpest factor lie between."""

    low: Floats
    high: Floats
    needed: Floats


@helper
def find_span(
    model: Functions, laws: Laws, sources: Points, kept: int, drive: Floats, rows: Integers, span: Span, lanes: int
) -> None:
    """`drive` and `rows` are those of the steps that this grid must serve, which end with the next kick."""
    (frame, move, seen), (low, high, needed), gain = laws, span, np.empty(LANES)
    own, ahead = np.zeros(LANES), np.zeros(LANES)
    for lane in range(lanes):
        low[lane], high[lane] = math.inf, -math.inf
    for i in range(kept):
        for lane in range(lanes):
            mass = sources.mass[i, VALUE, lane]
            mean = sources.mean[i, VALUE, lane]
            sd = abs(sources.sd[i, VALUE, lane])
            reach = sd * math.sqrt(2 * log(mass / NEGLIGIBLE))  # NaN for an invalid point, which then loses.
            low[lane] = mean - reach if mean - reach < low[lane] else low[lane]
            high[lane] = mean + reach if mean + reach > high[lane] else high[lane]
            own[lane] = 1 / sd**2 if (mass > MINOR) & (1 / sd**2 > own[lane]) else own[lane]
    for probe in PROBES:
        for lane in range(lanes):
            frame[0, lane] = (low[lane] + high[lane] + (high[lane] - low[lane]) * probe / REACH) / 2
            needed[lane], gain[lane] = 0.0, 1.0
        for step in range(len(drive)):
            fill_rows(frame, 1, drive[step])
            call(model.transition_derivatives, frame, move, lanes)
            call(model.output_derivatives, frame, seen, lanes)
            for lane in range(lanes):
                needed[lane] += gain[lane] * _precision(move, 0, lane)
            for output in range(0 if rows[step] == UNMEASURED else model.outputs):
                for lane in range(lanes):
                    needed[lane] += gain[lane] * _precision(seen, output, lane)
            for lane in range(lanes):
                gain[lane] = finite_or_zero(gain[lane] * move[1, MEAN, 0, lane] ** 2)
                frame[0, lane] = move[VALUE, MEAN, 0, lane]
        for lane in range(lanes):
            ahead[lane] = max(ahead[lane], needed[lane])
    for lane in range(lanes):
        needed[lane] = (high[lane] - low[lane]) * math.sqrt(own[lane] + ahead[lane])


@inline
def _precision(law: Floats, quantity: int, lane: int) -> float:
    """The Fisher information that a draw from `law` holds about the state."""
    slope, widening = law[1, MEAN, quantity, lane], law[1, SD, quantity, lane]
    return finite_or_zero((slope * slope + 2 * widening * widening) / law[VALUE, SD, quantity, lane] ** 2)


@helper
def lay_grid(span: Span, spacing: float, positions: Floats, likelihood: Floats, lanes: int) -> int:
    (low, high, needed), size = span, 2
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
def spread_mass(sources: Points, kept: int, positions: Floats, size: int, mass: Floats, lanes: int) -> int:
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
def prune(mass: Floats, positions: Floats, size: int, least: float, kept_mass: Floats, lanes: int) -> int:
    """Move each lane's points that matter to the front. Lanes with fewer are padded with massless ones."""
    counts = np.zeros(LANES, np.int64)
    for i in range(size):
        for lane in range(lanes):
            slot = np.uint64(counts[lane])
            positions[slot, lane] = positions[i, lane]
            for c in range(mass.shape[1]):
                kept_mass[slot, c, lane] = mass[i, c, lane]
            counts[lane] += mass[i, VALUE, lane] > least
    kept = max(1, int(counts.max()))
    for lane in range(lanes):
        for i in range(counts[lane], kept):
            for c in range(mass.shape[1]):
                kept_mass[i, c, lane] = 0.0
    return kept
