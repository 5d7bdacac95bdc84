"""Fitting a dynamic model to measured experiments, by maximum likelihood."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import VALUE
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators.choice import METHODS, methods_for
from oedflow.estimators.extended import prediction
from oedflow.estimators.likelihood import Likelihood, approximate_likelihood, true_likelihood
from oedflow.estimators.planning import plan
from oedflow.estimators.setup import FIT_TOLERANCE, Experiment
from oedflow.experiment.stages import stages_of
from oedflow.inference.data import check_measurements
from oedflow.inference.fitting import Effort, Fit, maximise_plainly
from oedflow.inference.noisy_scoring import ascend_noisily
from oedflow.inference.scoring import Maxima, ascend
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table
from oedflow.model.model import Model
from oedflow.optimise.sequence.problem import read_previous
from oedflow.seeds import generator

EFFORT = Effort(starts=8, rounds=3, tolerance=1e-4, iterations=40)
WILD = 6.0
"""A measurement this many standard deviations from its prediction is named."""
_COARSE_SUBSTEPS = 4


@dataclass(frozen=True)
class DynamicFit:
    model: Model
    tables: list[Table]
    fit: Fit
    method: str
    predictions: list[Floats]
    """For each table, the MEAN and SD of every output one step ahead: shape (2, samples, outputs)."""

    def summary(self) -> dict[str, Any]:
        summary = self.fit.summary(self.model, sum(len(table.inputs) for table in self.tables), self.method)
        summary["warnings"] += self._misfits()
        missing = sum(table.missing for table in self.tables)
        return summary | {
            "measurements": sum(table.outputs.size for table in self.tables) - missing,
            "missing": missing,
            "files": [str(table.path) for table in self.tables],
        }

    def _misfits(self) -> Iterator[str]:
        for table, (mean, sd) in zip(self.tables, self.predictions, strict=True):
            residuals = np.where(table.counted, np.abs(table.outputs - mean) / sd, 0.0)
            distances = _distances_from_median(table)
            if np.isnan(residuals).any():
                yield f"{table.path}: the residuals were not checked, because the extended Kalman filter fails."
                if distances.max() > WILD:
                    yield self._suspect(table, distances, "far from all the others")
                continue
            if (worst := residuals.max()) > WILD:
                # A value that is far from all others may bend the whole fit, so that another is predicted worst.
                ranking = distances if distances.max() > WILD else residuals
                yield self._suspect(table, ranking, f"and predictions miss by up to {worst:.3g} standard deviations")
            squares = residuals[table.counted] ** 2
            if squares.mean() > 1.3 + 4 * np.sqrt(2 / len(squares)):
                yield (
                    f"{table.path}: the prediction errors are {np.sqrt(squares.mean()):.3g} times the size that the "
                    "model's noise explains, so the standard errors are too small. Make the noise a parameter, or "
                    "check the model."
                )

    def _suspect(self, table: Table, ranking: Floats, reason: str) -> str:
        row, j = divmod(int(ranking.argmax()), ranking.shape[1])
        value = f"'{self.model.outputs[j]}' is {table.outputs[row, j]:g}"
        return f"{table.path}, row {table.rows[row]}: {value}, {reason}. Check it, or leave it empty."


def _distances_from_median(table: Table) -> Floats:
    """In units of the range that holds four fifths of each output's measurements."""
    distances = np.zeros_like(table.outputs)
    for j in np.flatnonzero(table.measured.any(axis=0)):
        values = table.outputs[table.measured[:, j], j]
        low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
        distances[table.measured[:, j], j] = np.abs(values - middle) / (high - low or np.inf)
    return distances


def experiments_with(job: Job, table: Table) -> list[Table]:
    """`table` and the case's `previous` files. One that is this same experiment, or its design, counts once."""

    def repeats(earlier: Table) -> bool:
        if earlier.inputs.shape != table.inputs.shape or not np.allclose(earlier.inputs, table.inputs, 1e-4, 0):
            return False
        return not earlier.measured.any() or np.array_equal(earlier.outputs, table.outputs, equal_nan=True)

    return [
        *([table] if len(table.inputs) else []),
        *(earlier for earlier in read_previous(job) if not repeats(earlier)),
    ]


def with_measurements(tables: list[Table]) -> list[Table]:
    return [table for table in tables if table.missing < table.outputs.size]


def fit_dynamic(job: Job, model: Model, tables: list[Table]) -> DynamicFit:
    """Where the true likelihood is costly, the restarts use the extended Kalman filter's, and it only refines."""
    rng, data, settings = generator(job.seed, job.name, "fit"), [t.outputs[None] for t in tables], job.case.estimator
    for table in tables:
        check_measurements(model, table)
    stages, is_exact = stages_of(model, _COARSE_SUBSTEPS), METHODS[methods_for(model, settings)[0]].is_exact
    rough = [Experiment(model, model.nominal, table.inputs, table.counted, stages) for table in tables]
    likelihood, plain = (
        true_likelihood(runs, data, settings, rng) if is_exact else approximate_likelihood(runs, data)
        for runs in (rough, [replace(run, model=model.in_plain_floats) for run in rough])
    )
    try:
        fit = maximise_plainly(likelihood, plain, model, rng, EFFORT)
    except ModelFailure as failure:
        try:
            _planned(model, tables, model.nominal)
        except ModelFailure as cause:
            raise UserError(f"The fit failed at every start. At the nominal values: {cause}") from None
        raise failure from None
    try:
        # The Kalman filter follows an unstable plant by its data, where a plan's run without them would blow up.
        is_filtered = is_exact and not model.is_deterministic
        experiments = rough if is_filtered else _planned(model, tables, fit.theta)
        if not is_exact or any(run.tolerance < FIT_TOLERANCE for run in experiments):
            likelihood = true_likelihood(experiments, data, settings, rng)
            fit = _refined(fit, climb(likelihood, np.array([fit.theta, model.nominal]), model, most_averaged=40))
    except ModelFailure as failure:
        doubts = DynamicFit(model, tables, fit, "", _predictions(rough, fit, data))._misfits()
        raise UserError(" ".join([f"The fit failed. {failure}", *doubts])) from None
    return DynamicFit(model, tables, fit, likelihood.method, _predictions(experiments, fit, data))


def _planned(model: Model, tables: list[Table], theta: Floats) -> list[Experiment]:
    return [plan(model, table.inputs, theta, table.counted) for table in tables]


def climb(likelihood: Likelihood, starts: Floats, model: Model, most_averaged: int) -> Maxima:
    """The local maximum from each start."""
    if likelihood.is_noisy:
        return ascend_noisily(likelihood, starts, model.bounds, most_averaged)
    return ascend(likelihood, starts, model.bounds, EFFORT.tolerance, EFFORT.iterations)


def _refined(fit: Fit, maxima: Maxima) -> Fit:
    best = int(maxima.log_likelihoods.argmax())
    if maxima.log_likelihoods[best] == -np.inf:
        raise ModelFailure("The filter cannot follow these data.")
    height = float(maxima.log_likelihoods[best])
    return replace(fit, theta=maxima.thetas[best], log_likelihood=height, information=maxima.information[best])


def _predictions(experiments: list[Experiment], fit: Fit, data: list[Floats]) -> list[Floats]:
    pairs = zip(experiments, data, strict=True)
    return [prediction.predict(run, fit.theta[None], outputs)[:, 0, ..., VALUE] for run, outputs in pairs]
