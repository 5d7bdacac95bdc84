"""What the sequence search maximises: the criterion of the linearised information, less a penalty on limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.extended.linearised import NO_LIMITS, TOLERANCE, LinearisedFilter
from oedflow.estimators.extended.linearised_kernel import Watch
from oedflow.experiment.space import InputSpace
from oedflow.goals.criteria import Criterion
from oedflow.model.model import Model

SHORTLIST = 5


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
    watch: Watch | None = None
    penalty: float = 0.0
    """On the sum of squared excesses over the watched limits."""
    tolerance: float = TOLERANCE
    divergence: Floats | None = None
    """The weights by which `LinearisedFilter` discounts samples where runs have diverged."""

    @cached_property
    def information_filter(self) -> LinearisedFilter:
        """Without noise or an average, the run that gives the information also watches the limits."""
        is_nominal = len(self.thetas) == 1 and self.model.is_deterministic
        watch = self.watch if self.watch and is_nominal else NO_LIMITS
        return LinearisedFilter(
            self.model,
            self.thetas,
            self.space.template,
            watch=watch,
            tolerance=self.tolerance,
            divergence=self.divergence,
        )

    @cached_property
    def limit_filter(self) -> LinearisedFilter | None:
        if self.watch is None or self.information_filter.watch is self.watch:
            return None
        return LinearisedFilter(
            self.model, self.model.nominal[None], self.space.template, informs=False, watch=self.watch
        )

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

    @np.errstate(over="ignore")
    def strain(self, batch: Floats) -> Floats:
        """The penalty that each candidate incurs, which is infinite if the model fails on it."""
        if self.watch is None:
            return np.zeros(batch.shape[2])
        return self._penalty_on((self.limit_filter or self.information_filter).run(batch)[1][0])

    def _penalty_on(self, excess: Floats) -> Floats:
        return np.multiply(self.penalty, excess, out=np.full_like(excess, np.inf), where=np.isfinite(excess))

    @np.errstate(over="ignore")
    def scores(self, batch: Floats) -> Floats:
        """-inf for a candidate on which the model fails."""
        information, excess = self.information_filter.run(batch)
        strain = self.strain(batch) if self.limit_filter else self._penalty_on(excess[0])
        return self.values(information + self.base[:, None]).mean(axis=0) - strain

    def score(self, sequence: Floats) -> float:
        return float(self.scores(sequence[..., None])[0])

    def leading_scores(self, batch: Floats, turn: int) -> Floats:
        """`scores`, or with uncertain parameters those of a shortlist and -inf for the rest, which is far quicker.

        One of `thetas`, another at each `turn`, draws up the shortlist.
        """
        if len(self.thetas) == 1:
            return self.scores(batch)
        k, strain = turn % len(self.thetas), self.strain(batch)
        rough = self.criteria[k].value(self.information_filter.singly[k].run(batch)[0][0] + self.base[k]) - strain
        shortlist, scores = np.argsort(-rough, kind="stable")[:SHORTLIST], np.full(len(rough), -np.inf)
        scores[shortlist] = self.values(self.information(batch[..., shortlist])).mean(axis=0) - strain[shortlist]
        return scores

    def work(self, sequence: Floats) -> float:
        """Of `leading_scores` on a full batch of sequences like this one."""
        one = sequence[..., None]
        work = self.information_filter.singly[0].work(one) + (self.limit_filter.work(one) if self.limit_filter else 0)
        return work + (self.information_filter.work(np.repeat(one, SHORTLIST, axis=2)) if len(self.thetas) > 1 else 0)

    def with_information(self, information: Floats) -> Self:
        return replace(self, base=self.base + information)

    @cached_property
    def unlimited(self) -> Self:
        return replace(self, watch=None, penalty=0.0)

    def shortened(self, samples: int) -> Self:
        share = samples / self.space.samples
        return replace(self, space=self.space.shortened(samples), base=self.base * share, penalty=self.penalty / share)
