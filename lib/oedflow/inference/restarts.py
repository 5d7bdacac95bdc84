"""Restarting a fit until its optimum can be trusted."""

from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.scoring import Maxima
from oedflow.inference.log_likelihood import LogLikelihood

CONFIRMATIONS = 3
"""The best optimum is trusted once this many starts have reached it."""
_SAME_HEIGHT = 1e-4
_NO_WORSE, _COARSE_GAIN, _FAR_BELOW = 0.5, 0.02, 20.0
_NOT_REJECTED = 1.92
"""The fall in log likelihood at the ends of a 95% interval."""
HOPELESS = 10
"""A standard error this many times the estimate and the nominal value leaves a parameter undetermined."""


@dataclass(frozen=True)
class Effort:
    starts: int = 4
    """In each round."""
    rounds: int = 4
    tolerance: float = 1e-6
    """In log likelihood. It must lie above the likelihood's own numerical noise."""
    iterations: int = 60
    least_rounds: int = 1
    decades: float = 0.5
    """How widely the first round's starts scatter. Each later one adds twice that."""

    @property
    def same_height(self) -> float:
        return max(_SAME_HEIGHT, 100 * self.tolerance)


WITH_STATES = Effort(starts=8, rounds=3, tolerance=1e-4, iterations=40)


@dataclass(frozen=True)
class Maximum:
    vector: Floats
    log_likelihood: float
    information: Arrow
    starts: int
    confirmations: int
    rival: Floats | None
    """Other parameter values that fit just as well."""
    unbounded: np.ndarray
    """The parameters that can grow without limit, for all that the data say."""


def maximise(
    likelihood: LogLikelihood,
    rng: np.random.Generator,
    effort: Effort,
    guess: Floats | None = None,
    coarse: LogLikelihood | None = None,
) -> Maximum:
    """Start at the nominal values and around them, then ever wider and around the best so far, at first a `guess`.

    Wild starts are dear to integrate and most lead nowhere, so they first climb any `coarse` form of the likelihood.
    """
    layout, model = likelihood.layout, likelihood.layout.model
    found: list[Maxima] = []
    best = layout.nominal if guess is None else guess
    for round_ in range(effort.rounds):
        centres = np.where(np.arange(effort.starts)[:, None] % 2, layout.typical(best), model.nominal)
        starts = scattered(centres, model.bounds, rng, decades=effort.decades * (1 + 2 * round_))
        if not found:
            starts[0] = model.nominal
        found.append(_climbed(likelihood, coarse, starts[:, layout.parameter], effort))
        thetas, heights, information, converged = (
            np.concatenate([getattr(maxima, field) for maxima in found])
            for field in ("thetas", "log_likelihoods", "information", "converged")
        )
        top = np.flatnonzero(heights >= heights.max() - effort.same_height)
        # Of equally good optima, such as mirror images, the user means the one near the nominal values.
        distances = np.abs(thetas[top] - layout.nominal) / np.where(layout.nominal == 0, 1, np.abs(layout.nominal))
        chosen = top[np.lexsort([np.log1p(distances).sum(axis=1).round(2), ~converged[top]])[0]]
        best, confirmations = thetas[chosen], int(converged[top].sum())
        arrow = Arrow(information[chosen], layout.own)
        is_regular = confirmations and np.isfinite(arrow.standard_errors).all()
        if confirmations >= CONFIRMATIONS and is_regular and round_ + 1 >= effort.least_rounds:
            break
    if heights.max() == -np.inf:
        raise ModelFailure(
            f"The model is undefined on these data at the nominal values, and at {len(heights) - 1} other "
            "starts. Check its formulas against the data's inputs."
        )
    is_rival = (arrow.quadratic(thetas - best) > 25) & converged & (heights > heights[chosen] - _NO_WORSE)
    rival = thetas[is_rival][heights[is_rival].argmax()] if is_rival.any() else None
    plausible = heights > heights[chosen] - _NOT_REJECTED
    unbounded = _runs_away(best, arrow, thetas[plausible], information[plausible])
    return Maximum(best, float(heights[chosen]), arrow, len(heights), confirmations, rival, unbounded)


@np.errstate(all="ignore")
def _climbed(likelihood: LogLikelihood, coarse: LogLikelihood | None, starts: Floats, effort: Effort) -> Maxima:
    """Only the starts that come near the best go on finely. The coarse error at the best widens what is near."""
    if not coarse:
        return likelihood.climb(starts, effort.tolerance, effort.iterations)
    found = coarse.climb(starts, _COARSE_GAIN, effort.iterations)
    heights, best = found.log_likelihoods, found.log_likelihoods.argmax()
    error = abs(likelihood(found.thetas[best][None], np.zeros(1, int))[0][0] - heights[best])
    is_near = ~(heights < heights[best] - _FAR_BELOW - 4 * error)
    for name, values in vars(likelihood.climb(found.thetas[is_near], effort.tolerance, effort.iterations)).items():
        getattr(found, name)[is_near] = values
    return found


def _runs_away(best: Floats, at_best: Arrow, thetas: Floats, information: Floats) -> np.ndarray:
    """Which parameters some start has carried far off along a ridge, where the standard error exceeds the way gone.

    The curvature at the best point does not show such a ridge, and a second optimum has small errors of its own.
    """
    distances = np.abs(thetas - best)
    is_far = distances > HOPELESS * np.maximum(np.abs(best), at_best.standard_errors)
    ends = is_far.any(axis=1)
    errors = np.array([Arrow(rows, at_best.own).standard_errors for rows in information[ends]]).reshape(-1, len(best))
    return np.asarray((is_far[ends] & (errors > distances[ends])).any(axis=0))


def scattered(centres: Floats, bounds: Floats, rng: np.random.Generator, decades: float) -> Floats:
    """Starts at factors of up to 10^`decades` from the centres, or anywhere between finite bounds."""
    spread = decades * rng.random((len(centres), 1)) * rng.standard_normal(centres.shape)
    signs = np.where(rng.random(centres.shape) < np.where(centres == 0, 0.5, 0.1 * (decades > 1)), -1, 1)
    starts = np.where(centres == 0, 1.0, centres) * signs * 10**spread
    low, high = bounds.T
    shares = rng.random(centres.shape)
    with np.errstate(invalid="ignore"):
        anywhere = np.where(np.isfinite(high - low), low + shares * (high - low), centres)
    redrawn = (starts < low) | (starts > high) | (np.isfinite(high - low) & (rng.random(centres.shape) < 0.5))
    return np.where(redrawn, anywhere, starts)
