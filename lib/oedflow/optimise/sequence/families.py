"""The design of a dynamic case that asks for Gaussian process optimisation over a family of random inputs."""

from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimates import Estimate
from oedflow.estimators import matrices
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.result import Information
from oedflow.estimators.settings import FfbsiEstimator
from oedflow.optimise.gpo.search import FamilyDesign, search_family
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.sequence.problem import ROUGH, SequenceProblem
from oedflow.papers.valenzuela.estimator6 import estimator6

FRESH_REPEATS = 40


def search_by_gpo(problem: SequenceProblem, search: GpoSearch) -> tuple[Floats, FamilyDesign]:
    """A whole input sequence, and the family's member that it realises."""
    model, settings, space = problem.model, problem.job.case.estimator, problem.space

    def score(chosen: Floats, rng: np.random.Generator) -> float:
        """On the scale of log det, which is the one that `xi` has."""
        inputs = space.with_given(chosen)
        try:
            if isinstance(settings, FfbsiEstimator):
                estimate = Information(estimator6(model, inputs, settings, rng), "ffbsi")
            else:
                estimate = estimate_information(model, inputs, settings, rng, error=ROUGH)
        except ModelFailure:
            return -np.inf
        return len(model.parameters) * (problem.true_value(inputs, estimate) - np.log(len(inputs)))

    specs = {model.inputs[j]: problem.job.case.inputs[model.inputs[j]] for j in space.bounds.free}
    found = search_family(search, specs, space.samples, score, problem.rng("search"))
    return space.with_given(found.inputs), found


def describe_search(problem: SequenceProblem, inputs: Floats, found: FamilyDesign) -> dict[str, Any]:
    """The search's record, and the paper's estimate from fresh repeats if the case used it."""
    settings, keys = problem.job.case.estimator, {}
    if isinstance(settings, FfbsiEstimator):
        rng = problem.rng("estimator6")
        values = [matrices.log_det(estimator6(problem.model, inputs, settings, rng)) for _ in range(FRESH_REPEATS)]
        keys["estimator6"] = Estimate.of(values).to_json()
    return keys | {"search": found.summary()}
