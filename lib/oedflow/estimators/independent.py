"""The likelihood of measurements whose errors are independent, given their predictions."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators.densities import censored_terms, count_log_densities
from oedflow.estimators.result import Likelihoods
from oedflow.estimators.setup import Setup
from oedflow.model.response import Response

_NUMBERS_AT_ONCE = 10**6


def information_roots(response: Response, with_noise: bool = True) -> Floats:
    """F with shape (batch, p, outputs or twice that, rows). A row's information is F Fᵀ = (g gᵀ + 2 ∇σ ∇σᵀ) / σ²."""
    parts = [response.gradient, math.sqrt(2) * response.sd_gradient] if with_noise else [response.gradient]
    is_valid = np.isfinite(response.mean) & (response.sd >= 0)
    with np.errstate(all="ignore"):
        precision = np.where(is_valid, 1 / response.sd, np.where(np.isinf(response.mean), np.inf, np.nan))
        roots = [part * precision[:, None] for part in parts]
    return np.concatenate(roots, axis=2) if with_noise else roots[0]


class Standardised(NamedTuple):
    """Each has shape (sets, outputs, rows), but for the information's roots. They are 0 where nothing is measured."""

    mean: Floats
    sd: Floats
    residuals: Floats
    """In units of the sd."""
    roots: Floats
    weights: Floats | float = 1.0
    """What a censored measurement tells of its mean, over an exact one. Its residual and root have this one's root."""
    log_chances: Floats | float = 0.0
    """Of the censored measurements."""


class IndependentErrors:
    """A `Likelihood`. Noise that the model leaves out is set, for each θ, to the value that fits best."""

    def __init__(self, setups: Sequence[Setup], respond: Callable[[Floats, Floats], Response]) -> None:
        self.setups, self.model, self.respond = setups, setups[0].model, respond
        self.measured: Mask = np.ascontiguousarray(np.concatenate([setup.experiment.measured for setup in setups]).T)
        self.firsts = np.cumsum([0, *(len(setup.experiment) for setup in setups[:-1])])
        """The row at which each experiment begins."""
        self.sides = np.concatenate([setup.experiment.sides for setup in setups]).T * self.measured
        self._inputs = np.concatenate([setup.experiment.inputs for setup in setups])
        self._levels: Floats | None = None
        self._kept: Floats | float = 1.0
        self._is_apart, self._is_informed = False, True
        self._floors: Floats | None = None
        self._last: tuple[Floats, Floats] | None = None
        """The latest data and their constant."""
        self._with_noise = self.model.spec.output_noise_varies or not self.model.is_deterministic

    def __call__(self, thetas: Floats, data: Floats) -> Likelihoods:
        size = max(1, _NUMBERS_AT_ONCE // (thetas.shape[2] * self.measured.size))
        chunks = [slice(first, first + size) for first in range(0, len(thetas), size)]
        with np.errstate(all="ignore"):
            parts = [self._evaluate(thetas[chunk], data[chunk] if len(data) > 1 else data) for chunk in chunks]
            values, *others = map(np.concatenate, zip(*parts, strict=True))
            return Likelihoods(values if self._is_apart else values + self.constant(data), *others)

    def without(self, entries: Integers) -> IndependentErrors:
        """Leaving out the measurements at these flat indices."""
        rest = copy(self)
        rest.measured = self.measured.copy()
        rest.measured.flat[entries] = False
        rest.sides, rest._last = self.sides * rest.measured, None
        return rest

    def restricted(self, levels: Floats, kept: Floats) -> IndependentErrors:
        """At these noise levels, with only so much of each measurement's variance `kept` in its residual."""
        other = copy(self)
        other._levels, other._kept = levels, kept
        return other

    def apart(self) -> IndependentErrors:
        """With a value for each experiment, less a constant."""
        other = copy(self)
        other._is_apart = True
        return other

    def scoring(self) -> IndependentErrors:
        """Without the information, which is then empty."""
        other = copy(self)
        other._is_informed = False
        return other

    def floored(self, floors: Floats) -> IndependentErrors:
        """In any data set, a measurement at its output's floor is censored there."""
        other = copy(self)
        other._floors = floors[:, None] if np.isfinite(floors).any() else None
        return other

    def standardised(self, thetas: Floats, data: Floats, noise: Floats | None = None) -> Standardised:
        """`noise` multiplies each output's sd, which is 1 where the model leaves it out."""
        response, outputs = self.respond(thetas, data), np.where(self.measured, data.mT, 0.0)
        residuals, unknown = np.where(self.measured, outputs - response.mean, 0), self.model.has_unknown_noise
        if noise is None and unknown.any():
            # An exact fit would have infinite likelihood, and which of two is better would be down to rounding.
            largest = np.abs(outputs).max(axis=2, initial=0)
            squares = np.einsum("bmn,bmn->bm", residuals, residuals) / np.maximum(self.measured.sum(axis=1), 1)
            squares += (1e-12 * np.where(largest > 0, largest, 1)) ** 2
            noise = np.where(unknown, np.sqrt(squares) / self.model.noise_levels, 1)
        sd = np.where(self.measured, response.sd if noise is None else response.sd * noise[..., None], 1)
        roots = information_roots(replace(response, sd=sd), self._with_noise)
        roots = np.where(np.tile(self.measured, (1 + self._with_noise, 1)), roots, 0)
        found = Standardised(response.mean, sd, residuals / sd, roots)
        return self._censored(found, sides) if (sides := self._sides_in(data)).any() else found

    def pulls(self, found: Standardised) -> Floats:
        """What the roots are multiplied by to give the score."""
        if not self._with_noise:
            return found.residuals
        return np.concatenate([found.residuals, (found.residuals**2 - self._kept) / math.sqrt(2)], axis=1)

    def _sides_in(self, data: Floats) -> Integers:
        if self._floors is None:
            return self.sides
        return np.where(self.measured & (data.mT <= self._floors), -1, self.sides)

    def _censored(self, found: Standardised, sides: Integers) -> Standardised:
        """A limit says one thing, the chance of passing it, and its information is the curvature of that."""
        sides = np.broadcast_to(sides, found.sd.shape)
        sets, outputs, rows = at = np.nonzero(sides)
        limits = found.residuals[at]
        terms, weights, log_chances = np.empty((3, len(limits))), np.ones_like(found.sd), np.zeros_like(found.sd)
        censored_terms(-sides[at] * limits, terms)
        log_chances[at], shifts, weights[at] = terms
        root = np.sqrt(terms[2].clip(min=1e-300))
        found.residuals[at] = sides[at] * shifts / root
        if self._with_noise:
            of_noise = np.s_[sets, :, outputs + len(self.sides), rows]
            found.roots[sets, :, outputs, rows] += limits[:, None] * found.roots[of_noise] / math.sqrt(2)
            found.roots[of_noise] = 0.0
        found.roots[sets, :, outputs, rows] *= root[:, None]
        return found._replace(weights=weights, log_chances=log_chances)

    def total(self, terms: Floats) -> Floats:
        """From each measurement's (sets, outputs, rows)."""
        return np.add.reduceat(terms.sum(axis=1), self.firsts, 1) if self._is_apart else terms.sum(axis=(1, 2))

    def sums(self, roots: Floats, pulls: Floats, groups: int) -> tuple[Floats, Floats]:
        """Each group's score and information, where the score is the roots times the `pulls`."""
        if groups == 1:
            scores = np.matvec(roots.reshape(*roots.shape[:2], -1), pulls.reshape(len(pulls), -1))[:, None]
        else:
            scores = self._by_experiment(roots, pulls)
        return scores, self.products(roots, groups) if self._is_informed else scores[..., :0, None]

    def products(self, roots: Floats, groups: int) -> Floats:
        if groups == 1:
            flat = roots.reshape(*roots.shape[:2], -1)
            return (flat @ flat.mT)[:, None]
        return np.stack([self._by_experiment(roots, each) for each in roots.swapaxes(0, 1)], axis=-1)

    def _by_experiment(self, roots: Floats, factors: Floats) -> Floats:
        return np.add.reduceat(np.einsum("bimn,bmn->bni", roots, factors), self.firsts, 1)

    @property
    def _is_exact(self) -> Mask:
        """What has its law's own density. The extended Kalman filter takes a count to be Gaussian."""
        is_gaussian = self.model.is_count & (not self.model.is_deterministic)
        return np.asarray(self.measured & (self.sides == 0) & ~is_gaussian[:, None])

    def constant(self, data: Floats) -> Floats:
        """What `apart` leaves out."""
        if self._last is None or self._last[0] is not data:
            self._last = data, self.model.laws.log_constant(data, self._inputs, self._is_exact.T)
        return self._last[1]

    def _evaluate(self, thetas: Floats, data: Floats) -> Likelihoods:
        found, laws = self.standardised(thetas, data, self._levels), self.model.laws
        terms = -self._kept * np.log(found.sd) - (found.residuals**2 + self.measured * math.log(2 * math.pi)) / 2
        if (sides := self._sides_in(data)).any():
            terms = np.where(self.measured & (sides == 0), terms, found.log_chances)
        if laws.is_count.any() and (is_count := self._is_exact & laws.is_count[:, None]).any():
            parts = np.broadcast_arrays(*(part[:, is_count] for part in (data.mT, found.mean, found.sd)))
            values, means, sds = (part.flatten() for part in parts)
            count_log_densities(values, means, sds, densities := np.empty(len(sds)))
            terms[:, is_count] = densities.reshape(len(terms), -1)
        return Likelihoods(self.total(terms), *self.sums(found.roots, self.pulls(found), thetas.shape[1]))
