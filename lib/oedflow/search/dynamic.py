"""The default design of a dynamic case: the linearised information proposes, and the true information decides."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.search import SequenceSearch
from oedflow.errors import UserError
from oedflow.progress import LOG
from oedflow.search import contest, limits
from oedflow.search.contest import Candidate
from oedflow.search.dynamic_problem import DynamicProblem
from oedflow.search.objective import Objective
from oedflow.search.sequence import ROUND_OVERHEAD, WARM, optimise, refine, rounds_in

ROUNDS = 5000
MOST_SECONDS = 14.0
"""At effort 1 the search runs ROUNDS rounds, or this much work by `Objective.cost` if that is less."""
REPAIR_SHARE = 0.15
DISAGREEMENT = 0.03
"""In the criterion: how much the linearisation's error may differ between good candidates."""


def search_sequences(problem: DynamicProblem, settings: SequenceSearch) -> tuple[Candidate, list[Candidate]]:
    """The best input found, and the usual signals."""
    rng, objective = problem.rng("search"), contest.prepare(problem)
    LOG.info("tuning the usual signals")
    tuned = contest.tuned_signals(problem, objective)
    round_cost = ROUND_OVERHEAD + objective.cost(problem.trial_inputs)
    seconds = settings.effort * min(ROUNDS * round_cost, MOST_SECONDS)
    LOG.info("searching")
    found = optimise(objective, _starts(problem, tuned), seconds, rng)
    if safer := contest.avoiding_failure(problem, objective, found[0]):
        objective, tuned = safer, contest.tuned_signals(problem, safer)
        found = optimise(objective, _starts(problem, tuned), seconds, rng)

    def improve(stricter: Objective, sequence: Floats) -> Floats:
        return refine(stricter, sequence, rounds_in(stricter, sequence, REPAIR_SHARE * seconds), WARM, rng)

    usual = contest.baselines(problem, objective, tuned)
    entries = found[: 1 if problem.model.is_deterministic or problem.model.is_linear_gaussian else 2]
    if problem.job.case.limits:
        LOG.info("checking the limits")
        sequence, result = limits.bring_within(problem, objective, found[0], improve, rng)
        if not (result.holds or usual):
            raise UserError(limits.refusal(problem, result))
        entries = [sequence] if result.holds else []
    LOG.info("judging by the true information")
    candidates = contest.judge(problem, objective, [("sequence", sequence) for sequence in entries]) + usual
    best = max(candidates, key=lambda candidate: candidate.value)
    contest.refuse_if_undetermined(problem, best.inputs, best.truth)
    if _disagree(candidates, best):
        LOG.info("linearisation misleads here, so searching on the true information too")
        from oedflow.search.challengers import challengers

        candidates += challengers(problem, objective, best, settings.effort)
    return max(candidates, key=lambda candidate: candidate.value), usual


def _starts(problem: DynamicProblem, tuned: dict[str, Floats]) -> Floats:
    return np.concatenate([np.stack(list(tuned.values()), axis=2), problem.trial_inputs], axis=2)


def _disagree(candidates: list[Candidate], best: Candidate) -> bool:
    errors = [entry.value - entry.proposed for entry in candidates if entry.value > best.value - 1]
    return bool(np.ptp(errors) > DISAGREEMENT)
