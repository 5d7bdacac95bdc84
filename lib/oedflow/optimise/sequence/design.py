"""The design of an input sequence, by whichever search is asked for, and the score of one that someone else made."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.optimise.assumed_noise import assumed_noise
from oedflow.optimise.sequence import candidates
from oedflow.optimise.sequence.appraisal import appraise
from oedflow.optimise.sequence.candidates import Candidate
from oedflow.optimise.sequence.caution import more_cautious
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.optimise.sequence.scenarios import Draft
from oedflow.optimise.sequence.search import search_sequences
from oedflow.optimise.settings import SequenceSearch
from oedflow.problem import Problem
from oedflow.results import Appraisal, Design, SearchRecord
lazy from oedflow.optimise.sequence.families import search_by_gpo

Steering = Callable[[Experiment, np.random.Generator], Information]
"""The estimate that GPO follows, in place of a rough one of the true information."""


def design_sequence(stated: Problem, steering: Steering | None = None) -> Design:
    stated, warnings = with_assumed_noise(stated, template := stated.template())
    problem, record = SequenceProblem.of(stated, template), None
    if not len(problem.space.bounds.free):
        chosen, usual = _beside_the_usual(problem, "given", template.inputs)
        warnings.append(
            "No input is free, so there is nothing to choose: this is the experiment as the case states it."
        )
    elif isinstance(problem.search, SequenceSearch):
        problem, chosen, usual, doubts = search_sequences(problem, problem.search)
        record, warnings = SearchRecord("sequence", winner=chosen.name), warnings + doubts
    else:
        inputs, record = search_by_gpo(problem, search := problem.search, steering)
        if (cautious := more_cautious(problem, inputs)) and cautious.belief.doubts.any():
            problem = replace(problem, belief=cautious.belief)
            inputs, record = search_by_gpo(problem, search, steering)
        chosen, usual = _beside_the_usual(problem, "gpo", inputs)
    candidates.refuse_if_undetermined(problem, chosen.truth)
    summary, ranked = appraise(problem, chosen, usual)
    summary.search, summary.warnings = record, summary.warnings + warnings
    best = max(usual, key=lambda candidate: candidate.value, default=None)
    if best and best.value > chosen.value + candidates.FINE:
        summary.warnings.append(
            f"A usual signal ({best.name}) is more informative than this input. The default search is never worse."
        )
    return Design([template.with_inputs(chosen.inputs)], summary, [template.with_inputs(u.inputs) for u in ranked[:1]])


def score_sequence(stated: Problem, experiment: Experiment) -> Appraisal:
    """The experiment's own clock and given inputs count, so the usual signals are compared on equal terms."""
    stated, warnings = with_assumed_noise(stated, experiment)
    problem = SequenceProblem.of(stated, experiment)
    try:
        summary, _ = appraise(problem, *_beside_the_usual(problem, "given", experiment.inputs))
    except ModelFailure as failure:
        raise UserError(f"{experiment.name}: {failure}") from None
    total = len(experiment) * summary.information + problem.previous_information
    if reason := matrices.describe_undetermined(total, problem.model.parameters):
        warnings.append(f"With this input, {reason}.")
    if breached := problem.space.breaches(experiment.inputs):
        warnings.append(f"The case's constraints do not allow this input's {', '.join(breached)}.")
    return replace(summary, warnings=summary.warnings + warnings)


def with_assumed_noise(problem: Problem, template: Experiment) -> tuple[Problem, list[str]]:
    """With a level for each noise that is neither stated nor estimated, and a warning that says which."""
    model, unknown = problem.model, problem.model.spec.unknown_noises
    if not unknown or model.noise_is_estimated:
        return problem, []
    if (
        matters := unknown
        if not model.is_deterministic or model.variations
        else [name for name in unknown if name in {*problem.limits, *problem.final}]
    ):
        raise UserError(
            f"cases.{problem.name}: the design depends on the noise of '{matters[0]}', which the model does not state. "
            "State it, or let 'oedflow next' estimate it from a record."
        )
    if model.states and len(model.outputs) > 1:
        trials = np.moveaxis(SequenceProblem.of(problem, template).trial_inputs, 2, 0)
        runs = [simulate(model, model.nominal, template.with_inputs(inputs), may_fail=True) for inputs in trials]
        means, sds = (np.vstack([getattr(run, part)[0] for run in runs]).T for part in ("output_means", "output_sds"))
        model = model.at(model.nominal, assumed_noise(model.has_unknown_noise, means, sds))
    levels = ", ".join(
        f"{sd:.3g} on {name}" for name, sd in zip(model.outputs, model.noise_levels, strict=True) if name in unknown
    )
    return replace(problem, model=model), [f"The standard errors are for a noise of {levels}, as none is stated."]


def _beside_the_usual(problem: SequenceProblem, name: str, inputs: Floats) -> tuple[Candidate, list[Candidate]]:
    truth = problem.truth(inputs, "contest", candidates.FINE)
    chosen = Candidate(name, inputs, truth, problem.true_value(inputs, truth))
    if not len(problem.space.bounds.free):
        return chosen, []
    objective = candidates.prepare(problem)
    tuned = candidates.tuned_signals(problem, objective)
    if cautious := more_cautious(problem, max(tuned.values(), key=Draft.score).inputs):
        objective = candidates.prepare(cautious)  # A usual signal that was tuned onto an edge is no fair rival.
        tuned = candidates.tuned_signals(cautious, objective)
    return chosen, candidates.baselines(problem, objective, tuned)[0]
