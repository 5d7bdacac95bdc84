"""The design of a dynamic case that asks for Gaussian process optimisation over a family of random inputs."""

from collections.abc import Callable

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.optimise.gpo.search import search_family
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.sequence.problem import ROUGH, SequenceProblem
from oedflow.results import SearchRecord


def search_by_gpo(
    problem: SequenceProblem,
    search: GpoSearch,
    steering: Callable[[Experiment, np.random.Generator], Information] | None,
) -> tuple[Floats, SearchRecord]:
    """A whole input sequence, and the record of the family's member that it realises."""
    model, space = problem.model, problem.space
    estimate = steering or (lambda each, rng: estimate_information(model, each, problem.estimator, rng, error=ROUGH))

    def score(chosen: Floats, rng: np.random.Generator) -> float:
        """On the scale of log det, which is the one that `xi` has."""
        inputs = space.with_given(chosen)
        try:
            found = estimate(space.experiment(inputs), rng)
        except ModelFailure:
            return -np.inf
        return len(model.parameters) * (problem.true_value(inputs, found) - np.log(len(inputs)))

    specs = {model.inputs[j]: problem.constraints[model.inputs[j]] for j in space.bounds.free}
    found = search_family(search, specs, space.samples, score, problem.rng("search"))
    return space.with_given(found.inputs), found.record()
