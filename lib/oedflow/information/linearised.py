"""The information of a Kalman filter linearised along the noise-free run, for many candidate inputs at once.

It is exact without process noise. With it, it leaves out what the noise itself tells, so it only proposes.
Unconditioned on measurements, the same filter gives each signal's spread, and so its margin to a limit.

A filter's *snapshot* is its mean, tangent and covariance in one column, from which a run can go on.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.extended_filter import (
    Filter,
    begin,
    condition,
    differentiate_output,
    new_filter,
    predict_output,
    propagate,
)
from oedflow.model.jit import hot, inline, kernel
from oedflow.model.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, lane_array
from oedflow.model.stages import DURATION, NOISE_SCALE

LOW, HIGH, SCALE, SIGMAS = range(4)


class Watch(NamedTuple):
    """Limits to keep. A signal is kept SIGMAS standard deviations inside, and its excess is in units of SCALE."""

    limits: Floats
    """Shape (states + outputs, 4), with SCALE 0 for a signal without limits."""
    parameter_root: Floats
    """The lower Cholesky factor of the parameters' covariance."""


class Scenarios(NamedTuple):
    """The parameter vectors to run. Each gives information, is watched for limits, or both."""

    thetas: Floats
    informs: np.ndarray
    watched: np.ndarray
    stages: Floats
    noisy: bool
    output_noise_varies: bool


@kernel
def first_snapshots(model: Functions, scenarios: Scenarios) -> Floats:
    """With shape (scenarios, rows)."""
    n = model.states
    snapshots = np.empty((len(scenarios.thetas), n * (1 + model.parameters + n * scenarios.noisy), 1))
    for k in range(len(snapshots)):
        state = new_filter(model, scenarios.thetas[k], scenarios.noisy)
        begin(model, state, 1)
        _save(state, snapshots[k], np.int64(0), np.int64(1))
    return snapshots.reshape(snapshots.shape[:2])


@kernel
def run(
    model: Functions,
    scenarios: Scenarios,
    watch: Watch,
    inputs: Floats,
    snapshots: Floats,
    history: Floats,
    information: Floats,
    excess: Floats,
) -> None:
    """Advance `snapshots` (scenarios, rows, candidates) through `inputs` (samples, inputs, candidates).

    It fills the total `information` (scenarios, candidates, p, p), and adds to each candidate's sum of squared
    `excess`. If `history` (scenarios, rows, samples) has samples, it gets the first candidate's snapshots.
    """
    n, p, count = model.states, model.parameters, inputs.shape[2]
    state = new_filter(model, scenarios.thetas[0], scenarios.noisy)
    frame, sums, precision = state.frame, lane_array((p, p)), lane_array((1,))[0]
    for k in range(len(scenarios.thetas)):
        fill_rows(frame, n + model.inputs, scenarios.thetas[k])
        for first in range(0, count, LANES):
            lanes = min(LANES, count - first)
            _restore(state, snapshots[k], first, lanes)
            sums.fill(0.0)
            _advance(
                model,
                scenarios,
                k,
                watch,
                inputs,
                state,
                history[k],
                sums,
                precision,
                excess[first:],
                first,
                lanes,
            )
            _save(state, snapshots[k], first, lanes)
            for lane in range(lanes):
                failure = 0.0  # Becomes NaN if any state has failed, seen or not.
                for i in range(n):
                    failure += 0 * frame[i, lane]
                for c in range(p):
                    for d in range(p):
                        information[k, first + lane, c, d] = sums[max(c, d), min(c, d), lane] + failure


@hot
def _advance(
    model: Functions,
    scenarios: Scenarios,
    k: int,
    watch: Watch,
    inputs: Floats,
    state: Filter,
    history: Floats,
    sums: Floats,
    scratch: Floats,
    excess: Floats,
    first: int,
    lanes: int,
) -> None:
    frame, stages, informs, watched = (
        state.frame,
        scenarios.stages,
        scenarios.informs[k],
        scenarios.watched[k],
    )
    for t in range(len(inputs)):
        if history.shape[1]:
            _save(state, history, t, np.int64(1))
        for j in range(model.inputs):
            for lane in range(lanes):
                frame[np.uint64(model.states + j), lane] = inputs[t, j, np.uint64(first + lane)]
        call(model.output_derivatives, frame, state.seen, lanes, 0.0, 0)
        if watched:
            _watch_outputs(state, watch, scratch, excess, lanes)
        for j in range(model.outputs if informs else 0):
            _inform(state, j, scenarios.output_noise_varies, scratch, sums, lanes)
        for stage in range(len(stages)):
            propagate(model, state, stages[stage, DURATION], stages[stage, NOISE_SCALE], lanes)
        if watched:
            _watch_states(state, watch, scratch, excess, lanes)


@inline
def _inform(
    state: Filter, output: int, noise_varies: bool, precision: Floats, sums: Floats, lanes: int
) -> None:
    slopes, seen, variance = state.slopes, state.seen, state.variance
    predict_output(state, output, lanes)
    for lane in range(lanes):
        precision[lane] = 1 / variance[lane] if seen[VALUE, SD, output, lane] > 0 else np.nan
    for c in range(len(sums)):
        for d in range(c + 1):
            for lane in range(lanes):
                sums[c, d, lane] += slopes[MEAN, c, lane] * slopes[MEAN, d, lane] * precision[lane]
    if noise_varies:
        differentiate_output(state, output, SD, lanes)
        for c in range(len(sums)):
            for d in range(c + 1):
                for lane in range(lanes):
                    weight = 2 * (seen[VALUE, SD, output, lane] * precision[lane]) ** 2
                    sums[c, d, lane] += slopes[SD, c, lane] * slopes[SD, d, lane] * weight
    condition(state, precision, lanes)


@hot
def _watch_outputs(state: Filter, watch: Watch, scratch: Floats, excess: Floats, lanes: int) -> None:
    n = state.tangent.shape[1]
    for j in range(state.seen.shape[2]):
        if watch.limits[n + j, SCALE] > 0:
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
    low, high, per_unit, sigmas = limit[LOW], limit[HIGH], 1 / limit[SCALE], limit[SIGMAS]
    for lane in range(lanes):
        margin = sigmas * np.sqrt(variance[lane])
        above, below = max(mean[lane] + margin - high, 0.0), max(low - mean[lane] + margin, 0.0)
        excess[lane] += (above * per_unit) ** 2 + (below * per_unit) ** 2


@hot
def _save(state: Filter, snapshots: Floats, first: int, lanes: int) -> None:
    _exchange(state, snapshots, first, lanes, np.bool_(True))


@hot
def _restore(state: Filter, snapshots: Floats, first: int, lanes: int) -> None:
    _exchange(state, snapshots, first, lanes, np.bool_(False))


@hot
def _exchange(state: Filter, snapshots: Floats, first: int, lanes: int, saving: np.bool_) -> None:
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
