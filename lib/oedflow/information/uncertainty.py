"""How uncertain the parameters are, and values that this allows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model


@dataclass(frozen=True)
class Belief:
    """A normal law for the parameters, cut off at their bounds."""

    mean: Floats
    root: Floats
    """The lower Cholesky factor of the covariance. A parameter that is taken as known has a row of zeros."""
    bounds: Floats

    @classmethod
    def stated(cls, model: Model) -> Self:
        return cls(model.nominal, np.diag(stated_sds(model)), model.bounds)

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """A Latin hypercube of shape (count, p)."""
        from scipy.special import ndtr, ndtri

        strata = rng.permuted(np.tile(np.arange(count)[:, None], len(self.mean)), axis=0)
        draws = np.tile(self.mean, (count, 1))
        for j in np.flatnonzero(np.diag(self.root)):
            low, high = ndtr((self.bounds[j, :, None] - draws[:, j]) / self.root[j, j])
            deviates = ndtri(low + (high - low) * (strata[:, j] + 0.5) / count)
            draws += np.clip(deviates, -8, 8)[:, None] * self.root[:, j]
        return np.clip(draws, *self.bounds.T)


def stated_sds(model: Model) -> Floats:
    """Each parameter's `sd`, or 0 where it has none."""
    return np.array([parameter.sd or 0.0 for parameter in model.spec.parameters.values()])


def parameter_draws(model: Model, count: int, rng: np.random.Generator) -> Floats:
    return Belief.stated(model).draws(count, rng)
