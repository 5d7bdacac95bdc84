"""Simulating experiments on a dynamic model."""

from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.model.jit import helper, kernel
from oedflow.model.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, new_frame, new_result
from oedflow.model.model import Model
from oedflow.model.noise import Stream, fill_normal, new_stream
from oedflow.model.stages import DURATION, NOISE_SCALE, stages_of

NOISY_TOLERANCE = 1e-6
"""The integrator's tolerance where noise, or the spread of many runs, drowns any smaller error."""
DEFAULT_SUBSTEPS = 32
LARGEST_VALUE = 1e100


@dataclass(frozen=True)
class Runs:
    """Simulated experiments. Each array has shape (runs, samples, states or outputs)."""

    states: Floats
    output_means: Floats
    output_sds: Floats
    outputs: Floats

    @property
    def faults(self) -> np.ndarray:
        """Along the last axis: which of the states, the outputs and the outputs' noise are invalid."""
        too_large = [~(np.abs(values) < LARGEST_VALUE) for values in (self.states, self.outputs)]
        return np.concatenate([*too_large, ~(self.output_sds > 0)], axis=2)


def simulate(
    model: Model,
    theta: Floats,
    inputs: Floats,
    rng: np.random.Generator | None = None,
    runs: int = 1,
    *,
    stages: Floats | None = None,
    may_fail: bool = False,
) -> Runs:
    """Run the model on `inputs` (samples, inputs), with no noise at all if there is no `rng`.

    `theta` is one vector, or one row per run. A failed run raises ModelFailure, unless it `may_fail`.
    """
    thetas = np.array(np.broadcast_to(theta, (runs, len(model.parameters))) if theta.ndim == 1 else theta)
    noisy = rng is not None and model.has_process_noise
    if stages is None:
        stages = stages_of(model, DEFAULT_SUBSTEPS if noisy else 1)
    states = np.empty((len(thetas), len(inputs), len(model.states)))
    moments = np.empty((2, len(thetas), len(inputs), len(model.outputs)))
    stream = np.empty(0, np.uint64) if rng is None else new_stream(rng)
    functions = model.functions(NOISY_TOLERANCE) if noisy or len(thetas) > LANES else model.functions()
    _simulate(functions, stages, thetas, inputs, stream, states, moments)
    means, sds = moments
    result = Runs(states, means, sds, means if rng is None else draw_outputs(model, means, sds, rng))
    if not may_fail:
        _raise_first_fault(model, result)
    return result


def draw_outputs(model: Model, means: Floats, sds: Floats, rng: np.random.Generator) -> Floats:
    outputs = means + sds * rng.standard_normal(means.shape)
    rates = means[..., model.is_count]
    valid = (rates >= 0) & (rates < 1e18)
    outputs[..., model.is_count] = np.where(valid, rng.poisson(np.where(valid, rates, 0)), np.nan)
    return outputs


def _raise_first_fault(model: Model, runs: Runs) -> None:
    faults, n = runs.faults, len(model.states)
    if not faults.any():
        return
    sample, run, column = np.argwhere(faults.swapaxes(0, 1))[0]
    output, cause = (column - n) % len(model.outputs), sample
    mean = runs.output_means[run, sample, output]
    if column < n:
        fault, cause = f"state '{model.states[column]}' blows up or is not a number", max(sample - 1, 0)
    elif not abs(mean) < LARGEST_VALUE:
        fault = f"output '{model.outputs[output]}' blows up or is not a number"
    elif model.is_count[output]:
        fault = f"the mean count of '{model.outputs[output]}' is {mean:.3g}"
    else:
        fault = f"the noise of '{model.outputs[output]}' is not positive"
    states = zip(model.states, runs.states[run, cause], strict=True)
    raise ModelFailure(
        f"At sample {sample}, {fault} (at sample {cause}: {', '.join(f'{name} = {x:.4g}' for name, x in states)}). "
        "Narrow the inputs, check that the model is stable, or guard its roots, as in sqrt(max(x, 0))."
    )


@kernel
def _simulate(
    model: Functions, stages: Floats, thetas: Floats, inputs: Floats, stream: Stream, states: Floats, outputs: Floats
) -> None:
    n = model.states
    frame, kicks = new_frame(model, thetas[0]), np.zeros(n * LANES)
    start, move, seen = new_result(model, n), new_result(model, n), new_result(model, model.outputs)
    for first in range(0, len(thetas), LANES):
        lanes = min(LANES, len(thetas) - first)
        for lane in range(lanes):
            for j in range(model.parameters):
                frame[n + model.inputs + j, lane] = thetas[first + lane, j]
        call(model.initial, frame, start, lanes, 0.0, 0)
        _kick(start, 1.0, stream, kicks, frame, lanes)
        for t in range(len(inputs)):
            fill_rows(frame, n, inputs[t])
            call(model.output, frame, seen, lanes, 0.0, 0)
            for lane in range(lanes):
                for i in range(n):
                    states[first + lane, t, i] = frame[i, lane]
                for j in range(model.outputs):
                    outputs[MEAN, first + lane, t, j] = seen[VALUE, MEAN, j, lane]
                    outputs[SD, first + lane, t, j] = seen[VALUE, SD, j, lane]
            for stage in range(len(stages)):
                call(model.transition, frame, move, lanes, stages[stage, DURATION], model.context)
                _kick(move, stages[stage, NOISE_SCALE], stream, kicks, frame, lanes)


@helper
def _kick(law: Floats, scale: float, stream: Stream, kicks: Floats, frame: Floats, lanes: int) -> None:
    """Draw the frame's states from `law`. Without a stream, `kicks` stays zero."""
    if len(stream):
        fill_normal(stream, kicks)
    for i in range(law.shape[2]):
        for lane in range(lanes):
            frame[i, lane] = law[VALUE, MEAN, i, lane] + scale * law[VALUE, SD, i, lane] * kicks[i * LANES + lane]
