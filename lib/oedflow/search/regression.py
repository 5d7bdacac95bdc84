"""Starting designs for models without states, and the score of anyone's design."""

import math
from functools import partial
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.root import Job
from oedflow.config.tables import Table, read_table
from oedflow.errors import UserError
from oedflow.information import matrices, regression
from oedflow.information.region import Region, region_of
from oedflow.information.result import Information
from oedflow.information.uncertainty import parameter_draws, stated_sds
from oedflow.model.model import Model
from oedflow.search.exchange import exact_design
from oedflow.search.regression_outlook import response, robustness
from oedflow.search.regression_problem import Problem
from oedflow.search.support import Optimum, optimal_design
from oedflow.seeds import generator

DRAWS = 64
CERTIFIED = 0.999
RIVAL = "evenly spaced"


def design_regression(job: Job, model: Model) -> tuple[Floats, dict[str, Any]]:
    """The runs (samples, inputs) and their summary."""
    previous = previous_runs(job, model)
    problem = problem_of(job, model, previous, job.case.samples)
    optimum = optimal_design(problem)
    runs = exact_design(problem, optimum, job.case.samples, generator(job.seed, job.name, "exchange"))
    if _value(problem, runs) == -np.inf:
        raise UserError(
            f"cases.{job.name}.samples: {len(runs)} is too few runs to determine what the criterion asks "
            f"for. Raise it; {len(model.parameters)} runs suffice."
        )
    return runs, _summary(job, problem, optimum, runs, previous) | response(model, problem.region, runs)


def score_regression(job: Job, model: Model, design: Table) -> dict[str, Any]:
    """The summary of a given design, with its efficiency against the optimum for as many runs."""
    if not len(design.inputs):
        raise UserError(f"{design.path}: there are no runs below the header. Add some.")
    regression.total_information(model, model.nominal, design.inputs, str(design.path))
    previous = previous_runs(job, model)
    problem = problem_of(job, model, previous, len(design.inputs))
    summary = _summary(job, problem, optimal_design(problem), design.inputs, previous)
    if (outside := ~problem.region.contains(design.inputs)).any():
        summary["warnings"].append(
            f"The case's inputs or limits do not allow {outside.sum()} of the runs, first in row "
            f"{design.rows[outside][0]}, so the efficiency may exceed 1."
        )
    return summary


def previous_runs(job: Job, model: Model) -> Floats:
    tables = [read_table(path, model.inputs, model.outputs, outputs_optional=True) for path in job.case.previous]
    return np.concatenate([np.empty((0, len(model.inputs))), *map(runs_that_count, tables)])


def runs_that_count(table: Table) -> Floats:
    """All rows of a table without measurements; otherwise those that gave one."""
    measured = ~np.isnan(table.outputs).all(axis=1)
    return table.inputs[measured] if measured.any() else table.inputs


def problem_of(job: Job, model: Model, previous: Floats, samples: int) -> Problem:
    thetas = model.nominal[None]
    if stated_sds(model).any():
        thetas = parameter_draws(model, DRAWS, generator(job.seed, job.name, "parameters"))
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


def _summary(job: Job, problem: Problem, optimum: Optimum, runs: Floats, previous: Floats) -> dict[str, Any]:
    model, theta, samples = problem.model, problem.model.nominal, len(runs)
    total, earlier = (regression.total_information(model, theta, points) for points in (runs, previous))
    certified = min(1.0, math.exp(problem.true_value(optimum.points, optimum.weights) - optimum.upper_bound))
    information = Information(total / samples, "exact", warnings=_warnings(problem, total + earlier, certified))
    even = _best_even_design(problem, samples)
    value = _value(problem, runs)
    return information.summary(model.parameters, theta, samples, earlier) | {
        "criterion": job.case.criterion.name,
        "efficiency_bound": math.exp(value - optimum.upper_bound),
        "optimum": {
            "support": [
                dict(zip(model.inputs, optimum.points[i].tolist(), strict=True))
                for i in np.lexsort(optimum.points.T[::-1])
            ],
            "weights": optimum.weights[np.lexsort(optimum.points.T[::-1])].tolist(),
            "efficiency_bound": certified,
        },
        "baselines": [
            {
                "name": RIVAL,
                "log_det": matrices.log_det(regression.total_information(model, theta, even) / samples),
                "efficiency": math.exp(value - _value(problem, even)),
            }
        ],
        "robustness": robustness(job, model, problem.region, (runs, even), previous, RIVAL),
    }


def _warnings(problem: Problem, total: Floats, certified: float) -> tuple[str, ...]:
    model, warnings = problem.model, []
    if unstated := [name for name, out in model.spec.outputs.items() if out.mean and not out.noise]:
        warnings.append(f"The standard errors are for a noise of 1 on {', '.join(unstated)}, as none is stated.")
    if len(problem.undefined):
        where = regression.describe_point(model, problem.undefined[0])
        warnings.append(f"Runs where the model is undefined, such as {where}, were left out.")
    if fault := matrices.describe_undetermined(total, model.parameters):
        warnings.append(f"With these runs, {fault}.")
    if certified < CERTIFIED:
        warnings.append(f"The optimal weights could be certified only as {certified:.1%} efficient.")
    return tuple(warnings)
