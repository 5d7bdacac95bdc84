"""Fitting any model to its records, by maximum likelihood.

The restarts use the true likelihood where that is cheap, and otherwise the extended Kalman filter's. The best of them
is then refined by the true one, integrated as finely as the estimate needs.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import kalman, sensitivities
from oedflow.estimators.choice import estimators_for
from oedflow.estimators.extended.prediction import approximate_likelihood
from oedflow.estimators.independent import IndependentErrors
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import rough_setup
from oedflow.estimators.regression import refuse_imprecise
from oedflow.estimators.result import Likelihoods
from oedflow.estimators.setup import FIT_TOLERANCE
from oedflow.experiment.experiment import Experiment, row_owners
from oedflow.inference.conclusion import conclude
from oedflow.inference.fitted import Fit, place_of
from oedflow.inference.log_likelihood import CLIMBING, LogLikelihood
from oedflow.inference.refinement import polished, refined, refuse_failure_at_nominal
from oedflow.inference.restarts import WITH_STATES, Effort, Maximum, maximise, scattered
from oedflow.model.faults import describe_output_fault, describe_point
from oedflow.model.model import Model
from oedflow.model.precision import imprecise
from oedflow.problem import Problem
from oedflow.progress import stage
from oedflow.seeds import generator

WITHOUT_STATES = Effort(starts=32, rounds=6, tolerance=1e-15, iterations=300, least_rounds=3)
GUARDED = Effort(starts=16, rounds=3, tolerance=1e-7, iterations=150)
COARSE_TOLERANCE = 5e-3
_CHECKING_STEPS = 10


def fit(problem: Problem) -> Fit:
    """To the problem's records."""
    records, rng = problem.records, problem.rng("fit")
    is_censored = any(each.censored is not None for each in records)
    model = problem.model
    if is_censored or not model.is_deterministic:
        model = with_noise_parameters(model, records)
    data = data_of(model, records)
    layout, count = Layout(model, records), sum(each.measured.sum() for each in records)
    if count < len(layout.names):
        raise UserError(
            f"{records[0].name}: {count} measurements cannot determine {len(layout.names)} parameters. "
            "Make more runs; 'oedflow next' proposes them."
        )
    is_kalman = estimators_for(model, problem.estimator)[0] is kalman and (model.is_deterministic or not is_censored)

    def for_restarts(own: Model, tolerance: float = FIT_TOLERANCE) -> LogLikelihood:
        setups = [replace(rough_setup(own, each), tolerance=tolerance) for each in records]
        if model.is_deterministic:
            return LogLikelihood(sensitivities.likelihood(setups), layout, data)
        return LogLikelihood(
            kalman.likelihood(setups, rng) if is_kalman else approximate_likelihood(setups), layout, data
        )

    rough = for_restarts(model)
    _refuse_undefined_runs(rough, records)
    plain = model.plain_if_same(lambda own: for_restarts(own)(layout.nominal[None], np.zeros(1, int)))
    quick = for_restarts(plain)
    coarse = for_restarts(plain, COARSE_TOLERANCE) if model.is_integrated and model.is_deterministic else None
    try:
        with stage(CLIMBING, WITH_STATES.rounds * WITH_STATES.iterations * bool(model.states), is_most=True):
            maximum = _restarted(rough, quick, coarse, records, rng)
    except ModelFailure as failure:
        refuse_failure_at_nominal(model, records)
        raise failure from None
    name, exact = kalman.NAME if is_kalman else sensitivities.NAME if model.states else "exact", rough
    doubts: Sequence[str] = ()
    try:
        if model.states:
            name, exact, maximum, doubts = refined(problem, rough, maximum, name, rng)
        elif not maximum.confirmations:
            maximum = polished(exact, maximum)
    except ModelFailure as failure:
        doubts = conclude(rough, quick.likelihood, records, maximum, name).warnings
        raise UserError(" ".join([f"The fit failed. {failure}", *doubts])) from None
    found = conclude(exact, quick.likelihood, records, maximum, name)
    added = [name for name in problem.model.spec.unknown_noises if name not in model.spec.unknown_noises]
    return replace(found, warnings=[*doubts, *found.warnings], noise_in_parameters=added)


def data_of(model: Model, records: Sequence[Experiment]) -> Floats:
    """As a likelihood takes them."""
    return model.laws.to_working_scale(np.concatenate([each.outputs for each in records]))[None]


def with_noise_parameters(model: Model, records: Sequence[Experiment]) -> Model:
    """For a likelihood whose best noise has no formula. They start from the records' roughness."""
    if not model.has_unknown_noise.any():
        return model
    guesses = []
    for j in np.flatnonzero(model.has_unknown_noise):
        steps = np.concatenate([np.diff(data_of(model, [each])[0, each.measured[:, j], j]) for each in records])
        guesses.append(np.sqrt(np.sum(steps**2) / max(len(steps), 1)) / 2 or 1.0)
    return Model(model.spec.with_noise_parameters()).at(np.r_[model.nominal, guesses])


def _restarted(
    exact: LogLikelihood,
    quick: LogLikelihood,
    coarse: LogLikelihood | None,
    records: Sequence[Experiment],
    rng: np.random.Generator,
) -> Maximum:
    """In plain floats, unless those hold the estimate back."""
    model = exact.layout.model
    effort, maximum = WITH_STATES if model.states else WITHOUT_STATES, None
    with suppress(ModelFailure):
        maximum = maximise(quick, rng, effort, coarse=coarse)
        end = exact.climb(maximum.vector[None], effort.tolerance, _CHECKING_STEPS)
        maximum = maximum if abs(end.log_likelihoods[0] - maximum.log_likelihood) < effort.same_height else None
    maximum = maximum or maximise(exact, rng, effort)
    if model.states:
        return maximum
    points = np.concatenate([each.inputs for each in records])
    owners = row_owners(records) % exact.layout.groups

    def is_imprecise(thetas: Floats) -> np.ndarray:
        return np.asarray(imprecise(model, "output", model.points(thetas[:, owners], points)).any(axis=1))

    def guarded(thetas: Floats, data: Floats) -> Likelihoods:
        found = exact.likelihood(thetas, data)
        return found._replace(values=np.where(is_imprecise(thetas), np.nan, found.values))

    ends = np.array([maximum.vector, maximum.vector if maximum.rival is None else maximum.rival])
    if not is_imprecise(ends[:, exact.layout.entries]).any():
        return maximum
    try:  # Rounding error has fitted the noise, and beaten the starts that stayed where the model can be computed.
        return maximise(replace(exact, likelihood=guarded), rng, GUARDED)
    except ModelFailure:
        refuse_imprecise(model, exact.layout.typical(maximum.vector), points, records[0].name)
        raise


@np.errstate(all="ignore")
def _refuse_undefined_runs(exact: LogLikelihood, records: Sequence[Experiment]) -> None:
    """Without states, a row that fails at every θ, such as the logarithm of an input of 0, is the row's fault."""
    model = exact.layout.model
    if model.states or not isinstance(likelihood := exact.likelihood, IndependentErrors):
        return
    is_defined = np.isfinite(likelihood.standardised(model.nominal[None, None], exact.data, np.ones(1)).residuals[0])
    if is_defined.all():
        return
    thetas = scattered(np.tile(model.nominal, (16, 1)), model.bounds, generator(0, "domain"), decades=2)
    elsewhere = np.isfinite(likelihood.standardised(thetas[:, None], exact.data, np.ones(1)).residuals)
    for row in np.flatnonzero(~(is_defined.all(axis=0) | elsewhere.all(axis=1).any(axis=0)))[:1]:
        point = np.concatenate([each.inputs for each in records])[row]
        cause = describe_output_fault(model, int(is_defined[:, row].argmin()), model.points(model.nominal, point))
        raise UserError(
            f"{place_of(records, row)}: at {describe_point(model, point)}, {cause}. "
            "Correct the model, or remove the row."
        )
