"""The design of one case, by whichever search it asks for, and the score of a design that someone else made."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.experiment.space import InputSpace
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table
from oedflow.optimise.sequence import candidates
from oedflow.optimise.sequence.appraisal import appraise
from oedflow.optimise.sequence.candidates import Candidate
from oedflow.optimise.sequence.caution import more_cautious
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.optimise.sequence.search import search_sequences
from oedflow.optimise.settings import SequenceSearch


@dataclass(frozen=True)
class Design:
    """Sequences have shape (samples, inputs), with the columns in the model's order."""

    inputs: Floats
    summary: dict[str, Any]
    baseline: Floats
    """The best usual signal. It has no rows if none keeps the limits."""


def design_dynamic(problem: SequenceProblem) -> Design:
    search = problem.job.case.search
    if isinstance(search, SequenceSearch):
        problem, chosen, usual, warnings = search_sequences(problem, search)
        record: dict[str, Any] = {"search": {"method": "sequence", "winner": chosen.name}}
    else:
        from oedflow.optimise.sequence.families import describe_search, search_by_gpo

        inputs, found = search_by_gpo(problem, search)
        if (cautious := more_cautious(problem, inputs)) and cautious.belief.doubts.any():
            problem = replace(problem, belief=cautious.belief)
            inputs, found = search_by_gpo(problem, search)
        chosen, usual = _beside_the_usual(problem, "gpo", inputs)
        candidates.refuse_if_undetermined(problem, inputs, chosen.truth)
        record, warnings = describe_search(problem, inputs, found), []
    summary, ranked = appraise(problem, chosen, usual)
    summary["warnings"] += warnings
    best = max(usual, key=lambda candidate: candidate.value, default=None)
    if best and best.value > chosen.value + candidates.FINE:
        summary["warnings"].append(
            f"A usual signal ({best.name}) is more informative than this input. The default search is never worse."
        )
    return Design(chosen.inputs, summary | record, ranked[0].inputs if ranked else chosen.inputs[:0])


def score_dynamic(job: Job, table: Table) -> dict[str, Any]:
    """The table's own length and given inputs count, so the usual signals are compared on equal terms."""
    if not len(table.inputs):
        raise UserError(f"{table.path}: there are no samples below the header. Add some.")
    problem = SequenceProblem.of(job, InputSpace.of(job, like=table.inputs))
    try:
        summary, _ = appraise(problem, *_beside_the_usual(problem, "given", table.inputs))
    except ModelFailure as failure:
        raise UserError(f"{table.path}: {failure}") from None
    total = len(table.inputs) * np.array(summary["information"]) + problem.previous_information
    if reason := matrices.describe_undetermined(total, problem.model.parameters):
        summary["warnings"].append(f"With this input, {reason}.")
    if breached := problem.space.breaches(table.inputs):
        summary["warnings"].append(f"The case's constraints do not allow this input's {', '.join(breached)}.")
    return summary


def _beside_the_usual(problem: SequenceProblem, name: str, inputs: Floats) -> tuple[Candidate, list[Candidate]]:
    truth = problem.truth(inputs, "contest", candidates.FINE)
    chosen = Candidate(name, inputs, truth, problem.true_value(inputs, truth))
    objective = candidates.prepare(problem)
    tuned = candidates.tuned_signals(problem, objective)
    if cautious := more_cautious(problem, max(tuned.values(), key=objective.score)):
        objective = candidates.prepare(cautious)  # A usual signal that was tuned onto an edge is no fair rival.
        tuned = candidates.tuned_signals(cautious, objective)
    return chosen, candidates.baselines(problem, objective, tuned)[0]
