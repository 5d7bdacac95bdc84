"""A design as a concave function of the weights on its atoms: any pieces of information that add up."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.region import Region
from oedflow.goals.criteria import Criterion

RIDGE = 1e-10
"""This share of an even design's information keeps the singular optima of c and Ds within reach."""


class Mixture:
    """A criterion, averaged over parameter draws, of what was known before plus a weighted sum of atoms.

    An atom is given by its *roots* F, for the information F Fᵀ. A set of them has shape (draws, p, rows, atoms).
    Matrices have shape (draws, p, p), in coordinates where an even spread of the `typical` atoms has the identity.
    """

    def __init__(self, criteria: Sequence[Criterion], typical: Floats, earlier: Floats) -> None:
        """There is one criterion, or one for each draw."""
        even = gram(typical) / typical.shape[-1] + earlier
        scale = np.sqrt(np.maximum(np.diagonal(even, axis1=1, axis2=2), 1e-300))
        self.correlations = even / scale[:, :, None] / scale[:, None]
        """Of that even spread. Where they are singular, no weights can tell the parameters apart."""
        values, vectors = np.linalg.eigh(self.correlations)
        self._basis = (vectors / scale[:, :, None] / np.sqrt(np.maximum(values, 1e-14))[:, None]).mT
        self.earlier = self.whitened_matrices(earlier)
        self.base = self.earlier + RIDGE * np.eye(even.shape[1])
        targets = self._basis @ np.array([criterion.targets for criterion in criteria])
        if criteria[0].order == 0:  # Only their span matters.
            targets = np.linalg.qr(targets / np.abs(targets).max(axis=1, keepdims=True)).Q
        self.criterion = replace(criteria[0], targets=targets)

    def whitened(self, roots: Floats) -> Floats:
        """From the parameters' own coordinates."""
        with np.errstate(invalid="ignore"):
            return (self._basis @ roots.reshape(*roots.shape[:2], -1)).reshape(roots.shape)

    def whitened_matrices(self, matrices: Floats) -> Floats:
        return self._basis @ matrices @ self._basis.mT

    def pulled_back(self, gradient: Floats) -> Floats:
        """A gradient by whitened matrices, as one by those in the parameters' own coordinates."""
        return self._basis.mT @ gradient @ self._basis

    def information(self, roots: Floats, weights: Floats) -> Floats:
        return self.base + gram(roots * np.sqrt(weights))

    def value(self, information: Floats) -> Floats:
        return self.criterion.value(information).mean(axis=-1)


class RegionMixture(Mixture):
    """With an atom at each point of a region. `atoms` gives their roots, with NaN where there is none."""

    def __init__(
        self,
        criteria: Sequence[Criterion],
        atoms: Callable[[Floats], Floats],
        region: Region,
        candidates: Floats,
        earlier: Floats,
    ) -> None:
        super().__init__(criteria, typical := atoms(candidates), earlier)
        self._atoms, self.region, self.candidates, self.candidate_roots = (
            atoms,
            region,
            candidates,
            self.whitened(typical),
        )

    def roots(self, points: Floats) -> Floats:
        return self.whitened(self._atoms(points))

    def true_value(self, points: Floats, weights: Floats) -> float:
        """Without the ridge."""
        return float(self.value(self.earlier + gram(self.roots(points) * np.sqrt(weights))))

    def spikes(self, peaks: Floats) -> Floats:
        """Near a pole or a root's end every closer point is better, and a search for peaks ends on a spike."""
        region = self.region
        steps = 1e-6 * region.local_scale(peaks) * region.is_continuous
        here, *beside = (
            (self.roots(np.clip(peaks + sign * steps, region.low, region.high)) ** 2).sum(axis=(0, 1, 2))
            for sign in (0, 1, -1)
        )
        return peaks[np.fmax(*beside) < here / 4]  # On one side there may be no atom.


class Unbounded(Exception):
    """The information grows without limit near the point in `args`."""


def gram(roots: Floats) -> Floats:
    flat = roots.reshape(*roots.shape[:2], -1)
    return flat @ flat.mT
