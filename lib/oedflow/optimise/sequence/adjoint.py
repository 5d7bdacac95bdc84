"""A filter's gradient by every sample of its input, at a cost that is linear in the samples: the discrete adjoint.

Each step is differentiated by a *nudge* of each number that it starts from, with the steps as lanes. A nudge is too
small to change which steps the integrator takes. A costate then carries the effect on later samples back in time.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.jit import kernel
from oedflow.estimators.extended.linearised import LinearisedFilter, Route
from oedflow.estimators.extended.linearised_kernel import Steps

RELATIVE_NUDGE = 1e-7
NUMBERS_AT_ONCE = 150_000


class Weights(NamedTuple):
    """What is differentiated: the sum of these times the information, and times each step's excess."""

    information: Floats
    """Shape (members, p, p)."""
    excess: Floats
    """Shape (steps, signals, sides, members)."""


class _Nudges(NamedTuple):
    """For each row of a snapshot, and then each channel that the inputs drive."""

    sizes: Floats
    lanes: Integers
    """Which of a step's copies moves it. Copy 0 moves nothing."""
    parameters: Integers
    """For a derivative that shares its copy with those by the other parameters, its own parameter. Otherwise -1."""


def gradient(run: LinearisedFilter, route: Route, inputs: Floats, history: Floats, weights: Weights) -> Floats:
    """For one of the filter's routes, whose `history` is for these inputs."""
    members = np.flatnonzero(weights.excess.any(axis=(0, 1, 2)) | weights.information.any(axis=(1, 2)))
    slopes = np.zeros((len(route.schedule), route.schedule.driven))
    if len(members):
        drives = np.hstack([route.schedule.drives(inputs[..., None])[..., 0], route.fixed]).T
        nudges = _nudges(run, history[..., members], drives[: route.schedule.driven])
        size = (1 + nudges.lanes.max()) * (weights.information[0].size + history.shape[1])
        at_once = max(1, NUMBERS_AT_ONCE // (size * len(history)))
        for first in range(0, len(members), at_once):
            own = members[first : first + at_once]
            _add_slopes(run, route, drives, history, weights, own, nudges, max(8, 2 * NUMBERS_AT_ONCE // size), slopes)
    return route.schedule.pull_back(slopes)


def _add_slopes(
    run: LinearisedFilter,
    route: Route,
    drives: Floats,
    history: Floats,
    weights: Weights,
    members: Integers,
    nudges: _Nudges,
    chunk: int,
    slopes: Floats,
) -> None:
    """By the channels that the inputs drive, taking a `chunk` of steps at a time."""
    thetas, history = run.thetas[route.members[members]], history[..., members].transpose(1, 2, 0)
    rows, of_excess = len(history), weights.excess[..., members]
    moves = np.zeros((rows + len(drives), 1 + nudges.lanes.max(), 1))
    moves[np.arange(len(nudges.sizes)), nudges.lanes, 0] = nudges.sizes
    costates = np.zeros((len(members), rows))
    copies, of_information, no_channels = moves.shape[1], weights.information[members], np.empty((1, 0))
    is_weighted = of_excess.any(axis=(1, 2, 3)) | of_information.any()
    kinds = route.marks @ 2 ** np.arange(route.marks.shape[1])
    for last in range(1 + np.flatnonzero(is_weighted)[-1], 0, -chunk):
        span = np.arange(max(last - chunk, 0), last)
        shape = len(members), copies, len(span)
        after, information, rewards = (
            np.empty((rows, *shape)),
            np.empty((*shape, *of_information.shape[1:])),
            np.zeros(shape),
        )
        for kind in (distinct := np.unique(kinds[span])):  # Lanes share what a step measures.
            alike = slice(None) if len(distinct) == 1 else np.flatnonzero(kinds[span] == kind)
            own = span[alike]
            driven = (drives[:, None, own] + moves[rows:]).reshape(1, len(drives), -1)
            starts = np.add(history[:, :, None, own], moves[:rows, None], order="C").reshape(rows, -1)
            step = run.advance(Steps(driven, no_channels, route.marks[own[:1]]), thetas, starts)
            after[..., alike] = step.snapshots.reshape(rows, *shape[:2], -1)
            information[:, :, alike] = step.information.reshape(*shape[:2], len(own), *of_information.shape[1:])
            if step.excess.size:
                excess = step.excess.reshape(*weights.excess.shape[1:3], *shape[:2], -1).clip(min=-1e9)
                rewards[..., alike] = np.einsum("tsik,sikct->kct", of_excess[own], excess)
        _pull_back(nudges, after, information, of_information, rewards, costates, slopes[span[0] : last])
    if run.model.spec.starts_from_inputs:
        first = Steps((drives[:, None, :1] + moves[rows:])[None, ..., 0], no_channels, route.marks[:1])
        starts = run.advance(first, thetas, record=True).history[0].reshape(rows, len(members), copies)
        changes = np.einsum("kr,rkc->c", costates, starts[..., nudges.lanes[rows:]] - starts[..., :1])
        slopes[0] += np.nan_to_num(changes / nudges.sizes[rows:])


def _nudges(run: LinearisedFilter, history: Floats, drives: Floats) -> _Nudges:
    """The derivatives by different parameters move independently, so one copy nudges a state's by all of them.

    That fails only where their sum of squares discounts a sample, or widens a limit's margin.
    """
    sizes = np.r_[np.abs(history).mean(axis=0).mean(axis=1), np.abs(drives).mean(axis=1)]
    parameters = np.r_[run.parameters_of_rows, np.full(len(drives), -1)]
    if run.divergence is not None or len(run.watch.parameter_root):
        parameters[:] = -1
    lanes, is_alone = np.zeros(len(sizes), np.int64), parameters < 0
    lanes[is_alone] = 1 + np.arange(is_alone.sum())
    if not is_alone.all():
        shared = np.argsort(parameters, kind="stable")[is_alone.sum() :].reshape(1 + parameters.max(), -1)
        lanes[shared] = 1 + is_alone.sum() + np.arange(shared.shape[1])
        # A derivative may be 0 throughout, and still have an effect.
        sizes[shared] = np.maximum(sizes[shared], 1e-3 * sizes[shared].max(axis=1, keepdims=True))
    return _Nudges(RELATIVE_NUDGE * np.where(sizes > 0, sizes, 1.0), lanes, parameters)


@kernel
def _pull_back(
    nudges: _Nudges,
    after: Floats,
    information: Floats,
    weights: Floats,
    rewards: Floats,
    costates: Floats,
    slopes: Floats,
) -> None:
    """The steps' results have the axes (members, copies, steps)."""
    (members, rows), (sizes, lanes, parameters), p = costates.shape, nudges, weights.shape[1]
    effects, gains = np.empty(len(sizes)), np.empty((after.shape[2], 1 + p))
    for k in range(members):
        for t in range(len(slopes) - 1, -1, -1):
            # Column 1 + c has what a copy gains through parameter c, and column 0 the rest.
            for copy in range(1, len(gains)):
                for c in range(1 + p):
                    gains[copy, c] = 0.0
                for row in range(rows):
                    gains[copy, 1 + parameters[row]] += costates[k, row] * (
                        after[row, k, copy, t] - after[row, k, 0, t]
                    )
            for i in range(len(sizes)):
                effects[i] = 0.0
                copy, own = lanes[i], parameters[i]
                if own >= 0:
                    effects[i] = gains[copy, 1 + own] / sizes[i]
                    continue
                change = rewards[k, copy, t] - rewards[k, 0, t] + gains[copy, 0]
                for c in range(p):
                    change += gains[copy, 1 + c]
                    for d in range(p):
                        change += weights[k, c, d] * (information[k, copy, t, c, d] - information[k, 0, t, c, d])
                effects[i] = change / sizes[i]
            # A shared copy changes the information's entry (d, d) only through parameter d's slope.
            for i in range(rows):
                for j in range(rows if parameters[i] >= 0 else 0):
                    if lanes[j] == lanes[i]:
                        d = parameters[j]
                        change = information[k, lanes[j], t, d, d] - information[k, 0, t, d, d]
                        effects[i] += weights[k, parameters[i], d] * change / sizes[j]
            for i in range(len(sizes)):
                effect = effects[i] if np.isfinite(effects[i]) else 0.0
                if i < rows:
                    costates[k, i] = effect
                else:
                    slopes[t, i - rows] += effect
