"""The compiled loop of `oedflow.estimators.extended.linearised`. Each lane is one pair of parameters and input."""

from typing import Any, NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.elementary import maximum
from oedflow.engine.jit import hot, hot_kernel, inline, section
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, aligned_rows
from oedflow.estimators.extended.filter import (
    Filter,
    begin,
    condition,
    differentiate_output,
    new_filter,
    observe,
    predict_output,
    propagate,
)
from oedflow.model.disturbance import COEFFICIENTS, whiten

LOW, HIGH, LOW_SIGMAS, HIGH_SIGMAS, WIDEST_SD, SCALE = range(6)
BELOW, ABOVE, TOO_WIDE = SIDES = range(3)
AT_ROW, MOVES = 0, 1


class Watch(NamedTuple):
    """Limits to keep, so many standard deviations inside. An *excess* is negative within them, in units of SCALE."""

    signals: Integers
    """Among the states and then the outputs."""
    limits: Floats
    """Shape (signals, 6)."""
    parameter_root: Floats
    """The lower Cholesky factor of the parameters' covariance, or no rows if only the noise spreads a signal."""
    probes: Floats
    """The shares of an interval at which the signals may peak, in ascending order."""


class Task(NamedTuple):
    output_noise_varies: bool
    informs: bool
    divergence: Floats
    """Shape (p, n), or no rows. A measurement counts 1/(1 + q²) times, where q is the sum of (this × the tangent)²."""


class Steps(NamedTuple):
    varying: Floats
    """Shape (steps, channels, candidates): the first channels, or all of them."""
    fixed: Floats
    """Shape (steps, other channels). With disturbances, the channels end with each output's coefficients."""
    marks: Mask
    """Shape (steps, 2 + outputs): whether a step is AT_ROW, whether it MOVES, and which outputs it measures."""


class Memory(NamedTuple):
    state: Filter
    sums: Floats
    """Shape (p, p, LANES)."""
    scratch: Floats
    candidates: np.ndarray
    whitening: Floats
    """Shape (outputs, 2, p, LANES), or empty: the states of the filters that take disturbances out of the slopes."""
    excess: Floats
    """Shape (signals, SIDES, LANES): the highest so far."""
    extra_sigmas: Floats


class Linearised(NamedTuple):
    """Pair k × candidates + c has parameter vector k and candidate c."""

    information: Floats
    """In total, with shape (pairs, p, p)."""
    strain: Floats
    """For each pair, the sum over the steps of the squares of their positive excesses."""
    excess: Floats
    """Shape (1, signals, SIDES, pairs): the highest. Beside a `history`, each step has its own."""
    snapshots: Floats
    """At the end, with shape (rows, pairs)."""
    history: Floats
    """The snapshots before each step, or no rows."""


def new_memory(model: Functions, theta: Floats, noisy: bool, sloped: bool, disturbed: bool, signals: int) -> Memory:
    p, outputs = model.parameters * sloped, model.outputs * disturbed
    state = new_filter(model, theta, noisy, COEFFICIENTS * outputs, sloped)
    whitening, excess = aligned_rows(outputs, 2, p), aligned_rows(signals, len(SIDES))
    return Memory(
        state, aligned_rows(p, p), aligned_rows(), np.empty(LANES, np.uint64), whitening, excess, aligned_rows()
    )


@hot_kernel
def filter_all(
    model: Functions,
    task: Task,
    watch: Watch,
    memory: Memory,
    thetas: Floats,
    steps: Steps,
    gathered: Floats,
    resumes: bool,
    out: Linearised,
) -> None:
    """From the initial states, unless it `resumes` from the snapshots in `out`.

    Unless there are just LANES candidates, each block's varying channels are `gathered` (steps, channels, LANES).
    One more column of `thetas` keeps each run so many more sds below the high limits, and fewer above the low ones.
    """
    n, p, (_, varying, count), state, sums = (
        model.states,
        model.parameters,
        steps.varying.shape,
        memory.state,
        memory.sums,
    )
    for first in range(0, len(out.strain), LANES):
        lanes = min(LANES, len(out.strain) - first)
        for lane in range(lanes):
            k, memory.candidates[lane] = divmod(first + lane, count)
            for c in range(p):
                state.frame[n + model.channels + c, lane] = thetas[k, c]
            memory.extra_sigmas[lane] = thetas[k, p] if thetas.shape[1] > p else 0.0
        for t in range(len(gathered)):
            for j in range(varying):
                for lane in range(lanes):
                    gathered[t, j, lane] = steps.varying[t, j, memory.candidates[lane]]
        if resumes:
            _exchange(memory, out.snapshots, first, lanes, np.bool_(False))
        sums.fill(0.0)
        block, strain = steps.varying if count == LANES else gathered, out.strain[first:]
        for t in range(len(block)):
            for j in range(varying):
                row = _row_of_channel(model, j)
                for lane in range(lanes):
                    state.frame[row, lane] = block[t, j, lane]
            for j in range(steps.fixed.shape[1]):
                if t == 0 or steps.fixed[t, j] != steps.fixed[t - 1, j]:
                    state.frame[_row_of_channel(model, varying + j)].fill(steps.fixed[t, j])
            if t == 0 and not resumes:
                begin(model, state, lanes)
                memory.whitening.fill(0.0)
            if len(out.history):
                _exchange(memory, out.history[t], first, lanes, np.bool_(True))
            memory.excess.fill(-np.inf)
            _step(model, task, watch, memory, steps.marks[t], lanes)
            _add_excess(memory.excess, out.excess[min(t, len(out.excess) - 1)], strain, first, lanes)
        _exchange(memory, out.snapshots, first, lanes, np.bool_(True))
        for lane in range(lanes):
            failure = 0.0  # Becomes NaN if any state has failed, seen or not.
            for i in range(n):
                failure += 0 * state.frame[i, lane]
            strain[lane] += failure
            for c in range(len(sums)):
                for d in range(len(sums)):
                    out.information[first + lane, c, d] = sums[max(c, d), min(c, d), lane] + failure


@inline
def _row_of_channel(model: Functions, channel: int) -> np.uint64:
    """The disturbances' coefficients follow the parameters, where the model does not read."""
    return np.uint64(model.states + channel + model.parameters * (channel >= model.channels))


@section
def _step(model: Functions, task: Task, watch: Watch, memory: Memory, marks: Mask, lanes: int) -> None:
    state, watches = memory.state, len(watch.signals) > 0
    watches_outputs = watches and watch.signals[-1] >= model.states
    if marks[AT_ROW] and (task.informs or watches_outputs):
        observe(model, state, lanes)
        if watches_outputs:
            _watch_outputs(memory, watch, 1.0, lanes)
        for j in range(model.outputs if task.informs else 0):
            if marks[2 + j]:
                _inform(state, j, task, memory.sums, memory.scratch, memory.whitening, lanes)
    propagate(model, state, lanes)
    if marks[MOVES] and len(watch.probes) and watches_outputs:
        observe(model, state, lanes)
        _watch_outputs(memory, watch, 0.0, lanes)
    if marks[MOVES] and watches:
        _watch_states(memory, watch, lanes)


@inline
def _inform(
    state: Filter, output: int, task: Task, sums: Floats, precision: Floats, whitening: Floats, lanes: int
) -> None:
    slopes, seen, variance = state.slopes, state.seen, state.variance
    predict_output(state, output, lanes)
    for lane in range(lanes):
        precision[lane] = 1 / variance[lane] if seen[VALUE, SD, output, lane] > 0 else np.nan
    if len(task.divergence):
        _discount(state.tangent, task.divergence, variance, precision, lanes)
    if len(whitening):
        steps = state.frame[len(state.frame) - COEFFICIENTS * (len(whitening) - output) :]
        _add_whitened(steps, slopes, precision, whitening[output], sums, lanes)
    for c in range(0 if len(whitening) else len(sums)):
        for d in range(c + 1):
            for lane in range(lanes):
                sums[c, d, lane] += slopes[MEAN, c, lane] * slopes[MEAN, d, lane] * precision[lane]
    if task.output_noise_varies:
        differentiate_output(state, output, SD, lanes)
        for c in range(len(sums)):
            for d in range(c + 1):
                for lane in range(lanes):
                    weight = 2 * (seen[VALUE, SD, output, lane] * precision[lane]) ** 2
                    sums[c, d, lane] += slopes[SD, c, lane] * slopes[SD, d, lane] * weight
    condition(state, precision, lanes)


@hot
def _add_whitened(steps: Floats, slopes: Floats, precision: Floats, states: Floats, sums: Floats, lanes: int) -> None:
    """The slopes of the sd are not yet in use, and lend their room."""
    for c in range(len(sums)):
        for lane in range(lanes):
            value = slopes[MEAN, c, lane] * np.sqrt(precision[lane])
            slopes[SD, c, lane] = whiten(steps, lane, value, states[:, c], lane)
        for d in range(c + 1):
            for lane in range(lanes):
                sums[c, d, lane] += slopes[SD, c, lane] * slopes[SD, d, lane]


@hot
def _discount(tangent: Floats, weights: Floats, spread: Floats, precision: Floats, lanes: int) -> None:
    for lane in range(lanes):
        spread[lane] = 0.0
    for c in range(len(tangent)):
        for i in range(tangent.shape[1]):
            for lane in range(lanes):
                spread[lane] += (weights[c, i] * tangent[c, i, lane]) ** 2
    for lane in range(lanes):
        precision[lane] /= 1 + spread[lane] ** 2


@hot
def _watch_outputs(memory: Memory, watch: Watch, noise_share: float, lanes: int) -> None:
    """Between samples nothing is measured, and the measurement's noise has no share."""
    state = memory.state
    for k in range(len(watch.signals)):
        j = watch.signals[k] - state.tangent.shape[1]
        if j >= 0:
            for lane in range(lanes):
                state.seen[VALUE, SD, j, lane] *= noise_share
            predict_output(state, j, lanes)
            _add_uncertainty(watch.parameter_root, state.slopes, memory.scratch, state.variance, lanes)
            mean = state.seen[VALUE, MEAN, j]
            _raise_excess(watch.limits[k], mean, state.variance, memory.extra_sigmas, memory.excess[k], lanes)


@hot
def _watch_states(memory: Memory, watch: Watch, lanes: int) -> None:
    state, variance, slopes = memory.state, memory.state.variance, memory.state.slopes
    for k in range(len(watch.signals)):
        i = watch.signals[k]
        if i < state.tangent.shape[1]:
            for lane in range(lanes):
                variance[lane] = state.covariance[i, i, lane] if len(state.covariance) else 0.0
            for c in range(len(state.tangent)):
                for lane in range(lanes):
                    slopes[MEAN, c, lane] = state.tangent[c, i, lane]
            _add_uncertainty(watch.parameter_root, slopes, memory.scratch, variance, lanes)
            _raise_excess(watch.limits[k], state.frame[i], variance, memory.extra_sigmas, memory.excess[k], lanes)


@hot
def _add_uncertainty(root: Floats, slopes: Floats, effect: Floats, variance: Floats, lanes: int) -> None:
    for source in range(len(root)):
        if root[source, source] > 0:
            for lane in range(lanes):
                effect[lane] = 0.0
            for c in range(source, len(root)):
                weight = root[c, source]
                for lane in range(lanes if weight else 0):
                    effect[lane] += weight * slopes[MEAN, c, lane]
            for lane in range(lanes):
                variance[lane] += effect[lane] ** 2


@hot
def _raise_excess(limit: Floats, mean: Floats, variance: Floats, extra: Floats, excess: Floats, lanes: int) -> None:
    low, high, per_unit = limit[LOW], limit[HIGH], 1 / limit[SCALE]
    low_sigmas, high_sigmas, widest = limit[LOW_SIGMAS], limit[HIGH_SIGMAS], limit[WIDEST_SD]
    for lane in range(lanes):
        sd = np.sqrt(variance[lane])
        below = low - mean[lane] + (low_sigmas - extra[lane]) * sd
        above = mean[lane] + (high_sigmas + extra[lane]) * sd - high
        excess[BELOW, lane] = maximum(below * per_unit, excess[BELOW, lane])
        excess[ABOVE, lane] = maximum(above * per_unit, excess[ABOVE, lane])
        excess[TOO_WIDE, lane] = maximum((sd - widest) * per_unit, excess[TOO_WIDE, lane])


@hot
def _add_excess(excess: Floats, highest: Floats, strain: Floats, first: int, lanes: int) -> None:
    """Of one step."""
    for k in range(len(excess)):
        for side in range(excess.shape[1]):
            own, stored = excess[k, side], highest[k, side, first:]
            for lane in range(lanes if own[0] != -np.inf else 0):
                strain[lane] += maximum(own[lane], 0.0) ** 2
                stored[lane] = maximum(own[lane], stored[lane])


@hot
def _exchange(memory: Memory, snapshots: Floats, first: int, lanes: Any, saving: np.bool_) -> None:
    """Copy the filter to `snapshots` from column `first` on, or back."""
    state, whitening = memory.state, memory.whitening
    p, n = state.tangent.shape[:2]
    for row in range(len(snapshots)):
        block, i = divmod(row, n)
        rest = row - n * (1 + p + len(state.covariance))
        own = (
            whitening[rest // (2 * p), rest // p % 2, rest % p]
            if rest >= 0
            else state.frame[i]
            if block == 0
            else state.tangent[block - 1, i]
            if block <= p
            else state.covariance[block - 1 - p, i]
        )
        stored = snapshots[row, first:]
        source, target = (own, stored) if saving else (stored, own)
        for lane in range(lanes):
            target[lane] = source[lane]
