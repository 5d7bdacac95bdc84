"""Algorithm 1 of Valenzuela et al.: the bootstrap particle filter, with multinomial resampling.

Line 5 of the paper propagates with u_t; its model (1a), followed here, has u_{t-1}.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.elementary import finite_or_zero
from oedflow.engine.jit import hot, kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, load_states, new_frame, new_result
from oedflow.engine.random_numbers import Stream, fill_normal, new_stream
from oedflow.errors import ModelFailure
from oedflow.estimators.densities import IMPOSSIBLE, add_log_densities
from oedflow.estimators.particle.resampling import accumulate, exponentiate, largest, multinomial
from oedflow.model.model import Model

GUIDE_CELLS_PER_PARTICLE = 2


class ParticleSystem(NamedTuple):
    particles: Floats
    """Shape (samples, states, N)."""
    cumulative_weights: Floats
    """Shape (samples, N), not normalised."""
    density_bounds: Floats
    """The paper's ρ for each sample: the highest peak of any particle's transition density, without its 2π."""


def new_system(samples: int, states: int, particles: int) -> ParticleSystem:
    return ParticleSystem(np.empty((samples, states, particles)), np.empty((samples, particles)), np.empty(samples))


def bootstrap_filter(
    model: Model, theta: Floats, drive: Floats, outputs: Floats, system: ParticleSystem, rng: np.random.Generator
) -> ParticleSystem:
    """Fill `system`, and return it."""
    completed = _filter(model.functions(), theta, drive, outputs, new_stream(rng), system)
    if completed < len(drive):
        raise ModelFailure(
            f"At sample {completed}, no particle has a valid output and a positive noise on every state. "
            "Check the model's formulas, or use the 'auto' estimator."
        )
    return system


@kernel
def _filter(
    model: Functions, theta: Floats, drive: Floats, outputs: Floats, stream: Stream, system: ParticleSystem
) -> int:
    samples, n, size = system.particles.shape
    frame = new_frame(model, theta)
    start, move, seen = new_result(model, n), new_result(model, n), new_result(model, model.outputs)
    laws, peaks, weights = np.empty((2, n, size)), np.empty(size), np.empty(size)
    noise, draws = np.empty(size + size % 2), np.empty(size)
    ancestors, guide = np.zeros(size, np.int64), np.empty(GUIDE_CELLS_PER_PARTICLE * size + 1, np.int64)

    fill_rows(frame, n, drive[0])
    call(model.initial, frame, start, 1)  # Line 1: every particle's ancestor has the initial law.
    _store_laws(start, 0, 1, laws, peaks)
    for t in range(samples):
        particles = system.particles[t]
        for i in range(n):  # Line 5: propagation.
            fill_normal(stream, noise)
            for k in range(size):
                ancestor = np.uint64(ancestors[k])
                particles[i, k] = laws[MEAN, i, ancestor] + laws[SD, i, ancestor] * noise[k]

        fill_rows(frame, n, drive[t])
        for first in range(0, size, LANES):  # Line 7: weighting.
            lanes = load_states(frame, particles, first)
            call(model.transition, frame, move, lanes)
            _store_laws(move, first, lanes, laws, peaks)
            call(model.output, frame, seen, lanes)
            block = draws[first : first + lanes]
            for lane in range(lanes):
                block[lane] = 0.0 if peaks[np.uint64(first + lane)] > 0 else IMPOSSIBLE
            add_log_densities(model, seen, outputs[t], block)
        if exponentiate(draws, weights) <= IMPOSSIBLE:
            return t
        accumulate(weights, system.cumulative_weights[t])
        system.density_bounds[t] = largest(peaks)

        multinomial(system.cumulative_weights[t], stream, draws, guide, ancestors)  # Line 4: resampling.
    return int(samples)


@hot
def _store_laws(law: Floats, first: int, lanes: int, laws: Floats, peaks: Floats) -> None:
    """Keep each lane's transition law and the peak of its density, which is 0 if the law is invalid."""
    block = peaks[first : first + lanes]
    for lane in range(lanes):
        block[lane] = 1.0
    for i in range(laws.shape[1]):
        for lane in range(lanes):
            k, mean, sd = np.uint64(first + lane), law[VALUE, MEAN, i, lane], law[VALUE, SD, i, lane]
            laws[MEAN, i, k], laws[SD, i, k] = mean, sd
            block[lane] *= finite_or_zero(1 / abs(sd) + 0 * mean)
