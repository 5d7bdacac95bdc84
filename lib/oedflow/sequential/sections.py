"""The curves that the plots of `fit` and `next` show: along each factor, through one run."""

from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.experiment import joined_runs
from oedflow.experiment.region import Region
from oedflow.inference.fitted import Fit
from oedflow.model.response import curves, respond
from oedflow.sequential.advice import Advice
from oedflow.sequential.rules import RULES

MAX_FACTORS_SHOWN = 6


def fit_view(fit: Fit) -> dict[str, Any]:
    """Data, fitted values and residuals; with one factor, also the curve and its standard error."""
    model, data, theta = fit.model, joined_runs(fit.model.spec, fit.records), fit.theta[None]
    is_kept = np.concatenate([each.measured.any(axis=1) for each in fit.records])
    view: dict[str, Any] = {
        "input_names": model.inputs,
        "output_names": model.outputs,
        "inputs": data.inputs,
        "runs_made": data,
        "fitted": model.laws.from_working_scale(fit.predictions[is_kept]),
        "residuals": fit.residuals[is_kept],
        "misses": np.where(data.measured, (fit.residuals * fit.sds)[is_kept], np.nan),
        "log_normal": [name for name, law in model.spec.outputs.items() if law.median],
    }
    if (
        len(model.inputs) == 1
        and fit.layout.groups == 1
        and not any(entry.levels for entry in model.spec.inputs.values())
    ):
        low, high = data.inputs.min(), data.inputs.max()
        grid = np.union1d(np.linspace(low, high, 300), np.quantile(data.inputs, np.linspace(0, 1, 300)))
        response = respond(model, theta, grid[:, None])
        variance = np.einsum("imn,ij,jmn->mn", response.gradient[0], fit.covariance, response.gradient[0])
        error = np.sqrt(np.maximum(variance, 0)) * np.where(np.isnan(fit.noise), np.nan, 1)[:, None]
        lines = response.mean[0] + np.multiply.outer([0, -2, 2], error)
        lines[0] = response.mean[0]
        view |= {"grid": grid, "curves": model.laws.from_working_scale(lines.mT)}
    return view


def next_view(advice: Advice) -> dict[str, Any]:
    """The rule, and the estimated model error, along each factor through the first proposed run."""
    assert advice.fit is not None and advice.scores is not None
    model, theta, sections = advice.fit.model, advice.fit.theta[None], []
    for factor in range(min(len(model.inputs), MAX_FACTORS_SHOWN)):
        points = _line(advice.region, advice.runs[0], factor)
        with np.errstate(all="ignore"):
            scores = np.where(advice.region.violation(points) <= 0, advice.scores(points)[0], np.nan)
            error = (
                None
                if advice.posterior is None
                else (advice.posterior().mean(points) - curves(model, theta, points))[0]
            )
        is_continuous = bool(advice.region.is_continuous[factor])
        sections.append({"grid": points[:, factor], "is_continuous": is_continuous, "scores": scores, "error": error})
    rule = advice.summary.rule or ""
    return fit_view(advice.fit) | {
        "runs": advice.runs,
        "rule": rule,
        "levels": [entry.levels for entry in model.spec.inputs.values()],
        "quantity": "log of the variance left" if advice.summary.criterion else RULES[rule].quantity,
        "sections": sections,
    }


def _line(region: Region, through: Floats, factor: int) -> Floats:
    positions = region.levels.get(factor, np.linspace(region.low[factor], region.high[factor], 200))
    positions = np.union1d(positions, through[factor])
    points = np.tile(through, (len(positions), 1))
    points[:, factor] = positions
    return points
