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
from oedflow.estimators.choice import estimators_for, true_likelihood
from oedflow.estimators.extended.prediction import approximate_likelihood
from oedflow.estimators.independent import IndependentErrors
from oedflow.estimators.layout import Arrow, Layout
from oedflow.estimators.planning import plan, rough_setup
from oedflow.estimators.regression import refuse_imprecise
from oedflow.estimators.result import Likelihood, Likelihoods
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.inference.fitted import Fit, place_of
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.noise import estimate_noise, filtered_noise
from oedflow.inference.residuals import WILD, noise_warnings, suspect_measurements, wild_measurements
from oedflow.inference.restarts import Effort, Maximum, maximise, scattered
from oedflow.model.faults import describe_output_fault, describe_point
from oedflow.model.model import Model
from oedflow.model.precision import imprecise
from oedflow.problem import Problem
from oedflow.seeds import generator

WITH_STATES = Effort(starts=8, rounds=3, tolerance=1e-4, iterations=40)
WITHOUT_STATES = Effort(starts=32, rounds=6, tolerance=1e-15, iterations=300, least_rounds=3)
GUARDED = Effort(starts=16, rounds=3, tolerance=1e-7, iterations=150)
POLISHED = 1e-9
"""The tolerance in log likelihood of the last steps, for an exact likelihood."""
_CHECKING_STEPS = 10


def fit(problem: Problem) -> Fit:
    """To the problem's records."""
    records, rng = problem.records, problem.rng("fit")
    model, data = (
        _with_noise_parameters(problem.model, records),
        np.concatenate([each.outputs for each in records])[None],
    )
    layout, count = Layout(model, records), sum(each.measured.sum() for each in records)
    if count < len(layout.names):
        raise UserError(
            f"{records[0].name}: {count} measurements cannot determine {len(layout.names)} parameters. "
            "Make more runs; 'oedflow next' proposes them."
        )
    is_kalman = estimators_for(model, problem.estimator)[0] is kalman

    def for_restarts(own: Model) -> LogLikelihood:
        setups = [rough_setup(own, each) for each in records]
        if model.is_deterministic:
            return LogLikelihood(sensitivities.likelihood(setups), layout, data)
        return LogLikelihood(
            kalman.likelihood(setups, rng) if is_kalman else approximate_likelihood(setups), layout, data
        )

    rough = for_restarts(model)
    _refuse_undefined_runs(rough, records)
    quick = for_restarts(model.plain_if_same(lambda own: for_restarts(own)(layout.nominal[None], np.zeros(1, int))))
    try:
        maximum = _restarted(rough, quick, records, rng)
    except ModelFailure as failure:
        try:
            _planned(model, records, model.nominal[None])
        except ModelFailure as cause:
            raise UserError(f"The fit failed at every start. At the nominal values: {cause}") from None
        raise failure from None
    name, exact = kalman.NAME if is_kalman else sensitivities.NAME if model.states else "exact", rough
    try:
        if model.states:
            name, exact, maximum = _refined(problem, rough, records, maximum, name, rng)
    except ModelFailure as failure:
        doubts = _concluded(rough, quick.likelihood, records, maximum, name).warnings
        raise UserError(" ".join([f"The fit failed. {failure}", *doubts])) from None
    return _concluded(exact, quick.likelihood, records, maximum, name)


def _with_noise_parameters(model: Model, records: Sequence[Experiment]) -> Model:
    """A filter needs the noise that is left out as parameters. They start from the records' roughness."""
    if model.is_deterministic or not model.has_unknown_noise.any():
        return model
    guesses = []
    for j in np.flatnonzero(model.has_unknown_noise):
        steps = np.concatenate(
            [np.diff(each.outputs[each.measured[:, j], j]) for each in records if each.outputs is not None]
        )
        guesses.append(np.sqrt(np.sum(steps**2) / max(len(steps), 1)) / 2 or 1.0)
    return Model(model.spec.with_noise_parameters()).at(np.r_[model.nominal, guesses])


def _restarted(
    exact: LogLikelihood, quick: LogLikelihood, records: Sequence[Experiment], rng: np.random.Generator
) -> Maximum:
    """In plain floats, unless those hold the estimate back."""
    model = exact.layout.model
    effort, maximum = WITH_STATES if model.states else WITHOUT_STATES, None
    with suppress(ModelFailure):
        maximum = maximise(quick, rng, effort)
        end = exact.climb(maximum.vector[None], effort.tolerance, _CHECKING_STEPS)
        maximum = maximum if abs(end.log_likelihoods[0] - maximum.log_likelihood) < effort.same_height else None
    maximum = maximum or maximise(exact, rng, effort)
    if model.states:
        return maximum
    points = np.concatenate([each.inputs for each in records])
    owners = np.repeat(np.arange(len(records)), [len(each) for each in records]) % exact.layout.groups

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


def _refined(
    problem: Problem,
    rough: LogLikelihood,
    records: Sequence[Experiment],
    maximum: Maximum,
    name: str,
    rng: np.random.Generator,
) -> tuple[str, LogLikelihood, Maximum]:
    layout, model = rough.layout, rough.layout.model
    exact, thetas = rough, maximum.vector[layout.entries]
    if model.is_deterministic:
        setups = _planned(model, records, thetas)
        fine = [replace(setup, tolerance=setup.fine_tolerance) for setup in setups]
        exact = replace(rough, likelihood=sensitivities.likelihood(fine))
    elif name != kalman.NAME or model.spec.needs_substeps:  # Else it is exact already, even for an unstable plant.
        estimator, likelihood = true_likelihood(_planned(model, records, thetas), problem.estimator, rng)
        name, exact = estimator.NAME, LogLikelihood(likelihood, layout, rough.data, estimator.IS_MONTE_CARLO)
    is_same = model.is_deterministic or name == kalman.NAME
    starts = np.array([maximum.vector, layout.nominal][: 1 if is_same else 2])
    maxima = exact.climb(starts, POLISHED if is_same else WITH_STATES.tolerance, WITH_STATES.iterations)
    best = int(maxima.log_likelihoods.argmax())
    if maxima.log_likelihoods[best] == -np.inf:
        raise ModelFailure("The filter cannot follow these data.")
    height, information = float(maxima.log_likelihoods[best]), Arrow(maxima.information[best], layout.own)
    return name, exact, replace(maximum, vector=maxima.thetas[best], log_likelihood=height, information=information)


def _planned(model: Model, records: Sequence[Experiment], thetas: Floats) -> list[Setup]:
    setups = []
    for k, record in enumerate(records):
        try:
            setups.append(plan(model, record, thetas[k % len(thetas)]))
        except ModelFailure as failure:
            raise type(failure)(f"{record.name}: {failure}") from None
    return setups


@np.errstate(all="ignore")
def _concluded(exact: LogLikelihood, quick: Likelihood, records: list[Experiment], maximum: Maximum, name: str) -> Fit:
    layout, data, model = exact.layout, exact.data, exact.layout.model
    if model.is_deterministic and isinstance(predictor := exact.likelihood, IndependentErrors):
        noise = estimate_noise(predictor, layout, maximum.vector, data)
    else:
        predictor = approximate_likelihood([rough_setup(model, each) for each in records])
        noise = filtered_noise(layout, maximum.vector, maximum.information, predictor.measured.sum(axis=1))
    found = predictor.standardised(noise.vector[None, layout.entries], data, np.nan_to_num(noise.levels, nan=1))
    residuals, outputs = found.residuals[0], data[0].T
    wild = suspect_measurements(outputs, predictor.measured, residuals)
    if model.is_deterministic and (len(wild) or not model.states):  # With states, the refits are too dear for routine.
        wild = wild_measurements(exact, quick, maximum.vector, residuals)
    elif (np.abs(residuals) <= WILD).all() and not model.spec.noise_parameters:
        wild = wild[:0]
    warnings = [
        f"{place_of(records, row)}: {model.outputs[j]} = {outputs[j, row]:g} is far from what the other "
        "measurements predict. The fit includes it: correct it, or leave the cell empty."
        for j, row in zip(*np.unravel_index(wild, outputs.shape), strict=True)
    ]
    warnings += noise_warnings(model, residuals, predictor.measured, noise)
    maximum = replace(maximum, vector=noise.vector, information=noise.information)
    return Fit(layout, records, maximum, noise.levels, name, warnings, found.mean[0].T, residuals.T)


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
