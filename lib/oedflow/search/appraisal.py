"""The summary of a dynamic input: its information, its gain over the usual signals, and how that gain holds up."""

import math
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.result import Information
from oedflow.search import limits
from oedflow.search.contest import Candidate
from oedflow.search.dynamic_problem import DynamicProblem
from oedflow.search.rehearsal import signal_names
from oedflow.search.robustness import gains, moved_one_at_a_time


def appraise(problem: DynamicProblem, chosen: Candidate, usual: list[Candidate]) -> dict[str, Any]:
    """The information comes from fresh random numbers, so the search's luck is not in it."""
    model, inputs = problem.model, chosen.inputs
    truth = problem.truth(inputs, "report")
    summary = truth.summary(model.parameters, model.nominal, len(inputs), problem.previous_information)
    ranked = sorted(usual, key=lambda candidate: -candidate.value)
    summary |= {
        "criterion": problem.job.case.criterion.name,
        "baselines": [
            {
                "name": rival.name,
                "log_det": rival.truth.log_det,
                "log_det_se": rival.truth.log_det_se,
                "efficiency": _ratio(chosen.value, rival.value),
            }
            for rival in ranked
        ],
    }
    if ranked:
        summary["robustness"] = _robustness(problem, inputs, truth, ranked[0])
    if problem.job.case.limits:
        result = limits.check(problem, inputs, problem.rng("reported limits"))
        summary["limits"] = {"stated": problem.job.case.limits, "kept": 1 - result.rate}
        if result.rate > limits.PROMISED_RATE:
            name = signal_names(model)[result.rates.argmax()]
            summary["warnings"].append(
                f"This input breaks a limit in {result.rate:.1%} of runs, most often on '{name}'."
            )
    return summary


def _ratio(value: float, rival: float) -> float:
    return math.exp(min(value - rival, 700)) if rival > -math.inf else math.inf


def _robustness(problem: DynamicProblem, inputs: Floats, truth: Information, rival: Candidate) -> dict[str, Any]:
    """The linearised efficiency against the best usual signal, with one parameter wrong at a time."""
    thetas = moved_one_at_a_time(problem.model, np.linalg.norm(problem.belief.root, axis=1))
    objective = problem.objective(thetas)
    values = [
        objective.values(objective.information(sequence[..., None]) + problem.overlooked(sequence, its_truth))[:, 0]
        for sequence, its_truth in ((inputs, truth), (rival.inputs, rival.truth))
    ]
    return gains(problem.model, thetas, np.array(values), rival.name)
