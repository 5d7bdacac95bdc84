"""Fitting a model without states: least squares, or maximum likelihood where the noise is not constant."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators import matrices
from oedflow.estimators.regression import MeasuredRuns, describe_point, has_unknown_noise, refuse_imprecise
from oedflow.inference.data import Data
from oedflow.inference.fitting import Effort, Fit, maximise, maximise_plainly, scattered
from oedflow.inference.outliers import FALSE_ALARM, wild_measurements
from oedflow.inference.regression_likelihood import RegressionLikelihood, noise_at
from oedflow.io.config.root import Job
from oedflow.model.faults import describe_output_fault
from oedflow.model.model import Model
from oedflow.seeds import generator

_PLAUSIBLE = 500
_EFFORT = Effort(starts=32, rounds=6, tolerance=1e-15, iterations=300, least_rounds=3)
_GUARDED_EFFORT = Effort(starts=16, rounds=3, tolerance=1e-7, iterations=150)


@dataclass(frozen=True)
class RegressionFit:
    model: Model
    data: Data
    fit: Fit
    noise: Floats
    """For each output, the estimated sd; 1 where the config states the noise, NaN if the data are too few."""
    freedom: Floats
    """For each output, its measurements less the parameters that they pay for."""
    warnings: list[str]

    def plausible_parameters(self, rng: np.random.Generator) -> Floats:
        """Draws around the estimate; the estimate alone if the data do not say how far it may be off."""
        fit = self.fit
        if np.isnan(self.noise).any() or matrices.undetermined(fit.information).any():
            return fit.theta[None]
        errors = matrices.standard_errors(fit.information)
        draws = rng.multivariate_normal(0 * errors, fit.covariance / np.outer(errors, errors), _PLAUSIBLE)
        return np.clip(fit.theta + errors * draws, *self.model.bounds.T)

    def summary(self) -> dict[str, Any]:
        summary = self.fit.summary(self.model, len(self.data.inputs))
        unknown = has_unknown_noise(self.model)
        if np.isnan(self.noise[unknown & self.data.measured.any(axis=0)]).any():
            summary["standard_errors"] = dict.fromkeys(self.model.parameters, math.nan)
            summary["information"] = np.full_like(self.fit.information, np.nan).tolist()
            summary["log_det"] = summary["log_likelihood"] = math.nan
        return summary | {
            "noise": {name: float(self.noise[j]) for j, name in enumerate(self.model.outputs) if unknown[j]},
            **self.data.summary(),
            "warnings": self.warnings + summary["warnings"],
        }


def fit_regression(job: Job, model: Model, data: Data) -> RegressionFit:
    if (count := data.measured.sum()) < len(model.parameters):
        raise UserError(
            f"{data.files[0]}: {count} measurements cannot determine {len(model.parameters)} parameters. "
            "Make more runs; 'oedflow next' proposes them."
        )
    runs, rng = MeasuredRuns(data.inputs, data.measured), generator(job.seed, job.name, "fit")
    likelihood = RegressionLikelihood(model, runs, data.outputs)
    _refuse_undefined_rows(likelihood, data)
    fit = maximise_plainly(
        likelihood, RegressionLikelihood(model.in_plain_floats, runs, data.outputs), model, rng, _EFFORT
    )
    if likelihood.is_imprecise(np.array([fit.theta, fit.theta if fit.rival is None else fit.rival])).any():
        # Rounding error has fitted the noise, and beaten the starts that stayed where the model can be computed.
        try:
            fit = maximise(RegressionLikelihood(model, runs, data.outputs, guarded=True), model, rng, _GUARDED_EFFORT)
        except ModelFailure:
            refuse_imprecise(model, fit.theta, data.inputs, str(data.files[0]))
            raise
    noise, freedom, roots = noise_at(likelihood, fit.theta)
    fit = replace(fit, information=roots @ roots.T)
    warnings = [
        f"{data.place(row)}: {model.outputs[j]} = {data.outputs[row, j]:g} is far from what the other "
        "measurements predict. The fit includes it: correct it, or leave the cell empty."
        for j, row in wild_measurements(likelihood, fit.theta)
    ]
    return RegressionFit(model, data, fit, noise, freedom, warnings + _noise_warnings(likelihood, fit, freedom))


def _noise_warnings(likelihood: RegressionLikelihood, fit: Fit, freedom: Floats) -> list[str]:
    model, warnings = likelihood.model, []
    squares = (likelihood.standardised(fit.theta[None])[2][0] ** 2).sum(axis=1)
    for j, name in enumerate(model.outputs):
        ratio = squares[j] / max(freedom[j], 0.5)
        if not likelihood.counts[j]:
            warnings.append(f"There is no measurement of {name}.")
        elif has_unknown_noise(model)[j]:
            if freedom[j] <= 0.5:
                warnings.append(f"No data are left to estimate the noise of {name}. Add runs, or state it.")
        # Chernoff's bound on the tail of χ².
        elif ratio > 1 and freedom[j] * (ratio - 1 - math.log(ratio)) / 2 > -math.log(FALSE_ALARM):
            warnings.append(
                f"The residuals of {name} are {math.sqrt(ratio):.3g} times its stated noise, so the standard "
                "errors are too small. Check the model, or leave the noise out to have it estimated."
            )
    return warnings


def _refuse_undefined_rows(likelihood: RegressionLikelihood, data: Data) -> None:
    """A row that fails at every θ, such as the logarithm of an input of 0, is the row's fault."""
    model = likelihood.model
    thetas = scattered(np.tile(model.nominal, (16, 1)), model.bounds, generator(0, "domain"), decades=2)
    with np.errstate(all="ignore"):
        if np.isfinite(likelihood.standardised(model.nominal[None], np.ones(1))[2]).all():
            return
        residuals = likelihood.standardised(np.vstack([model.nominal, thetas]), np.ones(1))[2]
    for row in np.flatnonzero(~np.isfinite(residuals).all(axis=1).any(axis=0))[:1]:
        output, point = np.isfinite(residuals[0, :, row]).argmin(), model.points(model.nominal, data.inputs[row])
        raise UserError(
            f"{data.place(row)}: at {describe_point(model, data.inputs[row])}, "
            f"{describe_output_fault(model, int(output), point)}. Correct the model, or remove the row."
        )
