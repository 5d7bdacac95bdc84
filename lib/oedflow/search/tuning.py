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
    for spread in np.geomspace(0.3, 0.03, 2 + GENERATIONS_PER_INPUT * min(inputs, 3)):
        batch = realise(shape, objective.space, settings)
        ranking = np.argsort(-objective.scores(batch), kind="stable")
        settings = settings[..., np.resize(ranking[:PARENTS], LANES)]
        changes = spread * rng.standard_cauchy(settings.shape) * (rng.random(settings.shape) < 0.5)
        settings[..., PARENTS:] = np.clip(settings + changes, 0, 1)[..., PARENTS:]
    return batch[..., ranking[0]].copy()
