"""A consistent estimator of the information of any model, from particle filters.

The information is the sum of E[s sᵀ] over the one-step scores s. A filter's noise would inflate that product, so
its two factors come from independent filters on the same data. What bias is left falls as 1/N with N particles: a
pair of filters a quarter the size measures it, and it is subtracted. The filters grow, or remember longer, until
their weights hold up and both the bias and the effect of a shorter memory are small.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.lanes import LANES, Functions
from oedflow.engine.random_numbers import new_stream
from oedflow.errors import OVERFLOW, ModelFailure, Unreliable
from oedflow.estimators.matrices import generalised_inverse
from oedflow.estimators.particle.filter import filter_particles
from oedflow.estimators.particle.guide import solve_guide
from oedflow.estimators.particle.measurement import LONG, SHORT, Filtered
from oedflow.estimators.particle.memory import filter_memory
from oedflow.estimators.replicates import (
    FIT_ERROR,
    USUAL_WORK,
    log_det_error,
    relative_traces,
    shortfall,
    standard_error,
    work_allowed,
)
from oedflow.estimators.result import Information, JointLikelihood, Likelihood, Likelihoods
from oedflow.estimators.settings import AutoEstimator, ParticleEstimator
from oedflow.estimators.setup import Setup
from oedflow.model.model import FILTER_TOLERANCE, Model

NAME, IS_MONTE_CARLO = "particle", True
SMALL_SHARE = 4
FEWEST_DATA_SETS = 16
FEWEST_EFFECTIVE = 40
"""The harmonic mean of the effective number of particles, below which the weights count as collapsed."""
MOST_BIAS = 0.06
"""In log det, before it is subtracted. What remains is of second order."""
OVERTIME = 5
"""A figure to be reported may take this many times its work, while its error is over twice the target."""
RUNS_PER_DATA_SET = 3
WORK_PER_OPERATION = 6e-10
_CALIBRATION_WORK = 1.5


@dataclass(frozen=True)
class Filters:
    """Particle filters for one experiment."""

    setup: Setup
    size: int
    memory: int

    def guide(self, theta: Floats, outputs: Floats, rng: np.random.Generator) -> Floats:
        n, arguments = len(self.setup.model.states), self._arguments(theta)
        pilot = self.smaller.run(theta, outputs, np.zeros((1 + len(arguments[2]), n, n)), rng)
        return solve_guide(*arguments, pilot.draws)

    def run(self, theta: Floats, outputs: Floats, guide: Floats, rng: np.random.Generator) -> Filtered:
        return filter_particles(*self._arguments(theta), outputs, guide, self.size, self.memory, new_stream(rng))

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
        return Likelihoods(values + self.setup.log_constant(data), np.array(scores), np.array(matrices))

    def _arguments(self, theta: Floats) -> tuple[Functions, Floats, Floats, Integers, Mask]:
        setup = self.setup
        schedule = setup.scheduler.at(theta) if setup.model.spec.shifts else setup.schedule
        return setup.model.functions(FILTER_TOLERANCE), theta, schedule.drive, schedule.rows, setup.experiment.measured

    @property
    def smaller(self) -> Filters:
        return replace(self, size=self.size // SMALL_SHARE)

    @property
    def work(self) -> float:
        """Of one run."""
        model, rows = self.setup.model, len(self.setup.experiment)
        n, p = len(model.states), len(model.parameters)
        move = (n * (n + 2) * p + 4 * n) * (6 if model.is_integrated else 3 if model.is_continuous else 1)
        per_row = (n + 4) * p * len(model.outputs) + model.spec.size
        return WORK_PER_OPERATION * self.size * (len(self.setup.schedule) * move + rows * per_row)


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

    @property
    def has_collapsed(self) -> bool:
        return bool(self.inverse_sizes.mean() > 1 / FEWEST_EFFECTIVE)

    @property
    def is_noisy(self) -> bool:
        """Whether the filters' variance exceeds the score's own, so that more particles pay better than more data."""
        full, _, _, noise = self.matrices.mean(axis=0)
        return bool(np.sum(generalised_inverse(full + noise) * noise) > len(full) / 4)

    def forgets_too_soon(self, error: float) -> bool:
        full, short, _, _ = self.matrices.swapaxes(0, 1)
        return _exceeds(relative_traces(full.mean(axis=0), full - short), 2 * error)

    def is_biased(self, error: float) -> bool:
        full = self.matrices[:, 0]
        return _exceeds(relative_traces(full.mean(axis=0), self.corrected - full), max(MOST_BIAS, 4 * error))

    def __add__(self, other: _Trial) -> _Trial:
        return _Trial(np.concatenate([self.matrices, other.matrices]), np.r_[self.inverse_sizes, other.inverse_sizes])


def applies(model: Model) -> bool:
    return True


def information(setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information:
    particles = settings.particles if isinstance(settings, ParticleEstimator) else 0
    return calibrate(setup, settings.error, rng, particles)[1]


def likelihood(setups: Sequence[Setup], rng: np.random.Generator) -> Likelihood:
    filters = [calibrate(setup, FIT_ERROR, rng, work=_CALIBRATION_WORK / len(setups))[0] for setup in setups]
    return JointLikelihood(setups, [partial(each.likelihoods, rng=rng) for each in filters])


def calibrate(
    setup: Setup, error: float, rng: np.random.Generator, particles: int = 0, work: float = 0.0
) -> tuple[Filters, Information]:
    """Filters that are large enough for this experiment, and the information that they give."""
    unit, samples, work = SMALL_SHARE * LANES, len(setup.experiment), work or work_allowed(error)
    filters = Filters(setup, unit * max(1, -(-particles // unit)), filter_memory(setup, rng))
    fewest = max(FEWEST_DATA_SETS, 1000 // samples)
    trial = _trial(filters, fewest // 4, rng)
    while True:
        runs, cost, achieved = len(trial.matrices), RUNS_PER_DATA_SET * filters.work, log_det_error(trial.corrected)
        if better := _improved(filters, trial, error, work / cost / fewest, USUAL_WORK / cost / fewest):
            filters, trial = better, _trial(better, fewest // 4, rng)
            continue
        overtime = OVERTIME if work >= USUAL_WORK and achieved > 2 * error else 1
        wanted = min(int(runs * (1.1 * (achieved / error) ** 2 - 1)) + 1, 3 * runs, int(overtime * work / cost) - runs)
        if runs >= fewest and (achieved <= error or wanted <= 0):
            break
        trial += _trial(filters, max(wanted, fewest - runs), rng)
    warnings = shortfall(achieved, error)
    if trial.is_biased(error):
        warnings += (f"The estimate is unreliable: it still depends on the number of particles, at {filters.size}.",)
    return filters, Information(trial.corrected.mean(axis=0), NAME, achieved, warnings, runs * cost)


def _improved(filters: Filters, trial: _Trial, error: float, trials: float, most_trials: float) -> Filters | None:
    """Filters that mend what the trial shows, if any.

    The work asked for pays for this many `trials` of the least length, and the most work allowed for `most_trials`.
    """
    if (trial.has_collapsed or trial.is_biased(error)) and most_trials >= 1:
        return replace(filters, size=2 * filters.size)
    if trial.has_collapsed:
        raise Unreliable(
            f"the particles' weights collapse, because a measurement is so sharp, even with {filters.size} particles"
        )
    if trial.forgets_too_soon(error) and filters.memory < len(filters.setup.experiment):
        return replace(filters, memory=3 * filters.memory)
    return replace(filters, size=2 * filters.size) if trials >= 4 and trial.is_noisy else None


def _trial(filters: Filters, runs: int, rng: np.random.Generator) -> _Trial:
    setup = filters.setup
    theta, matrices, inverse_sizes = setup.theta, [], []
    for first in range(0, runs, LANES):
        for outputs in setup.draw_data(rng, min(LANES, runs - first)):
            guide = filters.guide(theta, outputs, rng)
            full, small = (kind.pair(theta, outputs, guide, rng) for kind in (filters, filters.smaller))
            gap = (full[0].scores[LONG] - full[1].scores[LONG]).reshape(-1, len(theta))
            matrices.append([_product(full, LONG), _product(full, SHORT), _product(small, LONG), gap.T @ gap / 2])
            inverse_sizes.append(full[0].inverse_sizes[setup.experiment.measured].mean())
    if not np.isfinite(matrices).all():
        raise ModelFailure(OVERFLOW)
    return _Trial(np.array(matrices), np.array(inverse_sizes))


@np.errstate(over="ignore", invalid="ignore")
def _product(pair: list[Filtered], memory: int) -> Floats:
    """An estimate of Σ E[s sᵀ]: the product of the scores' coefficients, and that of the rest."""

    def parts(run: Filtered) -> Floats:
        rest = run.scores[memory] - (run.coefficients[memory] * run.polynomials[..., None]).sum(axis=0)
        return np.concatenate([run.coefficients[memory], rest[None]])

    left, right = map(parts, pair)
    product = np.tensordot(left, right, axes=([0, 1, 2], [0, 1, 2]))
    return np.asarray(product + product.T) / 2


def _exceeds(values: Floats, tolerance: float) -> bool:
    """Whether the mean is beyond the tolerance by more than chance would explain."""
    return len(values) >= FEWEST_DATA_SETS and bool(abs(values.mean()) > tolerance + 2 * standard_error(values))
