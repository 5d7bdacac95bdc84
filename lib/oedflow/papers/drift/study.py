"""Fits and next experiments with the learnt disturbance and without it, judged by the model that made the records."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimates import Estimate
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.matrices import log_det
from oedflow.estimators.planning import plan
from oedflow.experiment.experiment import Experiment
from oedflow.inference.diagnostics import Diagnosis
from oedflow.inference.fit import fit
from oedflow.inference.fitted import Fit
from oedflow.io.build import build_problem
from oedflow.io.config.case import Case
from oedflow.io.config.drift_study import DriftJob
from oedflow.io.config.root import Job
from oedflow.model.model import Model
from oedflow.optimise.sequence.design import design_sequence
from oedflow.problem import Problem
from oedflow.progress import progress
from oedflow.sequential.continuation import next_problem

SHOWN = 40
_NORMAL_QUANTILE = 1.96


def run_study(job: DriftJob) -> dict[str, Any]:
    """Our `gains`, and for the plain fit and then ours: the `coverage`, and some `intervals` and `inputs`."""
    study, truth, (name,) = job.study, Model(job.truth), job.model.inputs
    case = Case.model_validate(
        {"model": study.model, "samples": study.samples, "inputs": {name: {"levels": [*study.levels]}}}
    )
    stated = build_problem(Job(name="drift study", seed=job.seed, model=job.model, case=case))
    rng, intervals, inputs, gains = stated.rng("records"), [], [], []
    for number in progress(range(study.records), "fitting and designing"):
        held = np.repeat(rng.choice(study.levels, math.ceil(study.samples / study.hold)), study.hold)
        made = Experiment.regular(job.model, held[: study.samples, None])
        outputs = truth.laws.from_working_scale(plan(truth, made).draw_data(rng, 1)[0])
        problem = stated.after([replace(made, outputs=outputs)])
        learnt = fit(problem)
        plain = learnt.maximum.vector + np.outer(
            [-_NORMAL_QUANTILE, _NORMAL_QUANTILE], learnt.maximum.information.standard_errors
        )
        ours = learnt.summary().intervals or {}
        intervals.append([plain.T[: len(truth.parameters)], [ours[each] for each in truth.parameters]])
        if number < study.designs:
            designs = [
                design_sequence(next_problem(problem, each, 0)[0]).experiments[0]
                for each in (_taken_as_white(learnt), learnt)
            ]
            inputs.append([each.inputs[:, 0] for each in designs])
            gains.append(_gains(problem, truth, made, designs))
    ends, truths = np.array(intervals), truth.nominal
    covered = (ends[..., 0] <= truths) & (truths <= ends[..., 1])
    return {
        "truth": dict(zip(truth.parameters, truths.tolist(), strict=True)),
        "coverage": [[Estimate.of(column).to_json() for column in own.T] for own in covered.swapaxes(0, 1)],
        "gains": [_geometric_mean(column).to_json() for column in np.transpose(gains)],
        "intervals": ends[:SHOWN, :, 0].swapaxes(0, 1),
        "inputs": np.array(inputs[0]),
    }


def _geometric_mean(ratios: Floats) -> Estimate:
    mean = Estimate.of(np.log(ratios))
    return Estimate(math.exp(mean.value), math.exp(mean.value) * mean.se)


def _taken_as_white(found: Fit) -> Fit:
    diagnoses, plain = [Diagnosis(each.series) for each in found.errors.diagnoses], found.maximum
    return replace(
        found, errors=replace(found.errors, vector=plain.vector, information=plain.information, diagnoses=diagnoses)
    )


def _gains(problem: Problem, truth: Model, made: Experiment, designs: list[Experiment]) -> Floats:
    """The second design's D-efficiency over the first's: by themselves, and each with the experiment that was made."""
    first, plain, learnt = (
        estimate_information(truth, each, problem.estimator, problem.rng("judging")).matrix for each in (made, *designs)
    )
    return np.exp([(log_det(learnt + base) - log_det(plain + base)) / len(first) for base in (0, first)])
