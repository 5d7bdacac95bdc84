"""What `oedflow next` does for a model without states: fit, then choose runs one after another."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.layout import Layout
from oedflow.estimators.regression import prediction_moment, total_information
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment, joined_runs
from oedflow.experiment.region import Region
from oedflow.goals.criteria import Criterion, build_criterion
from oedflow.inference.fit import fit
from oedflow.inference.fitted import Fit, of_records
from oedflow.model.model import Model
from oedflow.model.response import respond
from oedflow.optimise.convex.climb import climb, distinct_peaks
from oedflow.optimise.runs.atoms import region_of
from oedflow.optimise.runs.design import best_runs
from oedflow.problem import Problem
from oedflow.results import Assumed, FitSummary, Point
from oedflow.sequential.bayes import bayes_rule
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
    summary: FitSummary
    region: Region
    fit: Fit | None = None
    """None while the runs come from the nominal values."""
    scores: Scores | None = None
    """The rule for the first of the runs."""
    posterior: Callable[[], Posterior] | None = None


def advise(problem: Problem) -> Advice:
    model, wanted, rule = problem.model, problem.next, RULES[problem.next.rule]
    data, plans = joined_runs(model.spec, problem.records), [each for each in problem.previous if each.outputs is None]
    problem.every_constraint()
    has_criterion = _follows_criterion(problem)
    if data.outputs is None or (count := data.measured.sum()) < len(model.parameters):
        return _from_nominal_values(problem, data)
    if rule.allows_for_model_error and count > MAX_MEASUREMENTS:
        raise UserError(
            f"{data.name}: the {wanted.rule} rule takes up to {MAX_MEASUREMENTS:,} measurements, "
            f"and there are {count:,}. Average the replicates, or set 'next: {{rule: L}}'."
        )
    fitted = fit(problem)
    model, theta, summary = fitted.model, fitted.theta[None], fitted.summary()
    is_kept = np.concatenate([each.measured.any(axis=1) for each in fitted.records])
    values = np.where(data.sides, fitted.values[is_kept], model.laws.to_working_scale(data.outputs))
    setting, assumed = _setting(problem, fitted, values)
    rows, outputs = np.nonzero(data.measured)
    observed = Observations(data.inputs[rows][None], outputs, values[rows, outputs][None])
    learnt = cache(partial(posterior, setting, observed, theta, problem.rng("posterior")))
    belief = rule.belief(setting, theta, learnt)
    observed = observed.planning(joined_runs(model.spec, plans).inputs[None], len(model.outputs))
    candidates, runs, rules = setting.region.candidates(_CANDIDATES), [], []
    scores = rule.scores
    if has_criterion:
        scores = partial(bayes_rule, criterion=_criterion(problem, setting, belief.theta[0]))
    for _ in range(wanted.runs):
        rules.append(scores(LinearisedFit(setting, observed, belief)))
        runs.append(best_run(rules[-1], setting.region, candidates))
        observed, rules = observed.planning(runs[-1][None, None], len(model.outputs)), rules[:1]
    noise = {name: sd * math.sqrt(belief.noise_factor[0]) for name, sd in assumed.noise.items()}
    assumed = replace(assumed, noise=noise, **_assumed_error(setting, belief))
    if rule.projects:
        names = [model.parameters[i] for i in setting.free]
        assumed = replace(
            assumed, priors={name: prior.description for name, prior in zip(names, learnt().priors, strict=True)}
        )
        summary.best_approximation = dict(zip(model.parameters, belief.theta[0].tolist(), strict=True))
    summary.next, summary.rule, summary.assumed = _listed(model, np.array(runs)), wanted.rule, assumed
    summary.criterion = problem.goal.name if has_criterion else None
    return Advice(
        np.array(runs), summary, setting.region, fitted, rules[0], learnt if count <= MAX_MEASUREMENTS else None
    )


def _follows_criterion(problem: Problem) -> bool:
    """Whether the case states a criterion other than the rule's own. Only `bayes` can follow one."""
    goal, rule = problem.goal, problem.next.rule
    if not goal.model_fields_set or goal.name == ("D" if rule == "D" else "I"):
        return False
    if rule != "bayes":
        raise UserError(
            f"cases.{problem.name}.next: the {rule} rule has its own aim, and cannot follow the criterion {goal.name}. "
            "Use the rule 'bayes', or remove the criterion."
        )
    return True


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


def _criterion(problem: Problem, setting: Setting, theta: Floats) -> Criterion:
    """Of the parameters that move the curves."""
    moment = partial(prediction_moment, setting.model, theta, setting.nodes, setting.weights[0], setting.noise)
    whole = build_criterion(problem.goal, setting.model, theta, moment)
    targets = whole.targets[setting.free]
    if not targets.any():
        raise UserError(
            f"cases.{problem.name}.criterion: it asks only about the noise, and the next runs are chosen for the "
            "curve. Remove it, or design with 'oedflow run' and these data as 'previous'."
        )
    return replace(whole, targets=targets[:, targets.any(axis=0)])


def _setting(problem: Problem, fit: Fit, outputs: Floats) -> tuple[Setting, Assumed]:
    model, theta = fit.model, fit.theta
    region = region_of(problem, fit.plausible_parameters(problem.rng("limits")))
    nodes, weights = region.quadrature(100 if len(model.inputs) == 1 else _NODES)
    response = respond(model, theta[None], nodes)
    defined = np.isfinite(response.mean[0] + response.sd[0]).all(axis=0)
    if not defined.any():
        raise UserError(
            f"cases.{problem.name}.inputs: the fitted model is undefined throughout. "
            "Check the inputs, or give the parameters bounds."
        )
    means, weights = response.mean[0][:, defined], weights[defined]
    extent = np.nan_to_num(np.fmax.reduce(outputs) - np.fmin.reduce(outputs))
    extent = np.select([extent > 0, np.abs(means).max(axis=1) > 0], [extent, np.abs(means).max(axis=1)], 1)
    noise = np.where(np.isnan(fit.noise), ASSUMED_NOISE * extent, fit.noise)
    typical = noise**2 * (response.sd[0][:, defined] ** 2 @ weights) / weights.sum()
    unknown = model.has_unknown_noise
    is_estimated = unknown | np.isin(model.outputs, fit.noise_in_parameters)
    source = np.where(is_estimated, np.where(np.isnan(fit.noise), "guessed", "estimated"), "stated")
    loss_weights = typical[0] / typical[:, None] * weights
    setting = Setting(model, region, nodes[defined], loss_weights, noise, not unknown.all(), problem.next)
    named = (dict(zip(model.outputs, values.tolist(), strict=True)) for values in (np.sqrt(typical), source))
    return setting, Assumed(*named)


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


def _from_nominal_values(problem: Problem, data: Experiment) -> Advice:
    """Runs of the optimal design that, with those made, is the smallest to determine the parameters."""
    model, wanted, made = problem.model, problem.next.runs, joined_runs(problem.model.spec, problem.previous)
    found = best_runs(problem, max(wanted, len(model.parameters) - len(np.unique(made.inputs, axis=0))), "next")
    note = (
        f"A fit needs {len(model.parameters)} measurements and there are {data.measured.sum()}, so the "
        f"proposal is {problem.goal.name}-optimal at the nominal values."
    )
    own = Information(total_information(model, model.nominal, made), "exact", warnings=(note,))
    summary = of_records(
        model, problem.records, Layout(model).precision(model.nominal, own, len(made), Arrow(own.matrix))
    )
    summary.standard_errors = dict.fromkeys(summary.standard_errors, math.nan)
    summary.next, summary.rule = _listed(model, found.runs[:wanted]), "nominal"
    return Advice(found.runs[:wanted], summary, found.mixture.region)


def _listed(model: Model, runs: Floats) -> list[Point]:
    return [model.spec.named_inputs(run) for run in runs.tolist()]
