"""Algorithm 3 of Valenzuela et al.: Gaussian process optimisation of a noisy score over a family of inputs.

Each iteration scores one realisation, updates a Gaussian process model of the score, and moves to the point
of greatest expected improvement. That point is sought in a population of candidates which lives through the
whole search: in each iteration the best have offspring at many distances, and these replace the worst.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import ndtr

from oedflow.arrays import Floats, Integers
from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.family import Family
from oedflow.optimise.gpo.posterior import SurrogatePosterior
from oedflow.optimise.gpo.prior import SurrogatePrior
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.gpo.surrogate import Surrogate
from oedflow.progress import progress
from oedflow.results import SearchRecord

_EXPLORERS = 256
"""Candidates that stay where they were first drawn, so that no region is forgotten."""
_CLIMBERS = 96
_PARENTS = 4
_OFFSPRING = 16
_NEWCOMERS = 4
_FINAL_GENERATIONS = 50

Score = Callable[[Floats, np.random.Generator], float]


class Space(Protocol):
    def project(self, points: Floats) -> Floats: ...

    def random_points(self, count: int, rng: np.random.Generator) -> Floats: ...


class SurrogateOptimum(NamedTuple):
    point: Floats
    """The maximiser of the posterior mean."""
    prior: SurrogatePrior
    scores: Floats
    """ĥ_k for each iteration."""
    peaks: Floats
    """μ_max after each iteration; NaN until the random starts are done."""


@dataclass(frozen=True)
class FamilyDesign:
    inputs: Floats
    """A fresh realisation of the optimum. `family.draw(optimum.point, rng)` gives more."""
    family: Family
    optimum: SurrogateOptimum

    def record(self) -> SearchRecord:
        point, prior, scores, peaks = self.optimum
        return SearchRecord(
            "gpo",
            None,
            self.family.describe(point),
            prior.smoothness,
            prior.noise_variance**0.5,
            scores.round(4).tolist(),
            peaks.round(4).tolist(),
        )


def search_family(
    settings: GpoSearch, inputs: Mapping[str, InputSpec], samples: int, score: Score, rng: np.random.Generator
) -> FamilyDesign:
    """Maximise the mean of `score(realisation, rng)`, which may be -inf, over the family on these inputs."""
    family = Family(settings.family, settings.order, inputs, samples)
    optimum = maximise(lambda point, rng: score(family.draw(point, rng), rng), family, settings, rng)
    return FamilyDesign(family.draw(optimum.point, rng), family, optimum)


def maximise(score: Score, space: Space, settings: GpoSearch, rng: np.random.Generator) -> SurrogateOptimum:
    """Algorithm 3. The comments give its line numbers."""
    surrogate = Surrogate(space.random_points(_EXPLORERS + _CLIMBERS, rng))
    scores, peaks = np.full((2, settings.iterations), np.nan)
    point = space.random_points(1, rng)[0]  # 1
    for k in progress(range(settings.iterations), "GPO"):  # 2
        scores[k] = score(point, rng)  # 3
        surrogate.observe(point, float(scores[k]))
        if k + 1 < settings.random_starts or not np.isfinite(scores).any():
            point = space.random_points(1, rng)[0]
            continue
        posterior = surrogate.posterior  # 4
        peaks[k] = posterior.peak()[1]  # 5
        promising = _most_promising(posterior, peaks[k] + settings.xi, space, rng)
        point = space.project(promising + rng.uniform(-settings.jitter, settings.jitter, len(point)))  # 6
    return SurrogateOptimum(
        _highest_mean(surrogate.posterior, space, rng), surrogate.posterior.prior, scores, peaks
    )  # 8


def expected_improvement(mean: Floats, sd: Floats, threshold: float) -> Floats:
    """(17), whose second term the paper prints with the wrong sign."""
    z = (mean - threshold) / sd
    return sd * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))


def _most_promising(posterior: SurrogatePosterior, threshold: float, space: Space, rng: np.random.Generator) -> Floats:
    def ranking() -> Integers:
        sd = np.sqrt(np.maximum(posterior.variance, 1e-15 * posterior.prior.variance))
        # Where the improvement underflows to zero, Z still orders the candidates.
        keys = (posterior.mean - threshold) / sd, expected_improvement(posterior.mean, sd, threshold)
        return np.lexsort(keys)

    _breed(posterior, ranking(), space, rng)
    return posterior.watched[ranking()[-1]]


def _highest_mean(posterior: SurrogatePosterior, space: Space, rng: np.random.Generator) -> Floats:
    posterior.watch(np.zeros(1, int), posterior.peak()[0][None])
    for _ in range(_FINAL_GENERATIONS):
        _breed(posterior, posterior.mean.argsort(), space, rng)
    return space.project(posterior.watched[posterior.mean.argmax()])


def _breed(posterior: SurrogatePosterior, worst_first: Integers, space: Space, rng: np.random.Generator) -> None:
    parents = posterior.watched[rng.choice(worst_first[-_PARENTS:], _OFFSPRING)]
    newcomers = space.random_points(_OFFSPRING, rng)
    # Half step in any direction, and half along the line to a random point, which keeps mixtures sparse.
    directions = newcomers - parents
    directions[::2] = rng.standard_normal(directions[::2].shape) / np.sqrt(parents.shape[1])
    distances = rng.choice([-1, 1], (_OFFSPRING, 1)) * 10 ** rng.uniform(-2.5, 0, (_OFFSPRING, 1))
    born = np.vstack([space.project(parents + distances * directions), newcomers[:_NEWCOMERS]])
    posterior.watch(worst_first[worst_first >= _EXPLORERS][: len(born)], born)
