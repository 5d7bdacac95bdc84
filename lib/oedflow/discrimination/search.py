"""The T-optimal runs or protocols: design for the rivals as linearised, refit them on that design, and repeat."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.discrimination.gaps import Rivalry, Weighted, mean_log
from oedflow.errors import UserError
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.protocols import ProtocolSpace
from oedflow.model.faults import describe_point
from oedflow.optimise.convex.atoms import RegionMixture, Unbounded
from oedflow.optimise.convex.exchange import exact_design
from oedflow.optimise.convex.support import OptimalWeights, optimal_design
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.appraisal import in_order
from oedflow.optimise.protocol.solve import Solution, admissible, solve
from oedflow.optimise.runs.atoms import region_of

_ROUNDS = 12
_SETTLED = 1e-5
_NEW_SHARE = 0.3
_FIRST_RUNS, _FIRST_EXPERIMENTS, _FIRST_TIMES = 200, 6, 24


class _Round[Found](NamedTuple):
    found: Found
    value: float
    """The mean logarithm of the squared gaps that the refitted rivals leave."""
    has_settled: bool
    """Whether the linearised criterion is the true one there, so that its bound holds."""
    pairs: Floats


class SeparatingRuns(NamedTuple):
    runs: Floats
    mixture: RegionMixture
    optimum: OptimalWeights | None
    """If it has settled, so that its bound is that of the true criterion."""
    value: float
    """The mean logarithm of the squared gaps, per run."""


class SeparatingProtocols(NamedTuple):
    solution: Solution
    has_settled: bool


def separating_runs(rivalry: Rivalry, thetas: Floats, samples: int) -> SeparatingRuns:
    problem, spec = rivalry.problem, rivalry.model.spec
    region, rng, first = region_of(problem), problem.rng("rivals"), rivalry.pairs(thetas)

    def atoms(pairs: Floats, points: Floats) -> Floats:
        return rivalry.roots(pairs, Experiment.regular(spec, points))

    def usable(pairs: Floats, points: Floats) -> Floats:
        return points[np.isfinite(atoms(pairs, points)).all(axis=(0, 1, 2))]

    def linearised(pairs: Floats, base: Floats) -> RegionMixture:
        return RegionMixture(
            [rivalry.criterion], partial(atoms, pairs), region, usable(pairs, candidates), base / samples
        )

    def design_for(
        pairs: Floats, base: Floats, _: object
    ) -> tuple[tuple[RegionMixture, OptimalWeights], list[Weighted], float]:
        try:
            optimum = optimal_design(mixture := linearised(pairs, base))
        except Unbounded as spike:
            raise UserError(
                f"cases.{problem.name}.inputs: near {describe_point(rivalry.model, spike.args[0])} the gap between "
                "the models grows without limit, so no design is best. Keep the inputs away from there."
            ) from None
        data = [Weighted(Experiment.regular(spec, optimum.points), samples * optimum.weights)]
        return (mixture, optimum), data, optimum.upper_bound + math.log(samples)

    if not len(candidates := usable(first, region.candidates(1600))):
        raise UserError(f"cases.{problem.name}: at every run, the model or a rival is undefined. Check their formulas.")
    spread = Experiment.regular(spec, rng.permutation(candidates)[:_FIRST_RUNS])
    best = _alternate(rivalry, first, [Weighted(spread, samples / len(spread))], design_for, rng)
    (mixture, optimum), pairs, found = best.found, best.pairs, []
    own = mixture
    for _ in range(3):  # Few runs cannot follow the weights, and their closest rivals are others.
        runs = exact_design(own, optimum, samples, rng)
        distinct, counts = np.unique(runs, axis=0, return_counts=True)
        pairs, squares = rivalry.refitted(
            pairs, data := [Weighted(Experiment.regular(spec, distinct), counts.astype(float))], rng
        )
        found.append(
            SeparatingRuns(runs, mixture, optimum if best.has_settled else None, float(mean_log(squares / samples)))
        )
        if not 1e-3 < optimum.upper_bound - found[-1].value < 10:
            break
        own = linearised(pairs, rivalry.base(pairs, data)[0])
    return max(found, key=lambda each: each.value)


def separating_protocols(rivalry: Rivalry, thetas: Floats, space: ProtocolSpace) -> SeparatingProtocols:
    problem, rng, first = rivalry.problem, rivalry.problem.rng("rivals"), rivalry.pairs(thetas)

    def linearised(pairs: Floats, base: Floats) -> Aim:
        criteria, is_own = [rivalry.criterion] * len(pairs), np.zeros(base.shape[1], bool)
        return Aim(space, pairs, rivalry.forecast, criteria, base, is_own, not rivalry.model.is_deterministic)

    def design_for(
        pairs: Floats, base: Floats, rounds: list[_Round[Solution]]
    ) -> tuple[Solution, list[Weighted], float]:
        aim, earlier = linearised(pairs, base), max(rounds, key=lambda each: each.value).found if rounds else None
        solution = solve(
            problem, aim, earlier, restarts=len(rounds) < 3 and not any(each.has_settled for each in rounds)
        )
        data = [Weighted(space.experiment(each, to_the_end=False), float(each.copies)) for each in solution.design]
        return solution._replace(design=in_order(solution.design)), data, float(aim.value(aim.total(solution.design)))

    data = _assorted_experiments(rivalry, linearised(first, rivalry.base(first, [])[0]), rng)
    best = _alternate(rivalry, first, data, design_for, rng)
    return SeparatingProtocols(best.found, best.has_settled)


def _alternate[Found](
    rivalry: Rivalry,
    pairs: Floats,
    data: list[Weighted],
    design_for: Callable[[Floats, Floats, list[_Round[Found]]], tuple[Found, list[Weighted], float]],
    rng: np.random.Generator,
) -> _Round[Found]:
    """From a fit to the first `data`. `design_for` gives a design, its own data, and the value that it promises."""
    pairs, squares = rivalry.refitted(pairs, data, rng)
    rivalry.refuse_mimicry(pairs, squares, data, "wherever it was tried")
    rounds: list[_Round[Found]] = []
    for _ in range(_ROUNDS):
        base, is_plain = rivalry.base(pairs, data)
        found, own, promised = design_for(pairs, base, rounds)
        closest, squares = rivalry.refitted(pairs, own, rng)
        value, before = float(mean_log(squares)), [each.value for each in rounds]
        agrees = abs(promised - value) < 10 * _SETTLED
        rounds.append(_Round(found, value, agrees and is_plain, closest))
        is_stuck = len(before) > 3 and max(*before[-2:], value) < max(before[:-2]) + _SETTLED
        if is_stuck or (agrees and before and abs(value - before[-1]) < _SETTLED):
            break
        if value > max(before, default=-math.inf) - 0.01:
            pairs, data = closest, own
        else:  # The linearisation has misled, so the rivals are fitted to old and new together.
            data = [*(each.times(1 - _NEW_SHARE) for each in data), *(each.times(_NEW_SHARE) for each in own)]
            pairs = rivalry.refitted(pairs, data, rng)[0]
    highest = max(each.value for each in rounds)
    return next(each for each in reversed(rounds) if each.value > highest - _SETTLED)


def _assorted_experiments(rivalry: Rivalry, aim: Aim, rng: np.random.Generator) -> list[Weighted]:
    """Admissible ones, measured throughout wherever the models are defined."""
    space, pool = aim.space, admissible(rivalry.problem, aim, 1.0, rng)[1]
    even = np.linspace(space.start, space.end, _FIRST_TIMES)
    early = space.spread([np.linspace(0, 1, each.size) ** 3 for each in space.series]).times
    rows = space.rows(early, even if space.spec.is_continuous else even.round())
    is_seen = np.any([space.listed_outputs.any(axis=0), *(each.options.any(axis=0) for each in space.series)], axis=0)
    is_usable = np.isfinite(aim.informations(pool, space.even_samples)).all(axis=(1, 2, 3))
    found = []
    for settings in (pool[is_usable] if is_usable.any() else pool)[:_FIRST_EXPERIMENTS]:
        experiment = space.on_rows(rows, settings)
        is_defined = np.isfinite(rivalry.roots(aim.draws, experiment)).all(axis=(0, 1)).T
        found.append(Weighted(replace(experiment, measured=is_seen & (is_defined | ~is_usable.any())), 1.0))
    return found
