"""What follows a likelihood's maximum: the noise, the residuals and all that they show."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimators.extended.estimator import checked_replicates
from oedflow.estimators.extended.prediction import approximate_likelihood
from oedflow.estimators.independent import IndependentErrors
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import rough_setup
from oedflow.estimators.result import Likelihood
from oedflow.experiment.experiment import Experiment
from oedflow.inference.errors import assess_errors
from oedflow.inference.fitted import Fit, place_of
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.noise import NoiseEstimate, estimate_noise, filtered_noise
from oedflow.inference.outliers import WILD, suspect_measurements, wild_measurements
from oedflow.inference.restarts import Maximum
from oedflow.seeds import generator

_FAITHFUL = 0.03
"""The extended Kalman filter's residuals are tested if its log likelihood per measurement is this near the true one."""


@np.errstate(all="ignore")
def conclude(exact: LogLikelihood, quick: Likelihood, records: list[Experiment], maximum: Maximum, name: str) -> Fit:
    """`quick` is the likelihood for any refits, and `name` that of the estimator."""
    layout, data, model, is_faithful = exact.layout, exact.data, exact.layout.model, True
    if not isinstance(predictor := exact.likelihood, IndependentErrors):
        predictor = approximate_likelihood([rough_setup(model, each) for each in records])
        loss = maximum.log_likelihood - predictor(maximum.vector[None, layout.entries], data).values[0]
        is_faithful = loss < 3 + _FAITHFUL * predictor.measured.sum() or _passes_check(predictor, layout, maximum)
    if model.is_deterministic and not predictor.sides.any():
        noise = estimate_noise(predictor, layout, maximum.vector, data)
    else:
        noise = filtered_noise(layout, maximum.vector, maximum.information, predictor.measured.sum(axis=1))
    levels = np.nan_to_num(noise.levels, nan=1)
    fitted = predictor.standardised(noise.vector[None, layout.entries], data, levels)
    warnings = [*_wild_warnings(exact, quick, records, noise, maximum.vector, predictor, fitted.residuals[0])]
    for output, seen, level, own in zip(
        model.outputs, predictor.measured, noise.levels, fitted.residuals[0], strict=True
    ):
        if not seen.any():
            warnings.append(f"There is no measurement of {output}.")
        elif math.isnan(level):
            warnings.append(f"No data are left to estimate the noise of {output}. Add runs, or state it.")
        elif np.isnan(own).any():
            warnings.append(f"The residuals of {output} were not checked, because the extended Kalman filter fails.")
    errors = assess_errors(exact, predictor, records, noise, fitted, is_faithful)
    if errors.is_filtered:
        fitted = predictor.standardised(errors.vector[None, layout.entries], data, levels)
    maximum, residuals = replace(maximum, vector=noise.vector, information=noise.information), fitted.residuals
    residuals = (residuals * np.sqrt(fitted.weights))[0].T
    return Fit(
        layout, records, maximum, errors, noise.levels, name, warnings, fitted.mean[0].T, fitted.sd[0].T, residuals
    )


def _passes_check(predictor: IndependentErrors, layout: Layout, maximum: Maximum) -> bool:
    """On simulated records, since a wrong noise magnifies the gap between the two likelihoods of the real ones."""
    thetas = maximum.vector[layout.entries]
    setups = [replace(setup, theta=thetas[k % len(thetas)]) for k, setup in enumerate(predictor.setups)]
    try:
        checked_replicates(setups, generator(0, "faithful"))
    except ModelFailure:
        return False
    return True


def _wild_warnings(
    exact: LogLikelihood,
    quick: Likelihood,
    records: list[Experiment],
    noise: NoiseEstimate,
    vector: Floats,
    predictor: IndependentErrors,
    residuals: Floats,
) -> Iterator[str]:
    model, outputs = exact.layout.model, exact.data[0].T
    wild = suspect_measurements(outputs, predictor.measured, residuals)
    if noise.kept is not None and (len(wild) or not model.states):  # With states, the refits are too dear for routine.
        wild = wild_measurements(exact, quick, vector, residuals)
    elif (np.abs(residuals) <= WILD).all() and (model.is_deterministic or not model.spec.noise_parameters):
        wild = wild[:0]
    for j, row in zip(*np.unravel_index(wild, outputs.shape), strict=True):
        value = model.laws.from_working_scale(exact.data[0, row])[j]
        yield (
            f"{place_of(records, row)}: {model.outputs[j]} = {value:g} is far from what the other "
            "measurements predict. The fit includes it: correct it, or leave the cell empty."
        )
