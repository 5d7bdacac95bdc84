"""Finding wild measurements, by how far they lie from a fit to all the others."""

import math

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators import matrices
from oedflow.estimators.regression import MeasuredRuns, has_unknown_noise, noise_has_parameters
from oedflow.inference.fitting import scattered
from oedflow.inference.regression_likelihood import RegressionLikelihood, noise_at
from oedflow.inference.scoring import ascend
from oedflow.seeds import generator

FALSE_ALARM = 1e-4
"""The chance of a warning about the residuals when the model is right."""
_MOST_SUSPECTS = 3
_OFF_THE_CHART = 300
"""A miss of this many times the other measurements' range is wild, however few they are."""
_COUNT_FREEDOM = 20
"""Counts have heavier tails than the normal law, like a t with about this many degrees of freedom."""


def wild_measurements(likelihood: RegressionLikelihood, theta: Floats) -> list[tuple[int, int]]:
    """Their (output, row).

    A wild value can drag the curve through itself, so the first suspects are those far from the median, and
    only then those far from the fit.
    """
    outputs = np.where(likelihood.measured, likelihood.outputs, np.nan)
    present = likelihood.counts > 0
    from_median = np.zeros_like(outputs)
    from_median[present] = np.abs(outputs[present] - np.nanmedian(outputs[present], axis=1, keepdims=True))
    from_median[present] /= np.nanmedian(from_median[present], axis=1, keepdims=True) + 1e-150
    for distance in (from_median, np.abs(likelihood.standardised(theta[None])[2][0])):
        ranking = np.argsort(-np.nan_to_num(distance), axis=None)
        for count in range(min(_MOST_SUSPECTS, likelihood.counts.sum() - len(theta)), 0, -1):
            if _all_rejected(likelihood, outputs, ranking[:count], theta):
                return [divmod(int(suspect), outputs.shape[1]) for suspect in np.sort(ranking[:count])]
    return []


def _all_rejected(likelihood: RegressionLikelihood, outputs: Floats, suspects: Integers, theta: Floats) -> bool:
    model, others = likelihood.model, outputs.copy()
    kept = likelihood.measured.copy()
    others.flat[suspects], kept.flat[suspects] = np.nan, False
    rest = RegressionLikelihood(model, MeasuredRuns(likelihood.inputs, kept.T), others.T)
    starts = scattered(np.tile(model.nominal, (8, 1)), model.bounds, generator(0, "suspects"), decades=1)
    plain = RegressionLikelihood(model.in_plain_floats, MeasuredRuns(likelihood.inputs, kept.T), others.T)
    maxima = ascend(plain, np.vstack([model.nominal, theta, starts]), model.bounds, 1e-4, iterations=50)
    best = maxima.thetas[maxima.log_likelihoods.argmax()]
    maxima = ascend(rest, np.vstack([best, theta]), model.bounds, 1e-4, iterations=50)
    refit, j = maxima.thetas[maxima.log_likelihoods.argmax()], suspects // outputs.shape[1]
    with np.errstate(all="ignore"):
        noise, freedom, roots = noise_at(rest, refit)
        _, sd, residuals, gradients = (
            part[0] for part in likelihood.standardised(refit[None], np.nan_to_num(noise, nan=1))
        )
        gradients = gradients.reshape(len(theta), -1)[:, suspects]
        spread = 1 + (gradients * (matrices.generalised_inverse(roots @ roots.T) @ gradients)).sum(axis=0)
        misfit = np.maximum((residuals**2 * rest.measured).sum(axis=1) / np.maximum(freedom, 1), 1)
        is_estimated = has_unknown_noise(model) | noise_has_parameters(model) | (misfit > 2)
        nu = np.where(is_estimated, np.round(freedom), np.where(model.is_count, _COUNT_FREEDOM, 1e6))[j]
        # P(|t| > x) ≤ (1 + x²/ν)^(-ν/2)
        surprise = nu / 2 * np.log1p(residuals.flat[suspects] ** 2 / (spread * misfit[j] * nu))
        extent = np.fmax.reduce(others, axis=1) - np.fmin.reduce(others, axis=1)
        is_off = (np.abs(residuals * sd).flat[suspects] > _OFF_THE_CHART * extent[j]) & (nu < 3) & (extent[j] > 0)
        is_off &= np.abs(outputs.flat[suspects]) > _OFF_THE_CHART * extent[j]
    return bool((is_off | (surprise > math.log(likelihood.counts.sum() / FALSE_ALARM))).all())
