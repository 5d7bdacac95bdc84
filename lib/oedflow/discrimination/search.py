"""The T-optimal runs or protocols: design for the rivals as linearised, refit them on that design, and repeat."""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.discrimination.gaps import Rivalry, Weighted
from oedflow.errors import UserError
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.protocols import Protocol, ProtocolSpace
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
_FIRST_DATA = 6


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
    region, rng, pairs = region_of(problem), problem.rng("rivals"), rivalry.pairs(thetas)
    candidates = region.candidates(1600)
    candidates = candidates[np.isfinite(rivalry.roots(pairs, Experiment.regular(spec, candidates))).all(axis=(0, 1, 2))]
    if not len(candidates):
        raise UserError(f"cases.{problem.name}: at every run, the model or a rival is undefined. Check their formulas.")

    def refitted(points: Floats, counts: Floats) -> tuple[Floats, Floats, list[Weighted]]:
        data = [Weighted(Experiment.regular(spec, points), counts)]
        return *rivalry.refitted(pairs, data, rng), data

    def linearised(own: Floats, data: list[Weighted]) -> tuple[RegionMixture, bool]:
        def atoms(points: Floats) -> Floats:
            return rivalry.roots(own, Experiment.regular(spec, points))

        (base, is_plain), usable = rivalry.base(own, data), np.isfinite(atoms(candidates)).all(axis=(0, 1, 2))
        return RegionMixture([rivalry.criterion], atoms, region, candidates[usable], base / samples), is_plain

    spread = rng.permutation(candidates)[:200]
    pairs, squares, data = refitted(spread, np.full(len(spread), samples / len(spread)))
    rivalry.refuse_mimicry(pairs, squares, data, "at every run that the case allows")
    points, weights = spread, np.full(len(spread), 1 / len(spread))
    tried: list[tuple[float, RegionMixture, OptimalWeights, bool]] = []
    for _ in range(_ROUNDS):
        mixture, is_plain = linearised(pairs, data)
        try:
            optimum = optimal_design(mixture)
        except Unbounded as spike:
            raise UserError(
                f"cases.{problem.name}.inputs: near {describe_point(rivalry.model, spike.args[0])} the gap between "
                "the models grows without limit, so no design is best. Keep the inputs away from there."
            ) from None
        closest, squares, own = refitted(optimum.points, samples * optimum.weights)
        value = _mean_log(squares / samples)
        has_settled = abs(optimum.upper_bound - value) < 10 * _SETTLED
        is_progress = value > max((each[0] for each in tried), default=-math.inf) - 0.01
        tried.append((value, mixture, optimum, has_settled and is_plain))
        if has_settled and len(tried) > 1 and abs(value - tried[-2][0]) < _SETTLED:
            break
        if is_progress:
            pairs, points, weights, data = closest, optimum.points, optimum.weights, own
        else:  # The linearisation has misled, so the rivals are fitted to old and new together.
            points, weights = np.vstack([points, optimum.points]), np.r_[0.7 * weights, 0.3 * optimum.weights]
            pairs, _, data = refitted(points, samples * weights)
    _, mixture, optimum, is_proven = max(reversed(tried), key=lambda each: round(each[0], 5))
    found, own_mixture = [], mixture
    for _ in range(3):
        runs = exact_design(own_mixture, optimum, samples, rng)
        distinct, counts = np.unique(runs, axis=0, return_counts=True)
        pairs, squares, data = refitted(distinct, counts.astype(float))
        found.append(SeparatingRuns(runs, mixture, optimum if is_proven else None, _mean_log(squares / samples)))
        if found[-1].value > optimum.upper_bound - 1e-3 or not found[-1].value > optimum.upper_bound - 10:
            break
        own_mixture = linearised(pairs, data)[0]
    return max(found, key=lambda each: each.value)


def separating_protocols(rivalry: Rivalry, thetas: Floats, space: ProtocolSpace) -> SeparatingProtocols:
    problem, rng, pairs = rivalry.problem, rivalry.problem.rng("rivals"), rivalry.pairs(thetas)

    def linearised(own: Floats, data: list[Weighted]) -> tuple[Aim, bool]:
        base, is_plain = rivalry.base(own, data)
        criteria = [rivalry.criterion] * len(own)
        return Aim(space, own, rivalry.forecast, criteria, base, np.zeros(rivalry.size + 1, bool)), is_plain

    # The first fit is to assorted experiments that are measured throughout.
    aim = linearised(pairs, [])[0]
    pool = admissible(problem, aim, 1.0, rng)[1]
    rows = space.rows(
        *(space.spread([np.linspace(0, 1, each.size) ** k for each in space.series]).times for k in (1, 3))
    )
    rows = space.rows(rows, np.linspace(space.start, space.end, 24).round(0 if not space.spec.is_continuous else 300))
    is_finite = np.isfinite(aim.informations(pool, space.even_samples)).all(axis=(1, 2, 3))
    seen = np.any([space.listed_outputs.any(axis=0), *(each.options.any(axis=0) for each in space.series)], axis=0)
    data = [
        Weighted(each := space.on_rows(rows, settings), 1.0)
        for settings in pool[np.argsort(~is_finite, kind="stable")][:_FIRST_DATA]
    ]
    for each, _ in data:
        each.measured[:] = seen & (np.isfinite(rivalry.roots(pairs, each)).all(axis=(0, 1)).T | ~is_finite.any())
    pairs, squares = rivalry.refitted(pairs, data, rng)
    rivalry.refuse_mimicry(pairs, squares, data, "in every experiment tried")
    tried: list[tuple[float, SeparatingProtocols]] = []
    for _ in range(_ROUNDS):
        aim, is_plain = linearised(pairs, data)
        best = max(tried, key=lambda each: each[0], default=None)
        solution = solve(problem, aim, best and best[1].solution, restarts=len(tried) < 3)
        own = weighted(space, solution.design)
        closest, squares = rivalry.refitted(pairs, own, rng)
        value = _mean_log(squares)
        has_settled = abs(float(aim.value(aim.total(solution.design))) - value) < 10 * _SETTLED
        tried.append(
            (value, SeparatingProtocols(solution._replace(design=in_order(solution.design)), has_settled and is_plain))
        )
        if has_settled or (
            len(tried) > 4 and max(each[0] for each in tried[-3:]) < max(each[0] for each in tried[:-3]) + 1e-3
        ):
            break
        if best is None or value > best[0] - 0.01:
            pairs, data = closest, own
        else:  # The linearisation has misled, so the rivals are fitted to old and new together.
            data = [
                each._replace(weights=share * each.weights)
                for part, share in ((data, 0.7), (own, 0.3))
                for each in part
            ]
            pairs = rivalry.refitted(pairs, data, rng)[0]
    return max(reversed(tried), key=lambda each: round(each[0], 5))[1]


def weighted(space: ProtocolSpace, design: list[Protocol]) -> list[Weighted]:
    return [Weighted(space.experiment(each, to_the_end=False), float(each.copies)) for each in design]


def _mean_log(squares: Floats) -> float:
    return float(np.log(np.nan_to_num(squares).clip(min=1e-300)).mean())
