"""Adaptive integration of the states and their sensitivities over one step of a schedule, here called the interval.
It has length 1 (see `oedflow.formulas.channels`).

Each lane chooses its own steps, and its own method: explicit, or implicit while stability and not accuracy would limit
an explicit step. A lane that cannot be integrated ends as NaN, and its status says why.
"""

import math
from typing import Any

import numba
import numpy as np

from oedflow.arrays import PRECISION, Floats
from oedflow.engine.context import reader_of
from oedflow.engine.elementary import finite_or_zero, power
from oedflow.engine.integration.crossings import ARGUMENT, evaluate_switches, find_edges, review_crossings
from oedflow.engine.integration.error import bound_radius, measure_error
from oedflow.engine.integration.explicit import combine, differentiate_rates, explicit_step, find_slope, set_clock
from oedflow.engine.integration.extremes import follow_extremes
from oedflow.engine.integration.implicit import TIGHT, filter_estimate, implicit_step
from oedflow.engine.integration.status import Status
from oedflow.engine.integration.tableaux import Tableau
from oedflow.engine.integration.workspace import Course, FrameShape, Routines, Workspace, new_workspace
from oedflow.engine.jit import hot, inline
from oedflow.engine.lanes import EXTREME, HIGHEST, LANES, LOWEST, MEAN, SD, VALUE, call, copy_rows
from oedflow.formulas.switches import Kind

SAFETY, LEAST_GROWTH, MOST_GROWTH = 0.9, 0.1, 6.0
TEST_EVERY = 3
"""Steps between two tests of the stiffness."""
MOST_STALLS = 600
"""Steps too short to move the time. A few hundred carry a state through a transient that is as good as instant."""

_NEGLIGIBLE = 1e-20
_COURSE_ROWS = len(Course._fields)
_read = reader_of(new_workspace(Routines(*[(0, 0)] * 5), FrameShape((1, 1, 1, 1), -1, [0]), 1, 1.0, []))


def flow(frame: Any, result: Any, lanes: int, context: Any) -> int:
    """The workspace's columns say what is computed: see `oedflow.engine.lanes.Functions`."""
    space = _read(context)
    n, width = len(space.start), len(space.rates.law)
    out = numba.carray(result, (width, 2, n, LANES))
    beyond = numba.carray(result, (2 * n + space.extremes.found.size // LANES, LANES))[2 * n :]
    _begin(space, numba.carray(frame, (len(space.rates.frame) - n, LANES)), out, lanes)
    running, method, is_shuffled = 0 if _is_idle(space, lanes) else lanes, Status.EXPLICIT.value, False
    is_first = True
    while running:
        tableau = space.implicit if method == Status.IMPLICIT.value else space.explicit
        near_knot = _attempt(space, tableau, method, running)
        if is_first and _all_accepted(space, lanes) and not near_knot:
            _deliver(space, space.trial, out, beyond, False, lanes)
            return 0
        _conclude(space, tableau, method, near_knot, running)
        running, method, swapped = _gather(space, method, lanes)
        is_first, is_shuffled = False, is_shuffled or swapped
    for lane in range(lanes):
        for row in range(len(space.solution) if space.course.status[lane] > Status.DONE.value else 0):
            space.trial[row, lane], space.solution[row, lane] = space.solution[row, lane], math.nan
    _deliver(space, space.solution, out, beyond, is_shuffled, lanes)
    return 0


@hot
def _begin(space: Workspace, given: Floats, out: Floats, lanes: int) -> None:
    course, solution, law, switches = space.course, space.solution, space.rates.law, space.switches
    n, columns = len(space.start), len(solution) // len(space.start)
    copy_rows(given[n:], space.rates.frame[n:], lanes)
    copy_rows(given[:n], solution, lanes)
    copy_rows(given[:n], space.start, lanes)
    for column in range(1, columns):
        if columns < len(law):
            copy_rows(out[n + column, MEAN], solution[column * n :], lanes)
        for i in range(n if columns == len(law) else 0):
            for lane in range(lanes):
                solution[column * n + i, lane] = column == 1 + i
    for row in range(len(solution)):
        for lane in range(lanes):
            space.peak[row, lane] = abs(solution[row, lane])
    for i in range(n):
        for lane in range(lanes):
            space.noise[i, lane], space.direction[i, lane] = 0.0, 1.0
    for row in range(_COURSE_ROWS):
        for lane in range(lanes):
            space.carried[row, lane] = 0.0
    for lane in range(lanes):
        course.status[lane], course.origin[lane] = Status.EXPLICIT.value, lane
        course.step[lane] = course.wanted[lane] = 1.0
    for k in range(len(space.extremes.watched)):
        for lane in range(lanes):
            space.extremes.found[LOWEST, EXTREME, k, lane] = math.inf
            space.extremes.found[HIGHEST, EXTREME, k, lane] = -math.inf
    find_slope(space.rates, solution, space.slopes[0], lanes)
    space.work[0] += 1
    for column in range(columns if columns == len(law) else 1):
        copy_rows(law[column, SD], out[column, SD], lanes)
    if len(switches.kinds):
        evaluate_switches(switches, space.rates.frame, solution[:n], space.slopes[0, :n], switches.before, lanes)
        find_edges(switches, lanes)
    for k in range(len(switches.kinds)):
        for lane in range(lanes if switches.kinds[k] == Kind.JUMP.value else 0):
            course.met_jump[lane] += 2 * (switches.before[ARGUMENT, k, lane] == 0)


@hot
def _is_idle(space: Workspace, lanes: int) -> bool:
    """Whether the step has neither a length nor a dose, as one that only gives a kick."""
    for k in range(len(space.movers)):
        for lane in range(lanes):
            if space.rates.frame[space.movers[k], lane] != 0:
                return False
    return True


@hot
def _attempt(space: Workspace, tableau: Tableau, method: int, lanes: int) -> bool:
    """Try a step and give the verdict on it. Returns whether any lane came near a knot."""
    step, n, switches = space.course.step, len(space.start), space.switches
    if method == Status.IMPLICIT.value:
        implicit_step(space, lanes)
    else:
        explicit_step(space, lanes)
    space.work[0] += tableau.stages - 1
    combine(space.solution, 0.0, step, tableau.weights[0], tableau.stages, space.slopes, space.estimate, lanes)
    if method == Status.IMPLICIT.value and space.tolerance < TIGHT:
        filter_estimate(space, lanes)
    measure_error(space, lanes)
    for lane in range(lanes):
        space.verdict.cut[lane] = math.inf
    last_slope, near_knot = space.slopes[tableau.stages - 1], False
    if len(switches.kinds):
        evaluate_switches(switches, space.rates.frame, space.trial[:n], last_slope[:n], switches.after, lanes)
        near_knot = review_crossings(space, tableau.kink_factor, lanes)
    if len(space.extremes.watched):
        follow_extremes(space, last_slope, lanes)
    return near_knot


@hot
def _all_accepted(space: Workspace, lanes: int) -> bool:
    refused = 0
    for lane in range(lanes):
        refused += not ((space.verdict.error[lane] <= 1) & (space.course.met_jump[lane] == 0))
    return refused == 0


@hot
def _conclude(space: Workspace, tableau: Tableau, method: int, near_knot: bool, lanes: int) -> None:
    """Keep the steps that were accepted, and choose each lane's next step and method."""
    course, verdict, switches = space.course, space.verdict, space.switches
    accepted, refused, is_tested = space.vectors[4], 0, False
    for lane in range(lanes):
        accepted[lane] = (verdict.error[lane] <= 1) & (verdict.cut[lane] == math.inf)
        growth = SAFETY * power(verdict.error[lane], -1 / tableau.error_order)
        verdict.growth[lane] = min(max(growth, LEAST_GROWTH), MOST_GROWTH) if growth > 0 else 0.25
    for lane in range(lanes):
        refused += accepted[lane] == 0
        is_tested |= (accepted[lane] > 0) & _is_due(course.steps[lane])
    is_unscaled = refused > 0 and _lacks_scale(space, accepted, lanes)
    if is_tested or is_unscaled:
        if len(space.solution) == len(space.start):
            copy_rows(space.trial, space.rates.frame, lanes)
            set_clock(space, 1.0, lanes)
            differentiate_rates(space.rates, lanes)
        bound_radius(space, lanes)
    if is_unscaled:
        _take_scale_from_trial(space, method, lanes)
    _keep(space.trial, space.solution, accepted, lanes)
    _keep(space.slopes[tableau.stages - 1], space.slopes[0], accepted, lanes)
    if near_knot and method == Status.IMPLICIT.value:
        _renew_slopes(space, accepted, lanes)
    for row in range(len(space.solution)):
        for lane in range(lanes):
            space.peak[row, lane] = max(space.peak[row, lane], abs(space.solution[row, lane]))
    for part in range(len(switches.after)):
        _keep(switches.after[part], switches.before[part], accepted, lanes)
    if near_knot:
        find_edges(switches, lanes)
    if refused:
        _measure_noise(space, accepted, lanes)
    for lane in range(lanes):
        _steer(space, accepted[lane] > 0, lane)


@inline
def _is_due(steps: float) -> bool:
    """For a test of the stiffness. The remainder of a float would be a slow call."""
    return steps + 1 == TEST_EVERY * np.floor((steps + 1.5) * (1 / TEST_EVERY))


@hot
def _keep(new: Floats, old: Floats, accepted: Floats, lanes: int) -> None:
    for row in range(len(old)):
        for lane in range(lanes):
            old[row, lane] = new[row, lane] if accepted[lane] else old[row, lane]


@hot
def _renew_slopes(space: Workspace, accepted: Floats, lanes: int) -> None:
    """An implicit step's slope is a difference over its length. After a very short one it is too rough for the next."""
    is_short = space.vectors[5]
    for lane in range(lanes):
        is_short[lane] = accepted[lane] * (space.course.step[lane] < 0.01 * space.course.wanted[lane])
    set_clock(space, 1.0, lanes)
    find_slope(space.rates, space.solution, space.slopes[1], lanes)
    _keep(space.slopes[1], space.slopes[0], is_short, lanes)


@hot
def _lacks_scale(space: Workspace, accepted: Floats, lanes: int) -> bool:
    count = 0
    for row in range(len(space.start)):
        for lane in range(lanes):
            count += (space.peak[row, lane] < _NEGLIGIBLE * abs(space.trial[row, lane])) & (accepted[lane] == 0)
    return count > 0


@hot
def _take_scale_from_trial(space: Workspace, method: int, lanes: int) -> None:
    """A state that rises from nothing like a high or fractional power has the same relative error on any step.

    It needs an absolute tolerance at once, and even a refused step tells its size, if that step was stable.
    """
    for row in range(len(space.start)):
        for lane in range(lanes):
            is_stable = method == Status.IMPLICIT.value or space.course.step[lane] * space.verdict.radius[lane] <= 1
            is_unscaled = space.peak[row, lane] < _NEGLIGIBLE * abs(space.trial[row, lane])
            if is_stable and is_unscaled and math.isfinite(space.verdict.error[lane]):
                space.peak[row, lane] = abs(space.trial[row, lane])


@hot
def _measure_noise(space: Workspace, accepted: Floats, lanes: int) -> None:
    """Only after a refusal, since most steps do not need it."""
    errors = space.scratch[2]
    copy_rows(space.solution[: len(errors)], space.rates.frame, lanes)
    set_clock(space, 0.0, lanes)
    for i in range(len(errors)):
        for lane in range(lanes):
            errors[i, lane] = 0.0
    call(space.rates.rounding, space.rates.frame, errors, lanes)
    for i in range(len(errors)):
        for lane in range(lanes):
            noise = finite_or_zero(PRECISION * errors[i, lane])
            space.noise[i, lane] = space.noise[i, lane] if accepted[lane] else noise


@inline
def _steer(space: Workspace, accepted: bool, lane: int) -> None:
    course, verdict = space.course, space.verdict
    step, wanted, cut, status = course.step[lane], course.wanted[lane], verdict.cut[lane], course.status[lane]
    if accepted:
        status = Status.DONE.value if step >= 1 - course.elapsed[lane] else status
        course.elapsed[lane] += step
        growth = min(verdict.growth[lane], 1.0) if course.was_refused[lane] else verdict.growth[lane]
        wanted = max(step * growth, wanted if step < wanted / 2 else 0.0)
    else:
        wanted = max(cut, wanted / 2) if cut < math.inf else step * min(verdict.growth[lane], SAFETY)
    remaining = 1 - course.elapsed[lane]
    is_tested = accepted and status < Status.DONE.value and _is_due(course.steps[lane])
    course.longest[lane] = max(course.longest[lane], step if course.steps[lane] > TEST_EVERY else 0.0)
    if is_tested and _suits_other_method(space, remaining, lane):
        status = Status.IMPLICIT.value + Status.EXPLICIT.value - status
        wanted = remaining if status == Status.IMPLICIT.value else wanted
    course.attempts[lane] += 1
    course.steps[lane] += accepted
    course.was_refused[lane] = not accepted and cut == math.inf
    course.stalls[lane] += step < PRECISION * max(course.elapsed[lane], 1e-30)
    failure = _failure(space, accepted, lane) if status < Status.DONE.value else 0
    if course.met_jump[lane] >= 2 or (failure and course.met_jump[lane]):
        status = Status.JUMP.value
    elif failure:
        status = failure
    course.status[lane], course.wanted[lane] = status, wanted
    course.step[lane] = cut if cut < math.inf else remaining / max(1.0, np.ceil(min(remaining / wanted, 1e15)))
    course.step[lane] = min(course.step[lane], wanted)


@inline
def _suits_other_method(space: Workspace, remaining: float, lane: int) -> bool:
    """Near the edge of stability the implicit method is surely better. Well inside, it may still be, so it gets a try
    after ever longer spells."""
    course = space.course
    step, longest, course.longest[lane] = course.step[lane], course.longest[lane], 0.0
    share = max(step, longest) * space.verdict.radius[lane] / space.explicit.stable_step
    if course.status[lane] == Status.EXPLICIT.value:
        suits = remaining > 10 * step if share > 0.7 else share > 0.01 and remaining > 200 * step
        weight = 0.5 if share > 0.7 else 1 / (10 + course.steps[lane] / (2 * TEST_EVERY))
    else:
        suits, weight = share < 0.3, 0.25
    evidence = course.evidence[lane] + weight if suits else course.evidence[lane] / 2
    course.evidence[lane] = evidence if evidence < 1 else 0.0
    return evidence >= 1


@inline
def _failure(space: Workspace, accepted: bool, lane: int) -> int:
    total = 0.0
    for row in range(0 if accepted or space.course.attempts[lane] > 1 else len(space.solution)):
        total += 0 * space.slopes[0, row, lane] + 0 * space.solution[row, lane]
    if total != 0:
        return Status.UNDEFINED.value
    if space.course.stalls[lane] > MOST_STALLS or space.course.step[lane] < 1e-290:
        return Status.STALLED.value
    return Status.EXHAUSTED.value if space.course.attempts[lane] > space.most_attempts else 0


@hot
def _gather(space: Workspace, method: int, lanes: int) -> tuple[int, int, bool]:
    """Move the lanes that use this method, or else the other, to the front.

    Returns their number, their method, and whether any lane moved.
    """
    status, carried, swapped = space.course.status, space.carried, False
    for _ in range(2):
        front, back = 0, lanes - 1
        while front <= back:
            if status[front] == method:
                front += 1
            elif status[back] != method:
                back -= 1
            else:
                swapped = True
                for row in range(len(carried)):
                    carried[row, front], carried[row, back] = carried[row, back], carried[row, front]
        if front:
            break
        method = Status.IMPLICIT.value + Status.EXPLICIT.value - method
    return front, method, swapped


@hot
def _deliver(space: Workspace, solution: Floats, out: Floats, beyond: Floats, is_shuffled: bool, lanes: int) -> None:
    n, width, found = len(space.start), len(space.rates.law), space.extremes.found
    origin = space.course.origin
    for column in range(len(solution) // n):
        target = out[column + width - len(solution) // n if column else VALUE, MEAN]
        _unshuffle(solution[column * n : (column + 1) * n], target, origin, is_shuffled, lanes)
    _unshuffle(found.reshape(beyond.shape), beyond, origin, is_shuffled, lanes)


@hot
def _unshuffle(source: Floats, target: Floats, origin: Floats, is_shuffled: bool, lanes: int) -> None:
    if not is_shuffled:
        copy_rows(source, target, lanes)
    for row in range(len(source) if is_shuffled else 0):
        for lane in range(lanes):
            target[row, int(origin[lane])] = source[row, lane]
