"""Tuning a usual test signal to a case: its clock or band, and its lower and upper value."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.inputs.signals import SETTINGS_PER_INPUT, SHAPE_SETTINGS, Shape, realise
from oedflow.model.lanes import LANES
from oedflow.search.objective import Objective

GENERATIONS_PER_INPUT = 4
PARENTS = 4


def tune(objective: Objective, shape: Shape, rng: np.random.Generator) -> Floats:
    """The best sequence of an evolution that starts everywhere, with half its members at full amplitude."""
    inputs = len(objective.space.bounds.free)
    settings = rng.random((inputs, SETTINGS_PER_INPUT, LANES))
    settings[:, SHAPE_SETTINGS:, : LANES // 2] = np.array([[0.0], [1.0]])
    settings[:, SHAPE_SETTINGS:, : LANES // 4] = np.array([[1.0], [0.0]])
    best, best_score = None, -np.inf
    # Under limits the best amplitude is no longer the full one, and must be found too.
    generations = 2 + GENERATIONS_PER_INPUT * (min(inputs, 3) + 2 * (objective.watch is not None))
    for turn, spread in enumerate(np.geomspace(0.3, 0.03, generations)):
        batch = realise(shape, objective.space, settings)
        scores = objective.leading_scores(batch, turn)
        ranking = np.argsort(-scores, kind="stable")
        if best is None or scores[ranking[0]] > best_score:
            best, best_score = batch[..., ranking[0]].copy(), scores[ranking[0]]
        settings = settings[..., np.resize(ranking[:PARENTS], LANES)]
        changes = spread * rng.standard_cauchy(settings.shape) * (rng.random(settings.shape) < 0.5)
        settings[..., PARENTS:] = np.clip(settings + changes, 0, 1)[..., PARENTS:]
    return np.asarray(best)
