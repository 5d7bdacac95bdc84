"""From an aim to protocols that keep the case's constraints and limits, or to a refusal that names one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError
from oedflow.estimators.planning import plan
from oedflow.experiment.protocols import Protocol, ProtocolSpace
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.exchange import best_copies
from oedflow.optimise.protocol.guard import Guard
from oedflow.optimise.protocol.polish import ROUGHLY, polish
from oedflow.optimise.protocol.search import POOL, Search
from oedflow.optimise.sequence import limits
from oedflow.optimise.settings import SequenceSearch
from oedflow.problem import Problem

_ROUNDS = 6
_SETTLED = 2e-3
_CLEARANCE = 1e-3
"""The share of a signal's scale by which a limit is tightened each time that simulations break it."""
_LARGEST_POOL = 4096


class Solution(NamedTuple):
    design: list[Protocol]
    search: Search


def solve(problem: Problem, aim: Aim, earlier: Solution | None = None, restarts: bool = True) -> Solution:
    """An `earlier` solution, of a like aim, is one more start, or without `restarts` the only one."""
    effort = problem.search.effort if isinstance(problem.search, SequenceSearch) else 1.0
    rng = problem.rng("search")
    guard, pool = (earlier.search.guard, earlier.search.pool) if earlier else admissible(problem, aim, effort, rng)
    search = Search.of(aim, guard, pool, rng)
    found = search.best(effort * restarts, [earlier.design] if earlier else [])
    if found.value == -np.inf:
        _refuse_failure(problem, aim, found.design[0])
    if not problem.has_limits:
        return Solution(search.finished(found.design).design, search)
    return _within_limits(problem, search, found.design)


def solve_with_sizes(problem: Problem, aim: Aim, earlier: Solution | None) -> Solution:
    """If the sizes of stated arms are to be chosen too, they and all else take turns."""
    found = solve(problem, aim, earlier)
    for _ in range(_ROUNDS if aim.space.are_sizes_chosen else 0):
        alone, space = replace(aim, space=aim.space.without_arms()), aim.space
        ones = np.array([alone.information(each) for each in space.adapted(found.design, with_empty=True)])
        sizes = best_copies(aim, np.nan_to_num(ones), space.sizes, aim.base)[0]
        if np.array_equal(sizes, space.sizes):
            break
        aim = replace(aim, space=space.with_sizes(sizes))
        found = solve(problem, aim, found, restarts=False)
    return found


def admissible(problem: Problem, aim: Aim, effort: float, rng: np.random.Generator) -> tuple[Guard, Floats]:
    """A first guard, and settings that it admits."""
    space, controls = aim.space, aim.space.controls
    for count in (int(POOL * max(1.0, effort**0.5)), _LARGEST_POOL):
        pool = rng.permutation(np.unique(controls.assorted(rng, count), axis=0)) if controls.size else np.empty((1, 0))
        if (is_met := controls.admits(pool)).sum() >= min(len(pool), 8):
            break
    if not is_met.any():
        closest = np.nan_to_num([rule.violation(pool) for rule in controls.rules], nan=np.inf).min(axis=1)
        raise UserError(
            f"cases.{problem.name}.{controls.rules[closest.argmax()].key}: no inputs meet it, along with the other "
            "constraints. Change it, or widen the inputs."
        )
    guard = Guard.of(problem, space, (pool := pool[is_met])[:32])
    for _ in range(2 if problem.has_limits else 0):
        worst = guard.slack(pool).min(axis=1)
        # The scenarios are those of settings that come close to a limit from the inside, or else of the safest.
        nearest = np.argsort(np.where(worst >= 0, worst, 1e9 - worst))[:1]
        guard = guard.refitted([Protocol(each, space.even_samples) for each in pool[nearest]])
    if not (is_kept := guard.admits(pool)).any():
        return guard, _rescued(problem, aim, guard, pool)
    return guard, pool[is_kept]


def _rescued(problem: Problem, aim: Aim, guard: Guard, pool: Floats) -> Floats:
    """The limits may leave a sliver that no random settings hit."""
    safest = [Protocol(each, aim.space.even_samples) for each in pool[np.argsort(-guard.slack(pool).min(axis=1))[:4]]]
    guard = guard.refitted(safest[:1])
    sizes = np.diagonal(np.nan_to_num(aim.information(safest[0])), axis1=1, axis2=2)
    base = aim.base + (1e-6 * sizes + 1e-100)[:, None] * np.eye(sizes.shape[1])  # These samples may determine nothing.
    moved = np.array([polish(replace(aim, base=base), guard, [each], base, ROUGHLY)[0].settings for each in safest])
    if not (is_kept := guard.admits(moved)).any():
        settings = np.vstack([moved, safest[0].settings])
        closest = safest[0]._replace(settings=settings[guard.slack(settings).min(axis=1).argmax()])
        if not (result := worst_check(problem, aim.space, [closest], "limits")).holds:
            raise UserError(limits.refusal(problem, result))
        return closest.settings[None]
    return moved[is_kept]


def _within_limits(problem: Problem, search: Search, design: list[Protocol]) -> Solution:
    """Find the scenarios again until the design has settled, and simulations of it keep the limits."""
    passed: list[tuple[float, Solution]] = []
    overshoot, last = np.zeros((1, 2)), np.inf
    for _ in range(_ROUNDS):
        search = replace(search, guard=search.guard.refitted(design).tightened(overshoot))
        found = search.finished(polish(search.aim, search.guard, design, search.aim.base, ROUGHLY))
        if found.value == -np.inf and (is_kept := search.guard.admits(search.pool)).any():
            found = search.finished((search := replace(search, pool=search.pool[is_kept])).best(1.0).design)
        design, result = found.design, worst_check(problem, search.aim.space, found.design, "limits")
        if result.holds:
            passed.append((value := float(search.aim.value(search.aim.total(design))), Solution(design, search)))
            if abs(value - last) < _SETTLED or len(passed) > 2:
                break
            last = value
        else:
            steps = _CLEARANCE * (result.rates > 0) * np.reshape(search.guard.scales, (-1, 1))
            overshoot = overshoot + result.overshoot + steps
    if not passed:
        raise UserError(limits.refusal(problem, result))
    return max(passed, key=lambda pair: pair[0])[1]


def worst_check(problem: Problem, space: ProtocolSpace, design: list[Protocol], purpose: str) -> limits.Check:
    checks = (
        limits.check(problem, space.experiment(each, to_the_end=True), problem.rng(purpose))
        for each in space.adapted(design)
    )
    return max(checks, key=lambda check: check.rate)


def _refuse_failure(problem: Problem, aim: Aim, protocol: Protocol) -> None:
    """Unless it is only the limits that no design has kept."""
    if np.isfinite(aim.information(protocol)).all():
        return
    model, where = problem.model, ""
    experiment = aim.space.experiment(aim.space.adapted([protocol])[0], to_the_end=True)
    try:
        for theta in [model.nominal, *aim.draws[:, : len(model.nominal)]]:
            plan(model, experiment, theta)
            where = ", for some parameter values that their sd allows. Give those bounds, or a smaller sd"
    except ModelFailure as failure:
        raise UserError(f"cases.{problem.name}: the model fails on every experiment tried{where}. {failure}") from None
    raise UserError(f"cases.{problem.name}: on every experiment tried, the information overflows or a rival fails.")
