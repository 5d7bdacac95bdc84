"""How uncertain the parameters are, and values that this allows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
lazy from scipy.special import ndtr, ndtri

from oedflow.arrays import Floats
from oedflow.model.model import Model
from oedflow.model.variation import Variations

GUESS = 0.02
"""A parameter that states no `sd` may be off by this share of its value."""


@dataclass(frozen=True)
class Belief:
    """A normal law for the parameters, cut off at their bounds, and how far the others are mere guesses."""

    mean: Floats
    root: Floats
    """The lower Cholesky factor of the covariance. A parameter without an `sd` has a row of zeros."""
    bounds: Floats
    guesses: Floats
    """How far each parameter without an `sd` may be off. Limits always allow for that."""
    doubts: Floats
    """The sd that such a parameter has in the criterion's average: 0, unless a design for its value is fragile."""
    variations: Variations | None = None

    @classmethod
    def stated(cls, model: Model) -> Self:
        guesses = [GUESS * abs(entry.value) * (entry.sd is None) for entry in model.spec.parameters.values()]
        return cls(
            model.nominal,
            np.diag(stated_sds(model)),
            model.bounds,
            np.array(guesses),
            0 * model.nominal,
            model.variations,
        )

    @property
    def is_averaged(self) -> bool:
        """Whether the criterion is an average."""
        return bool(self.root.any() or self.doubts.any())

    @property
    def is_exact(self) -> bool:
        return not (self.root.any() or self.guesses.any() or self.variations)

    @property
    def caveat(self) -> str:
        """For the end of a message on limits that cannot be kept."""
        text = f" Limits also hold with each parameter that has no sd up to {GUESS:.0%} off; 'sd: 0' makes one exact."
        return text * bool(self.guesses.any()) + " Each run is another individual." * bool(self.variations)

    @property
    def spread_root(self) -> Floats:
        """`root`, widened for margins: three such sds cover a guess, and no value has more than five digits."""
        return self.root + np.diag(np.maximum(self.guesses / 2.5, 1e-5 * np.abs(self.mean)))

    def draws(self, count: int, rng: np.random.Generator) -> Floats:
        """For the criterion's average: a Latin hypercube of shape (count, p)."""
        return self._normal_draws(self.root + np.diag(self.doubts), count, rng)

    def limit_draws(self, count: int, rng: np.random.Generator) -> Floats:
        """Where limits must hold. Each guess is off by its full amount in half of them, since that is usually worst."""
        offsets = np.clip(rng.uniform(-2, 2, (count, len(self.mean))), -1, 1)
        typical = np.clip(self._normal_draws(self.root, count, rng) + offsets * self.guesses, *self.bounds.T)
        return self.individuals(typical, rng)

    def individuals(self, thetas: Floats, rng: np.random.Generator) -> Floats:
        """One about each row, if any parameter varies."""
        if not self.variations:
            return thetas
        return self.variations.drawn(thetas, rng.standard_normal((len(thetas), self.variations.size)))

    def _normal_draws(self, root: Floats, count: int, rng: np.random.Generator) -> Floats:
        strata = rng.permuted(np.tile(np.arange(count)[:, None], len(self.mean)), axis=0)
        draws = np.tile(self.mean, (count, 1))
        for j in np.flatnonzero(np.diag(root)):
            low, high = ndtr((self.bounds[j, :, None] - draws[:, j]) / root[j, j])
            deviates = ndtri(low + (high - low) * (strata[:, j] + 0.5) / count)
            draws += np.clip(deviates, -8, 8)[:, None] * root[:, j]
        return np.clip(draws, *self.bounds.T)


def stated_sds(model: Model) -> Floats:
    """Each parameter's `sd`, or 0 where it has none."""
    return np.array([parameter.sd or 0.0 for parameter in model.spec.parameters.values()])
