"""Starting designs for models without states, and the score of anyone's design."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import matrices, regression
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.region import Region
from oedflow.goals import fragility
from oedflow.goals.robustness import geometric_mean, moved_one_at_a_time, robustness
from oedflow.model.belief import Belief, stated_sds
from oedflow.model.faults import describe_point
from oedflow.model.model import Model
from oedflow.optimise.convex.atoms import Unbounded
from oedflow.optimise.convex.exchange import efficient_rounding, exact_design
from oedflow.optimise.convex.support import OptimalWeights, optimal_design
from oedflow.optimise.runs.atoms import RunMixture
from oedflow.optimise.runs.outlook import Outlook, response
from oedflow.problem import Problem
from oedflow.results import Appraisal, Baseline, Design, Support

DRAWS = 64
CERTIFIED = 0.999
RIVAL = "evenly spaced"
_REFINEMENTS = 3


@dataclass(frozen=True)
class ChosenRuns:
    """Runs, with what they were chosen for."""

    runs: Floats
    mixture: RunMixture
    optimum: OptimalWeights
    belief: Belief


def design_runs(problem: Problem) -> Design:
    model, samples = problem.model, len(problem.template())
    found = best_runs(problem, samples, "exchange")
    if _value(found.mixture, found.runs) == -np.inf:
        raise UserError(
            f"cases.{problem.name}.samples: {samples} is too few runs to determine what the criterion asks "
            f"for. Raise it; {len(model.parameters)} runs suffice."
        )
    runs, even = (
        Experiment.regular(model.spec, points) for points in (found.runs, _best_even_design(found.mixture, samples))
    )
    summary = _summary(problem, found, runs, even)
    summary.runs, summary.curves = response(model, found.mixture.region, found.runs)
    return Design([runs], summary, [even])


def best_runs(problem: Problem, samples: int, purpose: str) -> ChosenRuns:
    """For the stated values or, if that design is fragile, for as much doubt in them as so few runs can serve."""

    def design_for(belief: Belief) -> ChosenRuns:
        mixture, optimum = _solved(problem, samples, belief)
        return ChosenRuns(exact_design(mixture, optimum, samples, problem.rng(purpose)), mixture, optimum, belief)

    def kept(found: ChosenRuns, offsets: Floats) -> Floats:
        is_singular = found.belief.doubts.any() and _value(found.mixture, found.runs) == -np.inf
        return 0 * offsets if is_singular else Outlook(problem, found.mixture).kept(found.runs, offsets)

    _refuse_undefined(problem.model, problem.previous)
    return fragility.surviving(problem.belief, design_for, kept)


def score_runs(problem: Problem, design: Experiment) -> Appraisal:
    """With the design's efficiency against the optimum for as many runs, if the case says what is allowed."""
    model, samples = problem.model, len(design)
    _refuse_undefined(model, [design, *problem.previous])
    if not (model.inputs and problem.constraints.keys() == set(model.inputs) and design.measured.all()):
        return _precision(problem, design)
    found = ChosenRuns(design.inputs, *_solved(problem, samples, problem.belief), problem.belief)
    best = np.repeat(found.optimum.points, efficient_rounding(found.optimum.weights, samples), axis=0)
    if fragility.is_fragile(Outlook(problem, found.mixture).kept(best, problem.belief.guesses)):
        found = replace(best_runs(problem, samples, "exchange"), runs=design.inputs)
    summary = _summary(
        problem, found, design, Experiment.regular(model.spec, _best_even_design(found.mixture, samples))
    )
    if (outside := ~found.mixture.region.contains(design.inputs)).any():
        summary.warnings.append(
            f"The case's inputs, limits or requirements do not allow {outside.sum()} of the runs, first in "
            f"{design.place(int(outside.argmax()))}, so the efficiency may exceed 1."
        )
    return summary


def _refuse_undefined(model: Model, experiments: list[Experiment]) -> None:
    for runs in experiments:
        regression.total_information(model, model.nominal, runs)
        regression.refuse_imprecise(model, model.nominal, runs.inputs, runs.name)


def _solved(problem: Problem, samples: float, belief: Belief) -> tuple[RunMixture, OptimalWeights]:
    thetas = belief.draws(DRAWS, problem.rng("parameters")) if belief.is_averaged else problem.model.nominal[None]
    mixture = RunMixture(problem, thetas, samples)
    try:
        return mixture, optimal_design(mixture)
    except Unbounded as spike:
        raise UserError(
            f"cases.{problem.name}.inputs: near {describe_point(problem.model, spike.args[0])} the "
            "information grows without limit, so no design is best. Keep the inputs away from there."
        ) from None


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


def _best_even_design(mixture: RunMixture, samples: int) -> Floats:
    """With many factors the smallest grid has two levels, and a fair rival may need three."""
    factors = len(mixture.model.inputs)
    counts = {samples, max(samples, min(3**factors, 10_000))} if factors > 1 else {samples}
    designs = [evenly_spaced(mixture.region, samples, count) for count in sorted(counts)]
    defined = [runs[np.isfinite(mixture.roots(runs)).all(axis=(0, 1, 2))] for runs in designs]
    return max(defined, key=partial(_value, mixture))


def _value(mixture: RunMixture, runs: Floats) -> float:
    points, counts = np.unique(runs, axis=0, return_counts=True)
    return mixture.true_value(points, counts / len(runs))


def _least_efficiency(problem: Problem, found: ChosenRuns) -> float:
    """With previous runs the bound is a tangent, which is tight only near the number of runs that it was made for."""
    points, counts = np.unique(found.runs, axis=0, return_counts=True)
    share = best = found.optimum.least_efficiency(_value(found.mixture, found.runs))
    for _ in range(_REFINEMENTS if (problem.previous or np.any(problem.known)) and best < 0.98 else 0):
        samples = max(share, 0.01) * len(found.runs)
        mixture, optimum = _solved(problem, samples, found.belief)
        share = optimum.least_efficiency(mixture.true_value(points, counts / samples)) * samples / len(found.runs)
        best = max(best, share)
    return max(best, 0.0)


def _precision(problem: Problem, runs: Experiment) -> Appraisal:
    model, theta, noise = problem.model, problem.model.nominal, problem.model.noise_levels
    own = regression.total_informations(model, theta[None], runs, noise)[0]
    total = own + regression.previous_informations(model, theta[None], problem.previous, noise)[0] + problem.known
    precision = Layout(model).precision(theta, Information(own, "exact"), len(runs), Arrow(total))
    precision.warnings = _warnings(model, total)
    return Appraisal(**vars(precision), criterion=problem.goal.name)


def _summary(problem: Problem, found: ChosenRuns, runs: Experiment, even: Experiment) -> Appraisal:
    mixture, optimum, belief, model = found.mixture, found.optimum, found.belief, problem.model
    summary, outlook = _precision(problem, runs), Outlook(problem, mixture)
    certified = min(1.0, math.exp(mixture.true_value(optimum.points, optimum.weights) - optimum.upper_bound))
    if model.spec.unknown_noises and len(model.outputs) > 1 and not model.noise_is_estimated:
        summary.warnings.append(
            "The runs and their efficiency take each output's noise to be the same share of its spread over the "
            "region. State every noise, to weigh the outputs rightly."
        )
    for point in mixture.undefined[:1]:
        where = describe_point(model, point)
        summary.warnings.append(
            f"Runs where the model is undefined or lost in rounding, such as {where}, were left out."
        )
    if certified < CERTIFIED:
        summary.warnings.append(f"The optimal weights could be certified only as {certified:.1%} efficient.")
    summary.warnings += fragility.warnings(model, belief, outlook.kept(runs.inputs, belief.guesses))

    gains, order = partial(outlook.gains, runs=runs.inputs, rival=even.inputs), np.lexsort(optimum.points.T[::-1])
    rival = matrices.log_det(
        regression.total_informations(model, model.nominal[None], even, model.noise_levels)[0] / len(runs)
    )
    average = geometric_mean(gains(mixture.thetas)) if belief.is_averaged else None
    summary.baselines = [Baseline(RIVAL, rival, float(gains(model.nominal[None])[0]), average_efficiency=average)]
    thetas, support = moved_one_at_a_time(model, stated_sds(model)), optimum.points[order].tolist()
    summary.robustness, summary.assumed_sd = (
        robustness(model, thetas, gains(thetas), RIVAL),
        fragility.assumed_sds(model, belief),
    )
    summary.optimum = Support([*map(model.spec.named_inputs, support)], optimum.weights[order].tolist(), certified)
    summary.efficiency_bound = _least_efficiency(problem, found)
    return summary


def _warnings(model: Model, total: Floats) -> list[str]:
    warnings = []
    if (unstated := model.spec.unknown_noises) and not model.noise_is_estimated:
        warnings.append(f"The standard errors are for a noise of 1 on {', '.join(unstated)}, as none is stated.")
    if fault := matrices.describe_undetermined(total, model.parameters):
        warnings.append(f"With these runs, {fault}.")
    return warnings
