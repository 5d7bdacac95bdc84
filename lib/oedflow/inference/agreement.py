"""Whether several experiments agree on the parameters that they share.

It is a score test. Each experiment's errors are learnt with all the parameters left free in it, since a disturbance
that was learnt from the joint fit would have absorbed the differences.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from oedflow.arrays import Floats
from oedflow.estimators import matrices
from oedflow.estimators.layout import Layout
from oedflow.inference.diagnostics import LEAST_CONTRASTS, SIGNIFICANCE, Diagnosis, find_pattern
from oedflow.inference.drift import Drift
from oedflow.inference.series import Series, is_in_time


class Disagreement(NamedTuple):
    parameter: int
    """The one whose differences would explain most."""
    shifts: Floats
    """Of that parameter, if each experiment had its own. NaN for one that says nothing about it."""
    scores: Floats
    """Each experiment's on the shared parameters, with its own eliminated."""


def find_disagreement(layout: Layout, diagnoses: Sequence[Diagnosis], count: int) -> Disagreement | None:
    """Among so many experiments."""
    parts = [_apart(each) for each in diagnoses if len(each.series.rows) and count > 1]
    if count < 2 or (freedom := sum(series.freedom for series, _ in parts)) < LEAST_CONTRASTS / 2:
        return None
    is_own = diagnoses[0].series.is_own
    information, variance, scores = (
        np.sum(each, axis=0) for each in zip(*(_sums(layout, *part, count) for part in parts), strict=True)
    )
    loadings = layout.loadings(layout.arrow(information))
    sizes = np.diagonal(information, axis1=1, axis2=2)[:, ~is_own]
    loadings = loadings * (np.diagonal(loadings.mT @ information @ loadings, axis1=1, axis2=2) > 1e-10 * sizes)[:, None]
    information, scores = loadings.mT @ information @ loadings, np.vecmat(scores[..., 0], loadings)
    roots = matrices.inverse_root(loadings.mT @ variance @ loadings)
    slopes, values = roots.mT @ information, np.vecmat(scores, roots)
    joint = np.einsum("eki,ekj->ij", slopes, slopes)
    values = values - slopes @ (matrices.generalised_inverse(joint) @ np.einsum("eki,ek->i", slopes, values))
    tested = np.count_nonzero(roots.any(axis=1)) - np.count_nonzero(matrices.inverse_root(joint).any(axis=0))
    if tested < 1 or fdtrc(tested, freedom, (values**2).sum() / tested) > SIGNIFICANCE:
        return None
    pulls, weights = np.vecmat(values, slopes), (slopes**2).sum(axis=1)
    k = int((pulls**2 / weights.clip(min=1e-300)).sum(axis=0).argmax())
    with np.errstate(all="ignore"):
        return Disagreement(int(np.flatnonzero(~is_own)[k]), scores[:, k] / information[:, k, k], scores)


def _apart(diagnosis: Diagnosis) -> tuple[Series, Floats]:
    """In the order of the experiments, each with all the parameters to itself; and the envelope in that order."""
    series = diagnosis.series
    order = np.argsort(series.owners, kind="stable")
    moved = {name: getattr(series, name)[order] for name in ("rows", "residuals", "slopes", "owners", "inputs")}
    return replace(series, **moved, is_own=np.ones_like(series.is_own)), diagnosis.factors[order]


def _sums(layout: Layout, series: Series, factors: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """For each experiment: the information, the score's variance, and the score."""
    model, slopes, even = layout.model, series.slopes, series.over(factors[:, 0])
    pattern = find_pattern(model, even, 1.0, 0 * series.residuals).pattern if is_in_time(model) else None
    if isinstance(pattern, Drift):
        variance = pattern.score_variances(slopes * factors, count)
    else:
        size = even.contrasts @ even.contrasts / even.freedom if even.freedom > 2 else 1.0
        variance = series.by_experiment(slopes * factors, slopes * factors, count)
        variance *= max(size, 1.0 if model.is_count.any() else 1e-6)
    return (
        series.by_experiment(slopes, slopes, count),
        variance,
        series.by_experiment(slopes, series.residuals[:, None], count),
    )
