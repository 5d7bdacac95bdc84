"""The likelihood of measurements whose errors are independent, given their predictions."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators.densities import log_factorials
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
        return np.concatenate([part * precision[:, None] for part in parts], axis=2)


class Standardised(NamedTuple):
    """Each has shape (sets, outputs, rows), but for the information's roots. They are 0 where nothing is measured."""

    mean: Floats
    sd: Floats
    residuals: Floats
    """In units of the sd."""
    roots: Floats


class IndependentErrors:
    """A `Likelihood`. Noise that the model leaves out is set, for each θ, to the value that fits best."""

    def __init__(self, setups: Sequence[Setup], respond: Callable[[Floats, Floats], Response]) -> None:
        self.setups, self.model, self.respond = setups, setups[0].model, respond
        self.measured: Mask = np.ascontiguousarray(np.concatenate([setup.experiment.measured for setup in setups]).T)
        self.firsts = np.cumsum([0, *(len(setup.experiment) for setup in setups[:-1])])
        """The row at which each experiment begins."""
        self._with_noise = self.model.spec.output_noise_varies or not self.model.is_deterministic

    def __call__(self, thetas: Floats, data: Floats) -> Likelihoods:
        size = max(1, _NUMBERS_AT_ONCE // (thetas.shape[2] * self.measured.size))
        chunks = [slice(first, first + size) for first in range(0, len(thetas), size)]
        with np.errstate(all="ignore"):
            parts = [self._evaluate(thetas[chunk], data[chunk] if len(data) > 1 else data) for chunk in chunks]
        return Likelihoods(*map(np.concatenate, zip(*parts, strict=True)))

    def without(self, entries: Integers) -> "IndependentErrors":
        """Leaving out the measurements at these flat indices."""
        rest = copy(self)
        rest.measured = self.measured.copy()
        rest.measured.flat[entries] = False
        return rest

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
        return Standardised(response.mean, sd, residuals / sd, roots)

    def sums(self, roots: Floats, pulls: Floats, groups: int) -> tuple[Floats, Floats]:
        """Each group's score and information, where the score is the roots times the `pulls`."""
        if groups == 1:
            flat = roots.reshape(*roots.shape[:2], -1)
            return np.matvec(flat, pulls.reshape(len(pulls), -1))[:, None], (flat @ flat.mT)[:, None]
        factors = [pulls, *roots.swapaxes(0, 1)]
        sums = np.array([np.add.reduceat(np.einsum("bimn,bmn->bni", roots, each), self.firsts, 1) for each in factors])
        return sums[0], np.moveaxis(sums[1:], 0, -1)

    def _evaluate(self, thetas: Floats, data: Floats) -> Likelihoods:
        mean, sd, residuals, roots = self.standardised(thetas, data)
        terms, pulls = -np.log(sd) - (residuals**2 + self.measured * math.log(2 * math.pi)) / 2, residuals
        if (is_count := self.model.is_count & self.model.is_deterministic).any():
            seen = np.where(self.measured, data.mT, 0.0)[:, is_count]
            rates = np.where(mean[:, is_count] >= 0, sd[:, is_count] ** 2, np.nan)
            terms[:, is_count] = np.where(
                self.measured[is_count], seen * np.log(rates) - rates - log_factorials(seen), 0
            )
        if self._with_noise:
            pulls = np.concatenate([residuals, (residuals**2 - 1) / math.sqrt(2)], axis=1)
        return Likelihoods(terms.sum(axis=(1, 2)), *self.sums(roots, pulls, thetas.shape[1]))
