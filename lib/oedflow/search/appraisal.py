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

WRONG_BY = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
"""How far each parameter is moved to test the gain, in its sd."""
USUAL_DOUBT = 0.1
"""The relative sd of a parameter that states none."""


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


def _robustness(
    problem: DynamicProblem, inputs: Floats, truth: Information, rival: Candidate
) -> dict[str, Any]:
    """The linearised efficiency against the best usual signal, with one parameter wrong at a time."""
    model, p = problem.model, len(problem.model.parameters)
    sds = np.linalg.norm(problem.belief.root, axis=1)
    sds = np.where(sds > 0, sds, USUAL_DOUBT * np.where(model.nominal == 0, 1, np.abs(model.nominal)))
    thetas = np.clip(model.nominal + WRONG_BY[:, None, None] * np.diag(sds), *model.bounds.T)
    objective = problem.objective(thetas.reshape(-1, p))
    values = []
    for sequence, its_truth in ((inputs, truth), (rival.inputs, rival.truth)):
        totals = (
            objective.run(sequence[..., None])[0][:, 0]
            + objective.base
            + problem.overlooked(sequence, its_truth)
        )
        values.append(
            [
                float(criterion.value(total))
                for criterion, total in zip(objective.criteria, totals, strict=True)
            ]
        )
    with np.errstate(invalid="ignore", over="ignore"):
        efficiencies = np.exp(np.subtract(*values)).reshape(len(WRONG_BY), p)
    return {
        "against": rival.name,
        "parameters": {
            name: {"values": thetas[:, j, j].tolist(), "efficiency": efficiencies[:, j].tolist()}
            for j, name in enumerate(model.parameters)
        },
    }
