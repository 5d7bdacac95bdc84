"""The compiled loop of `oedflow.estimators.extended.linearised`. Each lane is one pair of parameters and input."""

from typing import Any, NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import maximum
from oedflow.engine.jit import hot, hot_kernel, inline, kernel, section
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, fill_rows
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
from oedflow.experiment.stages import DURATION, NOISE_SCALE

LOW, HIGH, LOW_SIGMAS, HIGH_SIGMAS, WIDEST_SD, SCALE = range(6)


class Watch(NamedTuple):
    """Limits to keep, so many standard deviations inside. A signal's excess is in units of its SCALE."""

    limits: Floats
    """Shape (states + outputs, 6), with SCALE 0 for a signal without limits."""
    parameter_root: Floats
    """The lower Cholesky factor of the parameters' covariance."""
    probes: Floats
    """The shares of an interval at which the signals may peak, in ascending order."""


class Task(NamedTuple):
    stages: Floats
    noisy: bool
    output_noise_varies: bool
    informs: bool
    watches: bool
    watches_between: bool
    """Whether the limits are also watched after every stage."""
    measured: np.ndarray
    """Shape (samples, outputs), or no rows if everything is."""
    divergence: Floats
    """Shape (p, n), or no rows. A sample counts 1/(1 + q²) times, where q is the sum of (this × the tangent)²."""
    sums: Floats
    """Shape (p, p, LANES). This and the rest are memory to work in."""
    scratch: Floats
    candidates: np.ndarray


@kernel
def first_snapshots(model: Functions, noisy: bool, thetas: Floats) -> tuple[Floats, Filter]:
    """With shape (rows, parameter vectors), and a filter for `filter_all` to work in."""
    snapshots = np.empty((model.states * (1 + model.parameters + model.states * noisy), len(thetas)))
    state = new_filter(model, thetas[0], noisy)
    for k in range(len(thetas)):
        fill_rows(state.frame, model.states + model.inputs, thetas[k])
        begin(model, state, 1)
        _exchange(state, snapshots, k, np.int64(1), np.bool_(True))
    return snapshots, state


@hot_kernel
def filter_all(
    model: Functions,
    task: Task,
    watch: Watch,
    state: Filter,
    thetas: Floats,
    batch: Floats,
    gathered: Floats,
    snapshots: Floats,
    history: Floats,
    information: Floats,
    excess: Floats,
) -> None:
    """Advance `snapshots` (rows, pairs), where pair k × candidates + c has `thetas[k]` and candidate c.

    Unless there are just LANES candidates, each block's are `gathered` (samples, inputs, LANES).
    """
    n, p, (_, inputs, count), sums = model.states, model.parameters, batch.shape, task.sums
    for first in range(0, len(excess), LANES):
        lanes = min(LANES, len(excess) - first)
        for lane in range(lanes):
            k, task.candidates[lane] = divmod(first + lane, count)
            for c in range(p):
                state.frame[n + inputs + c, lane] = thetas[k, c]
        for t in range(len(gathered)):
            for j in range(inputs):
                for lane in range(lanes):
                    gathered[t, j, lane] = batch[t, j, task.candidates[lane]]
        _exchange(state, snapshots, first, lanes, np.bool_(False))
        sums.fill(0.0)
        _advance(
            model, task, watch, batch if count == LANES else gathered, state, history, excess[first:], first, lanes
        )
        _exchange(state, snapshots, first, lanes, np.bool_(True))
        for lane in range(lanes):
            failure = 0.0  # Becomes NaN if any state has failed, seen or not.
            for i in range(n):
                failure += 0 * state.frame[i, lane]
            excess[first + lane] += failure
            for c in range(p):
                for d in range(p):
                    information[first + lane, c, d] = sums[max(c, d), min(c, d), lane] + failure


@section
def _advance(
    model: Functions,
    task: Task,
    watch: Watch,
    block: Floats,
    state: Filter,
    history: Floats,
    excess: Floats,
    first: int,
    lanes: int,
) -> None:
    for t in range(len(block)):
        if len(history):
            _exchange(state, history[t], first, lanes, np.bool_(True))
        for j in range(model.inputs):
            for lane in range(lanes):
                state.frame[np.uint64(model.states + j), lane] = block[t, j, lane]
        observe(model, state, lanes)
        if task.watches:
            _watch_outputs(state, watch, 1.0, task.scratch, excess, lanes)
        for j in range(model.outputs if task.informs else 0):
            if not len(task.measured) or task.measured[t, j]:
                _inform(state, j, task, lanes)
        for stage in range(len(task.stages)):
            propagate(model, state, task.stages[stage, DURATION], task.stages[stage, NOISE_SCALE], lanes)
            is_probed = task.watches_between and task.stages[stage, DURATION] > 0
            if is_probed:
                observe(model, state, lanes)
                _watch_outputs(state, watch, 0.0, task.scratch, excess, lanes)
            if is_probed or (task.watches and stage == len(task.stages) - 1):
                _watch_states(state, watch, task.scratch, excess, lanes)


@inline
def _inform(state: Filter, output: int, task: Task, lanes: int) -> None:
    slopes, seen, variance, precision, sums = state.slopes, state.seen, state.variance, task.scratch, task.sums
    predict_output(state, output, lanes)
    for lane in range(lanes):
        precision[lane] = 1 / variance[lane] if seen[VALUE, SD, output, lane] > 0 else np.nan
    if len(task.divergence):
        _discount(state.tangent, task.divergence, variance, precision, lanes)
    for c in range(len(sums)):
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
def _watch_outputs(
    state: Filter, watch: Watch, noise_share: float, scratch: Floats, excess: Floats, lanes: int
) -> None:
    """Between samples nothing is measured, and the measurement's noise has no share."""
    n = state.tangent.shape[1]
    for j in range(state.seen.shape[2]):
        if watch.limits[n + j, SCALE] > 0:
            for lane in range(lanes):
                state.seen[VALUE, SD, j, lane] *= noise_share
            predict_output(state, j, lanes)
            _add_uncertainty(watch.parameter_root, state.slopes, scratch, state.variance, lanes)
            _add_excess(watch.limits[n + j], state.seen[VALUE, MEAN, j], state.variance, excess, lanes)


@hot
def _watch_states(state: Filter, watch: Watch, scratch: Floats, excess: Floats, lanes: int) -> None:
    variance, slopes = state.variance, state.slopes
    for i in range(state.tangent.shape[1]):
        if watch.limits[i, SCALE] > 0:
            for lane in range(lanes):
                variance[lane] = state.covariance[i, i, lane] if len(state.covariance) else 0.0
            for c in range(len(state.tangent)):
                for lane in range(lanes):
                    slopes[MEAN, c, lane] = state.tangent[c, i, lane]
            _add_uncertainty(watch.parameter_root, slopes, scratch, variance, lanes)
            _add_excess(watch.limits[i], state.frame[i], variance, excess, lanes)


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
def _add_excess(limit: Floats, mean: Floats, variance: Floats, excess: Floats, lanes: int) -> None:
    low, high, per_unit = limit[LOW], limit[HIGH], 1 / limit[SCALE]
    low_sigmas, high_sigmas, widest = limit[LOW_SIGMAS], limit[HIGH_SIGMAS], limit[WIDEST_SD]
    for lane in range(lanes):
        sd = np.sqrt(variance[lane])
        above = maximum(mean[lane] + high_sigmas * sd - high, 0.0)
        below = maximum(low - mean[lane] + low_sigmas * sd, 0.0)
        excess[lane] += (above * per_unit) ** 2 + (below * per_unit) ** 2 + (maximum(sd - widest, 0.0) * per_unit) ** 2


@hot
def _exchange(state: Filter, snapshots: Floats, first: int, lanes: Any, saving: np.bool_) -> None:
    """Copy the filter to `snapshots` from column `first` on, or back."""
    p, n = state.tangent.shape[:2]
    for row in range(len(snapshots)):
        block, i = divmod(row, n)
        own = (
            state.frame[i]
            if block == 0
            else state.tangent[block - 1, i]
            if block <= p
            else state.covariance[block - 1 - p, i]
        )
        stored = snapshots[row, first:]
        source, target = (own, stored) if saving else (stored, own)
        for lane in range(lanes):
            target[lane] = source[lane]
