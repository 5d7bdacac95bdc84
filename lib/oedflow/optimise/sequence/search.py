"""The default design of a dynamic case: the linearised information proposes, and the true information decides."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oedflow.errors import Discontinuity, ModelFailure, UserError
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence import candidates, limits, restraints
from oedflow.optimise.sequence.anneal import ROUND_OVERHEAD, SEARCHING
from oedflow.optimise.sequence.candidates import Candidate
from oedflow.optimise.sequence.caution import more_cautious
from oedflow.optimise.sequence.multilevel import finish, optimise, retimed
from oedflow.optimise.sequence.problem import FEW_DRAWS, SequenceProblem
from oedflow.optimise.sequence.scenarios import Draft, settled
from oedflow.optimise.settings import SequenceSearch
from oedflow.progress import LOG, stage
lazy from oedflow.optimise.sequence.stationary import stationary_candidates

ROUNDS = 8000
MOST_SECONDS = 14.0
"""At effort 1 the search runs ROUNDS rounds, or this much work by `Objective.work` if that is less."""
LIMITED_SECONDS = 2.0
"""The same under limits, where the usual signals and the last steps take as much again."""
REPAIR_SHARE = 0.3
"""Of that work, for each retiming, and for each spell of bringing the input within its limits."""
DISAGREEMENT = 0.03
"""In the criterion: how much the linearisation's error may differ between good candidates."""
UNCHALLENGED = (
    "The search steers by a linearisation that misjudges this model, so a better input may exist. "
    "A higher 'search: {effort: ...}' also searches on the true information."
)


@dataclass(frozen=True)
class _Search:
    """The linearised search of one problem, with the work that it may spend."""

    problem: SequenceProblem
    seconds: float
    in_full: bool
    rng: np.random.Generator

    def propose(self, objective: Objective) -> tuple[list[Draft], list[Candidate]]:
        """The best sequences, and the usual signals."""
        problem = self.problem
        tuned = candidates.tuned_signals(problem, objective)
        with stage("judging the usual signals"):
            usual, objective = candidates.baselines(problem, objective, tuned)
        signals = [rival.inputs for rival in usual] or [each.inputs for each in tuned.values()]
        starts = np.concatenate([np.stack(signals, axis=2), problem.trial_inputs], axis=2)
        few = objective.with_draws(FEW_DRAWS) if objective.limits else objective
        with stage(SEARCHING, self.seconds):
            found = optimise(few, starts, self.seconds, self.rng, self.in_full)
            found[0] = retimed(found[0], REPAIR_SHARE * self.seconds, self.rng) if objective.limits else found[0]
        return [Draft(inputs, replace(objective, limits=own.limits)) for inputs, own in found], usual

    def within_limits(self, start: Draft) -> restraints.Attempt:
        def improve(found: Draft) -> Draft:
            return finish(found, REPAIR_SHARE * self.seconds, self.rng)

        if limits.are_noisy(self.problem):
            start = restraints.checked(self.problem, start, self.rng)[0].found
        start = improve(settled(start.objective, start.inputs, in_full=True))
        return restraints.bring_within(self.problem, start, improve, self.rng)


class SearchResult(NamedTuple):
    problem: SequenceProblem
    """As it was solved, which may be more cautious than as it was stated."""
    best: Candidate
    usual: list[Candidate]
    warnings: list[str]


def search_sequences(problem: SequenceProblem, settings: SequenceSearch) -> SearchResult:
    while True:
        objective = candidates.prepare(problem)
        round_work = ROUND_OVERHEAD + objective.work(problem.trial_inputs[..., 0])
        seconds = settings.effort * min(ROUNDS * round_work, LIMITED_SECONDS if objective.limits else MOST_SECONDS)
        search = _Search(problem, seconds, settings.effort > 1, problem.rng("search"))
        found, usual = search.propose(objective)
        if safer := candidates.avoiding_failure(problem, found[0].objective, found[0].inputs):
            found, usual = search.propose(safer)
        if not (cautious := more_cautious(problem, found[0].inputs)):
            return SearchResult(problem, *_decide(search, found, usual, settings.effort))
        LOG.info("that input hangs on exact values, so searching again with some doubt in them")
        problem = cautious


def _decide(
    search: _Search, found: list[Draft], usual: list[Candidate], effort: float
) -> tuple[Candidate, list[Candidate], list[str]]:
    problem, objective = search.problem, found[0].objective
    is_faithful = problem.model.is_deterministic or problem.model.spec.is_linear_gaussian
    entries = [each.inputs for each in found[: 1 if is_faithful else 2]]
    if objective.limits:
        with stage("keeping the limits"):
            attempt = search.within_limits(found[0])
        if not (attempt.result.holds or usual):
            raise UserError(limits.refusal(problem, attempt.result))
        entries = [attempt.found.inputs] if attempt.result.holds else []
    try:
        with stage("judging by the true information"):
            judged = candidates.judge(problem, objective, [("sequence", sequence) for sequence in entries]) + usual
    except ModelFailure as failure:
        if not usual or isinstance(failure, Discontinuity):
            raise
        judged = usual
    ranked = sorted(judged, key=lambda candidate: -candidate.value)
    best = next((each for each in ranked if each.is_checked or _keeps_limits(search, each)), ranked[0])
    candidates.refuse_if_undetermined(problem, best.truth)
    if not is_faithful and _disagree(problem, judged, best):
        with stage("searching on the true information, since the linearisation misleads"):
            rivals = stationary_candidates(problem, objective, best, effort)
        if rivals is None:
            return best, usual, [UNCHALLENGED]
        best = max([best, *rivals], key=lambda candidate: candidate.value)
    return best, usual, []


def _keeps_limits(search: _Search, candidate: Candidate) -> bool:
    return limits.decisive_check(search.problem, search.problem.space.experiment(candidate.inputs), search.rng).holds


def _disagree(problem: SequenceProblem, judged: list[Candidate], best: Candidate) -> bool:
    """Whether the linearisation, with what it overlooks for the best candidate, misjudges the other good ones."""
    objective = problem.averaged.with_information(problem.nonlinear_information(best.inputs, best.truth))
    errors = [entry.value - objective.score(entry.inputs) for entry in judged if entry.value > best.value - 1]
    return not (errors and np.isfinite(errors).all() and np.ptp(errors) <= DISAGREEMENT)
