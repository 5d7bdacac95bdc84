"""Tuning a usual test signal to a case: its clock or band, and its lower and upper value."""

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


def tune(objective: Objective, shape: Shape, rng: np.random.Generator) -> Draft:
    """The best sequence of an evolution, whose first generations are random and whose later ones close in.

    Meanwhile the scenarios follow the best one, and the penalty on them grows.
    """
    space, inputs, first = objective.space, len(objective.space.bounds.free), objective
    settings = _random_settings(inputs, rng)
    best, best_score = realise(shape, space, settings[..., :1])[..., 0], -np.inf
    explorations = int(np.clip(EXPLORATION_WORK / (work := objective.work(best)), 1, MOST_EXPLORATIONS))
    # Under limits the best amplitude is no longer the full one, and must be found too.
    refinements = 2 + GENERATIONS_PER_INPUT * (min(inputs, 3) + 2 * bool(objective.restraints))
    affordable = MOST_WORK / (work * (1 + refinements))
    settings = settings[..., : int(np.clip(LANES * affordable, 3 * PARENTS, LANES))]
    refinements = int(np.clip(refinements * affordable * LANES / settings.shape[2], refinements / 3, refinements))
    spare = float(np.clip(LIMITED_WORK / (work * (1 + refinements)), 1, 4)) if objective.limits else 1.0
    refinements, shortlist = int(spare * refinements), int(spare * SHORTLIST) if objective.limits else None
    explorations = max(explorations, 4) if objective.limits and affordable > 1 else explorations
    tightenings = [int(share * refinements) for share in _TIGHTENINGS]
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
        parents = settings[..., np.resize(ranking[:PARENTS], len(ranking))]
        if spread is None:
            settings = _random_settings(inputs, rng)[..., : len(ranking)]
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
