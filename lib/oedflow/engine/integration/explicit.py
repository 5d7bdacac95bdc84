"""Slopes of the states and their sensitivities, and an explicit Runge-Kutta step."""

from oedflow.arrays import Floats
from oedflow.engine.elementary import finite_or_zero
from oedflow.engine.integration.workspace import Rates, Workspace
from oedflow.engine.jit import hot
from oedflow.engine.lanes import MEAN, VALUE, call, copy_rows, is_zero


@hot
def explicit_step(space: Workspace, lanes: int) -> None:
    """Fill `trial` and the later `slopes`, given the first."""
    tableau, slopes = space.explicit, space.slopes
    for stage in range(1, tableau.stages):
        combine(space.solution, 1.0, space.course.step, tableau.weights[stage], stage, slopes, space.trial, lanes)
        set_clock(space, tableau.times[stage], lanes)
        find_slope(space.rates, space.trial, slopes[stage], lanes)


@hot
def set_clock(space: Workspace, share: float, lanes: int) -> None:
    """To this share of the way through the step being tried."""
    for lane in range(lanes if space.clock >= 0 else 0):
        space.rates.frame[space.clock, lane] = space.course.elapsed[lane] + share * space.course.step[lane]


@hot
def combine(
    start: Floats, share: float, step: Floats, weights: Floats, count: int, slopes: Floats, out: Floats, lanes: int
) -> None:
    """out = share × start + step × the weighted sum of the first `count` slopes."""
    # A fixed number of terms makes one loop that vectorises. Spare terms read the first slope, with a weight of 0.
    k0, k1, k2, k3 = slopes[0], slopes[1 * (count > 1)], slopes[2 * (count > 2)], slopes[3 * (count > 3)]
    k4, k5, k6 = slopes[4 * (count > 4)], slopes[5 * (count > 5)], slopes[6 * (count > 6)]
    w0, w1, w2, w3 = weights[0], weights[1] * (count > 1), weights[2] * (count > 2), weights[3] * (count > 3)
    w4, w5, w6 = weights[4] * (count > 4), weights[5] * (count > 5), weights[6] * (count > 6)
    for row in range(len(out)):
        if count <= 3:
            for lane in range(lanes):
                total = w0 * k0[row, lane] + w1 * k1[row, lane] + w2 * k2[row, lane]
                out[row, lane] = share * start[row, lane] + step[lane] * total
        else:
            for lane in range(lanes):
                total = w0 * k0[row, lane] + w1 * k1[row, lane] + w2 * k2[row, lane] + w3 * k3[row, lane]
                total += w4 * k4[row, lane] + w5 * k5[row, lane] + w6 * k6[row, lane]
                out[row, lane] = share * start[row, lane] + step[lane] * total


@hot
def find_slope(rates: Rates, solution: Floats, slope: Floats, lanes: int) -> None:
    """The rates f, and for each column S of sensitivities, (∂f/∂x) S + ∂f/∂θ."""
    law = rates.law
    n = law.shape[2]
    columns = len(solution) // n
    copy_rows(solution[:n], rates.frame, lanes)
    if columns > 1:
        differentiate_rates(rates, lanes)
    else:
        call(rates.values, rates.frame, law, lanes)
    copy_rows(law[VALUE, MEAN], slope, lanes)
    for i in range(n if columns > 1 else 0):
        for column in range(1, columns):
            source, row = column + len(law) - columns, column * n
            forced = 1.0 if source > n else 0.0
            for lane in range(lanes):
                through_first = law[1, MEAN, i, lane] * solution[row, lane]
                slope[row + i, lane] = forced * law[source, MEAN, i, lane] + through_first
        for j in range(1, n):
            for row in range(n, n if is_zero(law, i, j, lanes) else len(solution), n):
                for lane in range(lanes):
                    slope[row + i, lane] += law[1 + j, MEAN, i, lane] * solution[row + j, lane]


@hot
def differentiate_rates(rates: Rates, lanes: int) -> None:
    if call(rates.derivatives, rates.frame, rates.law, lanes):
        _drop_singular_points(rates.law, lanes)


@hot
def _drop_singular_points(law: Floats, lanes: int) -> None:
    """A state passes a point of infinite slope, such as the root of 0, in no time, so the point adds nothing.

    The error control resolves the steep slopes beside it. A slope that is infinite whatever the states is kept.
    """
    n = law.shape[2]
    for i in range(n):
        for lane in range(lanes):
            total = 0.0
            for j in range(n):
                total += 0 * law[1 + j, MEAN, i, lane]
            for column in range(1, 1 if total == 0 else len(law)):
                law[column, MEAN, i, lane] = finite_or_zero(law[column, MEAN, i, lane])
