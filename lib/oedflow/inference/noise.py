"""Giving estimated noise its degrees of freedom, however it was declared.

Maximum likelihood understates noise, because the fitted means have absorbed some of it. With independent errors, a
measurement of leverage h leaves 1 − h of its variance in its residual. Counting each one so is restricted maximum
likelihood with the means held fixed, and for one noise level it is the familiar division by n − p.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.independent import IndependentErrors
from oedflow.estimators.layout import Layout
from oedflow.estimators.scoring import ascend
from oedflow.inference.log_likelihood import LogLikelihood

LEAST_FREEDOM = 0.5


class NoiseEstimate(NamedTuple):
    vector: Floats
    """With any parameters of the noise alone corrected."""
    levels: Floats
    """For each output, the estimated sd; 1 where the model states a formula, NaN if the data are too few."""
    freedom: Floats
    """For each output, its measurements less the parameters that they pay for."""
    information: Arrow
    kept: Floats | None = None
    """With independent errors, the share of each measurement's variance that is left in its residual."""


def estimate_noise(likelihood: IndependentErrors, layout: Layout, vector: Floats, data: Floats) -> NoiseEstimate:
    model, measured = likelihood.model, likelihood.measured
    fitted = likelihood.standardised(vector[None, layout.entries], data)
    covariances = layout.covariances(information_in(likelihood, layout, fitted.roots))
    kept = measured * (1 - leverages(likelihood, fitted.roots[0], covariances)).clip(min=0)
    freedom, counts, unknown = kept.sum(axis=1), measured.sum(axis=1), model.has_unknown_noise
    best_fitting = fitted.sd[0, np.arange(len(counts)), measured.argmax(axis=1)]
    is_known = freedom > LEAST_FREEDOM
    levels = np.where(
        unknown, best_fitting * np.sqrt(np.where(is_known, counts / freedom.clip(min=LEAST_FREEDOM), 1)), 1
    )
    is_noise = layout.model.is_noise[layout.parameter]
    if is_noise.any() and freedom.sum() > LEAST_FREEDOM:
        bounds = np.where(is_noise[:, None], layout.bounds, vector[:, None])
        vector = ascend(
            LogLikelihood(likelihood.restricted(levels, kept), layout, data),
            vector[None],
            bounds,
            1e-12,
            own=layout.own,
        ).thetas[0]
    roots = likelihood.standardised(vector[None, layout.entries], data, levels).roots
    lacks_data = (unknown & ~is_known) | (is_noise.any() & (freedom.sum() <= LEAST_FREEDOM))
    levels, information = np.where(lacks_data, np.nan, levels), information_in(likelihood, layout, roots)
    return NoiseEstimate(vector, levels, freedom, information, kept)


def filtered_noise(layout: Layout, vector: Floats, information: Arrow, counts: Integers) -> NoiseEstimate:
    """Filtered or censored residuals have no leverages, so the estimate stays, and its errors widen by n / (n − p)."""
    total = int(counts.sum())
    is_noise = layout.model.is_noise[layout.parameter]
    share = max(total - int(np.sum(~is_noise)), LEAST_FREEDOM) / total
    widened = Arrow(information.rows * (share if is_noise.any() else 1.0), information.own)
    return NoiseEstimate(vector, np.ones(len(counts)), counts.astype(float) * share, widened)


def information_in(likelihood: IndependentErrors, layout: Layout, roots: Floats) -> Arrow:
    return layout.arrow(likelihood.sums(roots, roots[:, 0], layout.groups)[1][0])


def leverages(likelihood: IndependentErrors, roots: Floats, covariances: Floats) -> Floats:
    """The variance of each fitted mean over that of its noise, with shape (outputs, rows)."""
    slopes = roots[:, : len(likelihood.measured)]
    if len(covariances) == 1:
        return np.asarray((slopes * np.tensordot(covariances[0], slopes, 1)).sum(axis=0))
    owners = np.searchsorted(likelihood.firsts, np.arange(slopes.shape[2]), side="right") - 1
    terms = (own * np.einsum("nj,jmn->mn", covariances[owners, i], slopes) for i, own in enumerate(slopes))
    return sum(terms, np.zeros(slopes.shape[1:]))
