"""The design of one case, by whichever search it asks for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.estimator import FfbsiEstimator
from oedflow.config.gpo import GpoSearch
from oedflow.config.root import Job
from oedflow.errors import ModelFailure, UserError
from oedflow.estimates import Estimate
from oedflow.information import matrices
from oedflow.information.criteria import build_criterion
from oedflow.information.estimate import estimate_information
from oedflow.information.estimator6 import estimator6
from oedflow.model.model import Model
from oedflow.seeds import generator

FRESH_REPEATS = 40


@dataclass(frozen=True)
class Design:
    inputs: Floats
    """Shape (samples, inputs), with the columns in the model's order."""
    summary: dict[str, Any]


def design_case(job: Job) -> Design:
    model = Model(job.model)
    if not model.states:
        from oedflow.search.regression import design_regression

        return Design(*design_regression(job, model))
    if isinstance(job.case.search, GpoSearch):
        return _design_by_gpo(job, model, job.case.search)
    raise UserError("search: only 'gpo' designs a dynamic case. Add 'search: {method: gpo}'.")


def _design_by_gpo(job: Job, model: Model, search: GpoSearch) -> Design:
    from oedflow.search.gpo import search_family

    case, settings = job.case, job.case.estimator
    criterion = build_criterion(case.criterion, model, model.nominal, lambda: np.eye(len(model.parameters)))

    def score(inputs: Floats, rng: np.random.Generator) -> float:
        """On the scale of log det, which is the one that `xi` has."""
        try:
            if isinstance(settings, FfbsiEstimator):
                matrix = estimator6(model, inputs, settings, rng)
            else:
                matrix = estimate_information(model, inputs, settings, rng).matrix
        except ModelFailure:
            return -np.inf
        return len(matrix) * float(criterion.value(matrix))

    chosen = {name: case.inputs[name] for name in model.inputs}
    found = search_family(search, chosen, case.samples, score, generator(job.seed, job.name, "search"))
    truth = estimate_information(model, found.inputs, settings, generator(job.seed, job.name, "truth"))
    if reason := matrices.describe_undetermined(truth.matrix, model.parameters):
        raise UserError(f"With the best input found, {reason}. Fix a parameter, or allow richer inputs.")
    summary = truth.summary(model.parameters, model.nominal, case.samples)
    if isinstance(settings, FfbsiEstimator):
        rng = generator(job.seed, job.name, "estimator6")
        values = [
            matrices.log_det(estimator6(model, found.inputs, settings, rng)) for _ in range(FRESH_REPEATS)
        ]
        summary["estimator6"] = Estimate.of(values).to_json()
    return Design(found.inputs, summary | {"search": found.summary()})
