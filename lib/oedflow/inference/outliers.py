"""Finding wild measurements."""

import math
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators.independent import IndependentErrors
from oedflow.estimators.result import Likelihood
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.noise import estimate_noise, leverages
from oedflow.inference.restarts import scattered
from oedflow.seeds import generator

FALSE_ALARM = 1e-4
"""The chance of such a warning when the model is right."""
WILD = 6.0
"""A measurement is suspect this many sds from its prediction, or this many of its output's ranges from the median."""
_MOST_SUSPECTS = 3
_OFF_THE_CHART = 300
"""A miss of this many times the other measurements' range is wild, however few they are."""
_COUNT_FREEDOM = 20
"""Counts have heavier tails than the normal law, like a t with about this many degrees of freedom."""


def suspect_measurements(outputs: Floats, measured: Mask, residuals: Floats) -> Integers:
    """The flat index of the one that stands out most, if any does. The arrays have shape (outputs, rows)."""
    distances, sizes = np.zeros_like(outputs), np.ones((len(outputs), 1))
    for j in np.flatnonzero(measured.any(axis=1)):
        low, middle, high = np.quantile(outputs[j, measured[j]], [0.2, 0.5, 0.8], method="nearest")
        distances[j, measured[j]] = np.abs(outputs[j, measured[j]] - middle) / (high - low or np.inf)
        sizes[j] = max(1.0, 1.5 * np.median(np.abs(residuals[j, measured[j]])))  # The noise may be understated.
    # A value that is far from all others may bend the whole fit, so that another is predicted worst.
    ranking = distances if distances.max() > WILD else np.nan_to_num(np.abs(residuals) / sizes)
    return np.flatnonzero((ranking == ranking.max()) & (ranking > WILD))[:1]


def wild_measurements(exact: LogLikelihood, quick: Likelihood, vector: Floats, residuals: Floats) -> Integers:
    """With independent errors: the flat indices of those that lie far from a fit to all the others.

    A wild value can drag the curve through itself, so the first suspects are those far from the median, and
    only then those far from the fit. The `quick` likelihood is for the restarts.
    """
    assert isinstance(exact.likelihood, IndependentErrors)
    measured = exact.likelihood.measured
    outputs, present = np.where(measured, exact.data[0].T, np.nan), measured.any(axis=1)
    from_median = np.zeros_like(outputs)
    from_median[present] = np.abs(outputs[present] - np.nanmedian(outputs[present], axis=1, keepdims=True))
    from_median[present] /= np.nanmedian(from_median[present], axis=1, keepdims=True) + 1e-150
    for distance in (from_median, np.abs(residuals)):
        ranking = np.argsort(-np.nan_to_num(distance), axis=None)
        for count in range(min(_MOST_SUSPECTS, int(measured.sum()) - len(vector)), 0, -1):
            if _all_rejected(exact, quick, outputs, ranking[:count], vector):
                return np.sort(ranking[:count])
    return np.empty(0, np.int64)


def _all_rejected(exact: LogLikelihood, quick: Likelihood, outputs: Floats, suspects: Integers, vector: Floats) -> bool:
    whole = exact.likelihood
    assert isinstance(whole, IndependentErrors) and isinstance(quick, IndependentErrors)
    layout, model, others, j = exact.layout, whole.model, outputs.copy(), suspects // outputs.shape[1]
    others.flat[suspects] = np.nan
    rest = whole.without(suspects)
    starts = scattered(np.tile(model.nominal, (8, 1)), model.bounds, generator(0, "suspects"), decades=1)
    starts = np.vstack([layout.nominal, vector, starts[:, layout.parameter]])
    for likelihood in (quick.without(suspects), rest):
        maxima = replace(exact, likelihood=likelihood).climb(starts, 1e-4, iterations=50)
        starts = np.vstack([maxima.thetas[maxima.log_likelihoods.argmax()], vector])
    if maxima.log_likelihoods.max() == -np.inf:
        return False
    with np.errstate(all="ignore"):
        refit, noise, freedom, information, _ = estimate_noise(rest, layout, starts[0], exact.data)
        _, sd, residuals, roots = (
            part[0]
            for part in whole.standardised(refit[None, layout.entries], exact.data, np.nan_to_num(noise, nan=1))[:4]
        )
        spread = 1 + leverages(whole, roots, layout.covariances(information)).flat[suspects]
        misfit = np.maximum((residuals**2 * rest.measured).sum(axis=1) / np.maximum(freedom, 1), 1)
        is_estimated = model.has_unknown_noise | model.spec.output_noise_varies | (misfit > 2)
        nu = np.where(is_estimated, np.round(freedom), np.where(model.is_count, _COUNT_FREEDOM, 1e6))[j]
        # P(|t| > x) ≤ (1 + x²/ν)^(-ν/2)
        surprise = nu / 2 * np.log1p(residuals.flat[suspects] ** 2 / (spread * misfit[j] * nu))
        extent = np.fmax.reduce(others, axis=1) - np.fmin.reduce(others, axis=1)
        is_off = (np.abs(residuals * sd).flat[suspects] > _OFF_THE_CHART * extent[j]) & (nu < 3) & (extent[j] > 0)
        is_off &= np.abs(outputs.flat[suspects]) > _OFF_THE_CHART * extent[j]
    return bool((is_off | (surprise > math.log(whole.measured.sum() / FALSE_ALARM))).all())
