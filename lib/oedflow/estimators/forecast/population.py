"""With variation between individuals, the first-order information is a function of sums over the measurements."""

from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.forecast.additive import Additive, Responder, of_roots
from oedflow.estimators.independent import information_roots
from oedflow.estimators.population.first_order import FirstOrder
from oedflow.estimators.population.quadrature import mirrored_points
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import Model

_CENSORED_INDIVIDUALS = 16
"""With a limit of quantification, the information is averaged over so many, who lose different measurements."""


@dataclass(frozen=True)
class PopulationForecast:
    """A `Forecast`, for one individual."""

    features: Additive
    """Its draws are those of each of the `individuals` in turn."""
    law: FirstOrder
    individuals: int

    def totals(self, picks: Integers) -> Floats:
        return self._information(self.features.totals(picks))

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        so_far = self.features.totals(picks[None])
        return self._information(so_far + self.features.gains(picks, options, repeats)) - self._information(so_far)

    def first(self) -> PopulationForecast:
        return replace(self, features=self.features.first())

    def _information(self, sums: Floats) -> Floats:
        each = self.law.information(sums.reshape(*sums.shape[:2], self.individuals, -1, *sums.shape[3:]))
        return np.asarray(each.mean(axis=2))


def forecast_population(
    model: Model, responder: Responder, thetas: Floats, experiment: Experiment, batch: Floats
) -> PopulationForecast:
    """The `responder` is that of the model's individual."""
    variations = model.variations
    assert variations
    law, response = FirstOrder(model, thetas), responder(thetas[:, variations.own], experiment, batch)
    features = law.features(information_roots(response))[None]
    if np.isfinite(variations.floors).any():
        deviates = mirrored_points(_CENSORED_INDIVIDUALS, variations.size)
        effects = np.matvec(variations.root(thetas)[0], deviates[:, None]) * law.scales
        features = law.quantified(features[0], response, effects.repeat(batch.shape[2], axis=1))
    additive = of_roots(np.concatenate(features), len(features) * len(thetas), len(model.outputs))
    return PopulationForecast(additive, law, len(features))
