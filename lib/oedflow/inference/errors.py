"""From the maximum of a likelihood to errors that hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.independent import IndependentErrors, Standardised
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import JointLikelihood
from oedflow.experiment.experiment import Experiment
from oedflow.formulas.switches import Kind
from oedflow.formulas.syntax import names
from oedflow.inference.agreement import Disagreement, find_disagreement
from oedflow.inference.diagnostics import Diagnosis, contradicted_size, diagnose
from oedflow.inference.intervals import LEAST_UNDER_A_PATTERN, VariancePart, intervals
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.noise import NoiseEstimate
from oedflow.inference.profiles import Profile
from oedflow.inference.series import series_of
from oedflow.inference.widening import Widened, sandwiches, widen

_FILTER_ERROR = 1.3
"""The extended Kalman filter's variances may be off by this factor."""
_SAME_MAXIMUM = 1.5
"""In standard errors."""
_TELLING = 0.3
"""A censored measurement with less than this share of an exact one's information shows no pattern."""


@dataclass(frozen=True)
class Errors:
    layout: Layout
    vector: Floats
    """The estimate, which filtering out a disturbance may have moved."""
    information: Arrow
    diagnoses: list[Diagnosis]
    """One for each output."""
    disagreement: Disagreement | None
    is_filtered: bool
    has_free_noise: Mask
    profiles: list[Profile]
    within: list[VariancePart]
    between: VariancePart
    drifting: VariancePart
    """What drifts add to the covariance under white noise of the residuals' size."""

    @property
    def is_plain(self) -> bool:
        return not self.disagreement and all(each.is_plain for each in self.diagnoses)

    def intervals(self, errors: Floats) -> Floats:
        """From the standard errors of `layout.reported`."""
        return intervals(self.layout, self.vector, errors, self.profiles, self.within, self.between, self.drifting)


def assess_errors(
    exact: LogLikelihood,
    predictor: IndependentErrors,
    records: Sequence[Experiment],
    noise: NoiseEstimate,
    fitted: Standardised,
    is_faithful: bool,
) -> Errors:
    """The `predictor` gives the `fitted` residuals, which show only their size unless it `is_faithful`."""
    layout, model, vector = exact.layout, exact.layout.model, noise.vector
    is_faithful = is_faithful and bool(np.isfinite(fitted.roots).all() and np.isfinite(fitted.residuals).all())
    has_free_noise = _has_free_noise(layout, vector)
    diagnoses = [
        _diagnosis(layout, predictor, records, fitted, j, None if has_free_noise[j] else noise.freedom[j], is_faithful)
        for j in range(len(model.outputs))
    ]
    disagreement = find_disagreement(layout, diagnoses, len(records)) if is_faithful else None
    widened = Widened(vector, noise.information)
    if not is_faithful:
        size = max(each.size for each in diagnoses)
        widened = Widened(vector, Arrow(noise.information.rows / size**2, layout.own))
    elif disagreement or any(each.hint or not each.is_plain for each in diagnoses):
        widened = widen(replace(exact, likelihood=predictor), vector, fitted, diagnoses, disagreement)
    plain = layout.covariances(noise.information)
    within = [VariancePart(plain, float(noise.freedom.sum()) if has_free_noise.any() else np.inf)]
    if noise.kept is not None:
        if (by_output := widened.by_output) is None:
            by_output = sandwiches(layout, predictor, fitted, diagnoses, noise.information)
        within = _variance_parts(layout, noise, by_output, diagnoses, has_free_noise)
    doubt, size = max(((each.drift.doubt, each.size) for each in diagnoses if each.drift), default=(0.0, 1.0))
    added = layout.covariances(widened.information) - widened.between - size**2 * plain
    return Errors(
        layout,
        widened.vector,
        widened.information,
        diagnoses,
        disagreement,
        widened.filtered is not None,
        has_free_noise,
        _profiles(exact, predictor, noise, widened),
        within,
        VariancePart(0 * plain + widened.between, max(len(records) - 1, 1)),
        VariancePart(added, 1 / doubt if doubt else np.inf),
    )


def _has_free_noise(layout: Layout, vector: Floats) -> Mask:
    """For each output, whether the fit was free to choose the size of its errors."""
    model, spec = layout.model, layout.model.spec
    is_inside = (vector[:, None] != layout.bounds).all(axis=1)
    free = {model.parameters[k] for k in layout.parameter[is_inside]} & set(spec.noise_parameters)
    if not model.is_deterministic:
        return np.full(len(model.outputs), bool(free))
    used = [names(spec.expand(output.spread or "1")) for output in spec.outputs.values()]
    return np.asarray(model.has_unknown_noise | [not free.isdisjoint(own) for own in used])


def _diagnosis(
    layout: Layout,
    predictor: IndependentErrors,
    records: Sequence[Experiment],
    fitted: Standardised,
    j: int,
    freedom: float | None,
    is_faithful: bool,
) -> Diagnosis:
    """Of output j, with its degrees of `freedom` if its noise is stated."""
    model, residuals = layout.model, fitted.residuals[0, j]
    used = predictor.measured[j] & (np.broadcast_to(fitted.weights, fitted.sd.shape)[0, j] > _TELLING)
    if model.is_count[j]:  # A count that is all but certain has a residual of 0, and now and then a huge one.
        used &= fitted.sd[0, j] > 0.5
        freedom = freedom and freedom - np.sum(predictor.measured[j] & ~used)
    is_own = model.is_per_experiment & bool(layout.own)
    series = series_of(model, records, is_own, used, residuals, fitted.roots[0, :, j].T)
    may_shrink = is_faithful and not (model.is_count[j] or predictor.sides[j].any())
    slack = 1.0 if model.is_deterministic or model.spec.is_linear_gaussian else _FILTER_ERROR
    size = contradicted_size(float(residuals[used] @ residuals[used]), freedom or 0.0, may_shrink, slack)
    if not (is_faithful and used.any()):
        return Diagnosis(series, size)
    return diagnose(model, series, size, fitted.mean[0, j, series.rows], fitted.sd[0, j, series.rows])


def _variance_parts(
    layout: Layout, noise: NoiseEstimate, by_output: Floats, diagnoses: Sequence[Diagnosis], has_free_noise: Mask
) -> list[VariancePart]:
    """What each estimate of noise contributes. Outputs that may share a parameter of noise count as one."""
    outputs, is_pooled = len(diagnoses), has_free_noise & ~layout.model.has_unknown_noise
    pools = [np.arange(outputs) == j for j in np.flatnonzero(~is_pooled)] + [is_pooled] * bool(is_pooled.any())
    parts = []
    for pool in pools:
        first = int(pool.argmax())
        is_known = diagnoses[first].is_plain and not has_free_noise[first]
        freedom = np.inf if is_known else max(float(noise.freedom[pool].sum()), 0.5)
        if patterns := [each.pattern for each in compress(diagnoses, pool) if each.pattern]:
            freedom = max(freedom / max(each.persistence for each in patterns), LEAST_UNDER_A_PATTERN)
        parts.append(VariancePart(by_output[pool].sum(axis=0), freedom))
    return parts


def _profiles(
    exact: LogLikelihood, predictor: IndependentErrors, noise: NoiseEstimate, widened: Widened
) -> list[Profile]:
    """With independent errors, the noise is held for the means and the reverse, which gives the F interval."""
    model = exact.layout.model
    is_noise, vector = model.is_noise, noise.vector
    # A kink makes the extended Kalman filter's likelihood jump, since its gain does.
    is_extended = not model.is_deterministic and (exact.likelihood is predictor or exact.is_monte_carlo)
    if is_extended and any(each.kind in (Kind.KINK, Kind.ROOT, Kind.JUMP) for each in model.equations.signal_switches):
        return []
    if exact.is_monte_carlo:  # Too noisy to profile. The extended filter's has its shape, if it has its maximum.
        exact = LogLikelihood(predictor, exact.layout, exact.data)
        maxima = exact.climb(vector[None], 1e-6, 50)
        moves, vector = np.abs(maxima.thetas[0] - vector), maxima.thetas[0]
        if not (maxima.converged[0] and (moves <= _SAME_MAXIMUM * noise.information.standard_errors).all()):
            return []
    if noise.kept is None:
        count = float(predictor.measured.sum()) if is_noise.any() else np.inf
        assert isinstance(exact.likelihood, IndependentErrors | JointLikelihood)
        return [Profile(exact, exact.likelihood.apart(), vector, np.ones_like(is_noise), count)]
    restricted = predictor.restricted(np.nan_to_num(noise.levels, nan=1), noise.kept)
    of_noise = Profile(replace(exact, likelihood=restricted), restricted.apart(), vector, is_noise)
    of_means = replace(of_noise, vector=widened.vector, is_free=~is_noise)
    if filtered := widened.filtered:
        each = replace(filtered, plain=predictor.apart())
        of_means = replace(of_means, likelihood=replace(exact, likelihood=filtered), each=each)
    return [of_means, of_noise]
