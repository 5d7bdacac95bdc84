"""From the best of a fit's restarts to the maximum of the true likelihood."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, Unreliable, UserError
from oedflow.estimators import kalman, sensitivities
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.choice import true_likelihood
from oedflow.estimators.extended import estimator as extended
from oedflow.estimators.extended.prediction import approximate_likelihood
from oedflow.estimators.planning import plan
from oedflow.estimators.scoring import Maxima
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.restarts import WITH_STATES, Maximum
from oedflow.model.model import Model
from oedflow.problem import Problem

POLISHED = 1e-9
"""The tolerance in log likelihood of the last steps, for an exact likelihood."""
LOST = 2.0
"""A filter has lost track if its log likelihood lies below the extended Kalman filter's by this times √n."""
_LAST_CLIMBS, _LAST_NOISY_CLIMBS, _STILL_RISING = 8, 1, 0.05


class Refined(NamedTuple):
    estimator: str
    likelihood: LogLikelihood
    maximum: Maximum
    doubts: Sequence[str] = ()


def refined(problem: Problem, rough: LogLikelihood, maximum: Maximum, name: str, rng: np.random.Generator) -> Refined:
    """`name` is the estimator's if the `rough` likelihood is exact but for its integration."""
    layout, model, records = rough.layout, rough.layout.model, problem.records
    if name == kalman.NAME and not (model.is_deterministic or model.spec.needs_substeps):
        return Refined(name, rough, polished(rough, maximum))  # It is exact already, even for an unstable plant.
    setups = planned(model, records, maximum.vector[layout.entries])
    if model.is_deterministic:
        fine = [replace(setup, tolerance=setup.fine_tolerance) for setup in setups]
        exact = replace(rough, likelihood=sensitivities.likelihood(fine))
        return Refined(name, exact, polished(exact, maximum))
    if all(each.censored is None for each in records):  # Only the extended filter takes a limit.
        try:
            return _by_the_true_filter(problem, rough, setups, maximum, rng)
        except Unreliable:
            if problem.estimator.method not in ("auto", extended.NAME) or model.is_count.any():
                raise
    approximate, doubts = replace(rough, likelihood=approximate_likelihood(setups)), []
    try:
        extended.checked_replicates(setups, rng)
    except ModelFailure as reason:
        doubts.append(
            "Only the extended Kalman filter follows these data, and its linearisation fails a check on simulated "
            f"records: {str(reason).rstrip('.')}. Take the errors as rough."
        )
    return Refined(extended.NAME, approximate, polished(approximate, maximum), doubts)


def _by_the_true_filter(
    problem: Problem, rough: LogLikelihood, setups: Sequence[Setup], maximum: Maximum, rng: np.random.Generator
) -> Refined:
    layout = rough.layout
    estimator, likelihood = true_likelihood(setups, problem.estimator, rng)
    exact = LogLikelihood(likelihood, layout, rough.data, estimator.IS_MONTE_CARLO)
    if estimator.NAME in (kalman.NAME, extended.NAME):
        return Refined(estimator.NAME, exact, polished(exact, maximum))
    least = maximum.log_likelihood - LOST * math.sqrt(np.isfinite(rough.data).sum())
    least = -np.inf if layout.model.is_count.any() else least  # The two likelihoods of a count do not compare.
    starts = np.array([maximum.vector, layout.nominal])
    if not exact.is_monte_carlo or (exact(starts, np.arange(2))[0] > least).any():  # A noisy climb is dear.
        found = polished(exact, maximum, WITH_STATES.tolerance, layout.nominal)
        if found.log_likelihood > least:
            return Refined(estimator.NAME, exact, found)
    raise Unreliable(f"The {estimator.NAME} filter loses track of these data.")


def polished(exact: LogLikelihood, maximum: Maximum, tolerance: float = POLISHED, *others: Floats) -> Maximum:
    """From the maximum so far, or from one of these `others`."""
    maxima = exact.climb(np.array([maximum.vector, *others]), tolerance, WITH_STATES.iterations)
    best = int(maxima.log_likelihoods.argmax())
    if maxima.log_likelihoods[best] == -np.inf:
        raise Unreliable("The filter cannot follow these data.")
    if not maxima.converged[best]:
        maxima, best = _converged(exact, maxima.thetas[best], tolerance), 0
    height, information = float(maxima.log_likelihoods[best]), Arrow(maxima.information[best], exact.layout.own)
    return replace(
        maximum,
        vector=maxima.thetas[best],
        log_likelihood=height,
        information=information,
        confirmations=max(maximum.confirmations, 1),
    )


def _converged(exact: LogLikelihood, vector: Floats, tolerance: float) -> Maxima:
    """A climb along a ridge that rises no more has converged too. The summary names what it leaves undetermined."""
    height = -np.inf
    for _ in range(_LAST_NOISY_CLIMBS if exact.is_monte_carlo else _LAST_CLIMBS):
        maxima = exact.climb(vector[None], tolerance, WITH_STATES.iterations)
        if maxima.converged[0] or maxima.log_likelihoods[0] < height + _STILL_RISING:
            return maxima
        vector, height = maxima.thetas[0], maxima.log_likelihoods[0]
    values = zip(exact.layout.model.parameters, exact.layout.typical(vector), strict=True)
    noisy = ", or too noisy to tell," * exact.is_monte_carlo
    raise ModelFailure(
        f"It did not converge: the likelihood was still rising{noisy} at "
        f"{', '.join(f'{name} = {value:.4g}' for name, value in values)}. Give closer nominal values, or bounds."
    )


def refuse_failure_at_nominal(model: Model, records: Sequence[Experiment]) -> None:
    """After a fit has failed at every start, with the cause if the nominal values show one."""
    try:
        planned(model, records, model.nominal[None])
    except ModelFailure as cause:
        raise UserError(f"The fit failed at every start. At the nominal values: {cause}") from None


def planned(model: Model, records: Sequence[Experiment], thetas: Floats) -> list[Setup]:
    setups = []
    for k, record in enumerate(records):
        try:
            setups.append(plan(model, record, thetas[k % len(thetas)]))
        except ModelFailure as failure:
            raise type(failure)(f"{record.name}: {failure}") from None
    return setups
