"""Candidate inputs, judged by their true information."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import NoReturn

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import Discontinuity, ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.estimators.planning import plan
from oedflow.estimators.result import Information
from oedflow.experiment.signals import SIGNALS, Shape
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence import domain, limits, restraints
from oedflow.optimise.sequence.problem import FEW_DRAWS, ROUGH, SequenceProblem
from oedflow.optimise.sequence.scenarios import Draft, settled
from oedflow.optimise.sequence.tuning import tune
from oedflow.progress import progress

CLOSE = 0.1
"""A candidate within this of the best criterion, when linearised, is judged to the finer error."""
FINE = 0.01
FLAT = 0.01
"""A signal whose sd is below this share of its range is a constant."""
RIDGE = 1e-10
"""This share of a trial input's information lets the search rank candidates that are singular."""


@dataclass(frozen=True)
class Candidate:
    name: str
    inputs: Floats
    truth: Information
    value: float
    """The true criterion."""
    is_checked: bool = True
    """Whether simulations have shown it to keep any limits."""


def judge(problem: SequenceProblem, objective: Objective, entries: Iterable[tuple[str, Floats]]) -> list[Candidate]:
    """A candidate on which the model fails drops out, unless all do."""
    scored = [(name, inputs, objective.unlimited.score(inputs)) for name, inputs in entries]
    best = max((score for *_, score in scored), default=0.0)
    candidates, failure = [], None
    for name, inputs, score in scored:
        try:
            truth = problem.truth(inputs, "contest", FINE if score > best - CLOSE else ROUGH)
            candidates.append(Candidate(name, inputs, truth, problem.true_value(inputs, truth)))
        except Discontinuity:
            raise
        except ModelFailure as error:
            failure = failure or error
    if failure and not candidates:
        raise failure
    return candidates


def prepare(problem: SequenceProblem) -> Objective:
    """The objective to search: with its limits, and with what linearisation overlooks on a typical input."""
    objective, trials = problem.objective(), problem.trial_inputs
    totals = objective.information(trials)
    usable = np.isfinite(totals).all(axis=(0, 2, 3))
    if not usable.any():
        problem.truth(trials[..., 0], "trial", 0.1)  # If the nominal values fail too, this says why.
        _refuse_draws(problem, objective.thetas[~np.isfinite(totals[:, 0]).all(axis=(1, 2))][0], trials[..., 0])
    typical = np.median(np.diagonal(totals[:, usable], axis1=2, axis2=3), axis=1)
    objective = objective.with_information(RIDGE * typical[..., None] * np.eye(typical.shape[1]))
    no_edges = np.tile([-np.inf, np.inf], (len(problem.model.states), 1))
    objective = restraints.within_edges(objective, problem, no_edges, 0.0, problem.belief.spread_root)
    return restraints.within_limits(objective, problem).with_information(problem.typical_nonlinear_information)


def _refuse_draws(problem: SequenceProblem, theta: Floats, inputs: Floats) -> NoReturn:
    model, cause = problem.model, "Its information overflows."
    try:
        for experiment in [problem.space.experiment(inputs), *problem.previous]:
            plan(model, experiment, theta)
    except ModelFailure as failure:
        cause = str(failure)
    values = ", ".join(f"{name} = {value:.4g}" for name, value in zip(model.parameters, theta, strict=True))
    raise UserError(
        f"cases.{problem.name}: the model fails on every input tried, for some parameter values that their sd "
        f"allows, such as {values}. Give those parameters bounds, or a smaller sd. {cause}"
    )


def avoiding_failure(problem: SequenceProblem, objective: Objective, inputs: Floats) -> Objective | None:
    """The objective with the limits that this input's failures imply, or None if there are none."""
    experiment = problem.space.experiment(inputs)
    implied = domain.limits_of_no_return(problem.model, experiment, problem.trial_inputs)
    if np.isinf(implied).all() and not problem.model.is_deterministic:
        implied = domain.limits_under_noise(problem.model, experiment, problem.rng("domain"))
    stated = limits.stated_limits(problem)[: len(implied)]
    edges = np.where(implied * [1, -1] > stated * [1, -1], implied, [-np.inf, np.inf])
    if np.isinf(edges).all():
        return None
    # A run balanced on the edge is very informative, and fails if a parameter is off by a hair.
    root = (
        np.diag(domain.DOUBT * np.abs(problem.model.nominal)) if problem.belief.is_exact else problem.belief.spread_root
    )
    return restraints.within_edges(objective, problem, edges, domain.SIGMAS, root)


def tuned_signals(problem: SequenceProblem, objective: Objective) -> dict[str, Draft]:
    """Each starts from the scenarios of those before it. Simulations of the first show how far any noise reaches."""
    rng, found = problem.rng("signals"), {}
    for name, shape in progress(SIGNALS.items(), "tuning the usual signals"):
        found[name] = _tuned(objective, shape, rng)
        objective = found[name].objective
        if objective.limits and len(found) == 1 and limits.are_noisy(problem):
            objective = restraints.checked(problem, found[name], rng)[0].found.objective
    return found


def _tuned(objective: Objective, shape: Shape, rng: np.random.Generator) -> Draft:
    inputs, own = tune(objective.with_draws(FEW_DRAWS) if objective.limits else objective, shape, rng)
    return settled(replace(objective, limits=own.limits), inputs, restraints.CLEARANCE)


def baselines(
    problem: SequenceProblem, objective: Objective, tuned: dict[str, Draft]
) -> tuple[list[Candidate], Objective]:
    """The usual signals that can keep the case's limits, and the objective with the best one's scenarios.

    Simulations check the best, and any that break their scenarios.
    """
    entries, rng, best = {name: each.inputs for name, each in tuned.items()}, problem.rng("baselines"), -math.inf

    unchecked: list[str] = []

    def retune(shape: Shape, found: Draft) -> Draft:
        return _tuned(found.objective, shape, rng)

    for name in sorted(tuned, key=lambda name: -objective.unlimited.score(entries[name])) if objective.limits else ():
        found = settled(objective, entries.pop(name), restraints.CLEARANCE)
        if found.is_admitted and objective.unlimited.score(found.inputs) < best - 3 * FINE:
            unchecked.append(name)
        else:
            found, result = restraints.bring_within(problem, found, partial(retune, SIGNALS[name]), rng)
            if not result.holds:
                continue
        entries[name] = found.inputs
        if (score := objective.unlimited.score(found.inputs)) > best:
            best, objective = score, found.objective.with_penalty(objective.penalty)
    try:
        judged = judge(problem, objective, entries.items())
        return _named_truly(
            problem, [replace(each, is_checked=each.name not in unchecked) for each in judged]
        ), objective
    except Discontinuity:
        raise
    except ModelFailure:  # They fail, so there is nothing to compare with. The design's own failure would say why.
        return [], objective


def _named_truly(problem: SequenceProblem, usual: list[Candidate]) -> list[Candidate]:
    """Tuning may flatten a signal. The best of the flat ones is then a constant, and the others are left out."""
    free, widths = problem.space.bounds.free, np.ptp(problem.space.bounds.usual, axis=1)
    is_flat = [(each.inputs.std(axis=0)[free] <= FLAT * widths[free]).all() for each in usual]
    flat = sorted(compress(usual, is_flat), key=lambda each: -each.value)[:1]
    return [each for each, drop in zip(usual, is_flat, strict=True) if not drop] + [
        replace(each, name="constant") for each in flat
    ]


def refuse_if_undetermined(problem: SequenceProblem, truth: Information) -> None:
    total = truth.matrix + problem.previous_information
    needs_all = problem.goal.name in ("D", "A", "E")
    if problem.criterion.value(total) == -math.inf or (needs_all and matrices.undetermined(total).any()):
        reason = matrices.describe_undetermined(total, problem.model.parameters)
        raise UserError(
            f"cases.{problem.name}: with the best input found, {reason}. Make a parameter a constant, "
            "measure another output, or allow richer inputs or more samples."
        )
