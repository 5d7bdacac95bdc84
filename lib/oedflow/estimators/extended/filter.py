"""The steps of an extended Kalman filter that carries the state's derivatives by the parameters, for many lanes.

The gain is not differentiated. With no noise on the states the gain is zero and the derivatives are exact.
"""

from typing import NamedTuple

from oedflow.arrays import Floats
from oedflow.engine.jit import hot, inline, section
from oedflow.engine.lanes import MEAN, SD, VALUE, Functions, Routine, aligned_rows, call, copy_rows, is_zero


class Filter(NamedTuple):
    """The mean of the state is in the frame's first rows. Every array's last axis is the lane."""

    frame: Floats
    tangent: Floats
    """(p, n): the mean's derivatives."""
    covariance: Floats
    """(n, n), or empty for a model without noise on its states."""
    start: Floats
    move: Floats
    seen: Floats
    slopes: Floats
    """(2, p): the derivatives of one output's MEAN and SD, through the states too."""
    cross: Floats
    """(n,): the covariance of the state with that output."""
    variance: Floats
    scratch: Floats


def new_filter(model: Functions, theta: Floats, noisy: bool, spare_rows: int = 0, sloped: bool = True) -> Filter:
    """In Python, because compiling so many allocations takes seconds. Unless it is `sloped`, it has no tangent."""
    n, p = model.states, model.parameters
    frame = aligned_rows(n + model.channels + p + spare_rows)
    frame[n + model.channels :][:p] = theta[:, None]
    return Filter(
        frame,
        aligned_rows(p * sloped, n),
        aligned_rows(n * noisy, n),
        aligned_rows(1 + n + p, 2, n),
        aligned_rows(1 + n + p, 1 + model.bands, n),
        aligned_rows(1 + n + p, 2, model.outputs),
        aligned_rows(2, p),
        aligned_rows(n),
        aligned_rows(),
        aligned_rows(max(n, p), n),
    )


@hot
def begin(model: Functions, state: Filter, lanes: int) -> None:
    n, start = model.states, state.start
    call(model.initial, state.frame, start, lanes)
    for i in range(n):
        for lane in range(lanes):
            state.frame[i, lane] = start[VALUE, MEAN, i, lane]
            for c in range(len(state.tangent)):
                state.tangent[c, i, lane] = start[1 + n + c, MEAN, i, lane]
            for j in range(len(state.covariance)):
                state.covariance[j, i, lane] = start[VALUE, SD, i, lane] ** 2 * (i == j)


@inline
def observe(model: Functions, state: Filter, lanes: int) -> None:
    """Fill `seen`."""
    if call(model.output_derivatives, state.frame, state.seen, lanes):
        _ignore_fixed_states(state.seen, state.tangent, state.covariance, lanes)


@hot
def _ignore_fixed_states(law: Floats, tangent: Floats, covariance: Floats, lanes: int) -> None:
    """An infinite slope, as at the root of 0, has no effect where neither parameters nor noise move the state."""
    for i in range(tangent.shape[1]):
        for lane in range(lanes):
            is_fixed = len(covariance) == 0 or covariance[i, i, lane] == 0
            for c in range(len(tangent)):
                is_fixed &= tangent[c, i, lane] == 0
            for quantity in range(law.shape[2] if is_fixed else 0):
                law[1 + i, MEAN, quantity, lane] = law[1 + i, SD, quantity, lane] = 0.0


@inline
def differentiate_output(state: Filter, output: int, moment: int, lanes: int) -> None:
    seen, tangent, slopes = state.seen, state.tangent, state.slopes
    p, n = tangent.shape[:2]
    for c in range(p):
        for lane in range(lanes):
            through_first = seen[1, moment, output, lane] * tangent[c, 0, lane]
            slopes[moment, c, lane] = seen[1 + n + c, moment, output, lane] + through_first
        for i in range(1, n):
            for lane in range(lanes):
                slopes[moment, c, lane] += seen[1 + i, moment, output, lane] * tangent[c, i, lane]


@inline
def predict_output(state: Filter, output: int, lanes: int) -> None:
    """Fill the MEAN slopes, `cross` and `variance`, from the outputs' law in `seen`."""
    seen, covariance, cross, variance = state.seen, state.covariance, state.cross, state.variance
    differentiate_output(state, output, MEAN, lanes)
    for lane in range(lanes):
        variance[lane] = seen[VALUE, SD, output, lane] ** 2
    for i in range(len(covariance)):
        for lane in range(lanes):
            cross[i, lane] = covariance[i, 0, lane] * seen[1, MEAN, output, lane]
        for j in range(1, len(covariance)):
            for lane in range(lanes):
                cross[i, lane] += covariance[i, j, lane] * seen[1 + j, MEAN, output, lane]
        for lane in range(lanes):
            variance[lane] += cross[i, lane] * seen[1 + i, MEAN, output, lane]


@inline
def condition(state: Filter, precision: Floats, lanes: int) -> None:
    """Update the tangent and covariance for the predicted output. `precision` is 1/variance, or 0 to skip it."""
    tangent, covariance, cross, slopes = state.tangent, state.covariance, state.cross, state.slopes
    for i in range(len(covariance)):
        for c in range(len(tangent)):
            for lane in range(lanes):
                tangent[c, i, lane] -= cross[i, lane] * precision[lane] * slopes[MEAN, c, lane]
        for j in range(len(covariance)):
            for lane in range(lanes):
                covariance[i, j, lane] -= cross[i, lane] * cross[j, lane] * precision[lane]


@section
def propagate(model: Functions, state: Filter, lanes: int) -> None:
    frame = state.frame
    tangent = state.tangent
    covariance = state.covariance
    move = state.move
    scratch = state.scratch
    p, n = tangent.shape[:2]
    if (model.transition_tangent[0] or not p) and not len(covariance):
        _move_tangent(model.transition_tangent if p else model.transition, frame, tangent, move, lanes)
        return
    if call(model.transition_derivatives, frame, move, lanes):
        _ignore_fixed_states(move, tangent, covariance, lanes)
    copy_rows(move[VALUE, MEAN], frame, lanes)
    multiply_rows(move, tangent, scratch, lanes)
    for c in range(p):
        for i in range(n):
            for lane in range(lanes):
                tangent[c, i, lane] = scratch[c, i, lane] + move[1 + n + c, MEAN, i, lane]
    if len(covariance):
        multiply_rows(move, covariance, scratch, lanes)
        for i in range(n):
            for k in range(i + 1):
                own = 1.0 * (i == k)
                for lane in range(lanes):
                    kick = own * move[VALUE, SD, i, lane] ** 2
                    covariance[i, k, lane] = kick + move[1, MEAN, i, lane] * scratch[0, k, lane]
                for j in range(k + 1 - (i == k) if model.bands > 1 else 0):
                    for lane in range(lanes):
                        covariance[i, k, lane] += move[VALUE, SD + i - j, i, lane] * move[VALUE, SD + k - j, k, lane]
                for j in range(1, n):
                    if not is_zero(move, i, j, lanes):
                        for lane in range(lanes):
                            covariance[i, k, lane] += move[1 + j, MEAN, i, lane] * scratch[j, k, lane]
                for lane in range(lanes if k < i else 0):
                    covariance[k, i, lane] = covariance[i, k, lane]


@hot
def _move_tangent(routine: Routine, frame: Floats, tangent: Floats, move: Floats, lanes: int) -> None:
    p, n = tangent.shape[:2]
    for c in range(p):
        copy_rows(tangent[c], move[1 + n + c, MEAN], lanes)
    call(routine, frame, move, lanes)
    for c in range(1 + p):
        copy_rows(move[n + c if c else VALUE, MEAN], tangent[c - 1] if c else frame, lanes)


@inline
def multiply_rows(move: Floats, rows: Floats, out: Floats, lanes: int) -> None:
    """out[c] = A rows[c], where A is the transition's derivative by the states."""
    count, n = rows.shape[:2]
    for i in range(n):
        for c in range(count):
            for lane in range(lanes):
                out[c, i, lane] = move[1, MEAN, i, lane] * rows[c, 0, lane]
        for j in range(1, n):
            if not is_zero(move, i, j, lanes):
                for c in range(count):
                    for lane in range(lanes):
                        out[c, i, lane] += move[1 + j, MEAN, i, lane] * rows[c, j, lane]
