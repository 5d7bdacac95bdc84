"""Searching on the true information, for models whose linearisation misleads."""

from oedflow.config.gpo import GpoSearch
from oedflow.search import contest
from oedflow.search.contest import Candidate
from oedflow.search.dynamic_problem import DynamicProblem
from oedflow.search.family_design import search_by_gpo
from oedflow.search.objective import Objective


def challengers(
    problem: DynamicProblem, objective: Objective, best: Candidate, effort: float
) -> list[Candidate]:
    bounds = problem.space.bounds
    if problem.job.case.limits or len(set(bounds.level_counts[bounds.free] > 0)) > 1:
        return []
    family = "markov" if bounds.level_counts[bounds.free].all() else "ar"
    inputs, _ = search_by_gpo(problem, GpoSearch(method="gpo", family=family, iterations=40))
    return contest.judge(problem, objective, [("gpo", problem.space.nearest(inputs[..., None])[..., 0])])
