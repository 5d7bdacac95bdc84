"""The transition of a continuous-time model: its rates and their sensitivities, integrated over one interval.

The method is the linearly implicit Euler step, extrapolated to higher order (Deuflhard's EULSIM). It is stable
on stiff systems, and keeps its order with an inexact Jacobian, so the states' Jacobian serves the sensitivities
too. Each lane chooses its own steps. A lane that cannot be integrated ends as NaN.
"""

import math
from typing import Any

import numba
import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.model.elementary import maximum, power
from oedflow.model.jit import helper
from oedflow.model.lanes import LANES, MEAN, SD, VALUE, call

MAX_ATTEMPTS = 20_000
SMALLEST_STEP = 1e-11
"""As a share of the interval. A step this small is taken whatever its error, to get past a kink."""


def new_context(rates: int, rate_derivatives: int, sizes: tuple[int, int, int], tolerance: float) -> Integers:
    """What the integrator needs: two addresses, the numbers of states, inputs and parameters, and its accuracy."""
    order = 3 if tolerance > 1e-4 else 4 if tolerance > 1e-7 else 6
    return np.array([rates, rate_derivatives, *sizes, order, round(1 / tolerance)])


def flow(frame: Any, result: Any, lanes: int, duration: float, context: Any) -> None:
    _integrate(frame, result, lanes, duration, context, np.int64(1))


def flow_derivatives(frame: Any, result: Any, lanes: int, duration: float, context: Any) -> None:
    _integrate(frame, result, lanes, duration, context, 1 + context[2] + context[4])


@helper
def _integrate(
    frame_at: Any, result_at: Any, lanes: int, duration: float, context: Any, columns: Any
) -> None:
    n, rows, order = context[2], context[2] + context[3] + context[4], context[5]
    given = numba.carray(frame_at, (rows, LANES))
    result = numba.carray(result_at, (1 + n + context[4], 2, n, LANES))
    frame = given.copy()
    at_start, rates = np.zeros(result.shape), np.zeros(result.shape)
    solution, first_slope, slope = (
        np.zeros((columns, n, LANES)),
        np.zeros((columns, n, LANES)),
        np.zeros((columns, n, LANES)),
    )
    table = np.zeros((order, columns, n, LANES))
    factors = np.zeros((n, n, LANES))
    magnitude = np.zeros((columns, n, LANES))
    remaining, step, substep, error = np.zeros(LANES), np.zeros(LANES), np.zeros(LANES), np.zeros(LANES)

    call(context[1], frame, at_start, lanes, 0.0, 0)
    for i in range(n):
        for lane in range(lanes):
            solution[VALUE, i, lane] = frame[i, lane]
            if columns > 1:
                solution[1 + i, i, lane] = 1.0
        for column in range(columns):
            for lane in range(lanes):
                result[column, SD, i, lane] = at_start[column, SD, i, lane]
    for lane in range(lanes):
        remaining[lane] = step[lane] = duration

    for _ in range(MAX_ATTEMPTS if duration > 0 else 0):
        _slope(at_start, solution, first_slope, lanes)
        for level in range(order):
            for lane in range(lanes):
                substep[lane] = step[lane] / (level + 1)
            _factorise(at_start, substep, factors, lanes)
            trial = table[level]
            _copy(first_slope, slope, lanes)
            _euler_step(factors, substep, slope, solution, trial, lanes)
            for _ in range(level):
                _evaluate(context[1] if columns > 1 else context[0], trial, frame, rates, lanes)
                _slope(rates, trial, slope, lanes)
                _euler_step(factors, substep, slope, trial, trial, lanes)
            _extrapolate(table, level, lanes)
        _relative_error(solution, table[0], table[1], magnitude, error, lanes)
        if not _advance(
            table[0], error, context[6], order, SMALLEST_STEP * duration, solution, remaining, step, lanes
        ):
            break
        _evaluate(context[1], solution, frame, at_start, lanes)

    for column in range(columns):
        for i in range(n):
            for lane in range(lanes):
                result[column, MEAN, i, lane] = (
                    solution[column, i, lane] if remaining[lane] == 0 else math.nan
                )


@helper
def _copy(source: Floats, target: Floats, lanes: int) -> None:
    for column in range(source.shape[0]):
        for i in range(source.shape[1]):
            for lane in range(lanes):
                target[column, i, lane] = source[column, i, lane]


@helper
def _evaluate(address: int, solution: Floats, frame: Floats, rates: Floats, lanes: int) -> None:
    for i in range(solution.shape[1]):
        for lane in range(lanes):
            frame[i, lane] = solution[VALUE, i, lane]
    call(address, frame, rates, lanes, 0.0, 0)


@helper
def _slope(rates: Floats, solution: Floats, slope: Floats, lanes: int) -> None:
    """The rates, and the sensitivities' own: dS/dt = (∂f/∂x) S + ∂f/∂θ."""
    columns, n = solution.shape[:2]
    for column in range(columns):
        forced = column == VALUE or column > n
        for i in range(n):
            for lane in range(lanes):
                slope[column, i, lane] = rates[column, MEAN, i, lane] if forced else 0.0
            for j in range(n if column != VALUE else 0):
                for lane in range(lanes):
                    slope[column, i, lane] += rates[1 + j, MEAN, i, lane] * solution[column, j, lane]


@helper
def _factorise(rates: Floats, step: Floats, factors: Floats, lanes: int) -> None:
    """LU factors of I − h ∂f/∂x, with the pivots inverted. A bad pivot shows as a rejected step."""
    n = len(factors)
    for i in range(n):
        for j in range(n):
            for lane in range(lanes):
                factors[i, j, lane] = (i == j) - step[lane] * rates[1 + j, MEAN, i, lane]
    for k in range(n):
        for lane in range(lanes):
            factors[k, k, lane] = 1 / factors[k, k, lane]
        for i in range(k + 1, n):
            for lane in range(lanes):
                factors[i, k, lane] *= factors[k, k, lane]
            for j in range(k + 1, n):
                for lane in range(lanes):
                    factors[i, j, lane] -= factors[i, k, lane] * factors[k, j, lane]


@helper
def _euler_step(factors: Floats, step: Floats, slope: Floats, start: Floats, end: Floats, lanes: int) -> None:
    """end = start + h (I − h ∂f/∂x)⁻¹ slope. It overwrites `slope`."""
    n = len(factors)
    for column in range(len(slope)):
        for i in range(n):
            for j in range(i):
                for lane in range(lanes):
                    slope[column, i, lane] -= factors[i, j, lane] * slope[column, j, lane]
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                for lane in range(lanes):
                    slope[column, i, lane] -= factors[i, j, lane] * slope[column, j, lane]
            for lane in range(lanes):
                slope[column, i, lane] *= factors[i, i, lane]
            for lane in range(lanes):
                end[column, i, lane] = start[column, i, lane] + step[lane] * slope[column, i, lane]


@helper
def _extrapolate(table: Floats, level: int, lanes: int) -> None:
    """Neville's scheme in place: afterwards entry 0 has order level + 1, and entry 1 one less."""
    for lower in range(level - 1, -1, -1):
        weight = (lower + 1) / (level - lower)
        for column in range(table.shape[1]):
            for i in range(table.shape[2]):
                for lane in range(lanes):
                    finer = table[lower + 1, column, i, lane]
                    table[lower, column, i, lane] = finer + weight * (finer - table[lower, column, i, lane])


@helper
def _relative_error(
    start: Floats, best: Floats, second: Floats, magnitude: Floats, error: Floats, lanes: int
) -> None:
    """The largest error, free of units: a state's against its size, a sensitivity's against its column's."""
    columns, n = start.shape[:2]
    size, norm = np.empty((n, LANES)), np.empty(LANES)
    for lane in range(lanes):
        error[lane] = 0.0
    for column in range(columns):
        for lane in range(lanes):
            norm[lane] = 1e-140
        for i in range(n):
            for lane in range(lanes):
                magnitude[column, i, lane] = max(magnitude[column, i, lane], abs(start[column, i, lane]))
            for lane in range(lanes if column == VALUE else 0):
                size[i, lane] = max(magnitude[VALUE, i, lane], abs(best[VALUE, i, lane]), 1e-140)
            for lane in range(lanes):
                largest = max(magnitude[column, i, lane], abs(best[column, i, lane]))
                norm[lane] = max(norm[lane], largest / size[i, lane])
        for i in range(n):
            for lane in range(lanes):
                gap = abs(best[column, i, lane] - second[column, i, lane])
                error[lane] = maximum(gap / (size[i, lane] * norm[lane]), error[lane])


@helper
def _advance(
    trial: Floats,
    error: Floats,
    precision: int,
    order: int,
    smallest: float,
    solution: Floats,
    remaining: Floats,
    step: Floats,
    lanes: int,
) -> bool:
    """Keep the steps that were accurate enough and size the next ones. True while a lane is unfinished."""
    for column in range(solution.shape[0]):
        for i in range(solution.shape[1]):
            for lane in range(lanes):
                keep = (remaining[lane] > 0) & ((error[lane] * precision <= 1) | (step[lane] <= smallest))
                solution[column, i, lane] = trial[column, i, lane] if keep else solution[column, i, lane]
    unfinished = False
    for lane in range(lanes):
        excess = error[lane] * precision
        lost = (excess != excess) & (step[lane] <= smallest)
        taken = step[lane] if (excess <= 1) | (step[lane] <= smallest) else 0.0
        remaining[lane] = 0.0 if lost else remaining[lane] - taken
        growth = min(4.0, max(0.1, 0.85 * power(excess, -1 / order))) if excess == excess else 0.03
        wanted = max(smallest, step[lane] * growth)
        step[lane] = remaining[lane] / np.ceil(remaining[lane] / wanted) if remaining[lane] > 0 else 0.0
        unfinished |= remaining[lane] > 0
    return unfinished
