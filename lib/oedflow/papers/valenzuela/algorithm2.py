"""Algorithm 2 of Valenzuela et al.: backward simulation, by rejection sampling with early stopping.

At each sample, every trajectory needs an ancestor drawn in proportion to weight × transition density. Rejection
sampling draws it cheaply, but can take without bound; the exhaustive draw always costs N densities. Both are
exact, so the moment of switching affects only the time taken. The paper switches when fewer than N_limit
trajectories wait. This also switches once a trajectory's trials have cost as much as the exhaustive draw would.

Two misprints are corrected: n in line 8 is the size of L, and line 13 has trajectory L(k)'s next state.
"""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.elementary import exp, finite_or_zero
from oedflow.engine.jit import helper, kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, load_states, new_frame, new_result
from oedflow.engine.random_numbers import Stream, fill_uniform, new_stream
from oedflow.estimators.particle.resampling import accumulate, bisect
from oedflow.model.model import Model
from oedflow.papers.valenzuela.algorithm1 import ParticleSystem

DENSITIES_PER_TRIAL = 8
"""About how many densities of the exhaustive draw cost as much as one trial."""


def backward_trajectories(
    model: Model,
    theta: Floats,
    drive: Floats,
    system: ParticleSystem,
    count: int,
    rng: np.random.Generator,
    rejection_limit: int = 1,
) -> Floats:
    """`count` draws from the smoothing distribution, with shape (samples, count, states)."""
    trajectories = np.empty((len(drive), count, len(model.states)))
    _smooth(model.functions(), theta, drive, system, rejection_limit, new_stream(rng), trajectories)
    return trajectories


@kernel
def _smooth(
    model: Functions,
    theta: Floats,
    drive: Floats,
    system: ParticleSystem,
    rejection_limit: int,
    stream: Stream,
    trajectories: Floats,
) -> None:
    samples, count, n = trajectories.shape
    frame, move = new_frame(model, theta), new_result(model, n)
    chosen, waiting, draws = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)

    fill_uniform(stream, draws)
    bisect(system.cumulative_weights[-1], draws, chosen)  # Line 2.
    for t in range(samples - 1, -1, -1):
        particles, cumulative = system.particles[t], system.cumulative_weights[t]
        if t < samples - 1:
            fill_rows(frame, n, drive[t])
            futures = trajectories[t + 1]
            draws[0] = _touch(cumulative) + _touch(particles.reshape(-1))
            for j in range(count):  # Line 5.
                waiting[j], chosen[j] = j, -1
            left, trials = count, 0.0
            while left >= rejection_limit and trials * DENSITIES_PER_TRIAL < len(cumulative):  # Line 7.
                trials += _try_proposals(
                    model,
                    frame,
                    move,
                    particles,
                    cumulative,
                    system.density_bounds[t],
                    futures,
                    waiting[:left],
                    stream,
                    chosen,
                )
                left = _drop_accepted(waiting[:left], chosen)  # Line 18.
            for j in waiting[:left]:  # Line 21.
                chosen[j] = _draw_exhaustively(model, frame, move, particles, cumulative, futures[j], stream)
        for j in range(count):  # Lines 3 and 26.
            for i in range(n):
                trajectories[t, j, i] = particles[i, chosen[j]]


@helper
def _try_proposals(
    model: Functions,
    frame: Floats,
    move: Floats,
    particles: Floats,
    cumulative: Floats,
    bound: float,
    futures: Floats,
    waiting: Integers,
    stream: Stream,
    chosen: Integers,
) -> float:
    """Lines 8 to 17. Spare lanes give trajectories further trials; returns the trials per trajectory."""
    n = model.states
    draws, densities, targets = np.empty(LANES), np.empty(LANES), np.empty((n, LANES))
    proposals, owners = np.empty(LANES, np.int64), np.empty(LANES, np.int64)
    blocks, turn = -(-len(waiting) // LANES), 0
    for _ in range(blocks):
        fill_uniform(stream, draws)
        bisect(cumulative, draws, proposals)  # Line 10.
        for lane in range(LANES):
            owners[lane] = waiting[turn]
            turn = turn + 1 if turn + 1 < len(waiting) else 0
        for i in range(n):
            for lane in range(LANES):
                frame[i, lane] = particles[i, np.uint64(proposals[lane])]
                targets[i, lane] = futures[np.uint64(owners[lane]), i]
        _transition_densities(model, frame, move, targets, densities)
        fill_uniform(stream, draws)  # Line 11.
        for lane in range(LANES):  # Line 13.
            owner = np.uint64(owners[lane])
            accepted = (chosen[owner] < 0) & (draws[lane] * bound <= densities[lane])
            chosen[owner] += accepted * (proposals[lane] + 1)
    return blocks * LANES / len(waiting)


@helper
def _touch(values: Floats) -> float:
    """Read one number from each cache line, in order, so that the random reads that follow find them cached."""
    total = 0.0
    for k in range(0, len(values), 8):
        total += values[k]
    return total


@helper
def _drop_accepted(waiting: Integers, chosen: Integers) -> int:
    left = 0
    for k in range(len(waiting)):
        waiting[left] = waiting[k]
        left += chosen[waiting[k]] < 0
    return left


@helper
def _draw_exhaustively(
    model: Functions, frame: Floats, move: Floats, particles: Floats, cumulative: Floats, future: Floats, stream: Stream
) -> int:
    """Lines 22 to 24."""
    size = len(cumulative)
    weights, targets = np.empty(size), np.empty((model.states, LANES))
    fill_rows(targets, 0, future)
    for first in range(0, size, LANES):
        lanes = load_states(frame, particles, first)
        _transition_densities(model, frame, move, targets, weights[first : first + lanes])
    weights[0] *= cumulative[0]
    for k in range(1, size):
        weights[k] *= cumulative[k] - cumulative[k - 1]
    accumulate(weights, weights)
    draw, found = np.empty(1), np.empty(1, np.int64)
    fill_uniform(stream, draw)
    bisect(weights, draw, found)
    return int(found[0])


@helper
def _transition_densities(model: Functions, frame: Floats, move: Floats, targets: Floats, densities: Floats) -> None:
    """f(target | frame's state) in each lane, without its 2π."""
    call(model.transition, frame, move, len(densities))
    for lane in range(len(densities)):
        densities[lane] = 1.0
    for i in range(model.states):
        for lane in range(len(densities)):
            precision = 1 / abs(move[VALUE, SD, i, lane])
            residual = (targets[i, lane] - move[VALUE, MEAN, i, lane]) * precision
            densities[lane] *= finite_or_zero(precision * exp(-0.5 * residual * residual))
