"""With variation between individuals, the first-order information is a function of sums over the measurements."""

from dataclasses import dataclass, replace

from oedflow.arrays import Floats, Integers
from oedflow.estimators.forecast.additive import Additive, Responder, of_roots
from oedflow.estimators.independent import information_roots
from oedflow.estimators.population.first_order import FirstOrder
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import Model


@dataclass(frozen=True)
class PopulationForecast:
    """A `Forecast`, for one individual."""

    features: Additive
    law: FirstOrder

    def totals(self, picks: Integers) -> Floats:
        return self.law.information(self.features.totals(picks))

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        so_far = self.features.totals(picks[None])
        return self.law.information(so_far + self.features.gains(picks, options, repeats)) - self.law.information(
            so_far
        )

    def first(self) -> PopulationForecast:
        return replace(self, features=self.features.first())


def forecast_population(
    model: Model, responder: Responder, thetas: Floats, experiment: Experiment, batch: Floats
) -> PopulationForecast:
    """The `responder` is that of the model's individual."""
    assert model.variations
    law, response = FirstOrder(model, thetas), responder(thetas[:, model.variations.own], experiment, batch)
    features = law.quantified(law.features(information_roots(response)), response)
    return PopulationForecast(of_roots(features, len(thetas), len(model.outputs)), law)
