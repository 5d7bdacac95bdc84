"""Errors that allow for what the residuals show.

A disturbance in time that is unrelated to the inputs is filtered out, and the fit is repeated by generalised least
squares. Any other pattern is the model's own error. Filtering that would trade the fit of the slow response for that of
the fast one, so the estimate stays, and its covariance is the sandwich under the learnt errors.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.estimators import matrices
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.independent import IndependentErrors, Standardised
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Likelihoods
from oedflow.inference.agreement import Disagreement
from oedflow.inference.diagnostics import Diagnosis
from oedflow.inference.drift import DRAWS, Drift, learn_drift
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.misfit import Misfit
from oedflow.inference.noise import information_in
from oedflow.inference.series import is_in_time
from oedflow.model.disturbance import carried

FURTHEST_MOVE = 2.5
"""In standard errors of least squares. An unrelated disturbance does not move the estimate further (Hausman's test)."""
MOST_KURTOSIS = 8.0
_LEFT_OVER = -2.0
"""In log odds. The first disturbance has been fitted to these very residuals, which counts against any second."""


@dataclass(frozen=True)
class Widened:
    vector: Floats
    information: Arrow
    """Its inverse is the covariance that holds."""
    by_output: Floats | None = None
    """Shape (outputs, groups, p, p): what the errors of each output add to the covariance of the means' parameters."""
    filtered: Whitened | None = None
    """With the disturbance filtered out, if the estimate is its maximum."""
    between: Floats | float = 0.0
    """The part of each experiment's covariance that comes from their disagreement."""


@dataclass(frozen=True)
class Whitened:
    """The `Likelihood` under these errors, one for each output, with the sds held as they were fitted."""

    plain: IndependentErrors
    sd: Floats
    diagnoses: Sequence[Diagnosis]
    errors: Sequence[Floats]

    def __call__(self, thetas: Floats, data: Floats) -> Likelihoods:
        return self.of(self.columns(thetas, data), thetas.shape[1])

    def columns(self, thetas: Floats, data: Floats) -> Floats:
        """The residuals and then the slopes, with shape (sets, 1 + p, outputs, rows)."""
        response = self.plain.respond(thetas, data)
        return np.concatenate([(data.mT - response.mean)[:, None], response.gradient], axis=1)

    def of(self, columns: Floats, groups: int) -> Likelihoods:
        white = self.whitened(columns)
        return Likelihoods(
            self.plain.total(-(white[:, 0] ** 2) / 2), *self.plain.sums(white[:, 1:], white[:, 0], groups)
        )

    def whitened(self, columns: Floats) -> Floats:
        white = np.zeros(columns.shape)
        for j, (diagnosis, errors) in enumerate(zip(self.diagnoses, self.errors, strict=True)):
            if len(rows := diagnosis.series.rows):
                own = (columns[:, :, j, rows] / self.sd[j, rows]).reshape(-1, len(rows)).T
                white[:, :, j, rows] = diagnosis.whitened(errors, own).T.reshape(len(columns), -1, len(rows))
        return white


def widen(
    plain: LogLikelihood,
    vector: Floats,
    fitted: Standardised,
    diagnoses: Sequence[Diagnosis],
    disagreement: Disagreement | None,
) -> Widened:
    """`plain` has independent errors, which are `fitted` at the estimate."""
    layout, likelihood = plain.layout, plain.likelihood
    assert isinstance(likelihood, IndependentErrors)
    arrow = information_in(likelihood, layout, fitted.roots)
    parts = sandwiches(layout, likelihood, fitted, diagnoses, arrow)
    covariances = parts.sum(axis=0) + _of_noise(layout, likelihood, fitted, diagnoses, arrow)
    if disagreement:
        between = _between(layout, arrow, covariances, disagreement.scores)
        return Widened(vector, layout.with_covariances(arrow, covariances + between), parts, between=between)
    kept = Widened(vector, layout.with_covariances(arrow, covariances), parts)
    if not _may_filter(likelihood, diagnoses):
        return kept
    filtered = Whitened(likelihood, fitted.sd[0], diagnoses, [each.disturbance for each in diagnoses])
    maxima = replace(plain, likelihood=filtered).climb(vector[None], 1e-6, 50)
    moved, errors = maxima.thetas[0], kept.information.standard_errors
    if not maxima.converged[0] or (np.abs(moved - vector) > FURTHEST_MOVE * errors).any():
        return kept
    is_noise = layout.model.is_noise
    averaged, parts = _averaged(layout, filtered, moved, plain.data)
    averaged += covariances * np.outer(is_noise, is_noise)
    return Widened(moved, layout.with_covariances(arrow, averaged), parts, filtered)


def _may_filter(likelihood: IndependentErrors, diagnoses: Sequence[Diagnosis]) -> bool:
    """Also where outputs only need other weights."""
    model = likelihood.model
    if not model.is_deterministic or model.is_count.any() or likelihood.sides.any():
        return False
    if any(each.envelope is not None for each in diagnoses):
        return False
    if any(each.pattern and (each.follows_inputs or not is_in_time(model) or _has_bursts(each)) for each in diagnoses):
        return False
    is_misweighed = len(diagnoses) > 1 and any(each.size != 1 for each in diagnoses)
    return is_misweighed or any(each.pattern for each in diagnoses)


def _has_bursts(diagnosis: Diagnosis) -> bool:
    """As a model's error has at its sharp events, on which a filtered fit would rest."""
    squares = diagnosis.whitened(diagnosis.disturbance, diagnosis.series.residuals[:, None]) ** 2
    return bool(np.mean(squares**2) > MOST_KURTOSIS * np.mean(squares) ** 2)


def _averaged(layout: Layout, filtered: Whitened, vector: Floats, data: Floats) -> tuple[Floats, Floats]:
    """The estimate's mean squared error over the disturbances that the data allow, and each output's part in it."""
    columns, total = filtered.columns(vector[None, layout.entries], data), np.zeros(1)
    for k in range(DRAWS):
        own = replace(filtered, errors=[each.draw(k) for each in filtered.diagnoses])
        score, information = layout.gather(*own.of(columns, layout.groups)[1:])
        arrow = Arrow(information[0], layout.own)
        step = (np.clip(vector + arrow.solve(score[0]), *layout.bounds.T) - vector)[layout.entries]
        total = total + (layout.covariances(arrow) + step[:, :, None] * step[:, None]) / DRAWS
    white, parts = filtered.whitened(columns), []
    arrow = information_in(filtered.plain, layout, white[:, 1:])
    for j, each in enumerate(filtered.diagnoses):
        own_rows = white[0, :, j][:, each.series.rows].T
        series = replace(each.series, residuals=own_rows[:, 0], slopes=own_rows[:, 1:])
        parts.append(layout.sandwich(arrow, _squares(layout, filtered.plain, white[:, 1:, j])))
        # A disturbance that is smoother or richer than one oscillator leaves a second one in the filtered residuals.
        if each.pattern and (left := learn_drift(series)) and left.log_odds > _LEFT_OVER:
            total = total + layout.sandwich(arrow, left.score_variances(series.slopes, layout.groups, with_white=False))
    return np.asarray(total), np.array(parts)


def sandwiches(
    layout: Layout, likelihood: IndependentErrors, fitted: Standardised, diagnoses: Sequence[Diagnosis], arrow: Arrow
) -> Floats:
    """`Widened.by_output`, for the estimate that takes the errors to be independent."""
    groups, parts = layout.groups, []
    for j, each in enumerate(diagnoses):
        series, pattern = each.series, each.pattern
        roots = fitted.roots[:, :, j] * (math.sqrt(pattern.white) if isinstance(pattern, Misfit) else each.size)
        roots[0][:, series.rows] *= 0 if each.drift else each.factors.T
        variance = _squares(layout, likelihood, roots)
        if isinstance(pattern, Drift):
            variance += _under_drift(each, pattern, groups)
        elif each.hint:
            variance += each.hint.score_variances(series.slopes * each.factors, groups)
        parts.append(layout.sandwich(arrow, variance))
        if isinstance(pattern, Misfit):
            pulls = np.moveaxis(series.by_experiment(series.slopes, pattern.features, groups), 2, 0)
            scores = layout.gather(pulls, np.zeros((*pulls.shape, pulls.shape[2])))[0]
            moves = np.array([arrow.solve(score)[layout.entries] for score in scores])
            parts[-1] += np.einsum("fei,fej->eij", moves, moves)
    return np.array(parts)


def _of_noise(
    layout: Layout, likelihood: IndependentErrors, fitted: Standardised, diagnoses: Sequence[Diagnosis], arrow: Arrow
) -> Floats:
    """The rest of that covariance, from what the residuals' squares tell of the noise."""
    variance = np.zeros((layout.groups, fitted.roots.shape[1], fitted.roots.shape[1]))
    for roots, each in zip(np.moveaxis(fitted.roots, 2, 0)[len(diagnoses) :], diagnoses, strict=False):
        variance += (
            _squares(layout, likelihood, roots) * each.size**4 * (each.pattern.persistence if each.pattern else 1)
        )
    return layout.sandwich(arrow, variance)


def _squares(layout: Layout, likelihood: IndependentErrors, roots: Floats) -> Floats:
    """Each group's information in one output's roots (1, p, rows)."""
    return np.asarray(likelihood.sums(roots[:, :, None], roots[:, :1], layout.groups)[1][0])


def _under_drift(diagnosis: Diagnosis, drift: Drift, groups: int) -> Floats:
    """The score's variance. An envelope is only a rough guide, so with one it is at least what the scores show."""
    series = diagnosis.series
    learnt = drift.score_variances(series.slopes * diagnosis.factors, groups)
    if diagnosis.envelope is None or series.gaps is None:
        return learnt
    scores = series.slopes * series.residuals[:, None]
    half = series.by_experiment(scores, scores / 2 + carried(series.gaps, drift.best, scores), groups)
    return learnt + [matrices.excess_over(*pair) for pair in zip(half + half.mT, learnt, strict=True)]


def _between(layout: Layout, arrow: Arrow, covariances: Floats, scores: Floats) -> Floats:
    """What the scatter of the experiments' own estimates adds."""
    moves = scores @ matrices.generalised_inverse(arrow.marginal)
    is_shared: Mask = np.isin(np.arange(covariances.shape[1]), layout.parameter[: layout.shared])
    scatter = moves.T @ moves * len(moves) / (len(moves) - 1)
    loadings = layout.loadings(arrow)
    return np.asarray(
        loadings @ matrices.excess_over(scatter, covariances[0][np.ix_(is_shared, is_shared)]) @ loadings.mT
    )
