"""Simulating experiments on a dynamic model."""

from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import helper, kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, lane_array, new_frame, new_result
from oedflow.engine.random_numbers import Stream, fill_normal, new_stream
from oedflow.experiment.stages import DURATION, NOISE_SCALE, stages_of
from oedflow.model import faults
from oedflow.model.faults import LARGEST_VALUE
from oedflow.model.model import TOLERANCE, Model

NOISY_TOLERANCE = 1e-6
"""The integrator's tolerance where noise, or the spread of many runs, drowns any smaller error."""


@dataclass(frozen=True)
class Runs:
    """Simulated experiments. Each array has shape (runs, samples, states or outputs)."""

    states: Floats
    output_means: Floats
    output_sds: Floats
    outputs: Floats
    extremes: Floats
    """(2, 2, runs, samples, watched): until the next sample, the lowest and the highest value, each with its time."""

    @property
    def faults(self) -> np.ndarray:
        """Along the last axis: which of the states, and then of the outputs, are not valid."""
        states, outputs = (np.abs(values) < LARGEST_VALUE for values in (self.states, self.outputs))
        return ~np.concatenate([states, outputs & (self.output_sds > 0)], axis=2)


def simulate(
    model: Model,
    theta: Floats,
    inputs: Floats,
    rng: np.random.Generator | None = None,
    runs: int = 1,
    *,
    stages: Floats | None = None,
    tolerance: float | None = None,
    measured: np.ndarray | bool = True,
    watched: tuple[int, ...] = (),
    may_fail: bool = False,
) -> Runs:
    """Run the model on `inputs` (samples, inputs), with no noise at all if there is no `rng`.

    `theta` is one vector, or one row per run. A failed run raises ModelFailure, unless it `may_fail`, or only an output
    fails where it is not `measured`. Noise in a nonlinear differential equation needs the `stages` of a plan. With
    states or outputs to be `watched` between samples, the stages are those of functions that are `stepwise`.
    """
    thetas = np.array(np.broadcast_to(theta, (runs, len(model.parameters))) if theta.ndim == 1 else theta)
    noisy = rng is not None and model.has_process_noise
    assert stages is not None or not (noisy and model.is_integrated)
    tolerance = tolerance or (NOISY_TOLERANCE if noisy or len(thetas) > LANES else TOLERANCE)
    states = np.empty((len(thetas), len(inputs), len(model.states)))
    moments = np.empty((2, len(thetas), len(inputs), len(model.outputs)))
    extremes = np.empty((2, 2, len(thetas), len(inputs), len(watched)))
    stream = np.empty(0, np.uint64) if rng is None else new_stream(rng)
    functions = model.functions(tolerance, bool(watched), watched)
    _simulate(
        functions, stages_of(model) if stages is None else stages, thetas, inputs, stream, states, moments, extremes
    )
    means, sds = moments
    result = Runs(states, means, sds, means if rng is None else draw_outputs(model, means, sds, rng), extremes)
    if not may_fail:
        _raise_first_fault(model, result, thetas, inputs, measured, tolerance)
    return result


def draw_outputs(model: Model, means: Floats, sds: Floats, rng: np.random.Generator) -> Floats:
    outputs = means + sds * rng.standard_normal(means.shape)
    rates = means[..., model.is_count]
    valid = (rates >= 0) & (rates < 1e18)
    outputs[..., model.is_count] = np.where(valid, rng.poisson(np.where(valid, rates, 0)), np.nan)
    return outputs


def _raise_first_fault(
    model: Model, runs: Runs, thetas: Floats, inputs: Floats, measured: np.ndarray | bool, tolerance: float
) -> None:
    if model.equations.jumps:
        faults.refuse_jumps(model, model.points(thetas[:, None], inputs, runs.states))
    invalid, n = runs.faults, len(model.states)
    invalid[..., n:] &= measured
    if not invalid.any():
        return
    sample, run, column = np.argwhere(invalid.swapaxes(0, 1))[0]
    if column >= n:
        point = model.points(thetas[run], inputs[sample], runs.states[run, sample])
        raise faults.output_failure(model, column - n, sample, point)
    if not sample:
        raise faults.start_failure(model, column, thetas[run])
    arguments = thetas[run], inputs[sample - 1], runs.states[run, sample - 1]
    space = model.retrace(*arguments, tolerance)
    raise faults.move_failure(model, column, sample - 1, model.points(*arguments), space, slopes=False)


@kernel
def _simulate(
    model: Functions,
    stages: Floats,
    thetas: Floats,
    inputs: Floats,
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
    for first in range(0, len(thetas), LANES):
        lanes = min(LANES, len(thetas) - first)
        for lane in range(lanes):
            for j in range(model.parameters):
                frame[n + model.inputs + j, lane] = thetas[first + lane, j]
        call(model.initial, frame, start, lanes, 0.0)
        _kick(start, 1.0, stream, kicks, frame, lanes)
        for t in range(len(inputs)):
            fill_rows(frame, n, inputs[t])
            call(model.output, frame, seen, lanes, 0.0)
            for lane in range(lanes):
                for i in range(n):
                    states[first + lane, t, i] = frame[i, lane]
                for j in range(model.outputs):
                    outputs[MEAN, first + lane, t, j] = seen[VALUE, MEAN, j, lane]
                    outputs[SD, first + lane, t, j] = seen[VALUE, SD, j, lane]
            elapsed = 0.0
            for stage in range(len(stages)):
                call(model.transition, frame, move, lanes, stages[stage, DURATION])
                _kick(move, stages[stage, NOISE_SCALE], stream, kicks, frame, lanes)
                _widen(found, elapsed, extremes, first, t, lanes)
                elapsed += stages[stage, DURATION]


@helper
def _widen(found: Floats, elapsed: float, extremes: Floats, first: int, t: int, lanes: int) -> None:
    """Join one stage's extremes to those of its interval. NaN stays."""
    for side in range(2):
        for k in range(found.shape[2]):
            for lane in range(lanes):
                value, best = found[side, 0, k, lane], extremes[side, 0, first + lane, t, k]
                if elapsed == 0 or value != value or (value > best if side else value < best):
                    extremes[side, 0, first + lane, t, k] = value
                    extremes[side, 1, first + lane, t, k] = elapsed + found[side, 1, k, lane]


@helper
def _kick(law: Floats, scale: float, stream: Stream, kicks: Floats, frame: Floats, lanes: int) -> None:
    """Draw the frame's states from `law`. Without a stream, `kicks` stays zero."""
    if len(stream):
        fill_normal(stream, kicks)
    for i in range(law.shape[2]):
        for lane in range(lanes):
            frame[i, lane] = law[VALUE, MEAN, i, lane]
        for band in range(min(law.shape[1] - SD, i + 1)):
            for lane in range(lanes):
                frame[i, lane] += scale * law[VALUE, SD + band, i, lane] * kicks[np.uint64((i - band) * LANES + lane)]
