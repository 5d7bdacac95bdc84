"""A diagonally implicit Runge-Kutta step, for stiff systems.

Each stage's states solve Y = base + γh f(Y) by a damped Newton iteration. Its sensitivities then solve a linear system
with the Jacobian at Y, so they are the exact derivatives of the step.
"""

import math

from oedflow.arrays import PRECISION, Floats
from oedflow.engine.elementary import maximum
from oedflow.engine.integration.explicit import combine, differentiate_rates, set_clock
from oedflow.engine.integration.workspace import Workspace
from oedflow.engine.jit import hot
from oedflow.engine.lanes import MEAN, VALUE, copy_rows

MOST_ITERATIONS = 16
ENOUGH = 0.02
"""Newton's error, as a share of the step's tolerance."""
TIGHT = 1e-6
"""Only below this tolerance is an estimate filtered. Above it, that could hide a fast oscillation."""
_PATIENCE, _UNFORGIVEN = 500, 1e-3


@hot
def implicit_step(space: Workspace, lanes: int) -> None:
    """Fill `trial` and the later `slopes`. A lane whose iteration fails gets NaN."""
    tableau, law, trial, base = space.implicit, space.rates.law, space.trial, space.estimate
    n, reach = law.shape[2], space.vectors[0]
    copy_rows(space.solution[:n], trial, lanes)
    for lane in range(lanes):
        reach[lane] = tableau.weights[1, 1] * space.course.step[lane]
    for stage in range(1, tableau.stages):
        combine(space.solution, 1.0, space.course.step, tableau.weights[stage], stage, space.slopes, base, lanes)
        set_clock(space, tableau.times[stage], lanes)
        _solve_stage(space, base, reach, lanes)
        for row in range(n, len(trial)):
            source = row // n + len(law) - len(trial) // n
            forced = 1.0 if source > n else 0.0
            for lane in range(lanes):
                trial[row, lane] = base[row, lane] + forced * reach[lane] * law[source, MEAN, row % n, lane]
        _solve(space.factors, trial[n:], lanes)
        for row in range(len(trial)):  # Evaluating the rates instead would multiply Newton's error by the stiffness.
            for lane in range(lanes):
                space.slopes[stage, row, lane] = (trial[row, lane] - base[row, lane]) / reach[lane]


@hot
def filter_estimate(space: Workspace, lanes: int) -> None:
    """In a lane that struggles, forgive most of the error in stiff components, unless the step ends the interval.

    The method has only order 2 for the speed of a fast servo, but the next step damps that error away.
    """
    course, filtered = space.course, space.slopes[-1]
    copy_rows(space.estimate, filtered, lanes)
    _solve(space.factors, filtered, lanes)
    for lane in range(lanes):
        is_last = course.step[lane] >= 1 - course.elapsed[lane]
        for row in range(0 if is_last or course.attempts[lane] < _PATIENCE else len(filtered)):
            space.estimate[row, lane] = filtered[row, lane] + _UNFORGIVEN * space.estimate[row, lane]


@hot
def _solve_stage(space: Workspace, base: Floats, reach: Floats, lanes: int) -> None:
    """From the guess in `trial`, which receives the answer. The rates' law and the factors stay at the last iterate."""
    frame, law, trial, tolerance = space.rates.frame, space.rates.law, space.trial, space.tolerance
    n, residual, change, taken = law.shape[2], space.scratch[0], space.scratch[1], space.scratch[2]
    per_unit, last_misfit, last_size, solved = space.scratch[3], space.vectors[1], space.vectors[2], space.vectors[3]
    copy_rows(trial[:n], frame, lanes)
    for lane in range(lanes):
        solved[lane], last_misfit[lane], last_size[lane] = 0.0, math.inf, 0.0
    for iteration in range(MOST_ITERATIONS):
        differentiate_rates(space.rates, lanes)
        _factorise(law, reach, space.factors, lanes)
        for i in range(n):
            for lane in range(lanes):
                residual[i, lane] = base[i, lane] + reach[lane] * law[VALUE, MEAN, i, lane] - frame[i, lane]
        copy_rows(residual, change, lanes)
        _solve(space.factors, change, lanes)
        for i in range(0 if iteration else n):
            for lane in range(lanes):
                size = max(abs(frame[i, lane]), abs(frame[i, lane] + change[i, lane]))
                size = max(size, math.sqrt(tolerance) * space.peak[i, lane])
                per_unit[i, lane] = 1 / (tolerance * size + reach[lane] * space.noise[i, lane] + 1e-300)
        unsolved = 0
        for lane in range(lanes):
            if solved[lane]:
                continue
            misfit = size = 0.0
            for i in range(n):
                unexplained = abs(residual[i, lane]) - reach[lane] * space.noise[i, lane]
                misfit = maximum(unexplained * per_unit[i, lane], misfit)
                rounding = 4 * PRECISION * abs(frame[i, lane])
                size = maximum((abs(change[i, lane]) - rounding) * per_unit[i, lane], size)
            # A small correction alone proves nothing: it is also what a Jacobian that is far too steep gives.
            solved[lane] = size < ENOUGH and (misfit < ENOUGH or size <= last_size[lane] / 2)
            is_progress = iteration == 0 or misfit < 0.99 * last_misfit[lane] or size < last_size[lane] / 2
            for i in range(n):
                if solved[lane]:
                    trial[i, lane] = frame[i, lane] + change[i, lane]
                else:
                    taken[i, lane] = change[i, lane] if is_progress else taken[i, lane] / 2
                    frame[i, lane] += taken[i, lane] if is_progress else -taken[i, lane]
            if is_progress:
                last_misfit[lane], last_size[lane] = misfit, size
            unsolved += not solved[lane] and math.isfinite(frame[0, lane])
        space.work[0] += 1
        if not unsolved:
            break
    for i in range(n):
        for lane in range(lanes):
            trial[i, lane] = trial[i, lane] if solved[lane] else math.nan


@hot
def _factorise(law: Floats, reach: Floats, factors: Floats, lanes: int) -> None:
    """LU factors of I − γh ∂f/∂x, with the pivots inverted. A bad pivot shows as a rejected step."""
    n = len(factors)
    for i in range(n):
        for j in range(n):
            for lane in range(lanes):
                factors[i, j, lane] = (i == j) - reach[lane] * law[1 + j, MEAN, i, lane]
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
def _solve(factors: Floats, columns: Floats, lanes: int) -> None:
    """Multiply each column of a solution by (I − γh ∂f/∂x)⁻¹."""
    n = len(factors)
    for first in range(0, len(columns), n):
        for i in range(n):
            for j in range(i):
                for lane in range(lanes):
                    columns[first + i, lane] -= factors[i, j, lane] * columns[first + j, lane]
        for i in range(n - 1, -1, -1):
            for j in range(i + 1, n):
                for lane in range(lanes):
                    columns[first + i, lane] -= factors[i, j, lane] * columns[first + j, lane]
            for lane in range(lanes):
                columns[first + i, lane] *= factors[i, i, lane]
