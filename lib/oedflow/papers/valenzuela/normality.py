"""Example 1: is the error of estimator (6) on a fixed data set normal, as (10) assumes?"""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.stats import shapiro

from oedflow.estimators.matrices import log_det
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.io.config.input_paper import BaselineJob
from oedflow.model.model import Model
from oedflow.papers.valenzuela.baselines import draw_baseline
from oedflow.papers.valenzuela.estimator6 import estimator6
from oedflow.progress import progress
from oedflow.seeds import generator


def generate_data(job: BaselineJob) -> Experiment:
    model, rng = Model(job.model), generator(job.seed, job.name, "data")
    drawn = Experiment.regular(job.model, draw_baseline(job, rng))
    return replace(drawn, outputs=simulate(model, model.nominal, drawn, rng).outputs[0])


def study_normality(job: BaselineJob, record: Experiment, realisations: int) -> dict[str, Any]:
    model, rng = Model(job.model), generator(job.seed, job.name, "normality")
    values = np.array(
        [
            log_det(estimator6(model, record, job.estimator, rng, record.outputs))
            for _ in progress(range(realisations), "realisations")
        ]
    )
    mean, sd = values.mean(), values.std(ddof=1)
    return {
        "mean": mean,
        "sd": sd,
        "shapiro_wilk_p": float(shapiro(values).pvalue),
        "standardised": ((values - mean) / sd).round(4),  # ν of (12)
    }
