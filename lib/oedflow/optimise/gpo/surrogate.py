"""The surrogate of Algorithm 3: a posterior that is kept current at a bounded cost for each observation.

The prior is fitted again each time the observations have grown by half. Past `CAPACITY` of them, the closest
are pooled into their means, which loses little because the search returns to the same few places.
"""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from oedflow.arrays import Floats
from oedflow.optimise.gpo.posterior import SurrogatePosterior
from oedflow.optimise.gpo.prior import SurrogatePrior, fit_prior

CAPACITY = 600
_GROWTH = 1.5
_FITTED = 200
"""The prior is fitted to at most this many observations, evenly spaced, besides the first few."""
_FIRST = 20


class Surrogate:
    def __init__(self, watched: Floats) -> None:
        self._watched = watched
        self._points: list[Floats] = []
        self._scores: list[float] = []
        self._pools: list[int] = []
        self._prior: SurrogatePrior | None = None
        self._posterior: SurrogatePosterior | None = None
        self._next_fit = 0.0
        self._was_flat = False

    def observe(self, point: Floats, score: float) -> None:
        """Take a score, which is -inf for a point that failed."""
        self._points.append(point)
        self._scores.append(score)
        self._pools.append(len(self._scores) + CAPACITY)
        if self._posterior is None:
            return
        if self._fit_is_due() or self._posterior.size == CAPACITY:
            self._watched, self._posterior = self._posterior.watched, None
        else:
            self._posterior.observe(point, score if np.isfinite(score) else self._finite_scores()[-1])

    @property
    def posterior(self) -> SurrogatePosterior:
        if self._posterior is None:
            points, scores = np.array(self._points), self._finite_scores()
            if self._prior is None or self._fit_is_due():
                self._prior = self._fit(points, scores)
            self._posterior = self._condition(self._prior, points, scores)
        return self._posterior

    def _fit_is_due(self) -> bool:
        return len(self._scores) >= self._next_fit or (self._was_flat and self._scores[-1] != self._scores[0])

    def _fit(self, points: Floats, scores: Floats) -> SurrogatePrior:
        self._next_fit = _GROWTH * len(scores)
        self._was_flat = len(set(self._scores)) == 1
        spaced = np.linspace(0, len(scores) - 1, _FITTED).round().astype(int)
        chosen = np.union1d(np.arange(min(_FIRST, len(scores))), spaced)
        return fit_prior(points[chosen], scores[chosen], self._prior)

    def _condition(self, prior: SurrogatePrior, points: Floats, scores: Floats) -> SurrogatePosterior:
        table = np.column_stack([points, scores])
        while True:
            _, pools, counts = np.unique(self._pools, return_inverse=True, return_counts=True)
            means = np.column_stack([np.bincount(pools, column) for column in table.T]) / counts[:, None]
            if len(means) < CAPACITY:
                return SurrogatePosterior(prior, means[:, :-1], means[:, -1], counts, self._watched, CAPACITY)
            merged = fcluster(linkage(means[:, :-1], "complete"), CAPACITY // 2, "maxclust")
            self._pools = merged[pools].tolist()

    def _finite_scores(self) -> Floats:
        """A failure counts as somewhat worse than the worst success, so that the search turns away."""
        scores = np.array(self._scores)
        successes = scores[np.isfinite(scores)]
        penalty = successes.min() - (successes.std() or 1.0) if len(successes) else 0.0
        return np.where(np.isfinite(scores), scores, penalty)
