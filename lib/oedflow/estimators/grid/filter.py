"""A point-mass filter with its tangent, for models with one noisy state.

Each lane filters its own data set on its own grid, which is laid afresh after every kick over the predicted
density and spaced to resolve the sharpest factor that will multiply it. The trapezoidal rule converges faster
than any power on such smooth integrands, so about twenty points usually give six digits.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.elementary import chained, finite_or_zero
from oedflow.engine.jit import helper, kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, is_count, new_frame, new_result
from oedflow.estimators.grid.measurement import measure
from oedflow.estimators.grid.points import (
    MAX_POINTS,
    NEGLIGIBLE,
    Laws,
    Points,
    Span,
    find_span,
    lay_grid,
    prune,
    spread_mass,
)
from oedflow.experiment.schedule import UNMEASURED


class GridSteps(NamedTuple):
    drive: Floats
    rows: Integers
    kicks: Floats
    measured: Mask


@kernel
def filter_on_grid(
    model: Functions,
    steps: GridSteps,
    thetas: Floats,
    data: Floats,
    spacing: float,
    likelihood: Floats,
    information: Floats,
) -> int:
    """Filter up to LANES data sets (rows, outputs, lanes), at `spacing` standard deviations a point.

    It fills the dual log `likelihood` (1 + p, lanes) and the `information` (p, p, lanes), with NaN in a lane that
    needs more than MAX_POINTS or loses all its mass. It returns a count of the work done.
    """
    lanes, duals = len(thetas), 1 + model.parameters
    frame = new_frame(model, thetas[0])
    for lane in range(lanes):
        for j in range(model.parameters):
            frame[1 + model.channels + j, lane] = thetas[lane, j]
    start, move, seen = new_result(model, 1), new_result(model, 1), new_result(model, model.outputs)
    shape = (MAX_POINTS, duals, LANES)
    sources = Points(np.empty(shape), np.empty(shape), np.empty(shape))
    grid = Points(np.empty(shape), np.empty(shape), np.empty(shape))
    positions, drift = np.empty((MAX_POINTS, LANES)), np.zeros((duals, LANES))
    laws, span = Laws(frame, move, seen), Span(np.empty(LANES), np.empty(LANES), np.empty(LANES))

    fill_rows(frame, 1, steps.drive[0])
    call(model.initial, frame, start, lanes)
    _store_law(start, 0, drift, sources, 0, lanes)
    for c in range(duals):
        for lane in range(lanes):
            sources.mass[0, c, lane] = c == VALUE
    kept, work, was_kicked = 1, 0, start[VALUE, SD, 0, 0] != 0
    for step, row in enumerate(steps.rows):
        size, last = kept, step
        if was_kicked:
            while steps.kicks[last] == 0 and last + 1 < len(steps.rows):
                last += 1
            find_span(
                model, laws, sources, kept, steps.drive[step : last + 1], steps.rows[step : last + 1], span, lanes
            )
            size = lay_grid(span, spacing, positions, likelihood, lanes)
            work += spread_mass(sources, kept, positions, size, grid.mass, lanes)
        else:
            _carry_over(sources, kept, positions, grid.mass, lanes)
        fill_rows(frame, 1, steps.drive[step])
        for output in range(0 if row == UNMEASURED else model.outputs):
            if steps.measured[row, output]:
                for i in range(size):
                    _place(frame, positions, i, lanes)
                    call(model.output_derivatives, frame, seen, lanes)
                    _store_law(seen, output, drift if was_kicked else sources.mean[i], grid, i, lanes)
                measure(grid, size, data[row, output], is_count(model, output), likelihood, information, lanes)
        # Points that were carried over keep their places, because their positions' derivatives are stored by place.
        kept = prune(grid.mass, positions, size, NEGLIGIBLE if was_kicked else -np.inf, sources.mass, lanes)
        for i in range(kept):
            _place(frame, positions, i, lanes)
            call(model.transition_derivatives, frame, move, lanes)
            _store_law(move, 0, drift if was_kicked else sources.mean[i].copy(), sources, i, lanes)
        was_kicked = steps.kicks[step] > 0
        if np.isnan(likelihood[VALUE]).all():
            break
    return work


@helper
def _carry_over(sources: Points, kept: int, positions: Floats, mass: Floats, lanes: int) -> None:
    """Without noise the points move with their masses, and their positions then depend on the parameters."""
    for i in range(kept):
        for lane in range(lanes):
            positions[i, lane] = sources.mean[i, VALUE, lane]
            for c in range(mass.shape[1]):
                mass[i, c, lane] = 0.0 if np.isnan(sources.sd[i, VALUE, lane]) else sources.mass[i, c, lane]


@helper
def _place(frame: Floats, positions: Floats, point: int, lanes: int) -> None:
    for lane in range(lanes):
        frame[0, lane] = positions[point, lane]


@helper
def _store_law(law: Floats, quantity: int, drift: Floats, points: Points, i: int, lanes: int) -> None:
    """Keep one point's law. Outside the model's domain its sd is NaN and its mean and derivatives are 0."""
    mean, sd = points.mean, points.sd
    for lane in range(lanes):
        value = law[VALUE, MEAN, quantity, lane]
        mean[i, VALUE, lane] = finite_or_zero(value)
        sd[i, VALUE, lane] = law[VALUE, SD, quantity, lane] + 0 * value
    for c in range(1, mean.shape[1]):
        for lane in range(lanes):
            mean[i, c, lane] = finite_or_zero(
                law[1 + c, MEAN, quantity, lane] + chained(law[1, MEAN, quantity, lane], drift[c, lane])
            )
        for lane in range(lanes):
            sd[i, c, lane] = finite_or_zero(
                law[1 + c, SD, quantity, lane] + chained(law[1, SD, quantity, lane], drift[c, lane])
            )
