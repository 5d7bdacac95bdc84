"""The design and the score of a case whose criterion is T."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.discrimination.gaps import Rivalry, Weighted, mean_log
from oedflow.discrimination.search import separating_protocols, separating_runs
from oedflow.errors import UserError
from oedflow.experiment.experiment import Experiment, distinct_plans
from oedflow.goals import fragility
from oedflow.goals.robustness import add_baseline, by_gain, moved_one_at_a_time
from oedflow.model.belief import Belief
from oedflow.optimise.protocol.appraisal import groups
from oedflow.optimise.protocol.bound import add_bound
from oedflow.optimise.protocol.breaches import breaches
from oedflow.optimise.protocol.design import as_protocols, lasts_to_the_end, prepared
from oedflow.optimise.protocol.usual import usual_designs
from oedflow.optimise.runs.design import RIVAL, evenly_spaced
from oedflow.optimise.runs.outlook import response
from oedflow.optimise.several import score_several
from oedflow.problem import Problem
from oedflow.results import Appraisal, Design, SearchRecord, Separation, Support

DRAWS = 16
_NEWTON_STEPS = 8


@dataclass(frozen=True)
class _Found:
    belief: Belief
    experiments: list[Experiment]
    usual: Callable[[], dict[str, list[Experiment]]]
    describe: Callable[[Appraisal], None]
    """Adds to the summary what only its kind of design has."""


def design_to_discriminate(stated: Problem) -> Design:
    problem, warnings = _prepared(stated)
    rivalry, model = Rivalry(problem), problem.model

    def design_for(belief: Belief) -> _Found:
        thetas = belief.draws(DRAWS, problem.rng("draws")) if belief.is_averaged else model.nominal[None]
        return (_protocols if model.states else _runs)(rivalry, belief, thetas)

    def kept(found: _Found, offsets: Floats) -> Floats:
        squares = _squares(rivalry, fragility.nearby(model, offsets), _data(found.experiments))[1]
        return fragility.shares_kept(mean_log(squares), offsets)

    found = fragility.surviving(problem.belief, design_for, kept)
    data = _data(found.experiments)
    pairs, squares = _squares(rivalry, model.nominal[None], data)
    rivalry.refuse_mimicry(pairs, squares[0], data, "on the best design found")
    summary, usual = _summary(rivalry, found.experiments), found.usual()
    found.describe(summary)
    _compare(rivalry, found.belief, found.experiments, usual, summary)
    summary.assumed_sd = fragility.assumed_sds(model, found.belief)
    summary.warnings += fragility.warnings(model, found.belief, kept(found, found.belief.guesses)) + warnings
    return Design(found.experiments, summary, usual[summary.baselines[0].name] if usual else [])


def score_discrimination(stated: Problem, experiments: Sequence[Experiment]) -> Appraisal:
    """Beside the design that the case would get, if it says enough for one."""
    problem, warnings = _prepared(stated)
    experiments = as_protocols(problem.protocols(), experiments) if problem.protocols else list(experiments)
    summary = _summary(rivalry := Rivalry(problem), experiments)
    summary.warnings += warnings + (breaches(problem.protocols(), experiments) if problem.protocols else [])
    if problem.protocols or (not problem.model.states and problem.constraints.keys() == set(problem.model.inputs)):
        if not problem.protocols:
            size = np.zeros((sum(map(len, experiments)), len(problem.model.inputs)))
            problem = replace(problem, template=lambda: Experiment.regular(problem.model.spec, size))
        best = {"the case's own design": design_to_discriminate(problem).experiments}
        _compare(rivalry, problem.belief, experiments, best, summary)
    return summary


def _prepared(stated: Problem) -> tuple[Problem, list[str]]:
    if stated.protocols:
        problem, _, warnings = prepared(stated)
        return problem, warnings
    unknown = [] if stated.model.noise_is_estimated else stated.model.spec.unknown_noises
    if unknown and len(stated.model.outputs) > 1:
        raise UserError(
            f"cases.{stated.name}: criterion T weighs the outputs by their noise, and '{unknown[0]}' states none. "
            "State it, or let 'oedflow next' estimate it from a record."
        )
    return stated, [f"The gaps and the errors are for a noise of 1 on {name}, as none is stated." for name in unknown]


def _runs(rivalry: Rivalry, belief: Belief, thetas: Floats) -> _Found:
    model, samples = rivalry.model, len(rivalry.problem.template())
    runs, mixture, optimum, value = separating_runs(rivalry, thetas, samples)

    def usual() -> dict[str, list[Experiment]]:
        even = evenly_spaced(mixture.region, samples, samples)
        return {RIVAL: [Experiment.regular(model.spec, even[np.isfinite(mixture.roots(even)).all(axis=(0, 1, 2))])]}

    def describe(summary: Appraisal) -> None:
        summary.runs, summary.curves = response(model, mixture.region, runs)
        if optimum:
            order = np.lexsort(optimum.points.T[::-1])
            certified = optimum.least_efficiency(mixture.true_value(optimum.points, optimum.weights))
            support = [*map(model.spec.named_inputs, optimum.points[order].tolist())]
            summary.optimum = Support(support, optimum.weights[order].tolist(), min(certified, 1.0))
            summary.efficiency_bound = min(max(optimum.least_efficiency(value), 0.0), 1.0)

    return _Found(belief, [Experiment.regular(model.spec, runs)], usual, describe)


def _protocols(rivalry: Rivalry, belief: Belief, thetas: Floats) -> _Found:
    problem = rivalry.problem
    assert problem.protocols
    solution, has_settled = separating_protocols(rivalry, thetas, space := problem.protocols())
    design, search = solution

    def usual() -> dict[str, list[Experiment]]:
        return {name: space.labelled(each, to_the_end=False) for name, each in usual_designs(search, design).items()}

    def describe(summary: Appraisal) -> None:
        summary.search, summary.groups = SearchRecord("protocols"), groups(solution)
        if has_settled:
            add_bound(summary, search, design)

    return _Found(belief, space.labelled(design, lasts_to_the_end(problem, space)), usual, describe)


def _data(experiments: Sequence[Experiment]) -> list[Weighted]:
    distinct, kinds = distinct_plans(experiments)
    return [Weighted(each, float(count)) for each, count in zip(distinct, np.bincount(kinds), strict=True)]


def _squares(rivalry: Rivalry, thetas: Floats, data: list[Weighted]) -> tuple[Floats, Floats]:
    """The pairs, and their sums of squared gaps with shape (thetas, rivals). Others start from the nominal fit."""
    rng, count = rivalry.problem.rng("closest"), len(rivalry.rivals)
    nominal, squares = rivalry.refitted(rivalry.pairs(rivalry.model.nominal[None]), data, rng)
    if len(thetas) == 1 and (thetas[0] == rivalry.model.nominal).all():
        return nominal, squares[None]
    pairs = np.hstack([np.repeat(thetas, count, axis=0), np.tile(nominal[:, thetas.shape[1] :], (len(thetas), 1))])
    pairs, squares = rivalry.refitted(pairs, data, rng)
    return pairs, squares.reshape(-1, count)


def _summary(rivalry: Rivalry, experiments: list[Experiment]) -> Appraisal:
    problem, summary = rivalry.problem, score_several(rivalry.problem, experiments)
    count = sum(int(each.measured.sum()) for each in (*experiments, *problem.previous))
    pairs, squares = _squares(rivalry, problem.model.nominal[None], _data(experiments))
    summary.discrimination = {}
    for (name, rival), pair, own in zip(problem.rivals.items(), pairs, squares[0].tolist(), strict=True):
        values = rivalry.values_of(pair)
        on_bound = np.array(rival.parameters)[(values[:, None] == rival.bounds).any(axis=1)].tolist()
        named = dict(zip(rival.parameters, values.tolist(), strict=True))
        summary.discrimination[name] = Separation(named, on_bound, own, own / count)
    return summary


def _compare(
    rivalry: Rivalry,
    belief: Belief,
    experiments: list[Experiment],
    usual: dict[str, list[Experiment]],
    summary: Appraisal,
) -> None:
    """Fill in the summary's baselines, the best first, and its robustness."""
    problem, model = rivalry.problem, rivalry.model
    moved = moved_one_at_a_time(model, np.linalg.norm(belief.root, axis=1))
    fresh = belief.draws(2 * DRAWS, problem.rng("fresh draws")) if belief.is_averaged else moved[:0]
    thetas = np.vstack([model.nominal, moved, fresh])
    with np.errstate(all="ignore"):
        target = np.log(_squares(rivalry, thetas, _data(experiments))[1]).mean(axis=1)
    gains = {name: _equivalent_lengths(rivalry, thetas, target, _data(theirs)) for name, theirs in usual.items()}
    for name in by_gain(gains):
        log_det = score_several(replace(problem, limits={}, final={}), usual[name]).log_det
        add_baseline(summary, model, name, log_det, gains[name], moved)


@np.errstate(all="ignore")
def _equivalent_lengths(rivalry: Rivalry, thetas: Floats, target: Floats, data: list[Weighted]) -> Floats:
    """How often these experiments must be made to reach the target. With earlier ones, by Newton's method."""
    (pairs, squares), lengths, count = _squares(rivalry, thetas, data), np.ones(len(thetas)), len(rivalry.rivals)
    for _ in range(_NEWTON_STEPS if rivalry.earlier else 0):
        slopes = (rivalry.information(pairs, data)[:, -1, -1].reshape(squares.shape) / squares).mean(axis=1)
        lengths = (lengths + np.expm1(target - np.log(squares).mean(axis=1)) / slopes).clip(lengths / 10, 1e9)
        factors = np.repeat(np.nan_to_num(lengths, nan=1.0), count)[:, None]
        pairs, flat = rivalry.refitted(pairs, [each.times(factors) for each in data], None)
        squares = flat.reshape(-1, count)
    lengths = lengths if rivalry.earlier else np.exp(target - np.log(squares).mean(axis=1))
    return np.where(lengths >= 1e9, np.inf, lengths)
