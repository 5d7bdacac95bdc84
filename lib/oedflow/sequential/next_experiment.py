"""The next dynamic experiment, designed around what the measurements so far say."""

import numpy as np

from oedflow.estimators import matrices
from oedflow.experiment.space import InputSpace
from oedflow.inference.fitting import Fit
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table
from oedflow.model.belief import Belief, stated_sds
from oedflow.model.model import Model
from oedflow.optimise.sequence.design import Design, design_dynamic
from oedflow.optimise.sequence.problem import SequenceProblem

VAGUE = 0.3
"""The relative sd that bounds the uncertainty of a parameter with no stated one, where the data say little."""


def next_experiment(job: Job, model: Model, tables: list[Table], fit: Fit | None) -> Design:
    """Optimal on average over the estimate's uncertainty, given all `tables`. With no fit, as the config says."""
    belief = Belief.stated(model)
    if fit is not None:
        sizes = np.maximum(np.abs(fit.theta), np.abs(model.nominal))
        stated = stated_sds(model)
        doubts = np.where(stated > 0, stated, VAGUE * np.where(sizes > 0, sizes, 1.0))
        covariance = matrices.generalised_inverse(fit.information + np.diag(doubts**-2))
        none = np.zeros_like(fit.theta)
        belief = Belief(fit.theta, np.asarray(np.linalg.cholesky(covariance)), model.bounds, guesses=none, doubts=none)
        parameters = {
            name: entry.model_copy(update={"value": value})
            for (name, entry), value in zip(job.model.parameters.items(), fit.theta.tolist(), strict=True)
        }
        job = job.model_copy(update={"model": job.model.model_copy(update={"parameters": parameters})})
    return design_dynamic(SequenceProblem(job, Model(job.model), InputSpace.of(job), belief, tables))
