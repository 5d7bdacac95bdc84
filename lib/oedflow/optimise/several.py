"""The information of several experiments together, and how they keep their limits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.choice import estimate_information, linearised_information
from oedflow.estimators.layout import Layout
from oedflow.experiment.experiment import Experiment, distinct_plans
from oedflow.model.model import Model
from oedflow.optimise.sequence import limits
from oedflow.optimise.sequence.problem import PRECISE, previous_information, shared_error
from oedflow.problem import Problem
from oedflow.results import Appraisal


def score_several(problem: Problem, experiments: Sequence[Experiment]) -> Appraisal:
    """A sample is a row that measures anything."""
    model, layout, rng = problem.model, Layout(problem.model, experiments), problem.rng("report")
    (distinct, kinds), found = distinct_plans(experiments), []
    for each in distinct:
        try:
            found.append(
                estimate_information(model, each, problem.estimator, rng, error=shared_error(problem, len(distinct)))
            )
        except ModelFailure as failure:
            raise UserError(f"{each.name}: {failure}") from None
    parts = [found[kind] for kind in kinds]
    blocks = np.array([part.matrix for part in parts])
    blocks = blocks if layout.own else blocks.sum(axis=0, keepdims=True)
    # Each part's error counts by its share of the whole, which is taken to be its share of the rows.
    counts = np.bincount(kinds, [each.measured.any(axis=1).sum() for each in experiments])
    samples = int(counts.sum())
    error = math.hypot(*(part.log_det_se * count / max(samples, 1) for part, count in zip(found, counts, strict=True)))
    warnings = tuple(dict.fromkeys(*part.warnings for part in found))
    own = replace(parts[0], matrix=layout.arrow(blocks).marginal, log_det_se=error, warnings=warnings)
    in_all = layout.arrow(blocks + previous_information(problem) / len(blocks))
    summary = Appraisal(**vars(layout.precision(layout.nominal, own, samples, in_all)), criterion=problem.goal.name)
    if reason := matrices.describe_undetermined(in_all.marginal, layout.names[: layout.shared]):
        summary.warnings.append(f"With these experiments, {reason}.")
    if problem.has_limits and model.states:
        checks = [limits.check(problem, each, problem.rng("reported limits")) for each in distinct]
        limits.report(problem, max(checks, key=lambda check: check.rate), summary)
    return summary


def linearised_total(model: Model, thetas: Floats, experiments: Sequence[Experiment]) -> Floats:
    """At each of `thetas`, with zeros for any parameters that each of several experiments has for itself."""
    (distinct, kinds), is_own = distinct_plans(experiments), model.is_per_experiment & (len(experiments) > 1)
    parts = [linearised_information(model, thetas, each, PRECISE) for each in distinct]
    return np.tensordot(np.bincount(kinds), shared_part(np.array(parts), is_own), 1)


def total_of(problem: Problem, summary: Appraisal) -> Floats:
    """The information of the experiments that it sums up, with zeros for any parameters of their own."""
    total = np.zeros((len(problem.model.parameters),) * 2)
    is_shared = ~problem.model.is_per_experiment | (len(summary.information) == len(total))
    total[np.ix_(is_shared, is_shared)] = summary.samples * summary.information
    return total
