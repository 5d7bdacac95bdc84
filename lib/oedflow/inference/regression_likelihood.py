"""The likelihood of measurements on a model without states."""

import math
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators import matrices
from oedflow.estimators.regression import (
    MeasuredRuns,
    has_unknown_noise,
    information_roots,
    noise_has_parameters,
    respond,
)
from oedflow.model.model import Model
from oedflow.model.precision import imprecise


class RegressionLikelihood:
    """Noise that the config leaves out is set, for each θ, to the value that fits best."""

    def __init__(self, model: Model, runs: MeasuredRuns, outputs: Floats, guarded: bool = False) -> None:
        """If it is `guarded`, a θ at which the model is mostly rounding error counts as undefined, which is slow."""
        self.model, self.inputs, self._guarded = model, runs.points, guarded
        self.measured, self.outputs = runs.measured.T, np.where(runs.measured, outputs, 0.0).T
        self.counts = self.measured.sum(axis=1)
        self._unknown, self._with_noise = has_unknown_noise(model), noise_has_parameters(model)
        # An exact fit would have infinite likelihood, and which of two is better would be down to rounding.
        largest = np.abs(self.outputs).max(axis=1, initial=0)
        self._least_variance = (1e-12 * np.where(largest > 0, largest, 1)) ** 2

    def __call__(self, thetas: Floats, _: Integers) -> tuple[Floats, Floats, Floats]:
        chunks = np.array_split(thetas, min(len(thetas), 1 + thetas.size * self.outputs.size // 10**6))
        values, scores, information = map(np.concatenate, zip(*map(self._evaluate, chunks), strict=True))
        return values, scores, information

    def is_imprecise(self, thetas: Floats) -> np.ndarray:
        return np.asarray(imprecise(self.model, "output", self.model.points(thetas[:, None], self.inputs)).any(axis=1))

    def standardised(self, thetas: Floats, noise: Floats | None = None) -> tuple[Floats, Floats, Floats, Floats]:
        """Means, sds, residuals over their sd, and the information's roots; zero where unmeasured."""
        response = respond(self.model, thetas, self.inputs)
        residuals = np.where(self.measured, self.outputs - response.mean, 0)
        if noise is None:
            squares = np.einsum("bmn,bmn->bm", residuals, residuals) / np.maximum(self.counts, 1)
            noise = np.where(self._unknown, np.sqrt(squares + self._least_variance), 1)
        sd = np.where(self.measured, response.sd * noise[..., None], 1)
        roots = information_roots(replace(response, sd=sd), self._with_noise)
        return (
            response.mean,
            sd,
            residuals / sd,
            np.where(np.tile(self.measured, (1 + self._with_noise, 1)), roots, 0),
        )

    def _evaluate(self, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        mean, sd, residuals, roots = self.standardised(thetas)
        terms = -np.log(sd) - (residuals**2 + self.measured * math.log(2 * math.pi)) / 2
        pulls = residuals
        if (is_count := self.model.is_count).any():
            seen, rates = (self.outputs[is_count], np.where(mean[:, is_count] >= 0, sd[:, is_count] ** 2, np.nan))
            poisson = seen * np.log(rates) - rates - np.vectorize(math.lgamma)(seen + 1)
            terms[:, is_count] = np.where(self.measured[is_count], poisson, 0)
        if self._with_noise:
            pulls = np.concatenate([residuals, (residuals**2 - 1) / math.sqrt(2)], axis=1)
        if self._guarded:
            terms[self.is_imprecise(thetas)] = np.nan
        flat = roots.reshape(*thetas.shape, -1)
        return terms.sum(axis=(1, 2)), np.matvec(flat, pulls.reshape(len(thetas), -1)), flat @ flat.mT


def noise_at(likelihood: RegressionLikelihood, theta: Floats) -> tuple[Floats, Floats, Floats]:
    """The unbiased noise estimates, their degrees of freedom, and the information's roots under them."""
    _, sd, _, roots = (part[0] for part in likelihood.standardised(theta[None]))
    flat, outputs = roots.reshape(len(theta), -1), len(sd)
    leverage = (flat * (matrices.generalised_inverse(flat @ flat.T) @ flat)).sum(axis=0).reshape(-1, sd.shape[1])
    freedom = likelihood.counts - leverage[:outputs].sum(axis=1)
    unknown = has_unknown_noise(likelihood.model)
    inflation = np.where(unknown & (freedom > 0.5), np.sqrt(likelihood.counts / np.maximum(freedom, 0.5)), 1)
    best_fitting = sd[np.arange(outputs), likelihood.measured.argmax(axis=1)]
    noise = np.where(unknown, np.where(freedom > 0.5, best_fitting * inflation, np.nan), 1)
    roots[:, :outputs] /= inflation[:, None]
    return noise, freedom, roots.reshape(len(theta), -1)
