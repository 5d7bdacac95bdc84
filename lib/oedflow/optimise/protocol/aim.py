"""What the search over protocols maximises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.errors import UserError
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.forecast.additive import Forecast, Responder, SameRun
from oedflow.estimators.forecast.arms import ArmForecast, Arms
from oedflow.estimators.forecast.correlated import Correlated, FilteredMeans
from oedflow.estimators.forecast.population import forecast_population
from oedflow.estimators.matrices import square_root
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.protocols import Protocol, ProtocolSpace, Samples
from oedflow.goals.criteria import Criterion
from oedflow.optimise.convex.atoms import Mixture
from oedflow.optimise.sequence.problem import SequenceProblem

NUMBERS_AT_ONCE = 4_000_000
_FEW_DRAWS = 4
_REMEMBERED = 100
MAX_CORRELATED = 100
"""Measurements in an experiment whose times are chosen, if their errors are correlated."""
MAX_JOINT = 600
"""The rows times the outputs whose joint law is held."""


@dataclass(frozen=True)
class Aim:
    """A criterion, averaged over draws, of a base plus the experiments' information. Those are (..., draws, p, p)."""

    space: ProtocolSpace
    draws: Floats
    forecaster: Callable[[Floats, Experiment, Floats], Forecast]
    """From the draws, the rows, and a batch of their inputs."""
    criteria: Sequence[Criterion]
    base: Floats
    is_own: Mask
    """The parameters that each of several experiments has for itself."""
    is_correlated: bool = False
    _runs: dict[bytes, SameRun] = field(default_factory=dict)
    _known: dict[tuple[bytes, ...], Floats] = field(default_factory=dict)

    @classmethod
    def of(cls, problem: SequenceProblem, space: ProtocolSpace, thetas: Floats) -> Self:
        model, known = problem.model, problem.objective(thetas, precise=True)
        is_correlated = model.has_correlated_errors
        forecaster: Callable[[Floats, Experiment, Floats], Forecast] = Responder(model).forecast
        if model.variations:
            forecaster = partial(forecast_population, model, Responder(model.individual))
        elif is_correlated:
            forecaster = partial(_correlated_forecast(problem, space), model)
        base, is_own = known.base + problem.previous_nonlinear_information, model.is_per_experiment
        if space.experiments > 1 and problem.criterion.targets[is_own].any():
            raise UserError(
                f"cases.{problem.name}.criterion: it rests on a parameter that each experiment has for itself, so "
                "they cannot be designed together. Design one experiment, or change the criterion."
            )
        return cls(space, thetas, forecaster, known.criteria, base, is_own & (space.experiments > 1), is_correlated)

    @property
    def adds_up(self) -> bool:
        return not (self.is_correlated or self.is_own.any())

    @cached_property
    def criterion(self) -> Criterion:
        return replace(self.criteria[0], targets=np.array([each.targets for each in self.criteria]))

    @cached_property
    def rough(self) -> Self:
        return self.with_draws(_FEW_DRAWS)

    def with_draws(self, count: int) -> Self:
        """With only the first so many."""
        return replace(self, draws=self.draws[:count], criteria=self.criteria[:count], base=self.base[:count])

    def forecast(self, rows: Floats, settings: Floats) -> Forecast:
        """For a batch of settings."""
        if self.space.arms:
            return self._forecast_of_arms(rows, settings)
        if self.is_correlated or self.space.controls.has_choice:
            return self._fresh_forecast(rows, settings)
        known = self._runs.setdefault(self.draws.tobytes(), SameRun(len(self.space.spec.outputs)))
        if len(new := known.lacking(rows)):
            known.add(own := self.space.rows(new), self._fresh_forecast(own, settings[:1]))
        return known.forecast(rows, len(settings))

    def _forecast_of_arms(self, rows: Floats, settings: Floats) -> Arms:
        space, outputs = self.space, np.arange(len(self.space.spec.outputs))
        every = space.rows(rows, *(each.times for each in space.arms))

        def picks(times: Floats) -> Integers:
            return (every.searchsorted(times)[:, None] * len(outputs) + outputs).ravel()

        arms = [
            ArmForecast(self._fresh_forecast(every, own), size / space.experiments, picks(arm.times))
            for arm, own, size in zip(space.arms, space.in_arms(settings), space.sizes, strict=True)
            if size
        ]
        return Arms(arms, picks(rows), self.is_own)

    def _fresh_forecast(self, rows: Floats, settings: Floats) -> Forecast:
        batch = self.space.controls.inputs(rows, settings)
        measured = np.ones((len(rows), len(self.space.spec.outputs)), bool)
        return self.forecaster(self.draws, Experiment(rows, batch[..., 0], measured, self.space.start, 0.0), batch)

    def most_at_once(self, rows: Floats) -> int:
        """How many settings one forecast should take."""
        picks, p = len(rows) * len(self.space.spec.outputs), self.base.shape[1]
        return max(1, NUMBERS_AT_ONCE // (len(self.draws) * picks * (1 + p) * (p + self.is_correlated * picks)))

    def shared(self, information: Floats) -> Floats:
        return shared_part(information, self.is_own)

    def informations(self, settings: Floats, samples: Samples) -> Floats:
        """Of one experiment, for each of a batch of settings."""
        rows = self.space.rows(samples.times)
        picks, size = self.space.picks(rows, samples), self.most_at_once(rows)
        parts = [self.forecast(rows, settings[k : k + size]).totals(picks)[0] for k in range(0, len(settings), size)]
        return self.shared(np.concatenate(parts))

    def information(self, protocol: Protocol) -> Floats:
        """Of one of its experiments."""
        sizes = self.space.sizes if self.space.arms else np.empty(0)
        key = tuple(each.tobytes() for each in (self.draws, sizes, protocol.settings, *protocol.samples))
        if key not in self._known:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            self._known[key] = self.informations(protocol.settings[None], protocol.samples)[0]
        return self._known[key]

    def total(self, design: Sequence[Protocol]) -> Floats:
        """With the base."""
        return sum((each.copies * self.information(each) for each in design), self.base)

    def value(self, total: Floats) -> Floats:
        return self.criterion.value(total).mean(axis=-1)

    def mixture(self, total: Floats) -> Mixture:
        """In the coordinates that whiten this information."""
        return Mixture(self.criteria, square_root(total - self.base)[..., None], self.base)


def _correlated_forecast(problem: SequenceProblem, space: ProtocolSpace) -> Callable[..., Forecast]:
    rows = space.rows(*(each.windows.ravel() for each in space.series), *(each.times for each in space.arms))
    size = len(rows) * len(space.spec.outputs)
    if not space.series:
        return Correlated.of if max(size, space.measurements) <= MAX_CORRELATED else FilteredMeans
    if space.measurements > MAX_CORRELATED or size > MAX_JOINT:
        raise UserError(
            f"cases.{problem.name}.times: where errors are correlated, times are chosen for up to {MAX_CORRELATED} "
            f"measurements, and the ticks and the inputs' changes, times the outputs, may number {MAX_JOINT}. "
            f"These are {space.measurements:,} and {size:,}. Lower the count, lengthen 'every', or list the times."
        )
    return Correlated.of
