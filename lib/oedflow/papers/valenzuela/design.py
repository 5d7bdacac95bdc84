"""The paper's design: Algorithm 3, steered by estimator (6)."""

import numpy as np

from oedflow.estimates import Estimate
from oedflow.estimators.matrices import log_det
from oedflow.estimators.result import Information
from oedflow.estimators.settings import FfbsiEstimator
from oedflow.experiment.experiment import Experiment
from oedflow.optimise.sequence.design import design_sequence
from oedflow.papers.valenzuela.estimator6 import estimator6
from oedflow.problem import Problem
from oedflow.results import Design

FRESH_REPEATS = 40


def design_by_estimator6(problem: Problem, settings: FfbsiEstimator) -> Design:
    """Its summary has the true information, and beside it the paper's estimate from fresh repeats."""

    def estimate(experiment: Experiment, rng: np.random.Generator) -> Information:
        return Information(len(experiment) * estimator6(problem.model, experiment, settings, rng), settings.method)

    found, rng = design_sequence(problem, estimate), problem.rng("estimator6")
    values = [log_det(estimator6(problem.model, found.experiments[0], settings, rng)) for _ in range(FRESH_REPEATS)]
    found.summary.estimator6 = Estimate.of(values)
    return found
