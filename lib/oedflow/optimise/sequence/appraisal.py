"""The summary of a dynamic input: its information, its gain over the usual signals, and how that gain holds up."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators import matrices
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.layout import Layout
from oedflow.goals import fragility
from oedflow.goals.robustness import equivalent_lengths, geometric_mean, moved_one_at_a_time, robustness
from oedflow.optimise.sequence import limits
from oedflow.optimise.sequence.candidates import Candidate
from oedflow.optimise.sequence.caution import kept
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.results import Appraisal, Baseline

FRESH_DRAWS = 64


def appraise(problem: SequenceProblem, chosen: Candidate, usual: list[Candidate]) -> tuple[Appraisal, list[Candidate]]:
    """The summary, and the usual signals in its order.

    The information comes from fresh random numbers, so the search's luck is not in it.
    """
    model, inputs, belief = problem.model, chosen.inputs, problem.belief
    truth = problem.truth(inputs, "report")
    precision = Layout(model).precision(
        model.nominal, truth, len(inputs), Arrow(truth.matrix + problem.previous_information)
    )
    ranked = [usual[k] for k in np.argsort([_gain(problem, chosen, rival) for rival in usual], kind="stable")]
    baselines = [_baseline(problem, chosen, rival) for rival in ranked]
    summary = Appraisal(**vars(precision), criterion=problem.goal.name, baselines=baselines)
    summary.assumed_sd = fragility.assumed_sds(model, belief)
    summary.warnings += fragility.warnings(model, belief, kept(problem, inputs, belief.guesses, truth))
    if ranked:
        thetas = moved_one_at_a_time(model, np.linalg.norm(belief.root, axis=1))
        summary.robustness = robustness(model, thetas, _gains(problem, thetas, chosen, ranked[0]), ranked[0].name)
    if problem.limits:
        limits.report(
            problem, limits.check(problem, problem.space.experiment(inputs), problem.rng("reported limits")), summary
        )
    return summary, ranked


def _baseline(problem: SequenceProblem, chosen: Candidate, rival: Candidate) -> Baseline:
    average, log_det = None, matrices.log_det(rival.truth.matrix / len(rival.inputs))
    if problem.belief.is_averaged:
        thetas = problem.belief.draws(FRESH_DRAWS, problem.rng("fresh draws"))
        average = geometric_mean(_gains(problem, thetas, chosen, rival))
    return Baseline(rival.name, log_det, _gain(problem, chosen, rival), rival.truth.log_det_se, average)


def _gain(problem: SequenceProblem, chosen: Candidate, rival: Candidate) -> float:
    """At the nominal values, by estimates that share their random numbers. NaN if neither input determines enough."""
    totals = (each.truth.matrix[None] for each in (chosen, rival))
    return float(equivalent_lengths(problem.criterion, problem.previous_information[None], *totals)[0])


def _gains(problem: SequenceProblem, thetas: Floats, chosen: Candidate, rival: Candidate) -> Floats:
    """At other values. The linearisation says how the gain changes from the true one at the nominal values."""
    distinct, places = np.unique(np.vstack([problem.model.nominal, thetas]), axis=0, return_inverse=True)
    objective = problem.objective(distinct, precise=True)
    earlier = problem.previous_nonlinear_information
    totals = [
        objective.information_filter.run(each.inputs[..., None])[0][:, 0]
        + problem.nonlinear_information(each.inputs, each.truth)
        - earlier
        for each in (chosen, rival)
    ]
    gains = equivalent_lengths(objective.criterion, objective.base + earlier, *totals)[places]
    truth = _gain(problem, chosen, rival)
    return gains[1:] * (truth / gains[0] if 0 < truth < np.inf and 0 < gains[0] < np.inf else 1.0)
