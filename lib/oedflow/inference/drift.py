"""Learning the disturbance of a series that lies along one axis, from its restricted likelihood.

A record that is a few correlation times long does not pin a disturbance down, and errors from the best one alone come
out too small. So its posterior is sampled, by adaptive importance sampling over a unit cube with a uniform prior.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.region import even_spread
from oedflow.inference.restricted import restricted_terms
from oedflow.inference.series import Series
from oedflow.model import disturbance
from oedflow.model.disturbance import DAMPING, FREQUENCY, SHARE, SIZE, WHITE
from oedflow.seeds import generator

DRAWS = 16
RATIOS = (0.02, 1e5)
"""Of the disturbance's variance to the white noise's."""
DAMPINGS = (0.02, 20.0)
SLOWEST, FASTEST = 0.5, 3.0
"""Its slower rate, times the longest record and times the mean gap."""
PLAUSIBLE, _LEEWAY = 3.0, 0.5
"""A ratio of variances, and an sd of its logarithm."""
CYCLES, FLAT = 10.0, 0.7
"""A resonance is doubted in a record of fewer cycles. From this damping on, the spectrum has no peak."""
_FIRST, _LATER, _MOST_ROUNDS = 128, 64, 10
_PROMISING = 2.0
"""A gain in log likelihood at which the first round is followed up."""
_ENOUGH, _ELITE = 30, 10
"""Effective sample sizes: for stopping, and for fitting the next proposal."""


@dataclass(frozen=True)
class Drift:
    series: Series
    draws: Floats
    """From the posterior, with shape (DRAWS, 4)."""
    best: Floats
    log_odds: float
    """The log of the Bayes factor against white noise."""
    gain: float
    """In the log likelihood's maximum, over white noise of the best size."""
    support: float
    """The log of the restricted likelihood's ratio, for the best drift that does not oscillate."""

    SETTINGS = 3

    def diluted(self, weight: float, size: float) -> Drift:
        """With white noise in all but this share of the draws, and scaled to residuals of this size."""
        series, draws = self.series, self.draws.copy()
        draws[:, SIZE] *= size * math.sqrt(series.freedom) / np.linalg.norm(series.contrasts)
        draws[round(weight * DRAWS) :] = WHITE * [size, 1, 1, 1]
        return replace(self, draws=draws)

    def score_variances(self, slopes: Floats, count: int, with_white: bool = True) -> Floats:
        """Jᵀ Σ J for these slopes J, by experiment, averaged over the draws."""
        series, half = self.series, np.zeros_like(slopes)
        assert series.gaps is not None
        for draw in self.draws:
            own = (1.0 if with_white else draw[SHARE]) * slopes / 2
            half += draw[SIZE] ** 2 * (own + draw[SHARE] * disturbance.carried(series.gaps, draw, slopes))
        products = series.by_experiment(slopes, half / DRAWS, count)
        return np.asarray(products + products.mT)

    @property
    def correlations(self) -> Floats:
        """The disturbance's own, at each multiple of the mean gap within the longest record."""
        count = min(math.ceil(self._span / self.mean_gap), len(self.series.rows))
        pulse = np.eye(count + 1, 1)
        return disturbance.carried(np.full(count + 1, self.mean_gap), self.best, pulse)[1:, 0]

    @property
    def persistence(self) -> float:
        """How many times the variance of the mean square exceeds that for white noise."""
        lags = self.correlations
        return float(1 + 2 * self.best[SHARE] ** 2 * np.sum(lags**2 * np.linspace(1, 0, len(lags))))

    @property
    def doubt(self) -> float:
        """One over the degrees of freedom of its power at low frequencies, by how that varies among the draws."""
        _, shares, frequencies, dampings = self.draws.T
        powers = self.draws[:, SIZE] ** 2 * shares * np.minimum(4 * dampings / frequencies, self._span)
        return float(powers.var() / powers.mean() ** 2 / 2)

    @property
    def correlation_time(self) -> float:
        """Of its slower mode."""
        frequency, damping = self.best[[FREQUENCY, DAMPING]].tolist()
        return float(1 / (frequency * (damping - math.sqrt(max(damping**2 - 1, 0)))))

    @property
    def period(self) -> float | None:
        """If its spectrum has a clear peak."""
        return float(2 * math.pi / self.best[FREQUENCY]) if self.best[DAMPING] < 0.3 else None

    @property
    def mean_gap(self) -> float:
        return _scales(self.series)[0]

    @property
    def _span(self) -> float:
        return _scales(self.series)[1]


def _scales(series: Series) -> tuple[float, float]:
    """The mean gap between distinct times, and the longest record."""
    assert series.gaps is not None
    gaps = np.where(np.isfinite(series.gaps), series.gaps, 0.0)
    spans = np.add.reduceat(gaps, np.flatnonzero(np.isinf(series.gaps)))
    return float(gaps.sum() / max(np.count_nonzero(gaps), 1)), float(spans.max())


def learn_drift(series: Series) -> Drift | None:
    """None if no series has two distinct times."""
    (gap, span), rng, freedom = _scales(series), generator(0, "drift"), series.freedom
    if not gap:
        return None
    columns = np.column_stack([*series.bases, series.contrasts / np.linalg.norm(series.contrasts)])
    ends = np.log([RATIOS, (SLOWEST / span, FASTEST / gap), DAMPINGS]).T

    def settings(points: Floats) -> Floats:
        ratio, rate, damping = np.exp(ends[0] + points * (ends[1] - ends[0])).T
        frequency = rate * (damping + np.sqrt((damping**2 - 1).clip(min=0))).clip(min=1)
        return np.column_stack([np.ones(len(points)), ratio / (1 + ratio), frequency, damping])

    def evaluate(points: Floats) -> Floats:
        out = np.empty((len(points), 3))
        restricted_terms(series.gaps, columns, int(series.is_own.sum()), settings(points), out)  # type: ignore[arg-type]
        return out

    points = even_spread(_FIRST, 3)
    terms = evaluate(points)
    proposals: list[tuple[Floats, Floats]] = []
    for round_ in range(_MOST_ROUNDS + 1):
        heights = np.nan_to_num(-(terms[:, 0] + terms[:, 1] + freedom * np.log(terms[:, 2])) / 2, nan=-np.inf)
        doubts = implausibility(terms[:, 2])
        logs = (
            heights
            - doubts
            - np.log(_FIRST + _LATER * np.sum([_normal_density(points, *each) for each in proposals], axis=0))
        )
        if heights.max() < _PROMISING or (round_ and _effective_size(logs) > _ENOUGH) or round_ == _MOST_ROUNDS:
            break
        proposals.append(_proposal(points, logs))
        more = proposals[-1][0] + rng.standard_normal((_LATER, 3)) @ proposals[-1][1].T
        more = more[((more > 0) & (more < 1)).all(axis=1)]
        points, terms = np.vstack([points, more]), np.vstack([terms, evaluate(more)])
    found, weights = settings(points), np.exp(logs - logs.max())
    found[:, SIZE] = np.linalg.norm(series.contrasts) * np.sqrt(terms[:, 2] / (freedom - 2))
    order = np.argsort(found[:, SIZE])
    chosen = order[np.searchsorted(np.cumsum(weights[order]), (np.arange(DRAWS) + 0.5) / DRAWS * weights.sum())]
    gain = np.nanmax(-(terms[:, 0] + len(columns) * np.log(terms[:, 2])) / 2)
    odds = logs.max() + math.log(weights.sum())
    draws, fits = _flattened(rng.permutation(found[chosen]), span), heights - doubts
    support = fits[found[:, DAMPING] >= FLAT].max()
    return Drift(series, draws, found[fits.argmax()], float(odds), max(float(gain), 0.0), float(support))


def _flattened(draws: Floats, span: float) -> Floats:
    """With more damping, the fewer cycles the record holds.

    An oscillator mimics a drift that is smoother than itself by a resonance, which leaves too little power at the
    lower frequencies. An offset's error comes from those, and a record of a few cycles hardly shows them.
    """
    cycles, dampings = draws[:, FREQUENCY] * span / (2 * math.pi), draws[:, DAMPING]
    draws[:, DAMPING] = np.maximum(dampings, np.minimum(dampings * (1 + CYCLES / cycles), FLAT))
    return draws


def implausibility(sizes: Floats) -> Floats:
    """Minus the log prior of errors with so many times the residuals' variance.

    Smooth residuals may be the small rest of a huge disturbance that looks just like a change of the parameters. The
    likelihood cannot rule that out, but it would be a coincidence.
    """
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.log(sizes / PLAUSIBLE).clip(min=0) ** 2 / (2 * _LEEWAY**2), nan=np.inf)


def _effective_size(logs: Floats) -> float:
    weights = np.exp(logs - logs.max())
    return float(weights.sum() ** 2 / (weights**2).sum())


def _proposal(points: Floats, logs: Floats) -> tuple[Floats, Floats]:
    """A normal law's mean and Cholesky factor, from weights that are flattened until enough points count."""
    while _effective_size(logs) < _ELITE and np.ptp(logs[np.isfinite(logs)]) > 1:
        logs = logs * 0.7
    weights = np.exp(logs - logs.max())
    covariance = np.cov(points.T, aweights=weights, ddof=0) + 1e-12 * np.eye(3)
    return np.average(points, axis=0, weights=weights), 1.3 * np.linalg.cholesky(covariance)


def _normal_density(points: Floats, mean: Floats, root: Floats) -> Floats:
    squares = (np.linalg.solve(root, (points - mean).T) ** 2).sum(axis=0)
    return np.asarray(np.exp(-squares / 2) / np.prod(np.diag(root)) / (2 * math.pi) ** 1.5)
