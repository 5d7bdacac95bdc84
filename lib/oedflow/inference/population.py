"""Fitting a model whose parameters vary between individuals, by its marginal likelihood."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices, sensitivities
from oedflow.estimators.independent import Standardised
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import rough_setup
from oedflow.estimators.population.marginal import MarginalLikelihood
from oedflow.estimators.population.quadrature import FINE, ROUGH, USUAL
from oedflow.experiment.experiment import Experiment, distinct_plans, row_owners
from oedflow.formulas.syntax import names
from oedflow.inference.diagnostics import Diagnosis, contradicted_size
from oedflow.inference.errors import Errors
from oedflow.inference.fit import data_of, with_noise_parameters
from oedflow.inference.fitted import Fit, Individuals
from oedflow.inference.intervals import VariancePart
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.marginal_maximum import marginal_maximum
from oedflow.inference.profiles import Profile
from oedflow.inference.refinement import planned, refuse_failure_at_nominal
from oedflow.inference.restarts import WITH_STATES, Effort, Maximum, maximise
from oedflow.inference.series import series_of
from oedflow.inference.simulation import below_quantification
from oedflow.model.model import Model
from oedflow.problem import Problem

NAME = "quadrature"
RESTARTS = Effort(starts=6, rounds=2, tolerance=2e-3, iterations=30, decades=0.2)
RESTARTED_ON = 40
"""The restarts use so many individuals at most."""
_LINEARISATION_ERROR = 1.3
_CLEAR_EXCESS, _LEAST_EXCESS = 2.5, 1.3
"""In its own standard errors and as a ratio: a variance by the sandwich that contradicts the model's."""


def fit_population(problem: Problem) -> Fit:
    records = [below_quantification(problem.model, each) for each in problem.records]
    if len(records) < 2:
        raise UserError(
            f"{records[0].name}: it is one experiment, which shows no variation. Name each individual in a column "
            "'experiment', or give the case 'columns: {experiment: HEADING}'."
        )
    model, added = with_noise_parameters(problem.model, records), problem.model.spec.unknown_noises
    found, sizes = _fit(model, records, problem.rng("fit"))
    if contradicted := {name: size for name, size in zip(model.outputs, sizes, strict=True) if size != 1}:
        scaled = Model(model.spec.with_noise_factors(contradicted)).at(np.r_[found.vector, [*contradicted.values()]])
        found = _fit(scaled, records, problem.rng("fit"))[0]
        found.warnings.extend(
            f"The residuals of {name} contradict its stated noise. The estimates and errors allow for that: "
            f"{model.spec.noise_parameter(name)} is a factor on it."
            for name in contradicted
        )
    return replace(found, noise_in_parameters=added)


@np.errstate(all="ignore")
def _fit(model: Model, records: list[Experiment], rng: np.random.Generator) -> tuple[Fit, list[float]]:
    """With each output's residuals over its noise, if they contradict a stated one."""
    layout, data = Layout(model, records), data_of(model, records)
    if (count := sum(each.measured.sum() for each in records)) <= len(layout.names):
        raise UserError(f"{records[0].name}: {count} measurements cannot determine {len(layout.names)} parameters.")
    maximum = _restarted(model, records, rng)
    distinct = distinct_plans(records)[0]
    tolerance = min(each.tolerance for each in planned(model, distinct[:RESTARTED_ON], maximum.vector[None]))
    setups = [replace(rough_setup(model, each), tolerance=tolerance) for each in records]
    marginal = MarginalLikelihood(setups, USUAL)
    usual, fine = (LogLikelihood(each, layout, data) for each in (marginal, MarginalLikelihood(setups, FINE)))
    try:
        exact, maximum = marginal_maximum(usual, fine, maximum, len(records))
    except ModelFailure as failure:
        raise UserError(f"The fit failed. {failure}") from None
    vector, plain = maximum.vector, layout.covariances(maximum.information)
    covariance, warnings = _sandwich(plain[0], marginal.each(vector[None], data)[1][0], layout.names)
    individuals, fitted, leverages = _individuals(marginal, model, records, vector, data)
    diagnoses = [
        Diagnosis(
            series_of(model, records, layout.model.is_per_experiment, seen, own, np.zeros((len(own), len(vector))))
        )
        for seen, own in zip(marginal.given.measured, fitted.residuals[0], strict=True)
    ]
    errors = Errors(
        layout,
        vector,
        layout.with_covariances(maximum.information, covariance[None]) if warnings else maximum.information,
        diagnoses,
        disagreement=None,
        is_filtered=False,
        has_free_noise=np.ones(len(model.outputs), bool),
        profiles=[Profile(exact, exact.likelihood, vector, np.ones(len(vector), bool))],
        within=[VariancePart(plain, len(records) - 1)],
        between=VariancePart(0 * plain, math.inf),
        drifting=VariancePart(0 * plain, math.inf),
    )
    shown = fitted.mean[0].T, fitted.sd[0].T, (fitted.residuals * np.sqrt(fitted.weights))[0].T
    found = Fit(layout, records, maximum, errors, model.noise_levels, NAME, warnings, *shown, individuals=individuals)
    is_exact = marginal.given.measured & (marginal.given.sides == 0)
    return found, _noise_sizes(model, is_exact * fitted.residuals[0] ** 2, is_exact * (1 - leverages))


def _restarted(model: Model, records: Sequence[Experiment], rng: np.random.Generator) -> Maximum:
    """Wild starts are dear here, so they are left to a fit that takes all individuals to be alike."""
    assert model.variations
    some = [records[k] for k in np.sort(rng.permutation(len(records))[:RESTARTED_ON])]
    rough = MarginalLikelihood([rough_setup(model, each) for each in some], ROUGH)
    pooled = sensitivities.likelihood([rough_setup(model.individual, each) for each in some])
    data, guess, is_mean = data_of(model, some), model.nominal.copy(), ~model.individual.is_noise
    with suppress(ModelFailure):
        found = maximise(LogLikelihood(pooled, Layout(model.individual), data), rng, WITH_STATES)
        guess[model.variations.own[is_mean]] = found.vector[is_mean]
    try:
        return maximise(LogLikelihood(rough, Layout(model), data), rng, RESTARTS, guess.clip(*model.bounds.T))
    except ModelFailure:
        refuse_failure_at_nominal(model, some)
        raise


def _sandwich(plain: Floats, scores: Floats, parameters: Sequence[str]) -> tuple[Floats, list[str]]:
    """Individuals are independent whatever the model misses, so the scatter of their scores tests its errors."""
    count, size = scores.shape
    influences = (scores - scores.mean(axis=0)) @ plain * math.sqrt(count / max(count - size, 1))
    squares, variances = influences**2, np.diag(plain)
    doubt = squares.std(axis=0, ddof=1) * math.sqrt(count)
    is_clear = squares.sum(axis=0) > np.maximum(_LEAST_EXCESS * variances, variances + _CLEAR_EXCESS * doubt)
    if count < 2 * size or not is_clear.any():
        return plain, []
    listed = ", ".join(name for name, own in zip(parameters, is_clear, strict=True) if own)
    return plain + matrices.excess_over(influences.T @ influences, plain), [
        f"The individuals differ on {listed} by more than the model's laws allow. "
        "The errors and intervals allow for that."
    ]


def _individuals(
    marginal: MarginalLikelihood, model: Model, records: Sequence[Experiment], vector: Floats, data: Floats
) -> tuple[Individuals, Standardised, Floats]:
    """With their residuals, and the share (outputs, rows) of each one's variance that the effects absorb."""
    assert model.variations
    modes, varying = marginal.modes(vector[None], data), model.variations.varying
    own, _, scales = marginal.individuals(vector[None], modes.deviates)
    slopes = scales[0, :, :, None] * model.variations.root(vector)[0]
    covariances = slopes @ np.linalg.inv(modes.curvatures[0]) @ slopes.mT
    fitted = marginal.given.standardised(own, data)
    roots = fitted.roots[0, varying, : len(model.outputs)]
    leverages = np.einsum("imn,nij,jmn->mn", roots, covariances[row_owners(records)], roots)
    thetas = model.variations.drawn(vector, modes.deviates[0])
    return Individuals(thetas, np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))), fitted, leverages


def _noise_sizes(model: Model, squares: Floats, kept: Floats) -> list[float]:
    """Only a noise without parameters of its own can be contradicted."""
    spec = model.spec
    return [
        contradicted_size(float(own.sum()), float(freedom.sum()), True, _LINEARISATION_ERROR)
        if output.spread and names(spec.expand(output.spread)).isdisjoint(spec.noise_parameters)
        else 1.0
        for output, own, freedom in zip(spec.outputs.values(), squares, kept, strict=True)
    ]
