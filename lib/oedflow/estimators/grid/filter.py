"""A point-mass filter with its tangent, for models with one noisy state.

Each lane filters its own data set on its own grid, which is laid afresh at every stage over the predicted
density and spaced to resolve the sharpest factor that will multiply it. The trapezoidal rule converges faster
than any power on such smooth integrands, so about twenty points usually give six digits.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import chained, finite_or_zero
from oedflow.engine.jit import helper, kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, is_count, new_frame, new_result
from oedflow.estimators.grid.measurement import measure
from oedflow.estimators.grid.points import MAX_POINTS, Points, find_span, lay_grid, prune, spread_mass
from oedflow.experiment.stages import DURATION, NOISE_SCALE


@kernel
def filter_on_grid(
    model: Functions,
    stages: Floats,
    thetas: Floats,
    inputs: Floats,
    data: Floats,
    measured: np.ndarray,
    spacing: float,
    likelihood: Floats,
    information: Floats,
) -> int:
    """Filter up to LANES data sets (samples, outputs, lanes), at `spacing` standard deviations a point.

    It fills the dual log `likelihood` (1 + p, lanes) and the `information` (p, p, lanes), with NaN in a lane that
    needs more than MAX_POINTS or loses all its mass. It returns a count of the work done.
    """
    lanes, duals = len(thetas), 1 + model.parameters
    frame = new_frame(model, thetas[0])
    for lane in range(lanes):
        for j in range(model.parameters):
            frame[1 + model.inputs + j, lane] = thetas[lane, j]
    start, move, seen = new_result(model, 1), new_result(model, 1), new_result(model, model.outputs)
    shape = (MAX_POINTS, duals, LANES)
    sources = Points(np.empty(shape), np.empty(shape), np.empty(shape))
    grid = Points(np.empty(shape), np.empty(shape), np.empty(shape))
    positions, drift = np.empty((MAX_POINTS, LANES)), np.zeros((duals, LANES))
    low, high, needed = np.empty(LANES), np.empty(LANES), np.empty(LANES)

    call(model.initial, frame, start, lanes, 0.0)
    _store_law(start, 0, 1.0, drift, sources, 0, lanes)
    for c in range(duals):
        for lane in range(lanes):
            sources.mass[0, c, lane] = grid.mass[0, c, lane] = c == VALUE
    size, kept, work = 1, 1, 0
    for t in range(len(inputs)):
        fill_rows(frame, 1, inputs[t])
        for stage in range(len(stages)):
            duration, scale = stages[stage, DURATION], stages[stage, NOISE_SCALE]
            fixed_start = t == 0 and stage == 0 and start[VALUE, SD, 0, 0] == 0
            for c in range(duals):  # Only a fixed initial state moves with the parameters.
                for lane in range(lanes):
                    drift[c, lane] = sources.mean[0, c, lane] if fixed_start else 0.0
            if fixed_start:
                for lane in range(lanes):
                    positions[0, lane] = drift[VALUE, lane]
            else:
                find_span(
                    model, frame, move, seen, sources, kept, duration, scale, stage == 0, low, high, needed, lanes
                )
                size = lay_grid(low, high, needed, spacing, positions, likelihood, lanes)
                work += spread_mass(sources, kept, positions, size, grid.mass, lanes)
            for output in range(model.outputs if stage == 0 else 0):
                if not measured[t, output]:
                    continue
                for i in range(size):
                    _place(frame, positions, i, lanes)
                    call(model.output_derivatives, frame, seen, lanes, 0.0)
                    _store_law(seen, output, 1.0, drift, grid, i, lanes)
                measure(grid, size, data[t, output], is_count(model, output), likelihood, information, lanes)
            kept = prune(grid.mass, positions, size, sources.mass, lanes)
            for i in range(kept):
                _place(frame, positions, i, lanes)
                call(model.transition_derivatives, frame, move, lanes, duration)
                _store_law(move, 0, scale, drift, sources, i, lanes)
        if np.isnan(likelihood[VALUE]).all():
            break
    return work


@helper
def _place(frame: Floats, positions: Floats, point: int, lanes: int) -> None:
    for lane in range(lanes):
        frame[0, lane] = positions[point, lane]


@helper
def _store_law(law: Floats, quantity: int, scale: float, drift: Floats, points: Points, i: int, lanes: int) -> None:
    """Keep one point's law. Outside the model's domain its sd is NaN and its mean and derivatives are 0."""
    mean, sd = points.mean, points.sd
    for lane in range(lanes):
        value = law[VALUE, MEAN, quantity, lane]
        mean[i, VALUE, lane] = finite_or_zero(value)
        sd[i, VALUE, lane] = scale * law[VALUE, SD, quantity, lane] + 0 * value
    for c in range(1, mean.shape[1]):
        for lane in range(lanes):
            mean[i, c, lane] = finite_or_zero(
                law[1 + c, MEAN, quantity, lane] + chained(law[1, MEAN, quantity, lane], drift[c, lane])
            )
        for lane in range(lanes):
            sd[i, c, lane] = scale * finite_or_zero(
                law[1 + c, SD, quantity, lane] + chained(law[1, SD, quantity, lane], drift[c, lane])
            )
