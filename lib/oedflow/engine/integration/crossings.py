"""Keeping a step from passing over what its error estimate cannot see, by following the model's switches.

| The switch's argument | The step |
|---|---|
| Turns round, where the tangents at the two ends meet beyond a knot | Ends at the turn |
| Turns round and passes a knot | Ends at the turn |
| Passes the whole zone in which a function changes | Ends in that zone |
| Passes two knots, of one switch or of two | Ends between them |
| Passes one knot | Ends on it, unless the error is within tolerance even by the method's `kink_factor` |
| Passes a pole, or a quarter of a wave | Is shortened |
"""

import math

from oedflow.arrays import PRECISION, Floats
from oedflow.engine.integration.workspace import Switches, Workspace
from oedflow.engine.jit import hot
from oedflow.engine.lanes import call, copy_rows
from oedflow.formulas.switches import Kind

ARGUMENT, SPEED, ROUNDING = range(3)
BELOW, ABOVE = range(2)
NARROWEST = 1e-9
"""A pulse narrower than this share of the interval is not looked for."""
_QUARTER_WAVE = 1.5
_DUST, _UNDERFLOW = 1000 * PRECISION, 1e-290
_SHORTEN = 50.0
"""An error that stands for a step to be retried at about a third of its length."""


@hot
def evaluate_switches(
    switches: Switches, frame: Floats, states: Floats, rates: Floats, out: Floats, lanes: int
) -> None:
    copy_rows(states, frame, lanes)
    copy_rows(rates, frame[len(frame) - len(rates) :], lanes)
    call(switches.routine, frame, out, lanes)


@hot
def find_edges(switches: Switches, lanes: int) -> None:
    """An argument that lies on a knot counts as below it."""
    edges, arguments = switches.edges, switches.before[ARGUMENT]
    for k in range(len(arguments)):
        for lane in range(lanes):
            edges[BELOW, k, lane], edges[ABOVE, k, lane] = -math.inf, math.inf
        for index in range(switches.offsets[k], switches.offsets[k + 1]):
            knot = switches.knots[index]
            for lane in range(lanes):
                is_above = arguments[k, lane] > knot
                edges[BELOW, k, lane] = knot if is_above else edges[BELOW, k, lane]
                edges[ABOVE, k, lane] = edges[ABOVE, k, lane] if is_above else min(knot, edges[ABOVE, k, lane])


@hot
def review_crossings(space: Workspace, kink_factor: float, lanes: int) -> bool:
    """Amend the verdict. Returns whether any lane came near a knot."""
    switches, step, alert = space.switches, space.course.step, space.vectors[0]
    before, after, edges = switches.before, switches.after, switches.edges
    for k in range(len(switches.kinds)):
        widest = _QUARTER_WAVE if switches.kinds[k] == Kind.PHASE.value else math.inf
        for lane in range(lanes):
            start, end = before[ARGUMENT, k, lane], after[ARGUMENT, k, lane]
            ahead = start + step[lane] * before[SPEED, k, lane]
            low, high = min(end, ahead), max(end, ahead)
            near = (low <= edges[BELOW, k, lane]) | (high > edges[ABOVE, k, lane]) | (abs(end - start) > widest)
            alert[lane] = near + (alert[lane] if k else 0.0)
    any_near = False
    for lane in range(lanes):
        if alert[lane] and math.isfinite(space.verdict.error[lane]):
            _review_lane(space, kink_factor, lane)
        any_near |= alert[lane] > 0
    return any_near


@hot
def _review_lane(space: Workspace, kink_factor: float, lane: int) -> None:
    """Positions within the step are shares of it, and speeds are per step."""
    switches, step, error = space.switches, space.course.step[lane], space.verdict.error[lane]
    first = second = cut = predicted = math.inf
    least, crosses_jump, is_wide = 0.0, False, step > NARROWEST
    for k in range(len(switches.kinds)):
        kind, start, end = switches.kinds[k], switches.before[ARGUMENT, k, lane], switches.after[ARGUMENT, k, lane]
        leaving, arriving = step * switches.before[SPEED, k, lane], step * switches.after[SPEED, k, lane]
        low, high, change = switches.edges[BELOW, k, lane], switches.edges[ABOVE, k, lane], end - start
        turn = (change - arriving) / (leaving - arriving)
        turns = is_wide and leaving * arriving < 0 and 0 < turn < 1
        if kind == Kind.ROOT.value and _overshoots(space, k, change, arriving, 1 / step, lane):
            error = math.inf
        if kind == Kind.PHASE.value:
            cut = min(cut, 0.8 * _QUARTER_WAVE / abs(change)) if abs(change) > _QUARTER_WAVE else cut
        elif low < end <= high:
            cut = min(cut, turn, 0.9) if turns and not low < start + turn * leaving <= high else cut
        elif _UNDERFLOW < abs(change) < math.inf:
            rise = min(abs(turn * leaving), abs((1 - turn) * arriving))
            cut = min(cut, turn, 0.9) if turns and rise > _DUST * switches.before[ROUNDING, k, lane] else cut
            edge = high if change > 0 else low
            at, beyond = (edge - start) / change, (_next_knot(switches, k, edge, change) - start) / change
            if kind == Kind.ZONE.value:
                cut = min(cut, (at + beyond) / 2) if beyond < 1 else cut
            elif kind == Kind.POLE.value:
                error = max(error, _SHORTEN)
            elif kind != Kind.DENOMINATOR.value:
                crosses_jump |= kind == Kind.JUMP.value
                second = min(second, beyond, max(first, at) if abs(at - first) > NARROWEST else math.inf)
                if at < first:
                    first, predicted = at, (edge - start) / leaving
                    least = 8 * PRECISION * switches.before[ROUNDING, k, lane] / max(abs(leaving), abs(change))
    if second < 1 and is_wide:
        cut = min(cut, (first + second) / 2)
    if error > 1:  # Such a trial says too little about where the switches are.
        cut = math.inf
    if first <= 1 and error < math.inf:
        error = 0.0 if least >= 0.4 else error * kink_factor
        if error > 1 and 0 <= predicted < 2:
            cut = min(cut, _towards_knot(predicted if predicted < 0.1 else first, max(0.5 / error, least), least))
    space.course.met_jump[lane] = (
        2 if crosses_jump and error <= 1 and cut > 1 else space.course.met_jump[lane] or crosses_jump
    )
    space.verdict.error[lane], space.verdict.cut[lane] = error, cut * step


@hot
def _towards_knot(distance: float, accurate: float, least: float) -> float:
    """Across the knot if an accurate step reaches that far, or if rounding allows no closer approach; else up to it."""
    return max(accurate, 2 * distance) if accurate > 2 * distance or distance < least else distance * (1 - 1e-6)


@hot
def _overshoots(space: Workspace, k: int, change: float, arriving: float, steps_in_interval: float, lane: int) -> bool:
    """Whether the argument ends past the knot of a root, against its own speed, and would soon be back.

    A nearly dry tank settles far closer to empty than the absolute tolerance. Explicit steps would rattle across that
    point for ever, and refusing them lets the integrator find the level, and with it the stiffness.
    """
    switches = space.switches
    end = switches.after[ARGUMENT, k, lane]
    distance = abs(end - _next_knot(switches, k, end, arriving))
    is_resolved = distance > space.tolerance * switches.after[ROUNDING, k, lane] and distance > _UNDERFLOW
    start_distance = abs(end - change - _next_knot(switches, k, end, arriving))
    is_near = start_distance < abs(change) + abs(arriving)
    return change * arriving < 0 and is_resolved and is_near and distance < abs(arriving) * steps_in_interval


@hot
def _next_knot(switches: Switches, k: int, start: float, direction: float) -> float:
    """The first one strictly beyond `start`, or an infinity."""
    nearest = math.copysign(math.inf, direction)
    for index in range(switches.offsets[k], switches.offsets[k + 1]):
        knot = switches.knots[index]
        if start < knot < nearest or nearest < knot < start:
            nearest = knot
    return nearest
