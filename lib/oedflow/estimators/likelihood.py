"""The likelihood of a dynamic model's parameters, given one or more experiments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.errors import Unreliable
from oedflow.estimators import kalman
from oedflow.estimators.choice import methods_for
from oedflow.estimators.extended import prediction
from oedflow.estimators.grid import grid
from oedflow.estimators.particle import particle
from oedflow.estimators.result import Likelihoods
from oedflow.estimators.settings import AutoEstimator, Estimator
from oedflow.estimators.setup import Experiment

_CALIBRATION_WORK = 1.5
_ROUGH = AutoEstimator(error=0.05)

Filter = Callable[[Floats, Floats], Likelihoods]
"""From parameters (rows, p) and as many data sets (rows, samples, outputs)."""


@dataclass(frozen=True)
class Likelihood:
    """Independent experiments, each with the same number of alternative data sets."""

    method: str
    filters: list[Filter]
    data: list[Floats]

    @property
    def is_noisy(self) -> bool:
        return self.method == "particle"

    def __call__(self, thetas: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
        """Row k of `thetas` meets data set `which[k]`, or the only one."""
        parts = [run(thetas, sets[which % len(sets)]) for run, sets in zip(self.filters, self.data, strict=True)]
        values, scores, information = zip(
            *((part.values, part.scores, part.information) for part in parts), strict=True
        )
        return np.sum(values, axis=0), np.sum(scores, axis=0), np.sum(information, axis=0)


def true_likelihood(
    experiments: list[Experiment], data: list[Floats], settings: Estimator, rng: np.random.Generator
) -> Likelihood:
    """By the first method that is reliable at the experiments' own parameters."""
    *preferred, last = methods_for(experiments[0].model, settings)
    for method in preferred:
        try:
            return Likelihood(method, [_filter(method, experiment, rng) for experiment in experiments], data)
        except Unreliable:
            continue
    return Likelihood(last, [_filter(last, experiment, rng) for experiment in experiments], data)


def approximate_likelihood(experiments: list[Experiment], data: list[Floats]) -> Likelihood:
    """The extended Kalman filter's."""
    filters: list[Filter] = [partial(prediction.likelihoods, run) for run in experiments]
    return Likelihood("extended Kalman", filters, data)


def _filter(method: str, experiment: Experiment, rng: np.random.Generator) -> Filter:
    if method == "sensitivities" or (method == "kalman" and experiment.model.is_deterministic):
        return partial(prediction.likelihoods, experiment)
    if method == "kalman":
        return partial(kalman.likelihoods, experiment)
    if method == "grid":
        return partial(grid.likelihoods, experiment, grid.checked_spacing(experiment, _ROUGH.error, rng)[0])
    return partial(particle.calibrate(experiment, _ROUGH.error, rng, work=_CALIBRATION_WORK)[0].likelihoods, rng=rng)
