"""The model linearised at an estimate, as in (8), in coordinates where W = ∫ g gᵀ is the identity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.response import respond
from oedflow.sequential.setting import Kernel, Observations, Setting, correlation

_RIDGE = 1e-10
"""This share of a run's information keeps every matrix regular, so that no candidate has to be skipped."""


@dataclass(frozen=True)
class Assumptions:
    """What a rule takes the parameters, the noise and the model error to be."""

    theta: Floats
    noise_factor: Floats
    """(batch,), on the setting's noise variance."""
    kernel: Kernel | None = None
    prior_sds: Floats | None = None


class LinearisedFit:
    """G is `gradients` (batch, p, observations), and M is the information G diag(1/variances) Gᵀ."""

    def __init__(self, setting: Setting, observed: Observations, belief: Assumptions) -> None:
        self.setting, self.observed, self.belief = setting, observed, belief
        at_nodes = respond(setting.model, belief.theta, setting.nodes)
        gradients, weights = _finite(at_nodes.gradient[:, setting.free]), setting.weights
        moment = np.einsum("bimq,bjmq->bij", gradients * weights, gradients)
        scale = np.sqrt(np.einsum("bii->bi", moment))
        scale[scale < 1e-100] = 1
        self.identity = np.eye(len(setting.free))
        root = np.linalg.cholesky(moment / scale[:, :, None] / scale[:, None] + 1e-12 * self.identity)
        self.basis = np.linalg.inv(root) / scale[:, None]
        self.weighted_gradients = transform(self.basis, gradients) * weights
        self._noise_variance = setting.noise**2 * belief.noise_factor[:, None]
        typical = np.einsum("bmq,mq->bm", np.nan_to_num(at_nodes.sd) ** 2, weights) * self._noise_variance
        self._least_variance = 1e-12 * typical / weights.sum(axis=1)
        self.ridge = (_RIDGE / typical.mean(axis=1))[:, None, None] * self.identity

        response = respond(setting.model, belief.theta, observed.points)
        self.gradients = self.basis @ _finite(observed.pick(response.gradient[:, setting.free]))
        self.variances = observed.pick(self._variances(response.sd))
        self.residuals = observed.values - observed.pick(response.mean)[:, : observed.values.shape[1]]

    @cached_property
    def covariance(self) -> Floats:
        """M⁻¹"""
        information = (self.gradients / self.variances[:, None]) @ self.gradients.mT
        return np.linalg.inv(information * (1 + 1e-14 * self.identity) + self.ridge)

    def candidates(self, points: Floats) -> tuple[Floats, Floats]:
        """g (batch, p, outputs, points), and the noise's covariance (batch, outputs, outputs, points)."""
        response = respond(self.setting.model, self.belief.theta, points)
        all_free = len(self.setting.free) == response.gradient.shape[1]
        gradients = transform(self.basis, response.gradient if all_free else response.gradient[:, self.setting.free])
        return gradients, diagonal(self._variances(response.sd))

    def update(self, gradients: Floats, noise: Floats) -> tuple[Floats, Floats, Floats]:
        """M⁻¹g, the variance S = σ² + gᵀM⁻¹g of a candidate's surprise, and the estimate's gain M⁻¹g S⁻¹."""
        solved = transform(self.covariance, gradients)
        surprise = noise + inner(gradients, solved)
        return solved, surprise, divide(solved, surprise)

    @property
    def kernel(self) -> Kernel:
        assert self.belief.kernel is not None
        return self.belief.kernel

    @cached_property
    def error_variance(self) -> Floats:
        """k(x, x), with shape (batch, outputs, outputs, 1)."""
        return diagonal(self.kernel.variances.sum(axis=1)[:, :, None])

    @cached_property
    def error_covariance(self) -> Floats:
        """Σ = k(X, X) + σ²I"""
        covariance = self.kernel.among(self.observed)
        on_diagonal = np.einsum("bii->bi", covariance)
        on_diagonal += self.variances + 1e-11 * on_diagonal
        return covariance

    def smoothed_gradients(self, points: Floats) -> Floats:
        """h(x) = ∫ k(x, u) g(u) du, with shape (batch, p, outputs, points)."""
        batch, p, outputs, _ = self.weighted_gradients.shape
        total = np.zeros((batch, p * outputs, points.shape[-2]))
        for term, length in enumerate(self.kernel.lengths):
            weighted = self.weighted_gradients * self.kernel.variances[:, None, term, :, None]
            total += weighted.reshape(batch, p * outputs, -1) @ correlation(self.setting.nodes, points, length)
        return total.reshape(batch, p, outputs, -1)

    def _variances(self, sd: Floats) -> Floats:
        return sd * sd * self._noise_variance[:, :, None] + self._least_variance[:, :, None]


def _finite(gradients: Floats) -> Floats:
    """A fit to few runs may be degenerate, and overflow. Such a place then counts as uninformative."""
    return np.where(np.abs(gradients) < 1e100, gradients, 0.0)


def transform(matrix: Floats, vectors: Floats) -> Floats:
    """Apply (batch, i, j) to each output's and point's vector in (batch, j, outputs, points)."""
    return (matrix @ vectors.reshape(*vectors.shape[:2], -1)).reshape(*matrix.shape[:2], *vectors.shape[2:])


def inner(left: Floats, right: Floats) -> Floats:
    """leftᵀ right for each point, with shape (batch, outputs, outputs, points)."""
    return np.einsum("bimc,binc->bmnc", left, right)


def trace(left: Floats, right: Floats) -> Floats:
    """tr(leftᵀ right) for each point."""
    return np.einsum("bimc,bimc->bc", left, right)


def diagonal(values: Floats) -> Floats:
    return values[:, None] if values.shape[1] == 1 else values[:, None] * np.eye(values.shape[1])[:, :, None]


def divide(vectors: Floats, matrices: Floats) -> Floats:
    """vectors · matrices⁻¹ for each point, where the matrices are symmetric."""
    if matrices.shape[1] == 1:
        return vectors / matrices
    order = (0, 3, 2, 1)
    return np.asarray(np.linalg.solve(matrices.transpose(order), vectors.transpose(order))).transpose(order)
