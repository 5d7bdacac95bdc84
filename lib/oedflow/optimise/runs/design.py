"""Starting designs for models without states, and the score of anyone's design."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import matrices, regression
from oedflow.estimators.regression import MeasuredRuns
from oedflow.estimators.result import Information
from oedflow.experiment.region import Region, region_of
from oedflow.goals import fragility
from oedflow.goals.robustness import geometric_mean, moved_one_at_a_time, robustness
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table, read_table
from oedflow.model.belief import Belief, stated_sds
from oedflow.model.model import Model
from oedflow.optimise.convex.exchange import efficient_rounding, exact_design
from oedflow.optimise.convex.support import OptimalWeights, optimal_design
from oedflow.optimise.runs.atoms import Problem
from oedflow.optimise.runs.outlook import Outlook, response
from oedflow.seeds import generator

DRAWS = 64
CERTIFIED = 0.999
RIVAL = "evenly spaced"
_REFINEMENTS = 3


@dataclass(frozen=True)
class Design:
    """A design, with what it was made for."""

    runs: Floats
    problem: Problem
    optimum: OptimalWeights
    belief: Belief


def design_regression(job: Job, model: Model) -> tuple[Floats, dict[str, Any]]:
    """The runs (samples, inputs) and their summary."""
    previous = previous_runs(job, model)
    found = best_runs(job, model, previous, job.case.samples, "exchange")
    if _value(found.problem, found.runs) == -np.inf:
        raise UserError(
            f"cases.{job.name}.samples: {len(found.runs)} is too few runs to determine what the criterion asks "
            f"for. Raise it; {len(model.parameters)} runs suffice."
        )
    return found.runs, _summary(job, found, previous) | response(model, found.problem.region, found.runs)


def best_runs(job: Job, model: Model, previous: MeasuredRuns, samples: int, purpose: str) -> Design:
    """For the stated values or, if that design is fragile, for as much doubt in them as so few runs can serve."""

    def design_for(belief: Belief) -> Design:
        problem = problem_of(job, model, previous, samples, belief)
        optimum = optimal_design(problem)
        return Design(
            exact_design(problem, optimum, samples, generator(job.seed, job.name, purpose)), problem, optimum, belief
        )

    plain = design_for(Belief.stated(model))
    outlook, doubts = Outlook(job, plain.problem, previous), plain.belief.guesses
    for _ in range(fragility.NARROWINGS):
        if not fragility.is_fragile(shares := outlook.kept(plain.runs, doubts)):
            break
        with suppress(UserError):  # Some of the values may be outside the model's domain.
            averaged = design_for(replace(plain.belief, doubts=doubts))
            shares = outlook.kept(averaged.runs, doubts)
            if shares.min() >= fragility.HOPELESS and _value(averaged.problem, averaged.runs) > -np.inf:
                return averaged
        doubts = np.where(shares <= max(shares.min(), fragility.HOPELESS), doubts / 2, doubts)
    return plain


def score_regression(job: Job, model: Model, design: Table) -> dict[str, Any]:
    """The summary of a given design, with its efficiency against the optimum for as many runs."""
    if not len(design.inputs):
        raise UserError(f"{design.path}: there are no runs below the header. Add some.")
    regression.total_information(model, model.nominal, design.inputs, str(design.path))
    regression.refuse_imprecise(model, model.nominal, design.inputs, str(design.path))
    previous, belief = previous_runs(job, model), Belief.stated(model)
    problem = problem_of(job, model, previous, len(design.inputs), belief)
    found = Design(design.inputs, problem, optimal_design(problem), belief)
    best = np.repeat(found.optimum.points, efficient_rounding(found.optimum.weights, len(design.inputs)), axis=0)
    if fragility.is_fragile(Outlook(job, problem, previous).kept(best, belief.guesses)):
        found = replace(best_runs(job, model, previous, len(design.inputs), "exchange"), runs=design.inputs)
    summary = _summary(job, found, previous)
    if (outside := ~problem.region.contains(design.inputs)).any():
        summary["warnings"].append(
            f"The case's inputs or limits do not allow {outside.sum()} of the runs, first in row "
            f"{design.rows[outside][0]}, so the efficiency may exceed 1."
        )
    return summary


def previous_runs(job: Job, model: Model) -> MeasuredRuns:
    tables = [read_table(path, model.inputs, model.outputs, outputs_optional=True) for path in job.case.previous]
    parts = [MeasuredRuns(table.inputs, table.counted) for table in tables]
    for table, runs in zip(tables, parts, strict=True):
        regression.total_information(model, model.nominal, runs, str(table.path))
        regression.refuse_imprecise(model, model.nominal, runs.points, str(table.path))
    return MeasuredRuns.joined([MeasuredRuns.complete(model, np.empty((0, len(model.inputs)))), *parts])


def problem_of(job: Job, model: Model, previous: MeasuredRuns, samples: float, belief: Belief) -> Problem:
    rng = generator(job.seed, job.name, "parameters")
    thetas = belief.draws(DRAWS, rng) if belief.is_averaged else model.nominal[None]
    return Problem(job, model, region_of(job, model), thetas, previous, samples)


def evenly_spaced(region: Region, samples: int, count: int) -> Floats:
    """Runs on an even grid of `count` points or more. With points to spare, the runs are kept far apart."""
    points = region.admissible(region.grid(count))
    while len(points) < samples and count < 100 * samples:
        count = count * 11 // 10 + 1
        points = region.admissible(region.grid(count))
    points = points if len(points) else region.candidates(2000)
    if len(points) <= samples or points.shape[1] == 1 or samples * len(points) > 10**7:
        return points[((np.arange(samples) + 0.5) * len(points) / samples).astype(int)]
    return farthest_points(region, points, points[:1], samples - 1)


def farthest_points(region: Region, candidates: Floats, runs: Floats, count: int) -> Floats:
    """`runs` followed by `count` candidates, each the first of those farthest from all before it."""
    chosen, distances = list(runs), np.full(len(candidates), np.inf)
    for i in range(len(runs) + count - 1):
        distances = np.minimum(distances, np.linalg.norm((candidates - chosen[i]) / region.width, axis=1))
        if i >= len(runs) - 1:
            chosen.append(candidates[np.argmax(distances >= distances.max() - 1e-9)])
    return np.array(chosen)


def _best_even_design(problem: Problem, samples: int) -> Floats:
    """With many factors the smallest grid has two levels, and a fair rival may need three."""
    factors = len(problem.model.inputs)
    counts = {samples, max(samples, min(3**factors, 10_000))} if factors > 1 else {samples}
    designs = [evenly_spaced(problem.region, samples, count) for count in sorted(counts)]
    defined = [runs[np.isfinite(problem.roots(runs)).all(axis=(0, 1, 2))] for runs in designs]
    return max(defined, key=partial(_value, problem))


def _value(problem: Problem, runs: Floats) -> float:
    points, counts = np.unique(runs, axis=0, return_counts=True)
    return problem.true_value(points, counts / len(runs))


def _least_efficiency(job: Job, found: Design, previous: MeasuredRuns) -> float:
    """With previous runs the bound is a tangent, which is tight only near the number of runs that it was made for."""
    points, counts = np.unique(found.runs, axis=0, return_counts=True)
    share = best = found.optimum.least_efficiency(_value(found.problem, found.runs))
    for _ in range(_REFINEMENTS if len(previous.points) and best < 0.98 else 0):
        samples = max(share, 0.01) * len(found.runs)
        problem = problem_of(job, found.problem.model, previous, samples, found.belief)
        share = optimal_design(problem).least_efficiency(problem.true_value(points, counts / samples))
        share *= samples / len(found.runs)
        best = max(best, share)
    return max(best, 0.0)


def _summary(job: Job, found: Design, previous: MeasuredRuns) -> dict[str, Any]:
    problem, optimum, runs = found.problem, found.optimum, found.runs
    model, theta, samples = problem.model, problem.model.nominal, len(runs)
    total, earlier = (regression.total_information(model, theta, points) for points in (runs, previous))
    certified = min(1.0, math.exp(problem.true_value(optimum.points, optimum.weights) - optimum.upper_bound))
    outlook, even, belief = Outlook(job, problem, previous), _best_even_design(problem, samples), found.belief
    warnings = _warnings(problem, total + earlier, certified)
    warnings += fragility.warnings(model, belief, outlook.kept(runs, belief.guesses))
    order, baseline = np.lexsort(optimum.points.T[::-1]), regression.total_information(model, theta, even)
    gains = {"efficiency": float(outlook.gains(theta[None], runs, even)[0])}
    if belief.is_averaged:
        gains["average_efficiency"] = geometric_mean(outlook.gains(problem.thetas, runs, even))
    thetas = moved_one_at_a_time(model, stated_sds(model))
    information = Information(total / samples, "exact", warnings=tuple(warnings))
    return information.summary(model.parameters, theta, samples, earlier) | {
        "criterion": job.case.criterion.name,
        "efficiency_bound": _least_efficiency(job, found, previous),
        "optimum": {
            "support": [dict(zip(model.inputs, point, strict=True)) for point in optimum.points[order].tolist()],
            "weights": optimum.weights[order].tolist(),
            "efficiency_bound": certified,
        },
        "baselines": [{"name": RIVAL, "log_det": matrices.log_det(baseline / samples), **gains}],
        "robustness": robustness(model, thetas, outlook.gains(thetas, runs, even), RIVAL),
        **fragility.record(model, belief),
    }


def _warnings(problem: Problem, total: Floats, certified: float) -> list[str]:
    model, warnings = problem.model, []
    if unstated := np.array(model.outputs)[regression.has_unknown_noise(model)].tolist():
        warnings.append(f"The standard errors are for a noise of 1 on {', '.join(unstated)}, as none is stated.")
    if unstated and len(model.outputs) > 1:
        warnings.append(
            "The runs and their efficiency take each output's noise to be the same share of its spread over the "
            "region. State every noise, to weigh the outputs rightly."
        )
    if len(problem.undefined):
        where = regression.describe_point(model, problem.undefined[0])
        warnings.append(f"Runs where the model is undefined or lost in rounding, such as {where}, were left out.")
    if fault := matrices.describe_undetermined(total, model.parameters):
        warnings.append(f"With these runs, {fault}.")
    if certified < CERTIFIED:
        warnings.append(f"The optimal weights could be certified only as {certified:.1%} efficient.")
    return warnings
