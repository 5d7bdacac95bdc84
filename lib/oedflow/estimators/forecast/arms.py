"""The arms of a study take the same chosen samples, so together they are like one experiment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.forecast.additive import Additive, Forecast


class ArmForecast(NamedTuple):
    forecast: Forecast
    share: float
    """Of the experiments."""
    picks: Integers
    """Its own, beside the common ones."""


@dataclass(frozen=True)
class Arms:
    """A `Forecast` for the average experiment."""

    arms: Sequence[ArmForecast]
    places: Integers
    """Where the arms' forecasts, which have more rows, have each common pick."""
    is_own: Mask
    """The parameters that each experiment has for itself."""

    def totals(self, picks: Integers) -> Floats:
        return self._averaged([arm.forecast.totals(self._of(arm, picks)) for arm in self.arms])

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        own = [self._of(arm, picks[None]) for arm in self.arms]
        totals = [arm.forecast.totals(each) for arm, each in zip(self.arms, own, strict=True)]
        more = [
            total + arm.forecast.gains(each[0], self.places[options], repeats)
            for arm, each, total in zip(self.arms, own, totals, strict=True)
        ]
        return self._averaged(more) - self._averaged(totals)

    def ratings(self, gradient: Floats) -> Floats:
        """As `Additive.ratings`, if the arms' measurements add up."""
        return np.asarray(sum(share * own.ratings(gradient)[:, self.places] for own, share in self._additive()))

    def own_totals(self, picks: Integers) -> Floats:
        return np.asarray(sum(share * own.own_totals(self.places[picks]) for own, share in self._additive()))

    def first(self) -> Arms:
        return replace(self, arms=[arm._replace(forecast=arm.forecast.first()) for arm in self.arms])

    def _additive(self) -> Iterator[tuple[Additive, float]]:
        for arm in self.arms:
            assert isinstance(arm.forecast, Additive)
            yield arm.forecast, arm.share

    def _of(self, arm: ArmForecast, picks: Integers) -> Integers:
        return np.hstack([self.places[picks], np.tile(arm.picks, (len(picks), 1))])

    def _averaged(self, parts: Sequence[Floats]) -> Floats:
        pairs = zip(self.arms, parts, strict=True)
        return np.asarray(sum(arm.share * shared_part(part, self.is_own) for arm, part in pairs))
