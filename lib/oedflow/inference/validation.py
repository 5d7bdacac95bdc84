"""Predicting records that were not fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import regression, sensitivities
from oedflow.estimators.extended.prediction import approximate_likelihood
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import plan
from oedflow.estimators.scoring import ascend
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.inference.fit import data_of
from oedflow.inference.fitted import Fit
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.restarts import scattered
from oedflow.model.model import Model
from oedflow.results import Named, Validation
from oedflow.seeds import generator

_STARTS = 8


@dataclass(frozen=True)
class Prediction:
    """Of one record, in the user's units."""

    record: Experiment
    theta: Floats
    outputs: Floats
    """From the inputs alone, with no noise."""
    one_step: Floats
    """From the measurements so far too, which adds something only if the states have noise."""


def validate(fit: Fit, tests: Sequence[Experiment]) -> tuple[Named, Validation, list[Prediction]]:
    """The root mean square errors, the other figures, and the predictions."""
    model = fit.estimated_model
    is_free = model.is_per_experiment | np.isin(model.parameters, model.spec.start_parameters)
    predictions = [_predicted(model, record, _restarted(model, record, is_free)) for record in tests]
    thetas = fit.vector[fit.layout.entries]
    fitted = [_predicted(model, record, thetas[k % len(thetas)]) for k, record in enumerate(fit.records)]
    suffixes = [f"[{label}]" * (len(tests) > 1) for label in Layout(model, tests).labels]
    values = {
        model.parameters[k] + suffix: float(each.theta[k])
        for each, suffix in zip(predictions, suffixes, strict=True)
        for k in np.flatnonzero(is_free)
    }
    files = list(dict.fromkeys(each.source.file for each in tests if each.source))
    one_step = None if model.is_deterministic else _rmse(model, predictions, "one_step")
    count = sum(int(each.measured.sum()) for each in tests)
    return _rmse(model, predictions), Validation(files, count, values, _rmse(model, fitted), one_step), predictions


def _restarted(model: Model, record: Experiment, is_free: np.ndarray) -> Floats:
    """The estimate, with these parameters fitted to this record."""
    if not is_free.any():
        return model.nominal
    if record.measured.sum() <= is_free.sum():
        raise UserError(
            f"{record.name}: re-estimating {', '.join(np.array(model.parameters)[is_free])} would use up its "
            f"{record.measured.sum()} measurements, and leave none to predict. Give a longer record."
        )
    setups = [_planned(model, record, model.nominal)]
    likelihood = (sensitivities.likelihood if model.is_deterministic else approximate_likelihood)(setups)
    bounds = np.where(is_free[:, None], model.bounds, model.nominal[:, None])
    starts = np.tile(model.nominal, (_STARTS, 1))
    starts[1:] = scattered(starts[1:], bounds, generator(0, "validation"), decades=0.5)
    maxima = ascend(LogLikelihood(likelihood, Layout(model), data_of(model, [record])), starts, bounds, 1e-8, 100)
    return np.asarray(maxima.thetas[(maxima.log_likelihoods > maxima.log_likelihoods.max() - 1e-4).argmax()])


def _planned(model: Model, record: Experiment, theta: Floats) -> Setup:
    try:
        return plan(model, record, theta)
    except ModelFailure as failure:
        raise UserError(f"{record.name}: the fitted model cannot predict it. {failure}") from None


def _predicted(model: Model, record: Experiment, theta: Floats) -> Prediction:
    if not model.states:
        regression.total_information(model, theta, record)  # Refuses undefined runs.
        means = one_step = model.observe(theta, record.inputs).mean
    else:
        setup = _planned(model, record, theta)
        means = one_step = setup.simulate(None, 1).output_means[0]
        if not model.is_deterministic:
            one_step = approximate_likelihood([setup]).respond(theta[None, None], data_of(model, [record])).mean[0].T
    return Prediction(record, theta, *map(model.laws.from_working_scale, (means, one_step)))


def _rmse(model: Model, predictions: Sequence[Prediction], kind: str = "outputs") -> Named:
    """A censored measurement counts by how far the prediction is on the wrong side of its limit."""
    squares, counts = np.zeros((2, len(model.outputs)))
    for each in predictions:
        record, misses = each.record, each.record.outputs - getattr(each, kind)
        misses = np.where(record.measured & ~(misses * record.sides < 0), misses, 0.0)
        squares, counts = squares + (misses**2).sum(axis=0), counts + record.measured.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return dict(zip(model.outputs, np.sqrt(squares / counts).tolist(), strict=True))
