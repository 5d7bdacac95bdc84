"""Improving many settings side by side, by random changes.

Profiles have many local optima, which differ in where a pulse or a switch lies. One forecast rates a hundred settings
in the time of a few, so this sorts the optima out before any is polished.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.controls import Controls
from oedflow.experiment.protocols import Samples
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.guard import Guard

_LINES = (64, 64, 64, 32, 32, 32, 32, 16, 16, 16, 8, 8)
"""How many lines of descent are kept in each generation."""
_BROOD = 128


def bred(aim: Aim, guard: Guard, pool: Floats, samples: Samples, rng: np.random.Generator) -> Floats:
    """The best that comes of the pool, for experiments that are all alike and take these samples."""

    def worth(settings: Floats) -> Floats:
        return aim.value(aim.base + aim.space.experiments * aim.informations(settings, samples))

    pool, values = pool.copy(), worth(pool)
    for count in _LINES:
        lines = np.argsort(-values, kind="stable")[:count]
        parents = np.tile(lines, _BROOD // len(lines))
        trials = _changed(aim.space.controls, pool[parents], rng)
        if not (is_new := (trials != pool[parents]).any(axis=1)).any():
            continue
        parents, trials = parents[is_new], trials[is_new]
        found = worth(trials)
        better = np.flatnonzero(found > values[parents])
        better = better[guard.admits(trials[better])] if len(better) else better
        better = better[np.argsort(found[better])]  # Of several for one line, the last is the one that is stored.
        pool[parents[better]], values[parents[better]] = trials[better], found[better]
    return np.asarray(pool[values.argmax()])


def _changed(controls: Controls, settings: Floats, rng: np.random.Generator) -> Floats:
    """In each, a stretch of one input is set to an end or to any value, nudged, or moved round by one step."""
    count, region, columns = len(settings), controls.region, np.arange(controls.size)
    stops = np.array([place.stop for place in controls.places.values()])
    first, (kind, share) = rng.integers(controls.size, size=(count, 1)), rng.random((2, count, 1))
    is_moved = kind > 0.7
    room = stops[np.searchsorted(stops, first, side="right")] - first
    length = np.minimum((room ** rng.random((count, 1)) ** 2).round().astype(int) + is_moved, room)
    turned = first + (columns - first + np.where(share < 0.5, 1, -1)) % length
    news = np.select(
        [kind < 0.2, kind < 0.4, ~is_moved],
        [
            np.where(share < 0.5, region.low, region.high),
            region.low + share * (region.high - region.low),
            settings + 0.3 * region.width * (2 * share - 1) ** 3,
        ],
        np.take_along_axis(settings, turned, axis=1),
    )
    return controls.nearest(np.where((first <= columns) & (columns < first + length), news, settings))
