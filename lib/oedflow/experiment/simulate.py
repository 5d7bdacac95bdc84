"""Simulating experiments on a dynamic model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.jit import helper, inline, kernel
from oedflow.engine.lanes import (
    EXTREME,
    HIGHEST,
    LANES,
    LOWEST,
    MEAN,
    SD,
    TIME,
    VALUE,
    Functions,
    call,
    fill_rows,
    lane_array,
    new_frame,
    new_result,
)
from oedflow.engine.random_numbers import Stream, fill_normal, new_stream
from oedflow.errors import ModelFailure
from oedflow.experiment.events import Substeps
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import UNMEASURED, Schedule, Scheduler
from oedflow.formulas.parts import LEAST_MEDIAN
from oedflow.model import faults
from oedflow.model.faults import LARGEST_VALUE
from oedflow.model.model import TOLERANCE, Model

NOISY_TOLERANCE = 1e-6
"""The integrator's tolerance where noise, or the spread of many runs, drowns any smaller error."""


@dataclass(frozen=True)
class Runs:
    """Simulated experiments. Each array has shape (runs, rows, states or outputs)."""

    states: Floats
    output_means: Floats
    output_sds: Floats
    outputs: Floats
    extremes: Floats
    """(2, 2, runs, rows, watched): until the next row, the lowest and the highest value, each with its time."""

    @property
    def faults(self) -> np.ndarray:
        """Along the last axis: which of the states, and then of the outputs, are not valid."""
        states, outputs = (np.abs(values) < LARGEST_VALUE for values in (self.states, self.outputs))
        return ~np.concatenate([states, outputs & (self.output_sds > 0)], axis=2)


def simulate(
    model: Model,
    theta: Floats,
    experiment: Experiment,
    rng: np.random.Generator | None = None,
    runs: int = 1,
    *,
    scheduler: Scheduler | None = None,
    tolerance: float | None = None,
    watched: tuple[int, ...] = (),
    may_fail: bool = False,
    inputs: Floats | None = None,
) -> Runs:
    """Run the model, with no noise at all if there is no `rng`.

    `theta` is one vector, or one row per run. A failed run raises ModelFailure, unless it `may_fail`, or only an
    output fails where it is not measured. Noise in a nonlinear differential equation needs a `scheduler` with kicks,
    and so does any noise if states or outputs are `watched` between the rows. Runs that may fail and have no noise can
    each have their own `inputs` (rows, inputs, runs), with a scheduler for any inputs.
    """
    thetas = np.array(np.broadcast_to(theta, (runs, len(model.parameters))) if theta.ndim == 1 else theta)
    noisy = rng is not None and model.has_process_noise
    assert scheduler or not (noisy and model.spec.needs_substeps)
    scheduler = scheduler or Scheduler(model, experiment, Substeps())
    tolerance = tolerance or (NOISY_TOLERANCE if noisy or len(thetas) > LANES else TOLERANCE)
    states = np.empty((len(thetas), len(experiment), len(model.states)))
    moments = np.empty((2, len(thetas), len(experiment), len(model.outputs)))
    extremes = np.zeros((2, 2, len(thetas), len(experiment), len(watched)))
    extremes[LOWEST, EXTREME], extremes[HIGHEST, EXTREME] = np.inf, -np.inf
    stream = np.empty(0, np.uint64) if rng is None else new_stream(rng)
    functions, groups = model.functions(tolerance, bool(watched), watched), scheduler.groups(model.shifts(thetas))
    for schedule, members in groups:
        own = np.empty((len(schedule), 0, 0)) if inputs is None else schedule.drives(inputs[..., members])
        steps = _Steps(schedule.drive, own, schedule.rows, schedule.intervals, schedule.times)
        _simulate(functions, steps, thetas, members, stream, states, moments, extremes)
    means, sds = moments
    for k, signal in enumerate(watched):
        if signal >= len(model.states) and model.laws.is_log_normal[signal - len(model.states)]:
            extremes[:, EXTREME, ..., k] = np.log(extremes[:, EXTREME, ..., k].clip(min=LEAST_MEDIAN))
    sds *= model.unexplained_noise
    outputs = means if rng is None else model.laws.draw(means, sds, experiment.inputs, rng)
    result = Runs(states, means, sds, outputs, extremes)
    for schedule, members in () if may_fail else groups:
        if model.equations.jumps:
            faults.refuse_jumps(model, model.points(thetas[members, None], schedule.row_drive, states[members]))
        invalid = result.faults[members]
        invalid[..., len(model.states) :] &= experiment.measured
        for row, run, column in np.argwhere(invalid.swapaxes(0, 1))[:1]:
            raise _failure(model, schedule, thetas[members[run]], states[members[run]], row, column, tolerance)
    return result


def _failure(
    model: Model, schedule: Schedule, theta: Floats, states: Floats, row: int, column: int, tolerance: float
) -> ModelFailure:
    """Of a run in which this state or output is the first that is not valid."""
    n, drive = len(model.states), schedule.drive
    if column >= n:
        return faults.output_failure(model, column - n, row, model.points(theta, schedule.row_drive[row], states[row]))
    state = states[row - 1] if row else model.initial(theta, drive[0]).mean
    steps = range(schedule.row_steps[row - 1] if row else 0, schedule.row_steps[row])
    if not steps or not abs(state[column]) < LARGEST_VALUE:
        return faults.start_failure(model, column, theta, drive[0])
    for step in steps:
        point, state = model.points(theta, drive[step], state), model.retrace(theta, drive[step], state, tolerance)
        if not (np.abs(state) < LARGEST_VALUE).all():
            break
    return faults.move_failure(
        model, column, max(row - 1, 0), point, model.failed_integration(1, tolerance), slopes=False
    )


class _Steps(NamedTuple):
    drive: Floats
    own: Floats
    """Shape (steps, channels, runs): the first channels, if each run has its own."""
    rows: Integers
    intervals: Integers
    times: Floats


@kernel
def _simulate(
    model: Functions,
    steps: _Steps,
    thetas: Floats,
    members: Integers,
    stream: Stream,
    states: Floats,
    outputs: Floats,
    extremes: Floats,
) -> None:
    n, watched = model.states, extremes.shape[4]
    frame, kicks = new_frame(model, thetas[0]), np.zeros(n * LANES)
    start, seen = new_result(model, n), new_result(model, model.outputs)
    move = lane_array((1 + 2 * watched, 1 + model.bands, n))
    found = move.reshape(-1, LANES)[2 * n : 2 * n + 4 * watched].reshape(2, 2, watched, LANES)
    for first in range(0, len(members), LANES):
        runs = members[first : first + LANES]
        lanes = len(runs)
        for lane in range(lanes):
            for j in range(model.parameters):
                frame[n + model.channels + j, lane] = thetas[runs[lane], j]
        _drive(frame, n, steps.drive[0], steps.own[0], first, lanes)
        call(model.initial, frame, start, lanes)
        _kick(start, stream, kicks, frame, lanes)
        for step, row in enumerate(steps.rows):
            _drive(frame, n, steps.drive[step], steps.own[step], first, lanes)
            if row != UNMEASURED:
                call(model.output, frame, seen, lanes)
                for lane in range(lanes):
                    for i in range(n):
                        states[runs[lane], row, i] = frame[i, lane]
                    for j in range(model.outputs):
                        outputs[MEAN, runs[lane], row, j] = seen[VALUE, MEAN, j, lane]
                        outputs[SD, runs[lane], row, j] = seen[VALUE, SD, j, lane]
            call(model.transition, frame, move, lanes)
            _kick(move, stream, kicks, frame, lanes)
            if steps.times[step + 1] > steps.times[0]:  # An experiment begins after the doses at its start.
                _widen(found, steps.times[step], steps.times[step + 1], extremes, runs, steps.intervals[step])


@inline
def _drive(frame: Floats, states: int, shared: Floats, own: Floats, first: int, lanes: int) -> None:
    fill_rows(frame, states, shared)
    for j in range(len(own)):
        for lane in range(lanes):
            frame[states + j, lane] = own[j, first + lane]


@helper
def _widen(found: Floats, start: float, end: float, extremes: Floats, runs: Integers, row: int) -> None:
    """Join one step's extremes to those of its interval. NaN stays."""
    for side in (LOWEST, HIGHEST):
        for k in range(found.shape[2]):
            for lane, run in enumerate(runs):
                value, best = found[side, EXTREME, k, lane], extremes[side, EXTREME, run, row, k]
                if value != value or (value > best if side == HIGHEST else value < best):
                    extremes[side, EXTREME, run, row, k] = value
                    extremes[side, TIME, run, row, k] = start + (end - start) * found[side, TIME, k, lane]


@helper
def _kick(law: Floats, stream: Stream, kicks: Floats, frame: Floats, lanes: int) -> None:
    """Draw the frame's states from `law`. Without a stream, `kicks` stays zero."""
    if len(stream):
        fill_normal(stream, kicks)
    for i in range(law.shape[2]):
        for lane in range(lanes):
            frame[i, lane] = law[VALUE, MEAN, i, lane]
        for band in range(min(law.shape[1] - SD, i + 1)):
            for lane in range(lanes):
                frame[i, lane] += law[VALUE, SD + band, i, lane] * kicks[np.uint64((i - band) * LANES + lane)]
