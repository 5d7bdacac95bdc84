"""Tuning a usual test signal to a case: its clock or band, and its lower and upper value."""

from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.experiment.signals import SETTINGS_PER_INPUT, SHAPE_SETTINGS, Shape, realise
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.cube import continuous_inputs
from oedflow.optimise.sequence.scenarios import Draft, refitted

GENERATIONS_PER_INPUT = 4
PARENTS, SHORTLIST = 4, 10
MOST_WORK = 0.7
"""For one signal. Where that is too little, the generations are smaller and then fewer."""
LIMITED_WORK = 0.05
"""Under limits, a cheap model's signal gets more generations and a longer shortlist, up to this work."""
_TIGHTENINGS = (0.75, 0.5, 0.25)
"""The share of the later generations that is still to come."""
EXPLORATION_WORK, MOST_EXPLORATIONS = 0.03, 12


class _Effort(NamedTuple):
    candidates: int
    explorations: int
    refinements: int
    shortlist: int | None

    @classmethod
    def of(cls, objective: Objective, work: float) -> Self:
        """From the work of one whole generation."""
        explorations = int(np.clip(EXPLORATION_WORK / work, 1, MOST_EXPLORATIONS))
        # Under limits the best amplitude is no longer the full one, and must be found too.
        inputs = min(len(objective.space.bounds.free), 3) + 2 * bool(objective.restraints)
        refinements = 2 + GENERATIONS_PER_INPUT * inputs
        if (affordable := MOST_WORK / (work * (1 + refinements))) < 1:
            candidates = max(int(LANES * affordable), 3 * PARENTS)
            refinements = int(refinements * np.clip(affordable * LANES / candidates, 1 / 3, 1))
            return cls(candidates, explorations, refinements, None)
        if not objective.limits:
            return cls(LANES, explorations, refinements, None)
        spare = float(np.clip(LIMITED_WORK / (work * (1 + refinements)), 1, 4))
        return cls(LANES, max(explorations, 4), int(spare * refinements), int(spare * SHORTLIST))


def tune(objective: Objective, shape: Shape, rng: np.random.Generator) -> Draft:
    """The best sequence of an evolution, whose first generations are random and whose later ones close in.

    Meanwhile the scenarios follow the best one, and the penalty on them grows.
    """
    space, inputs, first = objective.space, len(objective.space.bounds.free), objective
    settings = _random_settings(inputs, rng)
    best, best_score = realise(shape, space, settings[..., :1])[..., 0], -np.inf
    candidates, explorations, refinements, shortlist = _Effort.of(objective, objective.work(best))
    settings, tightenings = settings[..., :candidates], [int(share * refinements) for share in _TIGHTENINGS]
    spreads = [None] * explorations + np.geomspace(0.3, 0.01 if objective.limits else 0.03, refinements).tolist()
    for turn, spread in enumerate(spreads):
        if objective.limits and len(spreads) - turn in tightenings:
            in_full = len(spreads) - turn == tightenings[0]
            objective = refitted(objective, best, in_full)[0].with_penalty(5 * objective.penalty)
            best_score = objective.score(best)
        if objective.limits and len(spreads) - turn > tightenings[-1] and continuous_inputs(space):
            half = slice(PARENTS, None, 2)  # The others keep their amplitude, which suits a plant that may run away.
            settings[..., half] = _reaching_the_limits(objective, shape, settings[..., half])
        batch = realise(shape, space, settings)
        scores = objective.leading_scores(batch, turn, shortlist)
        ranking = np.argsort(-scores, kind="stable")
        if scores[ranking[0]] > best_score:
            best, best_score = batch[..., ranking[0]].copy(), scores[ranking[0]]
        parents = settings[..., np.resize(ranking[:PARENTS], candidates)]
        if spread is None:
            settings = _random_settings(inputs, rng)[..., :candidates]
        else:
            changes = spread * rng.standard_cauchy(parents.shape) * (rng.random(parents.shape) < 0.5)
            settings = np.clip(parents + changes, 0, 1)
        settings[..., :PARENTS] = parents[..., :PARENTS]
    return Draft(best, objective.with_penalty(first.penalty))


def _reaching_the_limits(objective: Objective, shape: Shape, settings: Floats) -> Floats:
    """Scaled about the safest constant, as for a linear plant. Otherwise a lucky amplitude beats a good timing."""
    assert objective.limits and objective.limits.pool
    pool, bounds = objective.limits.pool, objective.space.bounds
    excess = objective.leading_restraints[0][0].run(realise(shape, objective.space, settings)).excess.max(axis=0)
    is_safe = np.isfinite(pool.refuge_excess) & (pool.refuge_excess < 0)
    usage = np.nan_to_num(1 - excess[:, is_safe] / pool.refuge_excess[is_safe], nan=np.inf).max(axis=1, initial=0)
    low, high = bounds.usual[bounds.free].T
    centre = ((pool.refuge[bounds.free] - low) / np.where(high > low, high - low, 1))[:, None, None]
    scaled = settings.copy()
    scaled[:, SHAPE_SETTINGS:] = (centre + (settings[:, SHAPE_SETTINGS:] - centre) / usage.clip(0.5, 4)).clip(0, 1)
    return scaled if is_safe.any() else settings


def _random_settings(inputs: int, rng: np.random.Generator) -> Floats:
    """The lower and upper value often lie at an end of the range, where the best ones usually do."""
    settings = rng.random((inputs, SETTINGS_PER_INPUT, LANES))
    settings[:, SHAPE_SETTINGS:] = np.clip(2 * settings[:, SHAPE_SETTINGS:] - 0.5, 0, 1)
    settings[:, SHAPE_SETTINGS:, : LANES // 4] = np.array([[0.0], [1.0]])
    return settings
