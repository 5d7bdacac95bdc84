"""The optimal weights on given atoms, by an interior-point method that serves every criterion."""

import math
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.matrices import square_root
from oedflow.goals.criteria import Criterion
from oedflow.optimise.convex.atoms import Mixture

LARGEST_ORDER = 2e4
"""E is not smooth, and is approached by the power mean of this order."""
_SHORTEST_STEP = 1e-8


@dataclass(frozen=True)
class Tangent:
    """The criterion around one design, in the axes where the covariance of its targets is diagonal."""

    value: float
    """A little below E's, for a finite order."""
    order: float
    axes: Floats
    """(thetas, p, p), which maps the design's information to the identity."""
    variances: Floats
    """Along the axes, relative to the largest, in descending order; 0 for axes that are no target."""
    shares: Floats

    @classmethod
    def at(cls, mixture: Mixture, information: Floats, sharpest: float = LARGEST_ORDER) -> Tangent:
        order, targets = min(mixture.criterion.order, sharpest), mixture.criterion.targets
        values, vectors = np.linalg.eigh(information)
        whitening = (vectors / np.sqrt(np.maximum(values, 1e-16))[:, None]).mT
        rotation, spreads, _ = np.linalg.svd(whitening @ targets)
        variances, powers = np.zeros((2, *values.shape))
        variances[:, : spreads.shape[1]] = (spreads / spreads[:, :1]) ** 2
        powers[:, : spreads.shape[1]] = variances[:, : spreads.shape[1]] ** order
        total = powers.sum(axis=1, keepdims=True)
        sizes = 2 * np.log(spreads) if order == 0 else 2 * np.log(spreads[:, :1]) + np.log(total) / order
        return cls(-float(sizes.mean()), order, rotation.mT @ whitening, variances, powers / total)

    def sensitivity(self, roots: Floats) -> Floats:
        """The derivative by the weight on each run: the function of the equivalence theorem."""
        scaled = self.axes * np.sqrt(self.shares / len(roots))[:, :, None]
        turned = (scaled @ roots.reshape(*roots.shape[:2], -1)).reshape(-1, roots.shape[-1])
        return np.einsum("in,in->n", turned, turned)

    @property
    def gradient(self) -> Floats:
        """Of the value by each draw's matrix."""
        return self.axes.mT * self.shares[:, None] @ self.axes / len(self.axes)

    def upper_bound(self, mixture: Mixture, largest_sensitivity: float) -> tuple[float, float]:
        """No design is better than this, by concavity and homogeneity (the equivalence theorem).

        The second number is the share of that bound which the base supplies.
        """
        of_base = np.einsum("dk,dkk->", self.shares, self.axes @ mixture.base @ self.axes.mT) / len(self.axes)
        smoothing = math.log(self.axes.shape[1]) / self.order if self.order < mixture.criterion.order else 0
        total = largest_sensitivity + of_base
        return self.value + math.log(total) + smoothing, of_base / total

    def curvature(self, roots: Floats) -> Floats:
        """Minus the Hessian by the weights, from the divided differences of a spectral function."""
        count, p = roots.shape[:2]
        turned = (self.axes @ roots.reshape(count, p, -1)).reshape(roots.shape)
        larger, smaller = np.triu_indices(p)
        matrices = np.einsum("dkrn,dkrn->dkn", turned[:, larger], turned[:, smaller])
        ratio = self.variances[:, smaller] / np.maximum(self.variances[:, larger], 1e-300)
        ratio = np.minimum(ratio, 1 - 1e-10)
        coupling = self.shares[:, larger] * (1 - ratio ** (self.order + 1)) / (1 - ratio)
        flat = matrices * np.sqrt(coupling * np.where(larger == smaller, 1, 2))[:, :, None]
        flat = flat.reshape(-1, roots.shape[-1])
        slopes = np.einsum("dk,dkn->dn", self.shares, matrices[:, larger == smaller])
        return (flat.T @ flat - self.order * slopes.T @ slopes) / count


def optimal_weights(mixture: Mixture, roots: Floats, gap: float) -> tuple[Floats, Tangent]:
    """Weights within about `gap` of the best value. All are positive, so the tangent is always defined."""
    n = roots.shape[-1]
    weights, barrier = np.full(n, 1 / n), 0.1 / n
    duals = barrier / weights

    def tangent_at(trial: Floats) -> Tangent:
        return Tangent.at(mixture, mixture.information(roots, trial), min(0.1 / (n * barrier), LARGEST_ORDER))

    tangent = tangent_at(weights)
    for _ in range(300):
        slope = tangent.sensitivity(roots) + barrier / weights
        scaled = weights[:, None] * tangent.curvature(roots) * weights + np.diag(duals * weights)
        scaled += 1e-13 * np.diag(scaled.diagonal())  # Runs with equal information would make it singular.
        ascent, uniform = weights * np.linalg.solve(scaled, np.array([weights * slope, weights]).T).T
        step = ascent - uniform * ascent.sum() / uniform.sum()
        promise = step @ (slope - slope @ weights)
        length, before = _step_within_bounds(weights, step), tangent.value + barrier * np.log(weights).sum()
        while True:
            tangent = tangent_at(trial := weights + length * step)
            gain = tangent.value + barrier * np.log(trial).sum() - before
            if gain >= 0.1 * length * promise - 1e-13 or length < _SHORTEST_STEP:
                break
            length /= 2
        dual_step = (barrier - duals * step) / weights - duals
        weights, duals = trial / trial.sum(), duals + _step_within_bounds(duals, dual_step) * dual_step
        # On the central path no run's sensitivity exceeds the mean by more than n · barrier.
        sensitivity = tangent.sensitivity(roots)
        if sensitivity.max() - sensitivity @ weights < 2 * n * barrier or length < _SHORTEST_STEP:
            if n * barrier <= gap:
                break
            barrier /= 10
            tangent = tangent_at(weights) if math.isinf(mixture.criterion.order) else tangent
    return weights, tangent


def best_shares(criterion: Criterion, matrices: Floats, gap: float) -> Floats:
    """The optimal weights on whole information matrices (atoms, p, p)."""
    roots = np.moveaxis(square_root(matrices), 0, -1)[None]
    mixture = Mixture([criterion], roots, np.zeros_like(matrices[:1]))
    return optimal_weights(mixture, mixture.whitened(roots), gap)[0]


def _step_within_bounds(values: Floats, step: Floats) -> float:
    return 0.99 / max(0.99, float((-step / values).max()))
