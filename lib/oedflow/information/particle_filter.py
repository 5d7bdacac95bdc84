"""A particle filter whose particles carry their own score, for any model.

Each particle holds its state, the state's derivative by θ (steered as `particle_guide` explains), and the sum
of its score increments. A measurement's one-step score is the change that it makes in that sum's weighted
mean. Old increments add noise and nothing else, so the sum is kept in three parts by age and the oldest is
dropped in turn. Leaving the oldest part out shows whether the memory is long enough.

As in the grid filter, each score is split into the part linear in the measurement and an uncorrelated rest.
"""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.information.densities import IMPOSSIBLE, log_density, score
from oedflow.information.resampling import accumulate, dot, exponentiate, systematic, total
from oedflow.model.elementary import finite_or_zero
from oedflow.model.jit import hot, inline, kernel
from oedflow.model.lanes import (
    LANES,
    MEAN,
    SD,
    VALUE,
    Functions,
    call,
    fill_rows,
    is_count,
    load_states,
    new_frame,
    new_result,
)
from oedflow.model.noise import Stream, fill_normal
from oedflow.model.stages import DURATION, NOISE_SCALE

LONG, SHORT = 0, 1
AGES = 3
PILOT_DRAWS = 8
RESAMPLE_BELOW = 0.6
"""The effective share of the particles at which they are resampled."""


class Filtered(NamedTuple):
    """Arrays of shape (samples, outputs), zero where nothing is measured; the first two have more axes."""

    slopes: Floats
    """(2, samples, outputs, p): ∇μ/√V of the predicted mean μ and variance V, with a LONG and a SHORT memory."""
    scores: Floats
    """Shaped like `slopes`."""
    residuals: Floats
    """(y − μ)/√V."""
    log_likelihood: Floats
    """NaN where no particle explains the measurement."""
    inverse_sizes: Floats
    """One over the effective number of particles."""
    draws: Floats
    """From a pilot, (samples, n, PILOT_DRAWS) filtered states."""


@kernel
def filter_particles(
    model: Functions,
    stages: Floats,
    theta: Floats,
    inputs: Floats,
    outputs: Floats,
    guide: Floats,
    size: int,
    memory: int,
    stream: Stream,
) -> Filtered:
    """Run `size` particles, a multiple of LANES, which remember 2 to 3 times `memory` samples.

    A guide of shape (steps, n, n) has no parameters: the run is then a pilot, which only draws states.
    """
    n, p, (samples, measures) = model.states, guide.shape[2] - model.states, outputs.shape
    result = Filtered(
        np.zeros((2, samples, measures, p)),
        np.zeros((2, samples, measures, p)),
        np.zeros((samples, measures)),
        np.zeros((samples, measures)),
        np.zeros((samples, measures)),
        np.zeros((0 if p else samples, n, PILOT_DRAWS)),
    )
    frame, start = new_frame(model, theta), new_result(model, n)
    move, seen = new_result(model, n), new_result(model, measures)
    # One array, so that resampling is one loop. Its rows: states, derivatives (p, n), sums (AGES, p).
    cloud, spare = np.zeros((n + p * n + AGES * p, size)), np.zeros((n + p * n + AGES * p, size))
    laws, changes = np.empty((measures, 3, size)), np.empty((measures, 2, p, size))
    weights, work = np.full(size, 1 / size), np.empty((3, size))
    ancestors, picks = np.zeros(size + 1, np.int64), np.zeros(PILOT_DRAWS + 1, np.int64)
    noise, scratch = np.zeros((n, LANES)), np.zeros((n + 1, LANES))

    youngest = 0
    call(model.initial, frame, start, LANES, 0.0, 0)
    for first in range(0, size, LANES):
        _kick(start, 1.0, guide[0], stream, noise, scratch, cloud, youngest, first)
    for t in range(samples):
        fill_rows(frame, n, inputs[t])
        for first in range(0, size, LANES):
            load_states(frame, cloud[:n], first)
            call(model.output_derivatives, frame, seen, LANES, 0.0, 0)
            _store_outputs(model, seen, outputs[t], scratch, cloud, laws, changes, first)
        for j in range(measures):
            if not math.isnan(outputs[t, j]):
                sums = cloud[n + p * n :]
                _measure(laws[j], changes[j], outputs[t, j], sums, youngest, weights, work, result, t, j)
        if (t + 1) % memory == 0:
            youngest = (youngest + 1) % AGES
            cloud[n + p * (n + youngest) : n + p * (n + youngest + 1)].fill(0.0)

        degenerate = dot(weights, weights) * size * RESAMPLE_BELOW > 1
        if degenerate or not p:
            accumulate(weights, work[0])
        if not p:
            systematic(work[0], stream, picks)
            _gather(cloud, picks, result.draws[t])
        if degenerate:
            systematic(work[0], stream, ancestors)
            _gather(cloud, ancestors, spare)
            cloud, spare = spare, cloud
            weights.fill(1 / size)

        for stage in range(len(stages)):
            gain, scale = guide[1 + t * len(stages) + stage], stages[stage, NOISE_SCALE]
            for first in range(0, size, LANES):
                load_states(frame, cloud[:n], first)
                transition = model.transition_derivatives if p else model.transition
                call(transition, frame, move, LANES, stages[stage, DURATION], model.context)
                _kick(move, scale, gain, stream, noise, scratch, cloud, youngest, first)
    return result


@hot
def _gather(cloud: Floats, ancestors: Integers, out: Floats) -> None:
    for row in range(len(out)):
        for k in range(out.shape[1]):
            out[row, k] = cloud[row, np.uint64(ancestors[k])]


@inline
def _differentiate(
    law: Floats, moment: int, quantity: int, c: int, n: int, cloud: Floats, first: int, out: Floats, row: int
) -> None:
    """out[row] = the total derivative of a law's mean or sd by parameter c."""
    lanes = out.shape[1]
    for lane in range(lanes):
        out[row, lane] = law[1 + n + c, moment, quantity, lane]
    for j in range(n):
        for lane in range(lanes):
            out[row, lane] += (
                law[1 + j, moment, quantity, lane] * cloud[np.uint64(n + c * n + j), np.uint64(first + lane)]
            )


_VARIANCE, _LOG_DENSITY = 1, 2
_MEAN_CHANGE, _INCREMENT = 0, 1


@hot
def _store_outputs(
    model: Functions,
    seen: Floats,
    values: Floats,
    scratch: Floats,
    cloud: Floats,
    laws: Floats,
    changes: Floats,
    first: int,
) -> None:
    """For one block: each output's mean, variance and log density, and the derivatives of the first and last."""
    lanes = scratch.shape[1]
    for j in range(len(values)):
        value, count = values[j], is_count(model, j)
        if math.isnan(value):
            continue
        for lane in range(lanes):
            k, mean, sd = np.uint64(first + lane), seen[VALUE, MEAN, j, lane], seen[VALUE, SD, j, lane]
            laws[j, MEAN, k], laws[j, _VARIANCE, k] = finite_or_zero(mean), finite_or_zero(sd * sd)
            laws[j, _LOG_DENSITY, k] = log_density(value, mean, sd, count)
        for c in range(changes.shape[2]):
            _differentiate(seen, MEAN, j, c, model.states, cloud, first, scratch, MEAN)
            _differentiate(seen, SD, j, c, model.states, cloud, first, scratch, SD)
            for lane in range(lanes):
                k, sd = np.uint64(first + lane), seen[VALUE, SD, j, lane]
                increment = score((value - seen[VALUE, MEAN, j, lane]) / sd, sd, scratch[MEAN, lane], scratch[SD, lane])
                changes[j, _MEAN_CHANGE, c, k] = finite_or_zero(scratch[MEAN, lane])
                changes[j, _INCREMENT, c, k] = finite_or_zero(increment)


@hot
def _measure(
    law: Floats,
    changes: Floats,
    value: float,
    sums: Floats,
    youngest: int,
    weights: Floats,
    work: Floats,
    result: Filtered,
    t: int,
    j: int,
) -> None:
    """Reweight by one measurement, and record what it tells."""
    size, p = len(weights), changes.shape[1]
    posterior, reweighting, leverage = work[0], work[1], work[2]
    predicted = dot(weights, law[MEAN])
    peak = exponentiate(law[_LOG_DENSITY], posterior)
    evidence = dot(weights, posterior)
    if peak <= IMPOSSIBLE or not evidence > 0:
        result.log_likelihood[t, j], result.inverse_sizes[t, j] = math.nan, 1.0
        return
    for k in range(size):
        posterior[k] *= weights[k] * (1 / evidence)
        reweighting[k] = posterior[k] - weights[k]
        leverage[k] = weights[k] * (law[MEAN, k] - predicted)
    spread = math.sqrt(dot(weights, law[_VARIANCE]) + dot(leverage, law[MEAN]) - predicted * total(leverage))
    result.residuals[t, j] = (value - predicted) / spread
    result.log_likelihood[t, j] = peak + math.log(evidence)
    result.inverse_sizes[t, j] = dot(posterior, posterior)
    for c in range(p):
        increments = changes[_INCREMENT, c]
        slope, own = dot(weights, changes[_MEAN_CHANGE, c]), dot(posterior, increments)
        for age in range(AGES):
            part = sums[(youngest + AGES - age) % AGES * p + c]
            slope, own = slope + dot(leverage, part), own + dot(reweighting, part)
            memory = LONG if age == AGES - 1 else SHORT
            result.slopes[memory, t, j, c], result.scores[memory, t, j, c] = slope / spread, own
        newest = sums[youngest * p + c]
        for k in range(size):
            newest[k] += increments[k]
    for k in range(size):
        weights[k] = posterior[k]


@hot
def _kick(
    law: Floats,
    scale: float,
    gain: Floats,
    stream: Stream,
    noise: Floats,
    scratch: Floats,
    cloud: Floats,
    youngest: int,
    first: int,
) -> None:
    """Draw one block of particles from `law`, move their derivatives, and score the shift of their noise."""
    n, p, lanes = len(gain), gain.shape[1] - len(gain), noise.shape[1]
    for i in range(n):
        fill_normal(stream, noise[i])
    for c in range(p):
        newest = np.uint64(n + p * (n + youngest) + c)
        for i in range(n):  # The derivative with the noise held fixed.
            _differentiate(law, MEAN, i, c, n, cloud, first, scratch, i)
            _differentiate(law, SD, i, c, n, cloud, first, scratch, n)
            own = gain[i, i] * scale
            for lane in range(lanes):
                widening = finite_or_zero(scratch[n, lane])
                scratch[i, lane] = finite_or_zero(scratch[i, lane]) + scale * widening * noise[i, lane]
                # The shift depends on the noise through the sd, which adds its divergence to the score.
                cloud[newest, np.uint64(first + lane)] -= own * widening
        for i in range(n):
            offset = gain[i, n + c]
            for lane in range(lanes):
                scratch[n, lane] = -offset
            for j in range(n):
                feedback = gain[i, j]
                for lane in range(lanes if feedback else 0):
                    scratch[n, lane] -= feedback * scratch[j, lane]
            for lane in range(lanes):
                k, shift = np.uint64(first + lane), scratch[n, lane]
                cloud[np.uint64(n + c * n + i), k] = scratch[i, lane] + scale * law[VALUE, SD, i, lane] * shift
                cloud[newest, k] -= noise[i, lane] * shift
    for i in range(n):
        for lane in range(lanes):
            kick = scale * law[VALUE, SD, i, lane] * noise[i, lane]
            cloud[i, np.uint64(first + lane)] = law[VALUE, MEAN, i, lane] + kick
