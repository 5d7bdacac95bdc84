"""How large a step's error is, and how stiff the system. Neither depends on the units of a state or a parameter.

With tolerance ε, a state may be off by the sum of:

- ε times its size, or if that is less, times 100 times the way it has come in this interval;
- ε^1.5 times its largest size in this interval, which is the absolute tolerance;
- the rounding error of its rate over the step, which no shorter step would avoid.

A sensitivity may be off by ε times the largest entry of its column, each entry being in units of its state's size.
Its absolute tolerance is a thousandth of ε in the state, for a change of the whole parameter.
"""

import math

from oedflow.arrays import PRECISION
from oedflow.engine.elementary import maximum
from oedflow.engine.integration.workspace import Workspace
from oedflow.engine.jit import hot
from oedflow.engine.lanes import MEAN

_OFFSET, _FAINT = 100, 1e-3
_STEEPEST = 1e3
"""An entry counts for the others as at most this, since beside a state that has died away any sensitivity is large."""
_TINY = 1e-140


@hot
def measure_error(space: Workspace, lanes: int) -> None:
    """Of `estimate`, into the verdict."""
    solution = space.solution
    trial = space.trial
    estimate = space.estimate
    peak = space.peak
    error = space.verdict.error
    n, absolute = len(space.start), math.sqrt(space.tolerance)
    per_unit, floor, sizes = space.scratch[0], space.scratch[1], space.scratch[2]
    norm, leeway = space.vectors[0], space.vectors[1]
    for lane in range(lanes):
        error[lane] = 0.0
    for i in range(n):
        for lane in range(lanes):
            old, new, start = solution[i, lane], trial[i, lane], space.start[i, lane]
            size, least = max(abs(old), abs(new)), absolute * peak[i, lane] + _TINY
            per_unit[i, lane] = 1 / (size + least)
            floor[i, lane] = space.course.step[lane] * space.noise[i, lane] + 4 * PRECISION * size
            allowed = min(size, _OFFSET * max(abs(old - start), abs(new - start))) + least
            error[lane] = maximum((abs(estimate[i, lane]) - floor[i, lane]) / allowed + 0 * new, error[lane])
            floor[i, lane] += _FAINT * space.tolerance * allowed
    columns, parameters = len(solution) // n, len(space.rates.law) - 1 - n
    for column in range(1, columns):
        first = column * n
        for i in range(n):
            for lane in range(lanes):
                size = max(
                    abs(solution[first + i, lane]), abs(trial[first + i, lane]), absolute * peak[first + i, lane]
                )
                sizes[i, lane] = size * per_unit[i, lane]
                norm[lane] = max(norm[lane] if i else _TINY, sizes[i, lane])
        values, by_parameter = space.rates.frame[column - columns - n], column >= columns - parameters
        for lane in range(lanes):
            leeway[lane] = by_parameter / (abs(values[lane]) if values[lane] != 0 else 1.0)
            norm[lane] = min(norm[lane], _STEEPEST * leeway[lane]) if by_parameter else norm[lane]
        for i in range(n):
            for lane in range(lanes):
                gap = abs(estimate[first + i, lane]) - floor[i, lane] * leeway[lane]
                allowed = max(norm[lane], sizes[i, lane])
                error[lane] = maximum(gap * per_unit[i, lane] / allowed, error[lane])
    for lane in range(lanes):
        error[lane] /= space.tolerance


@hot
def bound_radius(space: Workspace, lanes: int) -> None:
    """Of the Jacobian J in the rates' law: for any positive v, the radius squared is at most max (|J|² v)ᵢ / vᵢ.

    Each call improves v by a step of the power iteration, so the bound soon loses any effect of the states' units.
    """
    law, direction, radius = space.rates.law, space.direction, space.verdict.radius
    n, once, twice, total = len(direction), space.scratch[0], space.scratch[1], space.vectors[0]
    for _ in range(2):
        for source, target in ((direction, once), (once, twice)):
            for i in range(n):
                for j in range(n):
                    for lane in range(lanes):
                        target[i, lane] = (target[i, lane] if j else 0.0) + abs(law[1 + j, MEAN, i, lane]) * source[
                            j, lane
                        ]
        for i in range(n):
            for lane in range(lanes):
                radius[lane] = maximum(math.sqrt(twice[i, lane] / direction[i, lane]), radius[lane] if i else 0.0)
                step = space.course.step[lane]
                direction[i, lane] += step * (once[i, lane] + step * twice[i, lane])
                total[lane] = direction[i, lane] + (total[lane] if i else 0.0)
        for i in range(n):
            for lane in range(lanes):
                direction[i, lane] = max(direction[i, lane] / total[lane], _TINY) if total[lane] < math.inf else 1.0
