"""Maximum likelihood for any model: restart until the optimum can be trusted, then say how sure it is."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimators import matrices
from oedflow.estimators.result import Information
from oedflow.inference.scoring import Likelihoods, Maxima, ascend
from oedflow.model.model import Model

CONFIRMATIONS = 3
"""The best optimum is trusted once this many starts have reached it."""
_SAME_HEIGHT = 1e-4
_CHECKING_STEPS = 10
_NO_WORSE = 0.5
_NOT_REJECTED = 1.92
"""The fall in log likelihood at the ends of a 95% interval."""
_HOPELESS = 10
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


@dataclass(frozen=True)
class Fit:
    theta: Floats
    log_likelihood: float
    information: Floats
    """Of all the data."""
    starts: int
    confirmations: int
    rival: Floats | None = None
    """Other parameter values that fit just as well."""
    unbounded: np.ndarray | bool = False
    """The parameters that can grow without limit, for all that the data say."""

    @property
    def covariance(self) -> Floats:
        return matrices.generalised_inverse(self.information)

    def summary(self, model: Model, samples: int, method: str = "exact") -> dict[str, Any]:
        """The shared keys, the correlations, and a warning for each reason not to take them at face value."""
        names = np.array(model.parameters)
        errors = matrices.standard_errors(self.information)
        on_bound = (self.theta[:, None] == model.bounds).any(axis=1)
        sizes = np.maximum(np.abs(self.theta), np.abs(model.nominal))
        undetermined = np.isinf(errors) | (errors > np.ptp(model.bounds, axis=1)) | self.unbounded
        undetermined |= (errors > _HOPELESS * sizes) & (model.nominal != 0)
        with np.errstate(invalid="ignore"):
            correlations = np.where(
                np.isinf(errors + errors[:, None]), np.nan, self.covariance / np.outer(errors, errors)
            )
        warnings = tuple(self._warnings(names, on_bound, undetermined))
        shared = Information(self.information / samples, method, warnings=warnings)
        return shared.summary(model.parameters, self.theta, samples) | {
            "correlations": correlations.clip(-1, 1).tolist(),
            "log_likelihood": self.log_likelihood,
            "on_bound": names[on_bound].tolist(),
            "undetermined": names[undetermined].tolist(),
            "starts": self.starts,
            "trusted": self.confirmations >= CONFIRMATIONS,
        }

    def _warnings(self, names: np.ndarray, on_bound: np.ndarray, undetermined: np.ndarray) -> Iterator[str]:
        for name, value in zip(names[on_bound], self.theta[on_bound], strict=True):
            yield (
                f"{name} sits on its bound {value:g}, where standard errors do not hold. Widen the bound, or add data."
            )
        if undetermined.any():
            cause = matrices.describe_undetermined(self.information, names.tolist())
            yield (
                f"The data leave {', '.join(names[undetermined])} undetermined"
                f"{f': {cause}' if cause else ''}. Add runs at other inputs, or make a parameter a constant."
            )
        elif self.rival is not None:
            values = ", ".join(f"{name} = {value:.6g}" for name, value in zip(names, self.rival, strict=True))
            yield f"Other values fit just as well: {values}. Give bounds to choose between them."
        if self.confirmations < CONFIRMATIONS:
            yield (
                f"Only {self.confirmations} of {self.starts} starts converged to this optimum, so there "
                "may be a better one. Give closer nominal values, or bounds."
            )


def maximise_plainly(
    likelihoods: Likelihoods, plain: Likelihoods, model: Model, rng: np.random.Generator, effort: Effort
) -> Fit:
    """By the likelihoods in `plain` floats, unless those differ at the nominal values or hold the estimate back."""
    with np.errstate(all="ignore"):
        exact, rough = (each(model.nominal[None], np.zeros(1, int)) for each in (likelihoods, plain))
    if np.isfinite(exact[0]).all() and all(map(np.array_equal, exact, rough)):
        with suppress(ModelFailure):
            fit = maximise(plain, model, rng, effort)
            end = ascend(likelihoods, fit.theta[None], model.bounds, effort.tolerance, _CHECKING_STEPS)
            if abs(end.log_likelihoods[0] - fit.log_likelihood) < _same_height(effort):
                return fit
    return maximise(likelihoods, model, rng, effort)


def _same_height(effort: Effort) -> float:
    return max(_SAME_HEIGHT, 100 * effort.tolerance)


def maximise(likelihoods: Likelihoods, model: Model, rng: np.random.Generator, effort: Effort) -> Fit:
    """Start at the nominal values and around them, then ever wider and around the best so far."""
    found: list[Maxima] = []
    best = model.nominal
    for round_ in range(effort.rounds):
        centres = np.where(np.arange(effort.starts)[:, None] % 2, best, model.nominal)
        starts = scattered(centres, model.bounds, rng, decades=0.5 + round_)
        if not found:
            starts[0] = model.nominal
        found.append(ascend(likelihoods, starts, model.bounds, effort.tolerance, effort.iterations))
        thetas, heights, information, converged = (
            np.concatenate([getattr(maxima, field) for maxima in found])
            for field in ("thetas", "log_likelihoods", "information", "converged")
        )
        top = np.flatnonzero(heights >= heights.max() - _same_height(effort))
        # Of equally good optima, such as mirror images, the user means the one near the nominal values.
        distances = np.abs(thetas[top] - model.nominal) / np.where(model.nominal == 0, 1, np.abs(model.nominal))
        chosen = top[np.lexsort([np.log1p(distances).sum(axis=1).round(2), ~converged[top]])[0]]
        best, confirmations = thetas[chosen], int(converged[top].sum())
        is_regular = confirmations and not matrices.undetermined(information[chosen]).any()
        if confirmations >= CONFIRMATIONS and is_regular and round_ + 1 >= effort.least_rounds:
            break
    if heights.max() == -np.inf:
        raise ModelFailure(
            f"The model is undefined on these data at the nominal values, and at {len(heights) - 1} other "
            "starts. Check its formulas against the data's inputs."
        )
    offsets = thetas - best
    is_rival = np.einsum("bi,ij,bj->b", offsets, information[chosen], offsets) > 25
    is_rival &= converged & (heights > heights[chosen] - _NO_WORSE)
    rival = thetas[is_rival][heights[is_rival].argmax()] if is_rival.any() else None
    plausible = heights > heights[chosen] - _NOT_REJECTED
    unbounded = _runs_away(best, information[chosen], thetas[plausible], information[plausible])
    return Fit(best, float(heights[chosen]), information[chosen], len(heights), confirmations, rival, unbounded)


def _runs_away(best: Floats, at_best: Floats, thetas: Floats, information: Floats) -> np.ndarray:
    """Which parameters some start has carried far off along a ridge, where the standard error exceeds the way gone.

    The curvature at the best point does not show such a ridge, and a second optimum has small errors of its own.
    """
    distances = np.abs(thetas - best)
    is_far = distances > _HOPELESS * np.maximum(np.abs(best), matrices.standard_errors(at_best))
    ends = is_far.any(axis=1)
    errors = np.array([matrices.standard_errors(matrix) for matrix in information[ends]]).reshape(-1, len(best))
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
