"""The design of a case as protocols, and the score of experiments that someone else chose for it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.estimators.population.quadrature import evenly_normal
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.protocols import Protocol, ProtocolSpace
from oedflow.goals import fragility
from oedflow.goals.robustness import equivalent_lengths, geometric_mean
from oedflow.model.belief import Belief
from oedflow.optimise.protocol import appraisal
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.bound import add_bound
from oedflow.optimise.protocol.breaches import breaches
from oedflow.optimise.protocol.solve import Solution, solve, solve_with_sizes
from oedflow.optimise.protocol.usual import usual_designs
from oedflow.optimise.sequence.appraisal import FRESH_DRAWS
from oedflow.optimise.sequence.design import with_assumed_noise
from oedflow.optimise.sequence.problem import DRAWS, ROUGH, SequenceProblem
from oedflow.optimise.several import linearised_total, score_several, total_of
from oedflow.problem import Problem
from oedflow.results import Appraisal, Baseline, Design, SearchRecord

CORRELATED_DRAWS = 8
_MISSED = 1e-3
"""A usual design that is better by this much shows that the search has missed an optimum, and is one more start."""


def prepared(stated: Problem) -> tuple[SequenceProblem, ProtocolSpace, list[str]]:
    """With any noise that has to be assumed, and a warning of that. Criterion I averages over the whole experiment."""
    assert stated.protocols
    space, template = stated.protocols(), stated.template().filled(stated.model.spec)
    stated, warnings = with_assumed_noise(stated, template)
    return SequenceProblem.of(stated, template), space, warnings


def design_protocols(stated: Problem) -> Design:
    problem, space, warnings = prepared(stated)
    problem, solution = _best(problem, space)
    search, model, usual = solution.search, problem.model, usual_designs(solution.search, solution.design)
    even, space = space, search.aim.space  # It has the chosen sizes of any arms.

    def made(design: list[Protocol]) -> dict[str, list[Protocol]]:
        found = {name: space.adapted(each) for name, each in usual.items()}
        is_uneven = space.are_sizes_chosen and not np.array_equal(space.sizes, even.sizes)
        return found | ({"equal groups": even.adapted(design)} if is_uneven else {})

    def appraised(design: list[Protocol]) -> tuple[list[Protocol], list[Experiment], Appraisal]:
        experiments = space.labelled(design, lasts_to_the_end(problem, space))
        _refuse_if_undetermined(problem, summary := score_several(problem, experiments))
        appraisal.compare(problem, space.without_arms(), space.adapted(design), made(design), summary)
        return design, experiments, summary

    design, experiments, summary = appraised(solution.design)
    for best in (each for each in summary.baselines[:1] if each.name in usual):
        if (gain := best.average_efficiency or best.efficiency) < 1 - _MISSED and problem.is_searched_exactly:
            better = solve(problem, search.aim, Solution(usual[best.name], search), restarts=False)
            search, usual = better.search, usual_designs(better.search, design := appraisal.in_order(better.design))
            design, experiments, summary = appraised(design)
        elif gain < 1 - ROUGH:  # The linearisation proposes, and the true information decides.
            design, experiments, summary = appraised(usual[best.name])
            warnings.append(f"The linearisation that steers the search misjudges this model, and {best.name} beat it.")
    summary.search, summary.groups = SearchRecord("protocols"), appraisal.groups(Solution(design, search))
    add_bound(summary, search, design)
    summary.assumed_sd = fragility.assumed_sds(model, problem.belief)
    shares = appraisal.kept(problem, space, design, problem.belief.guesses)
    summary.warnings += fragility.warnings(model, problem.belief, shares) + warnings
    baseline = made(design)[summary.baselines[0].name] if summary.baselines else []
    return Design(experiments, summary, space.without_arms().labelled(baseline, lasts_to_the_end(problem, space)))


def score_protocols(stated: Problem, experiments: Sequence[Experiment]) -> Appraisal:
    """Beside the design that the case would get, if it allows one."""
    problem, space, warnings = prepared(stated)
    summary = score_several(problem, as_protocols(space, experiments))
    summary.warnings += warnings + breaches(space, experiments)
    if (len(experiments) > 1) != (space.experiments > 1) and problem.model.is_per_experiment.any():
        return summary
    try:
        problem, solution = _best(problem, space)
    except UserError as error:
        summary.warnings.append(f"The case has no design of its own to compare with. {error}")
        return summary
    designed = solution.search.aim.space.labelled(solution.design, False)
    best = score_several(replace(problem, limits={}, final={}), designed)
    totals = (total_of(problem, each)[None] for each in (summary, best))
    gain, average = equivalent_lengths(problem.criterion, problem.previous_information[None], *totals)[0], None
    if problem.belief.is_averaged:
        known = problem.objective(problem.belief.draws(FRESH_DRAWS, problem.rng("fresh draws")), precise=True)
        own, other = (linearised_total(problem.model, known.thetas, each) for each in (experiments, designed))
        average = geometric_mean(equivalent_lengths(known.criterion, known.base, own, other))
    summary.baselines = [Baseline("the case's own design", best.log_det, float(gain), average_efficiency=average)]
    return summary


def as_protocols(space: ProtocolSpace, experiments: Sequence[Experiment]) -> list[Experiment]:
    """They end as the case's own do, whatever the spacing of their rows."""
    return [replace(each, period=space.period) for each in experiments]


def _best(problem: SequenceProblem, space: ProtocolSpace) -> tuple[SequenceProblem, Solution]:
    """With the problem as it was solved, which may allow for more doubt than was stated."""
    solved: list[Solution] = []

    def design_for(belief: Belief) -> tuple[SequenceProblem, Solution]:
        own = replace(problem, belief=belief)
        count = CORRELATED_DRAWS if model.has_correlated_errors else DRAWS
        thetas = belief.draws(count, own.rng("draws")) if belief.is_averaged else model.nominal[None]
        solved.append(solve_with_sizes(own, Aim.of(own, space, thetas), solved[0] if solved else None))
        return own, solved[-1]._replace(design=appraisal.in_order(solved[-1].design))

    model = problem.model
    problem, solution = fragility.surviving(
        problem.belief,
        design_for,
        lambda found, offsets: appraisal.kept(found[0], found[1].search.aim.space, found[1].design, offsets),
    )
    if model.variations and not problem.is_searched_exactly:
        solution = _truly_better(problem, solution)
    return problem, solution


def _truly_better(problem: SequenceProblem, first: Solution) -> Solution:
    """The first-order optimum suits the typical individual. Averaged over many, it proposes more spread samples."""
    model, aim, rng = problem.model, first.search.aim, problem.rng("individuals")
    assert model.variations
    deviates = evenly_normal(CORRELATED_DRAWS, model.variations.size, rng)
    thetas = model.variations.drawn(np.resize(aim.draws, (len(deviates), len(model.nominal))), deviates)
    try:
        second = solve_with_sizes(problem, Aim.of(problem, aim.space, thetas), first)
    except UserError:  # The model fails for one of them.
        return first
    space = aim.space.without_arms()
    averaged, nominal = (Aim.of(problem, space, each) for each in (aim.draws, model.nominal[None]))

    def worth(found: Solution) -> float:
        made = found.search.aim.space.adapted(found.design)
        true = problem.criterion.value(appraisal.true_information(problem, space, made) + problem.previous_information)
        return float(true + averaged.value(averaged.total(made)) - nominal.value(nominal.total(made)))

    with suppress(ModelFailure), np.errstate(invalid="ignore"):  # The summary will give the cause.
        if worth(second) > worth(first):
            return second._replace(design=appraisal.in_order(second.design))
    return first


def lasts_to_the_end(problem: Problem, space: ProtocolSpace) -> bool:
    """Whether anything is asked of an experiment after its last sample."""
    return problem.has_limits or any(each.last is not None for each in space.constraints.values())


def _refuse_if_undetermined(problem: SequenceProblem, summary: Appraisal) -> None:
    total = total_of(problem, summary) + problem.previous_information
    if problem.criterion.value(total) == -np.inf:
        names = list(summary.parameters)[: len(summary.information)]
        which = np.isin(problem.model.parameters, names)
        reason = matrices.describe_undetermined(total[np.ix_(which, which)], names)
        raise UserError(
            f"cases.{problem.name}: with the best design found, {reason}. Make a parameter a constant, "
            "measure another output, or allow more samples, experiments or inputs."
        )
