"""The information of one individual's experiment: the true one, from simulated individuals, or the first-order one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimators.forecast.additive import Responder
from oedflow.estimators.forecast.population import forecast_population
from oedflow.estimators.population.marginal import MarginalLikelihood
from oedflow.estimators.population.quadrature import USUAL, evenly_normal
from oedflow.estimators.replicates import log_det_error
from oedflow.estimators.result import Information
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import TOLERANCE, Model

INDIVIDUALS = 8192
"""Simulated by default, if they have few measurements."""
_FEW_MEASUREMENTS = 12
_FEWEST, _MOST = 128, 2**18
_REPLICATES = 8
_MOST_FAILED = 0.01


@dataclass
class PopulationEstimator:
    NAME: str
    is_linearised: bool
    IS_MONTE_CARLO: bool = False

    def applies(self, model: Model) -> bool:
        return model.variations is not None

    def information(self, setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information:
        if self.is_linearised or not setup.experiment.measured.any():
            return Information(first_order(setup.model, setup.theta[None], setup.experiment)[0], self.NAME)
        replicates = _score_variances(setup, _individuals(setup.experiment, settings.error), rng)
        return Information(replicates.mean(axis=0), self.NAME, log_det_error(replicates))

    def likelihood(self, setups: Sequence[Setup], rng: np.random.Generator) -> MarginalLikelihood:
        return MarginalLikelihood(setups, USUAL)


def first_order(model: Model, thetas: Floats, experiment: Experiment) -> Floats:
    """At each of `thetas`."""
    responder = Responder(model.individual, TOLERANCE)
    forecast = forecast_population(model, responder, thetas, experiment, experiment.inputs[..., None])
    return np.asarray(forecast.totals(np.flatnonzero(experiment.measured)[None])[0, 0])


def _individuals(experiment: Experiment, error: float) -> int:
    """A power of 2. Those with many measurements are dearer, and a rough estimate needs fewer."""
    ratio = AutoEstimator().error / error
    count = INDIVIDUALS * ratio * max(ratio, 1) * min(1, math.sqrt(_FEW_MEASUREMENTS / experiment.measured.sum()))
    return int(2 ** round(math.log2(min(max(count, _FEWEST), _MOST))))


def _score_variances(setup: Setup, count: int, rng: np.random.Generator) -> Floats:
    """Independent estimates of the information, each from evenly spread individuals and noise."""
    model, measured = setup.model, setup.experiment.measured
    assert model.variations
    size = model.variations.size
    draws = np.vstack(
        [evenly_normal(count // _REPLICATES, size + int(measured.sum()), rng) for _ in range(_REPLICATES)]
    )
    noise = np.zeros((count, *measured.shape))
    noise[:, measured] = draws[:, size:]
    data = setup.draw_individuals(draws[:, :size], rng, noise)
    values, scores, _ = MarginalLikelihood([setup], USUAL).each(np.tile(setup.theta, (count, 1)), data)
    is_sound = np.isfinite(values[:, 0] + scores[:, 0].sum(axis=1))
    if (failed := 1 - is_sound.mean()) > _MOST_FAILED:
        raise ModelFailure(
            f"The model fails for {failed:.0%} of the individuals that the variation allows. Lower it, or make it "
            "log-normal if a parameter must stay positive."
        )
    scores = np.where(is_sound[:, None], scores[:, 0], 0.0).reshape(_REPLICATES, -1, len(setup.theta))
    return np.asarray(scores.mT @ scores / is_sound.reshape(_REPLICATES, -1).sum(axis=1)[:, None, None])
