"""Stated limits as constraints on *scenarios*: of many parameter draws the worst few are set aside, and the runs of the
next worst must keep the limits.

Noise is part of a scenario. Its run carries the covariance that the noise gives it, and each draw says by how many
such standard deviations it strays. A drawn path of noise would not do: the search would learn when it peaks.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.extended.linearised_kernel import HIGH, LOW, TOO_WIDE
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.cube import continuous_inputs

SCENARIOS = 12
SLIGHT, RUNAWAY = 0.03, 0.25
"""Both are excesses."""
_SUSPECTS = 4
"""Times the draws that are set aside."""
_COMPARED, _NUMBERS_AT_ONCE = 64, 4_000_000
_RETREATS, _HARD = 4, 1e6
_SHARES = np.geomspace(3e-4, 1, 42)


class Draft(NamedTuple):
    inputs: Floats
    objective: Objective
    """With the scenarios of these inputs."""

    def score(self) -> float:
        return self.objective.score(self.inputs)

    @property
    def is_admitted(self) -> bool:
        return bool(self.objective.restraints[0][0].run(self.inputs[..., None]).excess.max() <= SLIGHT / 10)


def settled(objective: Objective, inputs: Floats, tolerated: float = RUNAWAY, in_full: bool = False) -> Draft:
    """An input that breaks its new scenarios by more than is `tolerated` retreats towards the safest constant.

    Beyond a runaway no gradient leads back, and the highest peaks are not those of the draws that run away first.
    """
    for _ in range(_RETREATS if objective.limits else 0):
        objective, excess = refitted(objective, inputs, in_full)
        assert objective.limits and objective.limits.pool
        if excess <= tolerated or not (movable := continuous_inputs(objective.space)):
            break
        moves = (objective.limits.pool.refuge - inputs) * np.isin(np.arange(inputs.shape[1]), movable)
        batch, in_full = objective.space.nearest(inputs[..., None] + moves[..., None] * _SHARES), False
        is_safe = objective.restraints[0][0].run(batch).excess.max(axis=(0, 2, 3)) <= min(tolerated, 0)
        nearest = batch[..., is_safe.argmax()].copy()
        if not is_safe.any() or objective.with_penalty(_HARD).scores(np.dstack([inputs, nearest])).argmax() == 0:
            break
        inputs = nearest
    return Draft(inputs, objective)


def refitted(objective: Objective, inputs: Floats, in_full: bool) -> tuple[Objective, float]:
    """With the scenarios that this input calls for, from all the draws or the suspects, and their highest excess."""
    limits = objective.limits
    assert limits and limits.pool
    pool = limits.pool
    tried, aside = np.arange(len(pool.draws)) if in_full else pool.suspects, pool.set_aside
    draws = pool.draws[tried]
    _, strain, excess = objective.watcher(draws, limits.watch).run(inputs[..., None])
    is_stated = np.isfinite(limits.watch.limits[:, [LOW, HIGH]])
    excess = np.nan_to_num(excess[:, 0, :, :TOO_WIDE][:, is_stated] + 0 * strain, nan=1e9)
    if in_full:
        of_each = np.argsort(-excess, axis=0, kind="stable")[: _SUSPECTS * aside + _COMPARED]
        pool = pool._replace(suspects=np.union1d(pool.suspects, of_each))
    admitted = np.argsort(-excess.max(axis=1), kind="stable")[aside:]
    worst = admitted[excess[admitted].argmax(axis=0)][np.argsort(-excess[admitted].max(axis=0), kind="stable")]
    earlier = admitted[np.isin(draws[admitted].sum(axis=1), limits.thetas.sum(axis=1))]
    compared = admitted[: np.clip(_NUMBERS_AT_ONCE // (inputs.size * excess.shape[1]), 4, _COMPARED)]
    outermost = compared[_outermost(objective, draws[compared], inputs)]
    near = worst[excess[worst].max(axis=1) > -SLIGHT]
    kept = [*near, *outermost[: SCENARIOS // 3], *worst, *earlier[: SCENARIOS * 2 // 3], *outermost, *compared]
    thetas = draws[list(dict.fromkeys(kept))[: max(SCENARIOS, len(worst))]]
    return replace(objective, limits=limits._replace(thetas=thetas, pool=pool)), float(excess[admitted].max())


def _outermost(objective: Objective, thetas: Floats, inputs: Floats) -> Integers:
    """Those whose run is the worst at some peak near a limit, the highest peak first."""
    assert objective.limits
    run = objective.watcher(thetas, objective.limits.watch)
    traces = run.traces(inputs)
    excess = np.full((max(len(each.excess) for each in traces), *traces[0].excess.shape[1:3], len(thetas)), -np.inf)
    for route, trace in zip(run.routes, traces, strict=True):
        excess[: len(trace.excess), ..., route.members] = np.where(np.isnan(trace.excess), 1e9, trace.excess)
    heights, owners = excess.max(axis=3), excess.argmax(axis=3)
    padded = np.pad(heights, [(1, 1), (0, 0), (0, 0)], constant_values=-np.inf)
    is_peak = (heights > -10 * SLIGHT) & (heights >= padded[:-2]) & (heights >= padded[2:])
    return np.array(list(dict.fromkeys(owners[is_peak][np.argsort(-heights[is_peak], kind="stable")])), dtype=np.int64)
