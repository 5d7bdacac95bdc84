"""The random inputs that the paper compares its designs with."""

from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimates import Estimate
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.matrices import log_det
from oedflow.experiment.experiment import Experiment
from oedflow.io.config.input_paper import BaselineJob
from oedflow.model.model import Model
from oedflow.optimise.gpo.autoregressive import stationary_noise
from oedflow.papers.valenzuela.estimator6 import estimator6
from oedflow.progress import progress
from oedflow.seeds import generator

_TRUTH_ERROR = 0.02
"""For one realisation. The mean over all of them is more exact, and its error is measured."""


def draw_baseline(job: BaselineJob, rng: np.random.Generator) -> Floats:
    signal = job.baseline.input
    if signal.power is None:
        return rng.choice(signal.levels or [], (job.samples, 1))
    return np.sqrt(signal.power) * stationary_noise([-job.baseline.pole], job.samples, rng)[:, None]


def score_baseline(job: BaselineJob) -> dict[str, Any]:
    """The mean log det over realisations of the input, by estimator (6) and in truth."""
    model, rng = Model(job.model), generator(job.seed, job.name, "baseline")
    estimates, truths = [], []
    for _ in progress(range(job.baseline.realisations), "realisations"):
        drawn = Experiment.regular(job.model, draw_baseline(job, rng))
        estimates.append(log_det(estimator6(model, drawn, job.estimator, rng)))
        truths.append(
            log_det(estimate_information(model, drawn, job.estimator, rng, error=_TRUTH_ERROR).matrix / len(drawn))
        )
    truth = Estimate.of(truths)
    return {"log_det": truth.value, "log_det_se": truth.se, "estimator6": Estimate.of(estimates).to_json()}
