"""The summary of a dynamic input: its information, its gain over the usual signals, and how that gain holds up."""

from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.goals import fragility
from oedflow.goals.robustness import equivalent_lengths, geometric_mean, moved_one_at_a_time, robustness
from oedflow.optimise.sequence import limits
from oedflow.optimise.sequence.candidates import Candidate
from oedflow.optimise.sequence.caution import kept
from oedflow.optimise.sequence.problem import SequenceProblem

FRESH_DRAWS = 64


def appraise(
    problem: SequenceProblem, chosen: Candidate, usual: list[Candidate]
) -> tuple[dict[str, Any], list[Candidate]]:
    """The summary, and the usual signals in its order.

    The information comes from fresh random numbers, so the search's luck is not in it.
    """
    model, inputs, belief = problem.model, chosen.inputs, problem.belief
    truth = problem.truth(inputs, "report")
    summary = truth.summary(model.parameters, model.nominal, len(inputs), problem.previous_information)
    ranked = [usual[k] for k in np.argsort([_gain(problem, chosen, rival) for rival in usual], kind="stable")]
    summary |= {
        "criterion": problem.job.case.criterion.name,
        "baselines": [_baseline(problem, chosen, rival) for rival in ranked],
        **fragility.record(model, belief),
    }
    summary["warnings"] += fragility.warnings(model, belief, kept(problem, inputs, belief.guesses, truth))
    if ranked:
        thetas = moved_one_at_a_time(model, np.linalg.norm(belief.root, axis=1))
        summary["robustness"] = robustness(model, thetas, _gains(problem, thetas, chosen, ranked[0]), ranked[0].name)
    if problem.job.case.limits:
        result = limits.check(problem, inputs, problem.rng("reported limits"))
        summary["limits"] = {"stated": problem.job.case.limits, "kept": 1 - result.rate}
        if result.rate > limits.PROMISED_RATE:
            summary["warnings"].append(
                f"This input breaks a limit in {result.rate:.1%} of runs: {result.fault(problem)}."
            )
    return summary, ranked


def _baseline(problem: SequenceProblem, chosen: Candidate, rival: Candidate) -> dict[str, Any]:
    entry = {
        "name": rival.name,
        "log_det": rival.truth.log_det,
        "log_det_se": rival.truth.log_det_se,
        "efficiency": _gain(problem, chosen, rival),
    }
    if problem.belief.is_averaged:
        thetas = problem.belief.draws(FRESH_DRAWS, problem.rng("fresh draws"))
        entry["average_efficiency"] = geometric_mean(_gains(problem, thetas, chosen, rival))
    return entry


def _gain(problem: SequenceProblem, chosen: Candidate, rival: Candidate) -> float:
    """At the nominal values, by estimates that share their random numbers. NaN if neither input determines enough."""
    totals = (len(each.inputs) * each.truth.matrix[None] for each in (chosen, rival))
    return float(equivalent_lengths(problem.criterion, problem.previous_information[None], *totals)[0])


def _gains(problem: SequenceProblem, thetas: Floats, chosen: Candidate, rival: Candidate) -> Floats:
    """At other values. The linearisation says how the gain changes from the true one at the nominal values."""
    objective, earlier = (
        problem.objective(np.vstack([problem.model.nominal, thetas]), precise=True),
        problem.previous_nonlinear_information,
    )
    totals = [
        objective.information_filter.run(each.inputs[..., None]).information[:, 0]
        + problem.nonlinear_information(each.inputs, each.truth)
        - earlier
        for each in (chosen, rival)
    ]
    gains = equivalent_lengths(objective.criterion, objective.base + earlier, *totals)
    truth = _gain(problem, chosen, rival)
    return gains[1:] * (truth / gains[0] if 0 < truth < np.inf and 0 < gains[0] < np.inf else 1.0)
