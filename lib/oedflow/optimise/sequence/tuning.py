"""Tuning a usual test signal to a case: its clock or band, and its lower and upper value."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.experiment.signals import SETTINGS_PER_INPUT, SHAPE_SETTINGS, Shape, realise
from oedflow.goals.objective import Objective

GENERATIONS_PER_INPUT = 4
PARENTS = 4
EXPLORATION_WORK, MOST_EXPLORATIONS = 0.03, 12


def tune(objective: Objective, shape: Shape, rng: np.random.Generator) -> Floats:
    """The best sequence of an evolution, whose first generations are random and whose later ones close in."""
    space, inputs = objective.space, len(objective.space.bounds.free)
    settings = _random_settings(inputs, rng)
    best, best_score = realise(shape, space, settings[..., :1])[..., 0], -np.inf
    explorations = int(np.clip(EXPLORATION_WORK / objective.work(best), 1, MOST_EXPLORATIONS))
    # Under limits the best amplitude is no longer the full one, and must be found too.
    refinements = 2 + GENERATIONS_PER_INPUT * (min(inputs, 3) + 2 * (objective.watch is not None))
    for turn, spread in enumerate([None] * explorations + np.geomspace(0.3, 0.03, refinements).tolist()):
        batch = realise(shape, space, settings)
        scores = objective.leading_scores(batch, turn)
        ranking = np.argsort(-scores, kind="stable")
        if scores[ranking[0]] > best_score:
            best, best_score = batch[..., ranking[0]].copy(), scores[ranking[0]]
        parents = settings[..., np.resize(ranking[:PARENTS], LANES)]
        if spread is None:
            settings = _random_settings(inputs, rng)
        else:
            changes = spread * rng.standard_cauchy(parents.shape) * (rng.random(parents.shape) < 0.5)
            settings = np.clip(parents + changes, 0, 1)
        settings[..., :PARENTS] = parents[..., :PARENTS]
    return best


def _random_settings(inputs: int, rng: np.random.Generator) -> Floats:
    """The lower and upper value often lie at an end of the range, where the best ones usually do."""
    settings = rng.random((inputs, SETTINGS_PER_INPUT, LANES))
    settings[:, SHAPE_SETTINGS:] = np.clip(2 * settings[:, SHAPE_SETTINGS:] - 0.5, 0, 1)
    settings[:, SHAPE_SETTINGS:, : LANES // 4] = np.array([[0.0], [1.0]])
    return settings
