"""The exact transition of dx = (A x + b + r t) dt + σ dW over an interval h, which for the whole step is 1.

It is x ↦ Φ x + Γ b + Λ r, with Φ = exp(A h), Γ = ∫ Φ and Λ = ∫ Γ, and noise of covariance Q = ∫ Φ σσᵀ Φᵀ. These come
from their series over a short interval, which is then doubled; that is safe however stiff the system is. The latest few
are kept, each in a *slot*, since a logger's clock often wavers among a few intervals.

A *dual* matrix has shape (2, n, n, LANES): a value, and its derivative by one parameter.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.context import reader_of
from oedflow.engine.integration.workspace import FrameShape
from oedflow.engine.jit import hot
from oedflow.engine.lanes import LANES, MEAN, PROBE, SD, VALUE, Routine, aligned_rows, call, copy_rows

_SERIES_TERMS = 12
_MOST_SLOTS, _MOST_NUMBERS = 12, 30_000
_FLOW, _GAIN, _RAMP, _ROOT, _RATE = range(5)


class LinearWorkspace(NamedTuple):
    values: Routine
    derivatives: Routine
    columns: int
    bands: int
    clock: int
    work: Floats
    frame: Floats
    law: Floats
    law_at_end: Floats
    keyed: Integers
    """The rows of the frame on which the matrices depend."""
    key: Floats
    """For each slot: those rows when its matrices were made, and then 1 in each lane that they were made for."""
    latest: Integers
    """The slot that was last used, and the one that was last filled."""
    matrices: Floats
    """(slots, 4, 1 + p, n, n, LANES): Φ, Γ, Λ and, with noise, Q's lower Cholesky factor, with derivatives."""
    present: Integers
    """(slots, 1 + p, n, n): whether an entry of Φ, Γ or Λ is nonzero in any lane."""
    rates: Floats
    """(1 + p, n, n, LANES): A, with its derivatives."""
    duals: Floats
    excess: Floats
    """The diagonal of Φ − I, which keeps the digits of slow modes."""


def new_linear_workspace(
    routines: tuple[Routine, Routine], layout: FrameShape, columns: int, noisy: bool, inputs: list[int]
) -> LinearWorkspace:
    """`inputs` are the rows of the channels on which A or σ depends."""
    n, m, p, _ = layout.sizes
    keyed, depth = np.array([*inputs, *range(n + m, n + m + p)]), 1 + p * (columns > 1)
    slots = min(_MOST_SLOTS, 1 + _MOST_NUMBERS // (4 * depth * n * n))
    return LinearWorkspace(
        *routines,
        columns=columns,
        bands=n if noisy else 1,
        clock=layout.clock,
        work=np.zeros(1),
        frame=aligned_rows(n + m + p),
        law=aligned_rows(1 + n + p, 2, n),
        law_at_end=aligned_rows(1 + n + p, 2, n),
        keyed=keyed,
        key=aligned_rows(slots, len(keyed) + 1) + np.nan,
        latest=np.zeros(2, np.int64),
        matrices=aligned_rows(slots, _ROOT + noisy, depth, n, n),
        present=np.zeros((slots, depth, n, n), np.int64),
        rates=aligned_rows(depth, n, n),
        duals=aligned_rows(8, 2, n, n),
        excess=aligned_rows(n),
    )


_read = reader_of(new_linear_workspace(((0, 0), (0, 0)), FrameShape((1, 1, 1, 1), -1, []), 1, False, []))


def linear_flow(frame: Any, result: Any, lanes: int, context: Any) -> int:
    space = _read(context)
    width, _, n, _ = space.law.shape
    given, out = numba.carray(frame, space.frame.shape), numba.carray(result, (width, 1 + space.bands, n, LANES))
    copy_rows(given[n:], space.frame[n:], lanes)
    if not _find_slot(space, lanes):
        space.latest[0] = space.latest[1] = (space.latest[1] + 1) % len(space.key)
        _discretise(space, lanes)
    matrices = space.matrices[space.latest[0]]
    call(space.derivatives if space.columns > 1 else space.values, space.frame, space.law, lanes)
    space.work[0] += 2
    _apply(space, given, out, lanes)
    if space.clock >= 0:
        _add_ramp(space, out, lanes)
    for c in range(matrices.shape[1] if len(matrices) > _ROOT and space.columns in (1, width) else 0):
        for band in range(n):
            for i in range(band, n):
                for lane in range(lanes):
                    out[n + c if c else VALUE, SD + band, i, lane] = matrices[_ROOT, c, i, i - band, lane]
    return 0


@hot
def _apply(space: LinearWorkspace, given: Floats, out: Floats, lanes: int) -> None:
    slot = space.latest[0]
    flow, gain, law, present = space.matrices[slot, _FLOW], space.matrices[slot, _GAIN], space.law, space.present[slot]
    n, is_full, carried = flow.shape[1], space.columns == len(law), space.excess
    for c in range(len(flow)):
        column = n + c if c else VALUE
        if c == 0 or not is_full:
            copy_rows(out[column, MEAN] if c else given[:n], carried, lanes)
        share = 0.0 if c and is_full else 1.0
        for i in range(n):
            target = out[column, MEAN, i]
            for lane in range(lanes):
                target[lane] = 0.0
            for j in range(n):
                for lane in range(lanes if present[0, i, j] else 0):
                    pushed = gain[0, i, j, lane] * law[column, MEAN, j, lane]
                    target[lane] += share * flow[0, i, j, lane] * carried[j, lane] + pushed
                for lane in range(lanes if c and present[c, i, j] else 0):
                    target[lane] += (
                        flow[c, i, j, lane] * given[j, lane] + gain[c, i, j, lane] * law[VALUE, MEAN, j, lane]
                    )
    for j in range(n if is_full else 0):
        for i in range(n):
            for lane in range(lanes):
                out[1 + j, MEAN, i, lane] = flow[0, i, j, lane]


@hot
def _add_ramp(space: LinearWorkspace, out: Floats, lanes: int) -> None:
    ramp, present = space.matrices[space.latest[0], _RAMP], space.present[space.latest[0]]
    start, end, n = space.law, space.law_at_end, len(space.excess)
    for lane in range(lanes):
        space.frame[space.clock, lane] = 1.0
    call(space.derivatives if space.columns > 1 else space.values, space.frame, end, lanes)
    for c in range(len(ramp)):
        column = n + c if c else VALUE
        for i in range(n):
            for j in range(n):
                for lane in range(lanes if present[0, i, j] else 0):
                    out[column, MEAN, i, lane] += ramp[0, i, j, lane] * (
                        end[column, MEAN, j, lane] - start[column, MEAN, j, lane]
                    )
                for lane in range(lanes if c and present[c, i, j] else 0):
                    out[column, MEAN, i, lane] += ramp[c, i, j, lane] * (
                        end[VALUE, MEAN, j, lane] - start[VALUE, MEAN, j, lane]
                    )


@hot
def _find_slot(space: LinearWorkspace, lanes: int) -> bool:
    """One whose matrices are for this frame becomes the latest."""
    for turn in range(len(space.key)):
        slot = space.latest[0] + turn
        slot = slot - len(space.key) if slot >= len(space.key) else slot
        key, changes = space.key[slot], 0
        for k in range(len(space.keyed)):
            values = space.frame[space.keyed[k]]
            for lane in range(0 if changes else lanes):
                changes += key[k, lane] != values[lane]
        if not changes and key[-1, lanes - 1] == 1:
            space.latest[0] = slot
            return True
    return False


@hot
def _discretise(space: LinearWorkspace, lanes: int) -> None:
    key, matrices, present = space.key[space.latest[0]], space.matrices[space.latest[0]], space.present[space.latest[0]]
    for k in range(len(space.keyed)):
        copy_rows(space.frame[space.keyed[k] :][:1], key[k:], lanes)
    for lane in range(LANES):
        key[-1, lane] = 1.0 if lane < lanes else math.nan
    _read_rates(space, lanes)
    rates, law, duals, n = space.rates, space.law, space.duals, space.rates.shape[1]
    largest = 0.0
    for i in range(n):
        for lane in range(lanes):
            total = 0.0
            for j in range(n):
                total += abs(rates[0, i, j, lane])
            largest = total if largest < total < math.inf else largest
    doublings = max(0, math.frexp(8 * largest)[1])
    noisy, rate, covariance = len(matrices) > _ROOT, duals[_RATE], duals[_ROOT]
    for c in range(len(rates)):
        depth, matters = 1 + (c > 0), c == 0
        for d in range(depth):
            for i in range(n):
                copy_rows(rates[c * d, i], rate[d, i], lanes)
                for j in range(n):
                    matters |= _is_present(rates[c, i, j], lanes) or (noisy and _is_present(law[n + c, SD, i], lanes))
                    for lane in range(lanes):
                        change = 2 * law[n + c, SD, i, lane] if d else law[VALUE, SD, i, lane]
                        covariance[d, i, j, lane] = law[VALUE, SD, i, lane] * change if i == j else 0.0
        if matters:
            _integrate(duals, space.excess, depth, noisy, space.clock >= 0, doublings, lanes)
            space.work[0] += (_SERIES_TERMS + 2 * doublings) * n / (1 + n + len(rates))
        for which in range(len(matrices)):
            for i in range(n):
                for j in range(n):
                    for lane in range(lanes):
                        matrices[which, c, i, j, lane] = duals[which, depth - 1, i, j, lane] if matters else 0.0
        for i in range(n):
            for j in range(n):
                present[c, i, j] = 0
                for which in range(_ROOT if space.clock >= 0 else _RAMP):
                    present[c, i, j] |= _is_present(matrices[which, c, i, j], lanes)


@hot
def _read_rates(space: LinearWorkspace, lanes: int) -> None:
    """A and its derivatives, from the rates' derivatives at a probe along each state and then at the origin."""
    rates, law, frame, n = space.rates, space.law, space.frame, space.rates.shape[1]
    for j in range(n if len(rates) > 1 else 0):
        for lane in range(lanes):
            frame[j, lane] = PROBE
        call(space.derivatives, frame, law, lanes)
        for lane in range(lanes):
            frame[j, lane] = 0.0
        for c in range(1, len(rates)):
            for i in range(n):
                for lane in range(lanes):
                    rates[c, i, j, lane] = law[n + c, MEAN, i, lane]
    call(space.derivatives, frame, law, lanes)
    for c in range(len(rates)):
        for i in range(n):
            for j in range(n):
                for lane in range(lanes):
                    probed = (rates[c, i, j, lane] - law[n + c, MEAN, i, lane]) / PROBE
                    rates[c, i, j, lane] = probed if c else law[1 + j, MEAN, i, lane]


@hot
def _integrate(
    duals: Floats, excess: Floats, depth: int, noisy: bool, ramped: bool, doublings: int, lanes: int
) -> None:
    """From A in duals[_RATE] and σσᵀ in duals[_ROOT], to the matrices in their places."""
    flow = duals[_FLOW, :depth]
    gain = duals[_GAIN, :depth]
    covariance = duals[_ROOT, :depth]
    rate = duals[_RATE, :depth]
    term, product, other, n = duals[5, :depth], duals[6, :depth], duals[7, :depth], len(excess)
    ramp, step = duals[_RAMP, : depth if ramped else 0], 0.5**doublings
    _set_diagonal(term, 1.0, lanes)
    for order in range(_SERIES_TERMS - 1, 1, -1):  # Horner's rule for Γ passes through Λ.
        if order == 2:
            _blend(0.0, ramp, step * step / 2, term, False, lanes)
        _set_diagonal(product, 1.0, lanes)
        _add_product(step / order, rate, term, False, product, lanes)
        term, product = product, term
    _blend(0.0, gain, step, term, False, lanes)
    if noisy:
        _blend(0.0, term, step, covariance, False, lanes)
        _blend(0.0, covariance, 1.0, term, False, lanes)
    for order in range(2, _SERIES_TERMS if noisy else 0):
        _multiply(rate, term, False, product, lanes)
        _blend(0.0, term, step / order, product, False, lanes)
        _blend(1.0, term, step / order, product, True, lanes)
        _blend(1.0, covariance, 1.0, term, False, lanes)
    _multiply(rate, gain, False, flow, lanes)
    for i in range(n):
        for lane in range(lanes):
            excess[i, lane] = flow[0, i, i, lane]
            flow[0, i, i, lane] += 1
    for _ in range(doublings):
        if noisy:
            _multiply(flow, covariance, False, product, lanes)
            _multiply(flow, product, True, other, lanes)
            _blend(1.0, covariance, 1.0, other, False, lanes)
        if ramped:
            _multiply(flow, ramp, False, product, lanes)
            _blend(1.0, ramp, 1.0, product, False, lanes)
            _blend(1.0, ramp, step, gain, False, lanes)
        step *= 2
        _multiply(flow, gain, False, product, lanes)
        _blend(1.0, gain, 1.0, product, False, lanes)
        _square(flow, excess, product, lanes)
    if noisy:
        _factorise(covariance, lanes)


@hot
def _square(flow: Floats, excess: Floats, product: Floats, lanes: int) -> None:
    _multiply(flow, flow, False, product, lanes)
    for i in range(len(excess)):
        for lane in range(lanes):
            excess[i, lane] *= 2 + excess[i, lane]
        for j in range(len(excess)):
            for lane in range(0 if i == j else lanes):
                excess[i, lane] += flow[0, i, j, lane] * flow[0, j, i, lane]
        for lane in range(lanes):
            is_near_one = abs(excess[i, lane]) < 0.5
            product[0, i, i, lane] = 1 + excess[i, lane] if is_near_one else product[0, i, i, lane]
    _blend(0.0, flow, 1.0, product, False, lanes)


@hot
def _multiply(left: Floats, right: Floats, transposed: bool, out: Floats, lanes: int) -> None:
    _set_diagonal(out, 0.0, lanes)
    _add_product(1.0, left, right, transposed, out, lanes)


@hot
def _set_diagonal(out: Floats, value: float, lanes: int) -> None:
    """With zeros elsewhere."""
    for d in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[1]):
                entry = value if d == 0 and i == j else 0.0
                for lane in range(lanes):
                    out[d, i, j, lane] = entry


@hot
def _add_product(share: float, left: Floats, right: Floats, transposed: bool, out: Floats, lanes: int) -> None:
    """out += share × left × right, or × its transpose, with the product rule."""
    n = left.shape[1]
    for own in range(len(left)):
        for i in range(n):
            for k in range(n):
                weight = left[own, i, k]
                for d in range(own, len(left) if _is_present(weight, lanes) else 0):
                    for j in range(n):
                        factor = right[d - own, j, k] if transposed else right[d - own, k, j]
                        for lane in range(lanes):
                            out[d, i, j, lane] += share * weight[lane] * factor[lane]


@hot
def _blend(kept: float, total: Floats, share: float, other: Floats, transposed: bool, lanes: int) -> None:
    """total = kept × total + share × other, or its transpose, where `kept` is 0 or 1."""
    for d in range(len(total)):
        for i in range(total.shape[1]):
            for j in range(total.shape[1]):
                source = other[d, j, i] if transposed else other[d, i, j]
                for lane in range(lanes):
                    total[d, i, j, lane] = (total[d, i, j, lane] if kept else 0.0) + share * source[lane]


@hot
def _factorise(matrix: Floats, lanes: int) -> None:
    """Cholesky's method in place, in the lower triangle. A state that the others determine gets a column of zeros."""
    n, last = matrix.shape[1], len(matrix) - 1
    for lane in range(lanes):
        for j in range(n):
            variance = matrix[0, j, j, lane]
            for i in range(j, n):
                value, change = matrix[0, i, j, lane], matrix[last, i, j, lane]
                for k in range(j):
                    value -= matrix[0, i, k, lane] * matrix[0, j, k, lane]
                    change -= matrix[last, i, k, lane] * matrix[0, j, k, lane]
                    change -= matrix[0, i, k, lane] * matrix[last, j, k, lane]
                if i == j:
                    inverse = 0.0 if value <= 1e-13 * variance else 1 / math.sqrt(value)
                    relative_change = change * inverse**2 / 2
                matrix[last, i, j, lane] = (change - value * relative_change) * inverse
                matrix[0, i, j, lane] = value * inverse


@hot
def _is_present(values: Floats, lanes: int) -> bool:
    if values[0] != 0:
        return True
    count = 0
    for lane in range(lanes):
        count += values[lane] != 0
    return count > 0
