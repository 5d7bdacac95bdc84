"""What `oedflow next` does for a model without states: fit, then choose runs one after another."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators.regression import MeasuredRuns, has_unknown_noise, respond, total_information
from oedflow.estimators.result import Information
from oedflow.experiment.region import Region, region_of
from oedflow.inference.data import Data
from oedflow.inference.regression import RegressionFit, fit_regression
from oedflow.io.config.root import Job
from oedflow.model.model import Model
from oedflow.optimise.convex.climb import climb, distinct_peaks
from oedflow.optimise.runs.design import best_runs
from oedflow.seeds import generator
from oedflow.sequential.classical import Scores
from oedflow.sequential.linearisation import Assumptions, LinearisedFit
from oedflow.sequential.posterior import Posterior, posterior
from oedflow.sequential.rules import RULES, first_best
from oedflow.sequential.setting import Observations, Setting

MAX_MEASUREMENTS = 4000
"""For a rule that allows for model error, whose time grows as the cube of this number."""
ASSUMED_NOISE = 0.05
"""Of the measurements' range, while there are too few of them to estimate it."""
_CANDIDATES, _NODES, _REFINED = 1500, 300, 4


@dataclass(frozen=True)
class Advice:
    runs: Floats
    summary: dict[str, Any]
    region: Region
    fit: RegressionFit | None = None
    """None while the runs come from the nominal values."""
    scores: Scores | None = None
    """The rule for the first of the runs."""
    posterior: Callable[[], Posterior] | None = None


def advise(job: Job, model: Model, data: Data) -> Advice:
    if data.measured.sum() < len(model.parameters):
        return _from_nominal_values(job, model, data)
    wanted, rule, feasible = job.case.next, RULES[job.case.next.rule], data.measured.sum() <= MAX_MEASUREMENTS
    if rule.allows_for_model_error and not feasible:
        raise UserError(
            f"{data.files[0]}: the {wanted.rule} rule takes up to {MAX_MEASUREMENTS:,} measurements, "
            f"and there are {data.measured.sum():,}. Average the replicates, or set 'next: {{rule: L}}'."
        )
    fit = fit_regression(job, model, data)
    theta, summary = fit.fit.theta[None], fit.summary()
    setting, assumed = _setting(job, fit)
    rows, outputs = np.nonzero(data.measured)
    observed = Observations(data.inputs[rows][None], outputs, data.outputs[rows, outputs][None])
    learnt = cache(partial(posterior, setting, observed, theta, generator(job.seed, job.name, "posterior")))
    belief = rule.belief(setting, theta, learnt)
    observed = observed.planning(data.planned[None], len(model.outputs))
    candidates, runs, rules = setting.region.candidates(_CANDIDATES), [], []
    for _ in range(wanted.runs):
        rules.append(rule.scores(LinearisedFit(setting, observed, belief)))
        runs.append(best_run(rules[-1], setting.region, candidates))
        observed, rules = observed.planning(runs[-1][None, None], len(model.outputs)), rules[:1]
    assumed["noise"] = {name: sd * math.sqrt(belief.noise_factor[0]) for name, sd in assumed["noise"].items()}
    assumed |= _assumed_error(setting, belief)
    if rule.projects:
        names = [model.parameters[i] for i in setting.free]
        assumed["priors"] = {name: prior.description for name, prior in zip(names, learnt().priors, strict=True)}
        summary["best_approximation"] = dict(zip(model.parameters, belief.theta[0].tolist(), strict=True))
    summary |= {"next": _listed(model, np.array(runs)), "rule": wanted.rule, "assumed": assumed}
    return Advice(np.array(runs), summary, setting.region, fit, rules[0], learnt if feasible else None)


def best_run(scores: Scores, region: Region, candidates: Floats) -> Floats:
    """The best few candidates, refined to the continuous optimum; of equals, the one that sorts first."""

    def height(points: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = -scores(points)[0]
        return np.where(np.isfinite(values), values, -np.inf)

    heights = height(candidates)
    starts = candidates[distinct_peaks(region, candidates, heights, _REFINED)]
    peaks, tops = climb(height, region, starts, tolerance=1e-4)
    order = np.lexsort(peaks.T[::-1])
    worst = heights[np.isfinite(heights)].min(initial=tops.max())
    scores_found = -np.append(tops[order], worst)
    return peaks[order[first_best(np.where(np.isfinite(scores_found), scores_found, np.nan))]]


def _setting(job: Job, fit: RegressionFit) -> tuple[Setting, dict[str, Any]]:
    model, data, theta = fit.model, fit.data, fit.fit.theta
    region = region_of(job, model, fit.plausible_parameters(generator(job.seed, job.name, "limits")))
    nodes, weights = region.quadrature(100 if len(model.inputs) == 1 else _NODES)
    response = respond(model, theta[None], nodes)
    defined = np.isfinite(response.mean[0] + response.sd[0]).all(axis=0)
    if not defined.any():
        raise UserError(
            f"cases.{job.name}.inputs: the fitted model is undefined throughout. "
            "Check the inputs, or give the parameters bounds."
        )
    means, weights = response.mean[0][:, defined], weights[defined]
    extent = np.nan_to_num(np.fmax.reduce(data.outputs) - np.fmin.reduce(data.outputs))
    extent = np.select([extent > 0, np.abs(means).max(axis=1) > 0], [extent, np.abs(means).max(axis=1)], 1)
    noise = np.where(np.isnan(fit.noise), ASSUMED_NOISE * extent, fit.noise)
    typical = noise**2 * (response.sd[0][:, defined] ** 2 @ weights) / weights.sum()
    unknown = has_unknown_noise(model)
    source = np.where(unknown, np.where(np.isnan(fit.noise), "guessed", "estimated"), "stated")
    loss_weights = typical[0] / typical[:, None] * weights
    setting = Setting(model, region, nodes[defined], loss_weights, noise, not unknown.all(), job.case.next)
    return setting, {
        "noise": dict(zip(model.outputs, np.sqrt(typical).tolist(), strict=True)),
        "noise_source": dict(zip(model.outputs, source.tolist(), strict=True)),
    }


def _assumed_error(setting: Setting, belief: Assumptions) -> dict[str, Any]:
    """The kernel's total variance, and its terms' lengths averaged by their variances."""
    if belief.kernel is None:
        return {}
    model, variances = setting.model, belief.kernel.variances[0]
    length = np.exp(np.average(np.log(belief.kernel.lengths), axis=0, weights=variances[:, 0]))
    return {
        "variance": dict(zip(model.outputs, variances.sum(axis=0).tolist(), strict=True)),
        "length": dict(zip(model.inputs, length.tolist(), strict=True)),
    }


def _from_nominal_values(job: Job, model: Model, data: Data) -> Advice:
    """Runs of the optimal design that, with those made, is the smallest to determine the parameters."""
    made = MeasuredRuns.joined([MeasuredRuns(data.inputs, data.measured), MeasuredRuns.complete(model, data.planned)])
    wanted, count = job.case.next.runs, len(made.points)
    samples = max(wanted, len(model.parameters) - len(np.unique(made.points, axis=0)))
    found = best_runs(job, model, made, samples, "next")
    design = found.runs
    note = (
        f"A fit needs {len(model.parameters)} measurements and there are {data.measured.sum()}, so the "
        f"proposal is {job.case.criterion.name}-optimal at the nominal values."
    )
    information = total_information(model, model.nominal, made, str(data.files[0])) / max(count, 1)
    summary = Information(information, "exact", warnings=(note,)).summary(model.parameters, model.nominal, count)
    summary |= {"standard_errors": dict.fromkeys(model.parameters, math.nan), **data.summary()}
    return Advice(
        design[:wanted], summary | {"next": _listed(model, design[:wanted]), "rule": "nominal"}, found.problem.region
    )


def _listed(model: Model, runs: Floats) -> list[dict[str, float]]:
    return [dict(zip(model.inputs, run, strict=True)) for run in runs.tolist()]
