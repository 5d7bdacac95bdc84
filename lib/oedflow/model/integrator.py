"""The transition of a continuous-time model: its states and their sensitivities, over one interval.

Each lane chooses its own steps to meet the tolerance. A step is explicit where that is stable, and implicit
where the system is stiff. A lane that cannot be integrated ends as NaN.
"""

import math
from typing import Any

import numba
import numpy as np

from oedflow.arrays import Floats
from oedflow.model.elementary import maximum, power
from oedflow.model.jit import helper, hot, kernel
from oedflow.model.lanes import LANES, MEAN, SD, VALUE, lane_array
from oedflow.model.steppers import EXPLICIT_ORDER, Workspace, evaluate, explicit_step, implicit_step

MAX_ATTEMPTS = 20_000
SMALLEST_STEP = 1e-11
"""As a share of the interval. A step this small is taken whatever its error, to get past a kink."""
STABLE_STEP = 2.5
"""The longest explicit step, in time constants of the fastest state."""
TRUSTED_ERROR = 0.3
"""Even a rejected step tells how large the solution gets, if its relative error is below this."""

RATES, RATE_DERIVATIVES, STATES, INPUTS, PARAMETERS, ORDER, TOLERANCE, ROWS, WORK = range(9)


def new_context(rates: int, rate_derivatives: int, sizes: tuple[int, int, int], tolerance: float) -> Floats:
    """A row of settings, indexed by the names above, and then the integrator's scratch space."""
    n, m, p = sizes
    order = 3 if tolerance > 1e-4 else 4 if tolerance > 1e-7 else 6
    rows = 5 + (n + m + p) + n * n + (9 + order) * (1 + n + p) * n
    context = _aligned_rows(rows)
    context[0, :WORK] = rates, rate_derivatives, *sizes, order, tolerance, rows
    return context


@kernel
def _aligned_rows(rows: int) -> Floats:
    return lane_array((rows,))


def flow(frame: Any, result: Any, lanes: int, duration: float, context: Any) -> None:
    _integrate(frame, result, lanes, duration, context, np.int64(1))


def flow_derivatives(frame: Any, result: Any, lanes: int, duration: float, context: Any) -> None:
    _integrate(frame, result, lanes, duration, context, int(1 + context[STATES] + context[PARAMETERS]))


@helper
def _integrate(frame_at: Any, result_at: Any, lanes: int, duration: float, context: Any, columns: Any) -> None:
    n, p = int(context[STATES]), int(context[PARAMETERS])
    given = numba.carray(frame_at, (n + int(context[INPUTS]) + p, LANES))
    result = numba.carray(result_at, (1 + n + p, 2, n, LANES))
    space, magnitude, remaining, error = _carve(context, len(given), columns)
    solution, step, table = space.solution, space.step, space.table
    for row in range(n, len(given)):
        for lane in range(lanes):
            space.frame[row, lane] = given[row, lane]
    for column in range(columns):
        for i in range(n):
            for lane in range(lanes):
                solution[column, i, lane] = given[i, lane] if column == VALUE else column == 1 + i
                magnitude[column, i, lane] = abs(solution[column, i, lane])
    for lane in range(lanes):
        remaining[lane] = step[lane] = duration

    for attempt in range(MAX_ATTEMPTS):
        evaluate(int(context[RATE_DERIVATIVES]), solution, space.frame, space.at_start, space.first_slope, lanes)
        for column in range(0 if attempt else columns):
            for i in range(n):
                for lane in range(lanes):
                    result[column, SD, i, lane] = space.at_start[column, SD, i, lane]
        if duration == 0:
            break
        if _is_stiff(space, lanes):
            order, work = len(table), len(table) ** 2 + 4
            implicit_step(space, lanes)
        else:
            order, work = EXPLICIT_ORDER, 5
            explicit_step(space, lanes)
        context[WORK] += work
        _relative_error(table[0], table[1], magnitude, space.slope[0], space.substep, error, lanes)
        if not _advance(space, error, context[TOLERANCE], order, SMALLEST_STEP * duration, magnitude, remaining, lanes):
            break

    for column in range(columns):
        for i in range(n):
            for lane in range(lanes):
                result[column, MEAN, i, lane] = solution[column, i, lane] if remaining[lane] == 0 else math.nan


@helper
def _carve(context: Any, frame_rows: int, columns: int) -> tuple[Workspace, Floats, Floats, Floats]:
    """Divide up the context's scratch space. Allocating it would cost as much as a step."""
    n, width, order = (int(context[STATES]), int(1 + context[STATES] + context[PARAMETERS]), int(context[ORDER]))
    rest = numba.carray(context, (int(context[ROWS]), LANES))
    remaining, step, substep, error, rest = rest[1], rest[2], rest[3], rest[4], rest[5:]
    frame, rest = rest[:frame_rows], rest[frame_rows:]
    factors, rest = rest[: n * n].reshape(n, n, LANES), rest[n * n :]
    laws, rest = rest[: 4 * width * n].reshape(2, width, 2, n, LANES), rest[4 * width * n :]
    blocks = rest[: (5 + order) * columns * n].reshape(5 + order, columns, n, LANES)
    address = int(context[RATE_DERIVATIVES if columns > 1 else RATES])
    space = Workspace(
        address, frame, laws[0], laws[1], blocks[0], blocks[1], blocks[2], blocks[4], blocks[5:], factors, step, substep
    )
    return space, blocks[3], remaining, error


@hot
def _is_stiff(space: Workspace, lanes: int) -> bool:
    """Judged by each state's own rate of decay, which has no units but time."""
    stiff = False
    for i in range(len(space.factors)):
        for lane in range(lanes):
            stiff |= -space.at_start[1 + i, MEAN, i, lane] * space.step[lane] > STABLE_STEP
    return stiff


@hot
def _relative_error(
    best: Floats, second: Floats, magnitude: Floats, per_unit: Floats, norm: Floats, error: Floats, lanes: int
) -> None:
    """The largest error, free of units: a state's against its size, a sensitivity's against its column's."""
    columns, n = best.shape[:2]
    for i in range(n):
        for lane in range(lanes):
            per_unit[i, lane] = 1 / max(magnitude[VALUE, i, lane], abs(best[VALUE, i, lane]), 1e-140)
    for lane in range(lanes):
        error[lane] = 0.0
    for column in range(columns):
        for i in range(n):
            for lane in range(lanes):
                largest = max(magnitude[column, i, lane], abs(best[column, i, lane]))
                norm[lane] = max(norm[lane] if i else 1e-140, largest * per_unit[i, lane])
        for i in range(n):
            for lane in range(lanes):
                gap = abs(best[column, i, lane] - second[column, i, lane])
                error[lane] = maximum(gap * per_unit[i, lane] / norm[lane], error[lane])


@hot
def _advance(
    space: Workspace,
    error: Floats,
    tolerance: float,
    order: int,
    smallest: float,
    magnitude: Floats,
    remaining: Floats,
    lanes: int,
) -> bool:
    """Keep the steps that were accurate enough and size the next ones. True while a lane is unfinished."""
    solution, trial, step = space.solution, space.table[0], space.step
    for i in range(solution.shape[1]):  # No step is short enough where the rate itself is undefined.
        for lane in range(lanes):
            step[lane] *= not math.isnan(space.first_slope[VALUE, i, lane])
    for column in range(solution.shape[0]):
        for i in range(solution.shape[1]):
            for lane in range(lanes):
                old, new = solution[column, i, lane], trial[column, i, lane]
                keep = (remaining[lane] > 0) & ((error[lane] <= tolerance) | (step[lane] <= smallest))
                solution[column, i, lane] = new if keep else old
            for lane in range(lanes):
                size = abs(trial[column, i, lane])
                magnitude[column, i, lane] = max(
                    magnitude[column, i, lane], size if error[lane] < TRUSTED_ERROR else 0.0
                )
    unfinished = False
    for lane in range(lanes):
        excess = error[lane] / tolerance
        lost = (excess != excess) & (step[lane] <= smallest)
        taken = step[lane] if (excess <= 1) | (step[lane] <= smallest) else 0.0
        remaining[lane] = 0.0 if lost else remaining[lane] - taken
        growth = min(4.0, max(0.1, 0.85 * power(excess, -1 / order))) if excess == excess else 0.03
        wanted = max(smallest / 2, step[lane] * growth)
        step[lane] = remaining[lane] / np.ceil(remaining[lane] / wanted) if remaining[lane] > 0 else 0.0
        unfinished |= remaining[lane] > 0
    return unfinished
