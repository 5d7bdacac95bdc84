"""The score of a table that holds several experiments. They add up, and nothing usual compares with them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.layout import Layout
from oedflow.experiment.experiment import Experiment
from oedflow.optimise.sequence import limits
from oedflow.optimise.sequence.problem import previous_information
from oedflow.problem import Problem
from oedflow.results import Appraisal


def score_several(problem: Problem, experiments: Sequence[Experiment]) -> Appraisal:
    model, layout, rng, parts = problem.model, Layout(problem.model, experiments), problem.rng("report"), []
    for each in experiments:
        try:
            parts.append(estimate_information(model, each, problem.estimator, rng))
        except ModelFailure as failure:
            raise UserError(f"{each.name}: {failure}") from None
    blocks = np.array([part.matrix for part in parts])
    blocks = blocks if layout.own else blocks.sum(axis=0, keepdims=True)
    # Each part's error counts by its share of the whole, which is taken to be its share of the rows.
    samples = sum(map(len, experiments))
    error = math.hypot(*(part.log_det_se * len(each) / samples for part, each in zip(parts, experiments, strict=True)))
    warnings = tuple(dict.fromkeys(*part.warnings for part in parts))
    own = replace(parts[0], matrix=layout.arrow(blocks).marginal, log_det_se=error, warnings=warnings)
    in_all = layout.arrow(blocks + previous_information(problem) / len(blocks))
    summary = Appraisal(**vars(layout.precision(layout.nominal, own, samples, in_all)), criterion=problem.goal.name)
    if reason := matrices.describe_undetermined(in_all.marginal, layout.names[: layout.shared]):
        summary.warnings.append(f"With these experiments, {reason}.")
    if problem.limits and model.states:
        checks = [limits.check(problem, each, problem.rng("reported limits")) for each in experiments]
        limits.report(problem, max(checks, key=lambda check: check.rate), summary)
    return summary
