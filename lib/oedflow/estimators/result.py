"""What every estimator offers, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.model.model import Model


@dataclass(frozen=True)
class Information:
    """The Fisher matrix of a whole experiment, with the Monte Carlo error of its log determinant (0 if exact)."""

    matrix: Floats
    method: str
    log_det_se: float = 0.0
    warnings: tuple[str, ...] = ()
    work: float = 0.002
    """What it cost, as `oedflow.estimators.replicates` counts it."""


class Likelihoods(NamedTuple):
    """For each of several parameter vectors: the log likelihood, its gradient, and the information in the data."""

    values: Floats
    scores: Floats
    information: Floats


Likelihood = Callable[[Floats, Floats], Likelihoods]
"""From parameters (sets, groups, p) and data (sets or 1, rows, outputs), with the experiments' rows one after another.

There is one group for all the experiments, or one for each. The scores and the information have that axis too.
"""


class Estimator(Protocol):
    """A module with these members. Where it finds that it cannot serve, it raises Unreliable."""

    NAME: str
    IS_MONTE_CARLO: bool
    """Whether its likelihood has noise."""

    def applies(self, model: Model) -> bool: ...

    def information(self, setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information: ...

    def likelihood(self, setups: Sequence[Setup], rng: np.random.Generator) -> Likelihood: ...


@dataclass(frozen=True)
class JointLikelihood:
    """Of independent experiments. Each filter takes parameters (sets, p) and as many data sets of its own rows."""

    setups: Sequence[Setup]
    filters: Sequence[Callable[[Floats, Floats], Likelihoods]]
    is_apart: bool = False

    def __call__(self, thetas: Floats, data: Floats) -> Likelihoods:
        (sets, groups, _), ends = thetas.shape, np.cumsum([len(setup.experiment) for setup in self.setups])
        records = np.split(np.broadcast_to(data, (sets, *data.shape[1:])), ends[:-1], axis=1)
        pairs = enumerate(zip(self.filters, records, strict=True))
        parts = [run(thetas[:, k % groups], record) for k, (run, record) in pairs]
        values, *others = (np.stack(each, axis=1) for each in zip(*parts, strict=True))
        others = [each if groups > 1 else each.sum(axis=1, keepdims=True) for each in others]
        return Likelihoods(values if self.is_apart else values.sum(axis=1), *others)

    def apart(self) -> JointLikelihood:
        """With a value for each experiment."""
        return replace(self, is_apart=True)
