"""The posterior (13) and (14), updated one observation at a time.

With Γ = L Lᵀ, a new observation adds one row to L⁻¹, and one term to the mean and the variance at every point
that is being watched. That costs n² and not the n³ of a new factorisation.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from oedflow.arrays import Floats, Integers
from oedflow.optimise.gpo.prior import SurrogatePrior


class SurrogatePosterior:
    """`mean` and `variance` hold (14) at the `watched` points. The `scores` average `counts` draws."""

    def __init__(
        self, prior: SurrogatePrior, points: Floats, scores: Floats, counts: Integers, watched: Floats, capacity: int
    ) -> None:
        self.prior = prior
        n = self.size = len(points)
        self._points, self._scores, self._noise = (
            np.concatenate([known, np.zeros((capacity - n, *known.shape[1:]))])
            for known in (points, scores, prior.noise_variance / counts)
        )
        factor = cholesky(prior.covariance(points, points) + np.diag(self._noise[:n]), lower=True)
        self._inverse = np.zeros((capacity, capacity))
        self._inverse[:n, :n] = solve_triangular(factor, np.eye(n), lower=True)
        self._whitened = np.zeros(capacity)
        self._whitened[:n] = self._inverse[:n, :n] @ (scores - prior.mean)
        self.watched = np.empty_like(watched)
        self.mean, self.variance = np.empty((2, len(watched)))
        self._loadings = np.zeros((len(watched), capacity))
        self.watch(np.arange(len(watched)), watched)

    def watch(self, slots: Integers, points: Floats) -> None:
        """Put `points` in place of the watched ones at `slots`."""
        loadings = self._loadings_of(points)
        self.watched[slots], self._loadings[slots, : self.size] = points, loadings
        self.mean[slots] = self.prior.mean + loadings @ self._whitened[: self.size]
        self.variance[slots] = self.prior.variance - np.einsum("ij,ij->i", loadings, loadings)

    def observe(self, point: Floats, score: float) -> None:
        n, noise = self.size, self.prior.noise_variance
        loading = self._loadings_of(point[None])[0]
        sd = np.sqrt(max(self.prior.variance - loading @ loading, 0.0) + noise)
        self._points[n], self._scores[n], self._noise[n] = point, score, noise
        self._inverse[n, :n], self._inverse[n, n] = -(loading @ self._inverse[:n, :n]) / sd, 1 / sd
        self._whitened[n] = (score - self.prior.mean - loading @ self._whitened[:n]) / sd
        shared = (self.prior.covariance(self.watched, point[None])[:, 0] - self._loadings[:, :n] @ loading) / sd
        self._loadings[:, n] = shared
        self.mean += shared * self._whitened[n]
        self.variance -= shared**2
        self.size += 1

    def peak(self) -> tuple[Floats, float]:
        """The observed point of highest posterior mean, and that mean: μ_max of (16)."""
        n = self.size
        means = self._scores[:n] - self._noise[:n] * (self._whitened[:n] @ self._inverse[:n, :n])
        best = means.argmax()
        return self._points[best], float(means[best])

    def _loadings_of(self, points: Floats) -> Floats:
        n = self.size
        return self.prior.covariance(points, self._points[:n]) @ self._inverse[:n, :n].T
