"""Single steps of the states and their sensitivities, each with an estimate of its error.

A *solution* has shape (columns, states, lanes): the states, then their derivatives by each initial state and
each parameter. Each stepper leaves its result in `table[0]`, and one of the next lower order in `table[1]`.
"""

from typing import NamedTuple

from oedflow.arrays import Floats
from oedflow.model.jit import hot
from oedflow.model.lanes import MEAN, VALUE, call, is_zero

EXPLICIT_ORDER = 4
_REACHES = (1 / 2, 1 / 2, 1.0, 0.0)
_WEIGHTS = ((1 / 6, 1 / 3, 1 / 3, 1 / 6), (-1 / 2, 7 / 3, 7 / 3, 13 / 6), (5 / 32, 7 / 32, 13 / 32, -1 / 32))
"""Of the first four slopes: in the result, in the third-order result, and in the point of the fifth slope."""
_FIFTH_WEIGHT = -16 / 3


class Workspace(NamedTuple):
    rates_address: int
    frame: Floats
    rates: Floats
    at_start: Floats
    """The rates and their derivatives at the solution."""
    solution: Floats
    first_slope: Floats
    slope: Floats
    point: Floats
    table: Floats
    factors: Floats
    step: Floats
    substep: Floats


@hot
def explicit_step(space: Workspace, lanes: int) -> None:
    """The classical Runge-Kutta step. Zonneveld's fifth slope gives the third-order result."""
    solution, step, slope, table = space.solution, space.step, space.first_slope, space.table
    for stage in range(len(_REACHES)):
        _combine(solution, step, slope, stage, table, lanes)
        if stage < len(_REACHES) - 1:
            _add_slope(solution, _REACHES[stage], step, slope, space.point, lanes)
        _find_slope(space, space.point if stage < len(_REACHES) - 1 else table[2], lanes)
        slope = space.slope
    _accumulate(table[1], _FIFTH_WEIGHT, step, slope, lanes)


@hot
def _combine(solution: Floats, step: Floats, slope: Floats, stage: int, sums: Floats, lanes: int) -> None:
    """Add one slope to the three weighted sums, which the first one starts from the solution."""
    for which in range(len(_WEIGHTS)):
        if stage:
            _accumulate(sums[which], _WEIGHTS[which][stage], step, slope, lanes)
        else:
            _add_slope(solution, _WEIGHTS[which][stage], step, slope, sums[which], lanes)


@hot
def implicit_step(space: Workspace, lanes: int) -> None:
    """The linearly implicit Euler step, extrapolated to the table's order (Deuflhard's EULSIM).

    It keeps its order with an inexact Jacobian, so the states' Jacobian serves the sensitivities too.
    """
    step, substep, slope = space.step, space.substep, space.slope
    for level in range(len(space.table)):
        for lane in range(lanes):
            substep[lane] = step[lane] / (level + 1)
        _factorise(space.at_start, substep, space.factors, lanes)
        trial = space.table[level]
        _add_slope(space.first_slope, 0.0, step, space.first_slope, slope, lanes)
        _add_slope(space.solution, 0.0, step, slope, trial, lanes)
        for taken in range(level + 1):
            if taken:
                _find_slope(space, trial, lanes)
            _solve(space.factors, slope, lanes)
            _accumulate(trial, 1.0, substep, slope, lanes)
        _extrapolate(space.table, level, lanes)


@hot
def evaluate(address: int, solution: Floats, frame: Floats, rates: Floats, slope: Floats, lanes: int) -> None:
    """The rates, and the sensitivities' own: dS/dt = (∂f/∂x) S + ∂f/∂θ."""
    columns, n = solution.shape[:2]
    for i in range(n):
        for lane in range(lanes):
            frame[i, lane] = solution[VALUE, i, lane]
    call(address, frame, rates, lanes, 0.0, 0)
    for i in range(n):
        for lane in range(lanes):
            slope[VALUE, i, lane] = rates[VALUE, MEAN, i, lane]
        for column in range(1, columns):
            forced = 1.0 if column > n else 0.0
            for lane in range(lanes):
                through_first = rates[1, MEAN, i, lane] * solution[column, 0, lane]
                slope[column, i, lane] = forced * rates[column, MEAN, i, lane] + through_first
        for j in range(1, n):
            for column in range(1, 1 if is_zero(rates, i, j, lanes) else columns):
                for lane in range(lanes):
                    slope[column, i, lane] += rates[1 + j, MEAN, i, lane] * solution[column, j, lane]


@hot
def _find_slope(space: Workspace, solution: Floats, lanes: int) -> None:
    evaluate(space.rates_address, solution, space.frame, space.rates, space.slope, lanes)


@hot
def _add_slope(start: Floats, share: float, step: Floats, slope: Floats, end: Floats, lanes: int) -> None:
    for column in range(slope.shape[0]):
        for i in range(slope.shape[1]):
            for lane in range(lanes):
                end[column, i, lane] = start[column, i, lane] + share * step[lane] * slope[column, i, lane]


@hot
def _accumulate(total: Floats, share: float, step: Floats, slope: Floats, lanes: int) -> None:
    """`_add_slope` in place, where that loop would find its arrays overlapping and not vectorise."""
    for column in range(slope.shape[0]):
        for i in range(slope.shape[1]):
            for lane in range(lanes):
                total[column, i, lane] += share * step[lane] * slope[column, i, lane]


@hot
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


@hot
def _solve(factors: Floats, slope: Floats, lanes: int) -> None:
    """Multiply `slope` by (I − h ∂f/∂x)⁻¹."""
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


@hot
def _extrapolate(table: Floats, level: int, lanes: int) -> None:
    """Neville's scheme in place: afterwards entry 0 has order level + 1, and entry 1 one less."""
    for lower in range(level - 1, -1, -1):
        weight = (lower + 1) / (level - lower)
        for column in range(table.shape[1]):
            for i in range(table.shape[2]):
                for lane in range(lanes):
                    finer = table[lower + 1, column, i, lane]
                    table[lower, column, i, lane] = finer + weight * (finer - table[lower, column, i, lane])
