"""What the sequence search maximises: the criterion of the linearised information, less a penalty on limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.extended.linearised import TOLERANCE, LinearisedFilter
from oedflow.estimators.extended.linearised_kernel import Watch
from oedflow.experiment.space import InputSpace
from oedflow.goals.criteria import Criterion
from oedflow.model.model import Model

SHORTLIST = 5
LEADING_SCENARIOS = 2


class ScenarioPool(NamedTuple):
    """What scenarios are taken from, as the input changes."""

    draws: Floats
    suspects: Integers
    """The draws that have been among the worst."""
    set_aside: int
    refuge: Floats
    """The safest constant values of the inputs."""
    refuge_excess: Floats
    """Shape (signals, sides): the nominal run's, once it has settled there."""


class Restraint(NamedTuple):
    """Limits on the runs at some parameter vectors, with a penalty on their strain."""

    thetas: Floats
    """The most binding first."""
    watch: Watch
    penalty: float
    pool: ScenarioPool | None = None


@dataclass(frozen=True)
class Objective:
    """Its methods take batches of shape (samples, inputs, candidates)."""

    model: Model
    space: InputSpace
    thetas: Floats
    """The parameter values over which the criterion is averaged."""
    criteria: list[Criterion]
    """One for each of `thetas`."""
    base: Floats
    """For each of `thetas`, the total information that there is whatever the input."""
    limits: Restraint | None = None
    """The stated ones."""
    edges: Restraint | None = None
    """Those past which the model fails, or its runs diverge."""
    tolerance: float = TOLERANCE
    divergence: Floats | None = None
    """The weights by which `LinearisedFilter` discounts samples where runs have diverged."""

    @cached_property
    def information_filter(self) -> LinearisedFilter:
        template = self.space.template
        return LinearisedFilter(self.model, self.thetas, template, tolerance=self.tolerance, divergence=self.divergence)

    @cached_property
    def restraints(self) -> list[tuple[LinearisedFilter, float]]:
        """Each with its penalty."""
        return [(self.watcher(each.thetas, each.watch), each.penalty) for each in (self.limits, self.edges) if each]

    def watcher(self, thetas: Floats, watch: Watch) -> LinearisedFilter:
        return LinearisedFilter(self.model, thetas, self.space.template, False, watch, self.tolerance)

    @property
    def criterion(self) -> Criterion:
        """With targets for each of `thetas`."""
        return replace(self.criteria[0], targets=np.array([criterion.targets for criterion in self.criteria]))

    def information(self, batch: Floats) -> Floats:
        """In total with the base, with shape (`thetas`, candidates, p, p)."""
        return self.information_filter.run(batch)[0] + self.base[:, None]

    def values(self, information: Floats) -> Floats:
        """The criterion, with shape (`thetas`, candidates)."""
        if self.criteria[0] is self.criteria[-1]:
            return self.criteria[0].value(information)
        return np.array([criterion.value(total) for criterion, total in zip(self.criteria, information, strict=True)])

    @cached_property
    def leading_restraints(self) -> list[tuple[LinearisedFilter, float]]:
        return [(replace(run, thetas=run.thetas[:LEADING_SCENARIOS]), penalty) for run, penalty in self.restraints]

    def strain(self, batch: Floats) -> Floats:
        """The penalty that each candidate incurs, which is infinite if the model fails on it."""
        return _strain(self.restraints, batch)

    def scores(self, batch: Floats) -> Floats:
        """-inf for a candidate on which the model fails."""
        return self.values(self.information(batch)).mean(axis=0) - self.strain(batch)

    def score(self, sequence: Floats) -> float:
        return float(self.scores(sequence[..., None])[0])

    def leading_scores(self, batch: Floats, turn: int, size: int | None = None) -> Floats:
        """`scores`, or with many draws or scenarios those of a shortlist and -inf for the rest, which is far quicker.

        The leading scenarios and one of `thetas`, another at each `turn`, draw up the shortlist.
        """
        if not self._has_shortlist:
            return self.scores(batch)
        k = turn % len(self.thetas)
        rough = self.criteria[k].value(self.information_filter.singly[k].run(batch).information[0] + self.base[k])
        shortlist = np.argsort(_strain(self.leading_restraints, batch) - rough, kind="stable")[: size or SHORTLIST]
        scores = np.full(len(rough), -np.inf)
        scores[shortlist] = self.scores(batch[..., shortlist])
        return scores

    @property
    def _has_shortlist(self) -> bool:
        return len(self.thetas) > 1 or any(len(run.thetas) > LEADING_SCENARIOS for run, _ in self.restraints)

    def work(self, sequence: Floats) -> float:
        """Of `leading_scores` on a full batch of sequences like this one."""
        one, few = sequence[..., None], np.repeat(sequence[..., None], SHORTLIST, axis=2)
        work = self.information_filter.singly[0].work(one)
        work += sum(len(run.thetas) * run.work(one) for run, _ in self.leading_restraints)
        runs = [self.information_filter, *(run for run, _ in self.restraints)]
        return work + sum(run.work(few) for run in runs if self._has_shortlist)

    def with_information(self, information: Floats) -> Self:
        return replace(self, base=self.base + information)

    @cached_property
    def unlimited(self) -> Self:
        return replace(self, limits=None, edges=None)

    def shortened(self, samples: int) -> Self:
        share = samples / self.space.samples
        limits, edges = (each and each._replace(penalty=each.penalty / share) for each in (self.limits, self.edges))
        return replace(self, space=self.space.shortened(samples), base=self.base * share, limits=limits, edges=edges)

    def with_draws(self, count: int) -> Self:
        """With only the first so many of `thetas`."""
        return replace(self, thetas=self.thetas[:count], criteria=self.criteria[:count], base=self.base[:count])

    @property
    def penalty(self) -> float:
        """On the stated limits' mean strain in a sample."""
        return self.limits.penalty * self.space.samples if self.limits else 0.0

    def with_penalty(self, penalty: float) -> Self:
        return replace(self, limits=self.limits._replace(penalty=penalty / self.space.samples)) if self.limits else self


@np.errstate(over="ignore")
def _strain(restraints: list[tuple[LinearisedFilter, float]], batch: Floats) -> Floats:
    total = sum((penalty * run.run(batch).strain.sum(axis=0) for run, penalty in restraints), np.zeros(batch.shape[2]))
    return np.where(np.isfinite(total), total, np.inf)
