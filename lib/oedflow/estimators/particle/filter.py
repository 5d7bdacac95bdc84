"""A particle filter whose particles carry their own score, for any model.

Each particle holds its state, the state's derivative by θ (steered as `guide` explains), and the sum
of its score increments. A measurement's one-step score is the change that it makes in that sum's weighted
mean. Old increments add noise and nothing else, so the sum is kept in three parts by age and the oldest is
dropped in turn. Leaving the oldest part out shows whether the memory is long enough.
"""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.elementary import finite_or_zero
from oedflow.engine.jit import hot, inline, kernel
from oedflow.engine.lanes import (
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
    new_move,
    new_result,
)
from oedflow.engine.random_numbers import Stream, fill_normal
from oedflow.estimators.particle.measurement import AGES, WORK_ROWS, Filtered, differentiate, measure, store_outputs
from oedflow.estimators.particle.resampling import accumulate, dot, systematic
from oedflow.experiment.schedule import UNMEASURED

PILOT_DRAWS = 8
RESAMPLE_BELOW = 0.6
"""The effective share of the particles at which they are resampled."""


@kernel
def filter_particles(
    model: Functions,
    theta: Floats,
    drive: Floats,
    rows: Integers,
    measured: np.ndarray,
    outputs: Floats,
    guide: Floats,
    size: int,
    memory: int,
    stream: Stream,
) -> Filtered:
    """Run `size` particles, a multiple of LANES, which remember 2 to 3 times `memory` rows.

    A guide of shape (1 + steps, n, n) has no parameters: the run is then a pilot, which only draws states.
    """
    n, p, (samples, measures) = model.states, guide.shape[2] - model.states, outputs.shape
    result = Filtered(
        np.zeros((2, 2, samples, measures, p)),
        np.zeros((2, samples, measures, p)),
        np.zeros((2, samples, measures)),
        np.zeros((samples, measures)),
        np.zeros((samples, measures)),
        np.zeros((0 if p else len(rows), n, PILOT_DRAWS)),
    )
    frame, start = new_frame(model, theta), new_result(model, n)
    move, seen = new_move(model), new_result(model, measures)
    # One array, so that resampling is one loop. Its rows: states, derivatives (p, n), sums (AGES, p).
    cloud, spare = np.zeros((n + p * n + AGES * p, size)), np.zeros((n + p * n + AGES * p, size))
    laws, changes = np.empty((measures, 3, size)), np.empty((measures, 3, p, size))
    weights, work = np.full(size, 1 / size), np.empty((WORK_ROWS, size))
    ancestors, picks = np.zeros(size + 1, np.int64), np.zeros(PILOT_DRAWS + 1, np.int64)
    noise, scratch = np.zeros((n, LANES)), np.zeros((2 * n + 1, LANES))

    youngest = 0
    fill_rows(frame, n, drive[0])
    call(model.initial, frame, start, LANES)
    for first in range(0, size, LANES):
        _kick(start, guide[0], stream, noise, scratch, cloud, youngest, first)
    for step, t in enumerate(rows):
        fill_rows(frame, n, drive[step])
        for first in range(0, 0 if t == UNMEASURED else size, LANES):
            load_states(frame, cloud[:n], first)
            call(model.output_derivatives, frame, seen, LANES)
            store_outputs(model, seen, outputs[t], measured[t], scratch, cloud, laws, changes, first)
        for j in range(0 if t == UNMEASURED else measures):
            if measured[t, j]:
                sums = cloud[n + p * n :]
                measure(
                    laws[j], changes[j], outputs[t, j], is_count(model, j), sums, youngest, weights, work, result, t, j
                )
        if t != UNMEASURED and (t + 1) % memory == 0:
            youngest = (youngest + 1) % AGES
            cloud[n + p * (n + youngest) : n + p * (n + youngest + 1)].fill(0.0)

        degenerate = dot(weights, weights) * size * RESAMPLE_BELOW > 1
        if degenerate or not p:
            accumulate(weights, work[0])
        if not p:
            systematic(work[0], stream, picks)
            _gather(cloud, picks, result.draws[step])
        if degenerate:
            systematic(work[0], stream, ancestors)
            _gather(cloud, ancestors, spare)
            cloud, spare = spare, cloud
            weights.fill(1 / size)

        for first in range(0, size, LANES):
            load_states(frame, cloud[:n], first)
            call(model.transition_derivatives if p else model.transition, frame, move, LANES)
            _kick(move, guide[1 + step], stream, noise, scratch, cloud, youngest, first)
    return result


@hot
def _gather(cloud: Floats, ancestors: Integers, out: Floats) -> None:
    for row in range(len(out)):
        for k in range(out.shape[1]):
            out[row, k] = cloud[row, np.uint64(ancestors[k])]


@hot
def _kick(
    law: Floats, gain: Floats, stream: Stream, noise: Floats, scratch: Floats, cloud: Floats, youngest: int, first: int
) -> None:
    """Draw one block of particles from `law`, move their derivatives, and score the shift of their noise."""
    n, p, lanes = len(gain), gain.shape[1] - len(gain), noise.shape[1]
    for i in range(n):
        fill_normal(stream, noise[i])
    bands = law.shape[1] - SD
    for c in range(p):
        newest = np.uint64(n + p * (n + youngest) + c)
        for i in range(n):  # The derivative with the noise held fixed.
            differentiate(law, MEAN, i, c, n, cloud, first, scratch, i)
            for band in range(min(bands, i + 1)):
                differentiate(law, SD + band, i, c, n, cloud, first, scratch, n)
                own = gain[i - band, i]
                for lane in range(lanes):
                    widening = finite_or_zero(scratch[n, lane])
                    scratch[i, lane] = finite_or_zero(scratch[i, lane]) + widening * noise[i - band, lane]
                    # The shift depends on the noise through the sd, which adds its divergence to the score.
                    cloud[newest, np.uint64(first + lane)] -= own * widening
        for i in range(n):
            offset, shift, row = gain[i, n + c], scratch[n + 1 + i], np.uint64(n + c * n + i)
            for lane in range(lanes):
                shift[lane] = -offset
            for j in range(n):
                feedback = gain[i, j]
                for lane in range(lanes if feedback else 0):
                    shift[lane] -= feedback * scratch[j, lane]
            for lane in range(lanes):
                k = np.uint64(first + lane)
                cloud[row, k] = scratch[i, lane] + law[VALUE, SD, i, lane] * shift[lane]
                cloud[newest, k] -= noise[i, lane] * shift[lane]
            _add_correlated(law, i, scratch[n + 1 :], cloud[row, first:])
    for i in range(n):
        for lane in range(lanes):
            kick = law[VALUE, SD, i, lane] * noise[i, lane]
            cloud[i, np.uint64(first + lane)] = law[VALUE, MEAN, i, lane] + kick
        _add_correlated(law, i, noise, cloud[i, first:])


@inline
def _add_correlated(law: Floats, i: int, noise: Floats, out: Floats) -> None:
    """What the earlier states' noise adds to state i, in an exact transition."""
    for band in range(1, min(law.shape[1] - SD, i + 1)):
        for lane in range(noise.shape[1]):
            out[lane] += law[VALUE, SD + band, i, lane] * noise[i - band, lane]
