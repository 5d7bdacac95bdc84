"""One-step predictions of the outputs, with their derivatives, for many experiments and parameter vectors at once.

With no noise on the states they are exact. Otherwise they are the extended Kalman filter's, whose likelihood is smooth
and cheap, and so serves to find where to start a fit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.jit import hot_kernel, section
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions
from oedflow.estimators.densities import update_weights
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
from oedflow.estimators.independent import IndependentErrors
from oedflow.estimators.setup import Setup
from oedflow.experiment.schedule import UNMEASURED, Schedule, Scheduler
from oedflow.model.model import Model
from oedflow.model.response import Response

RELATIVE_STEP = 1e-5
NOTHING = 2
"""Beside the sides of censoring, for what is not measured."""


class _Runs(NamedTuple):
    """One for each pair of an experiment and a parameter set, the longest first. Their schedules lie end to end."""

    drive: Floats
    rows: Integers
    firsts: Integers
    lengths: Integers
    sets: Integers
    experiments: Integers


class Predictor:
    def __init__(self, setups: Sequence[Setup], tolerance: float) -> None:
        self._setups, self._model, self._tolerance = setups, setups[0].model, tolerance
        self._measured = np.concatenate(
            [np.where(each.experiment.measured, each.experiment.sides, NOTHING) for each in setups]
        )
        self._offsets = np.cumsum([0, *(len(setup.experiment) for setup in setups)])
        self._fixed: _Runs | None = None
        self._filters: dict[bool, Filter] = {}

    def __call__(self, thetas: Floats, data: Floats | None = None) -> Floats:
        """With the arguments of a `Likelihood`, or without data for the noise-free run.

        The result has shape (2, sets, rows, outputs, 1 + p): MEAN and SD, and last the value and its derivatives.
        """
        (sets, groups, p), runs = thetas.shape, self._runs(thetas)
        out, own = np.empty((2, sets, *self._measured.shape, 1 + p)), thetas[runs.sets, runs.experiments % groups]
        data = np.empty((0, 0, 0)) if data is None else data
        functions, is_filtered = self._model.functions(self._tolerance), len(data) > 0
        if is_filtered not in self._filters:
            self._filters[is_filtered] = new_filter(functions, own[0], is_filtered)
        _predict(functions, self._filters[is_filtered], np.empty(LANES, np.int64), runs, own, data, self._measured, out)
        return out

    def last_states(self, theta: Floats, data: Floats | None) -> tuple[Floats, Floats, Floats]:
        """At the last row of the one experiment: the states, their derivatives (p, n) and their variances."""
        self(theta[None, None], data)
        state, n = self._filters[data is not None], len(self._model.states)
        variances = np.zeros(n) if data is None else np.diag(state.covariance[..., 0])
        return state.frame[:n, 0].copy(), state.tangent[..., 0].copy(), variances

    def _runs(self, thetas: Floats) -> _Runs:
        sets, groups, _ = thetas.shape
        if self._model.spec.shifts:
            shifts = self._model.shifts(thetas)
            found = (setup.scheduler.groups(shifts[:, k % groups]) for k, setup in enumerate(self._setups))
            return self._joined([(k, *group) for k, own in enumerate(found) for group in own])
        if self._fixed is None:
            self._fixed = self._joined([(k, setup.schedule, np.zeros(1, int)) for k, setup in enumerate(self._setups)])
        drive, rows, *each = self._fixed
        firsts, lengths, _, experiments = np.repeat(each, sets, axis=1)
        return _Runs(drive, rows, firsts, lengths, np.arange(len(firsts)) % sets, experiments)

    def _joined(self, groups: list[tuple[int, Schedule, Integers]]) -> _Runs:
        experiments, schedules, members = zip(*sorted(groups, key=lambda group: -group[1].row_steps[-1]), strict=True)
        rows = [
            np.where(s.rows == UNMEASURED, UNMEASURED, s.rows + self._offsets[k])
            for k, s in zip(experiments, schedules, strict=True)
        ]
        firsts, lengths = np.cumsum([0, *map(len, schedules[:-1])]), [1 + s.row_steps[-1] for s in schedules]
        firsts, lengths, owners = np.repeat([firsts, lengths, experiments], list(map(len, members)), axis=1)
        drive = np.concatenate([schedule.drive for schedule in schedules])
        return _Runs(drive, np.concatenate(rows), firsts, lengths, np.concatenate(members), owners)


def noise_free_laws(setup: Setup, tolerance: float) -> Floats:
    """Shape (2, rows, outputs, 1 + p)."""
    if tolerance not in setup.latest_laws:
        setup.latest_laws.clear()
        setup.latest_laws[tolerance] = Predictor([setup], tolerance)(setup.theta[None, None])[:, 0]
    return setup.latest_laws[tolerance]


def laws_of_inputs(
    model: Model, functions: Functions, state: Filter, scheduler: Scheduler, thetas: Floats, batch: Floats
) -> Floats:
    """The same for each of `thetas` and of the inputs (rows, inputs, candidates), along two axes after the first."""
    count, shape = batch.shape[2], (len(batch), len(model.outputs))
    out = np.empty((2, len(thetas) * count, *shape, 1 + thetas.shape[1]))
    for schedule, members in scheduler.groups(model.shifts(thetas)):
        drive = np.empty((count, len(schedule), functions.channels))
        drive[..., : schedule.driven] = schedule.drives(batch).transpose(2, 0, 1)
        drive[..., schedule.driven :] = schedule.fixed
        sets = (count * members[:, None] + np.arange(count)).ravel()
        firsts, lengths = sets % count * len(schedule), np.full(len(sets), 1 + schedule.row_steps[-1])
        runs = _Runs(drive.reshape(-1, drive.shape[2]), np.tile(schedule.rows, count), firsts, lengths, sets, 0 * sets)
        no_data, exact = np.empty((0, 0, 0)), np.zeros(shape, np.int64)
        _predict(functions, state, np.empty(LANES, np.int64), runs, thetas[sets // count], no_data, exact, out)
    return out.reshape(2, len(thetas), count, *out.shape[2:])


def approximate_likelihood(setups: Sequence[Setup]) -> IndependentErrors:
    """By differences: the filter's own derivatives leave out the gain's, which is all that noise changes."""
    predictor, typical = Predictor(setups, setups[0].tolerance), np.abs(setups[0].theta)

    def respond(thetas: Floats, data: Floats) -> Response:
        sets, groups, p = thetas.shape
        steps = RELATIVE_STEP * np.maximum(np.abs(thetas).max(axis=1), np.where(typical == 0, 1.0, 0.01 * typical))
        shifted = thetas[:, None] + (steps[:, None] * np.eye(1 + p, p, -1))[:, :, None]
        values = predictor(shifted.reshape(-1, groups, p), np.repeat(data, 1 + p, axis=0) if len(data) > 1 else data)
        laws = np.moveaxis(values[..., VALUE].reshape(2, sets, 1 + p, *data.shape[1:]), 2, -1)
        laws[..., 1:] = (laws[..., 1:] - laws[..., :1]) / steps[:, None, None]
        return Response.of(laws)

    return IndependentErrors(setups, respond)


@hot_kernel
def _predict(
    model: Functions,
    state: Filter,
    rows: Integers,
    runs: _Runs,
    thetas: Floats,
    data: Floats,
    measured: Integers,
    out: Floats,
) -> None:
    """`rows` is room for each lane's row."""
    n, precision = model.states, state.scratch[0, 0]
    for first in range(0, len(thetas), LANES):
        lanes = min(LANES, len(thetas) - first)
        for lane in range(lanes):
            for c in range(model.parameters):
                state.frame[n + model.channels + c, lane] = thetas[first + lane, c]
        for step in range(runs.lengths[first]):
            has_row = False
            for lane in range(lanes):
                own = runs.firsts[first + lane] + step
                rows[lane], has_row = runs.rows[own], has_row | (runs.rows[own] != UNMEASURED)
                for j in range(model.channels):
                    state.frame[n + j, lane] = runs.drive[own, j]
            if step == 0:
                begin(model, state, lanes)
            for j in range(model.outputs if has_row else 0):
                if j == 0 or len(data):
                    observe(model, state, lanes)
                _record(state, j, rows[:lanes], runs.sets[first:], data, measured, precision, out)
            while lanes and runs.lengths[first + lanes - 1] == step + 1:
                lanes -= 1
            if lanes:
                propagate(model, state, lanes)


@section
def _record(
    state: Filter,
    j: int,
    rows: Integers,
    sets: Integers,
    data: Floats,
    measured: Integers,
    precision: Floats,
    out: Floats,
) -> None:
    """Predict output j in each lane that is at a row, and condition on it if there are data."""
    lanes = len(rows)
    predict_output(state, j, lanes)
    differentiate_output(state, j, SD, lanes)
    for lane in range(lanes):
        row, own, mean, precision[lane] = rows[lane], sets[lane], state.seen[VALUE, MEAN, j, lane], 0.0
        if row != UNMEASURED:
            out[MEAN, own, row, j, VALUE] = mean
            out[SD, own, row, j, VALUE] = math.copysign(math.sqrt(state.variance[lane]), state.seen[VALUE, SD, j, lane])
            for moment in range(2):
                for c in range(len(state.tangent)):
                    out[moment, own, row, j, 1 + c] = state.slopes[moment, c, lane]
        if len(data) and row != UNMEASURED and measured[row, j] != NOTHING:
            gap = data[own % len(data), row, j] - mean
            precision[lane], pull = update_weights(gap, state.variance[lane], measured[row, j])
            for i in range(len(state.cross)):
                state.frame[i, lane] += state.cross[i, lane] * pull
        elif len(data):  # An output may be undefined where it is not measured.
            for i in range(len(state.cross)):
                state.cross[i, lane] = 0.0
            for c in range(len(state.tangent)):
                state.slopes[MEAN, c, lane] = 0.0
    condition(state, precision, lanes)
