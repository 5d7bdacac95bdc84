"""A consistent estimator of the information of any model, from particle filters.

The information is the sum of E[s sᵀ] over the one-step scores s. A filter's noise would inflate that product, so
its two factors come from independent filters on the same data. What bias is left falls as 1/N with N particles: a
pair of filters a quarter the size measures it, and it is subtracted. The filters grow, or remember longer, until
their weights hold up and both the bias and the effect of a shorter memory are small.
"""

from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.estimator import AutoEstimator, ParticleEstimator
from oedflow.errors import Unreliable
from oedflow.information.experiment import Experiment
from oedflow.information.matrices import generalised_inverse
from oedflow.information.memory import filter_memory
from oedflow.information.particle_filter import LONG, SHORT, Filtered, filter_particles
from oedflow.information.particle_guide import solve_guide
from oedflow.information.replicates import (
    USUAL_WORK,
    log_det_error,
    relative_traces,
    shortfall,
    standard_error,
    work_allowed,
)
from oedflow.information.result import Information, Likelihoods
from oedflow.model.lanes import LANES, Functions
from oedflow.model.model import FILTER_TOLERANCE
from oedflow.model.noise import new_stream

SMALL_SHARE = 4
FEWEST_DATA_SETS = 16
FEWEST_EFFECTIVE = 40
"""The harmonic mean of the effective number of particles, below which the weights count as collapsed."""
MOST_FILTER_NOISE = 1.0
"""A filter's variance relative to the score's own. Above this, more particles pay better than more data."""
MOST_BIAS = 0.06
"""In log det, before it is subtracted. What remains is of second order."""
WORK_PER_OPERATION = 6e-10


@dataclass(frozen=True)
class Filters:
    """Particle filters for one experiment."""

    experiment: Experiment
    size: int
    memory: int

    def guide(self, theta: Floats, outputs: Floats, rng: np.random.Generator) -> Floats:
        n, steps = len(self.experiment.model.states), 1 + len(outputs) * len(self.experiment.stages)
        pilot = self.smaller.run(theta, outputs, np.zeros((steps, n, n)), rng)
        return solve_guide(*self._arguments(theta, outputs), pilot.draws)

    def run(self, theta: Floats, outputs: Floats, guide: Floats, rng: np.random.Generator) -> Filtered:
        return filter_particles(
            *self._arguments(theta, outputs), guide, self.size, self.memory, new_stream(rng)
        )

    def pair(self, theta: Floats, outputs: Floats, guide: Floats, rng: np.random.Generator) -> list[Filtered]:
        return [self.run(theta, outputs, guide, rng) for _ in range(2)]

    def likelihoods(self, thetas: Floats, data: Floats, rng: np.random.Generator) -> Likelihoods:
        """With Monte Carlo noise, which is fresh at every call."""
        values, scores, matrices = [], [], []
        for theta, outputs in zip(thetas, data, strict=True):
            pair = self.pair(theta, outputs, self.guide(theta, outputs, rng), rng)
            values.append(np.mean([run.log_likelihood.sum() for run in pair]))
            scores.append(np.mean([run.scores[LONG].sum(axis=(0, 1)) for run in pair], axis=0))
            matrices.append(_product(pair, LONG))
        return Likelihoods(np.array(values), np.array(scores), np.array(matrices))

    def _arguments(self, theta: Floats, outputs: Floats) -> tuple[Functions, Floats, Floats, Floats, Floats]:
        experiment = self.experiment
        return (
            experiment.model.functions(FILTER_TOLERANCE),
            experiment.stages,
            theta,
            experiment.inputs,
            outputs,
        )

    @property
    def smaller(self) -> "Filters":
        return replace(self, size=self.size // SMALL_SHARE)

    @property
    def work(self) -> float:
        """Of one run."""
        model, stages = self.experiment.model, len(self.experiment.stages)
        n, p = len(model.states), len(model.parameters)
        move = (n * (n + 2) * p + 4 * n) * (1 if model.spec.sample_time is None else 5)
        per_sample = stages * move + (n + 4) * p * len(model.outputs)
        return WORK_PER_OPERATION * self.size * len(self.experiment.inputs) * per_sample


@dataclass(frozen=True)
class _Trial:
    """Replicates on simulated data sets: total information matrices, and the weights' health."""

    matrices: Floats
    """(data sets, 4, p, p): from the filters as they are, with a short memory, a quarter the size, and their noise."""
    inverse_sizes: Floats

    @property
    def corrected(self) -> Floats:
        full, _, small, _ = self.matrices.swapaxes(0, 1)
        return np.asarray(full + (full - small) / (SMALL_SHARE - 1))

    def fault(self, error: float) -> tuple[str, str] | None:
        """What should grow, and why."""
        full, short, _, noise = self.matrices.swapaxes(0, 1)
        mean = full.mean(axis=0)
        if self.inverse_sizes.mean() > 1 / FEWEST_EFFECTIVE:
            return "size", "the particles' weights collapse, because a measurement is so sharp"
        if np.linalg.eigvals(
            generalised_inverse(mean + noise.mean(axis=0)) @ noise.mean(axis=0)
        ).real.max() > (MOST_FILTER_NOISE / (1 + MOST_FILTER_NOISE)):
            return "size", "the particles' scores are too noisy, because the system forgets so slowly"
        if _exceeds(relative_traces(mean, full - short), 2 * error):
            return "memory", "the filter's memory is too short for this slow system"
        if _exceeds(relative_traces(mean, self.corrected - full), max(MOST_BIAS, 4 * error)):
            return "size", "the estimate still depends on the number of particles"
        return None


def information(experiment: Experiment, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    particles = settings.particles if isinstance(settings, ParticleEstimator) else 0
    return calibrate(experiment, settings.error, rng, particles)[1]


def calibrate(
    experiment: Experiment, error: float, rng: np.random.Generator, particles: int = 0
) -> tuple[Filters, Information]:
    """Filters that are large enough for this experiment, and the information that they give."""
    unit, samples = SMALL_SHARE * LANES, len(experiment.inputs)
    filters = Filters(experiment, unit * max(1, -(-particles // unit)), filter_memory(experiment, rng))
    fewest = max(FEWEST_DATA_SETS, 2000 // samples)
    trial = _trial(filters, fewest // 4, rng)
    while True:
        runs, cost = len(trial.matrices), 3 * filters.work
        fault = trial.fault(error)
        if fault and fault[0] == "memory" and filters.memory < samples:
            filters = replace(filters, memory=3 * filters.memory)
        elif fault and 2 * cost * fewest <= 2 * USUAL_WORK:
            filters = replace(filters, size=2 * filters.size)
        elif fault and trial.inverse_sizes.mean() > 1 / FEWEST_EFFECTIVE:
            raise Unreliable(f"{fault[1]}, even with {filters.size} particles")
        else:
            achieved = log_det_error(trial.corrected)
            affordable = int(work_allowed(error) / cost) - runs
            if runs >= fewest and (achieved <= error or affordable <= 0):
                break
            wanted = min(int(runs * (1.1 * (achieved / error) ** 2 - 1)) + 1, 3 * runs, affordable)
            more = _trial(filters, max(wanted, fewest - runs), rng)
            trial = _Trial(
                np.concatenate([trial.matrices, more.matrices]),
                np.r_[trial.inverse_sizes, more.inverse_sizes],
            )
            continue
        trial = _trial(filters, fewest // 4, rng)
    matrix = trial.corrected.mean(axis=0) / samples
    warnings = shortfall(achieved, error) + ((f"The estimate is unreliable: {fault[1]}.",) if fault else ())
    return filters, Information(matrix, "particle", achieved, warnings, runs * cost)


def _trial(filters: Filters, runs: int, rng: np.random.Generator) -> _Trial:
    experiment = filters.experiment
    theta, matrices, inverse_sizes = experiment.theta, [], []
    for first in range(0, runs, LANES):
        for outputs in experiment.draw_data(rng, min(LANES, runs - first)):
            guide = filters.guide(theta, outputs, rng)
            full, small = (kind.pair(theta, outputs, guide, rng) for kind in (filters, filters.smaller))
            gap = (full[0].scores[LONG] - full[1].scores[LONG]).reshape(-1, len(theta))
            matrices.append(
                [_product(full, LONG), _product(full, SHORT), _product(small, LONG), gap.T @ gap / 2]
            )
            inverse_sizes.append(full[0].inverse_sizes[experiment.measured].mean())
    return _Trial(np.array(matrices), np.array(inverse_sizes))


def _product(pair: list[Filtered], memory: int) -> Floats:
    """An estimate of Σ E[s sᵀ]: the slopes' product, and that of what they leave of the scores."""
    left, right = (
        np.stack([run.slopes[memory], run.scores[memory] - run.slopes[memory] * run.residuals[..., None]])
        for run in pair
    )
    product = np.tensordot(left, right, axes=[range(3)] * 2)
    return np.asarray(product + product.T) / 2


def _exceeds(values: Floats, tolerance: float) -> bool:
    """Whether the mean is beyond the tolerance by more than chance would explain."""
    return len(values) >= FEWEST_DATA_SETS and abs(values.mean()) > tolerance + 2 * standard_error(values)
