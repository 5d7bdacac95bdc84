"""Simulated annealing over whole input sequences, with one edit in each lane."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.engine.random_numbers import new_stream
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.moves import propose
from oedflow.progress import advance

SEARCHING = "searching"
ROUND_OVERHEAD = 1e-4
"""The seconds that a round takes apart from its scoring."""
COLDEST = 0.003
"""A temperature is in units of what one held value adds to the criterion."""
_PATIENCE = 12
_MERGED = (2, 3, 5, 8, 13)
"""Edits far apart barely interact, so each round also tries this many of the last round's best together."""


def rounds_in(objective: Objective, sequence: Floats, seconds: float) -> int:
    return int(seconds / (ROUND_OVERHEAD + objective.work(sequence)))


def anneal(objective: Objective, start: Floats, seconds: float, heat: float, rng: np.random.Generator) -> Floats:
    """The best sequence met while cooling from `heat`, with so much work."""
    space, stream, rounds = objective.space, new_stream(rng), max(rounds_in(objective, start, seconds), 2)
    batch = np.empty((*start.shape, LANES))
    unit = space.bounds.hold[space.bounds.free].min() / space.samples
    current = best = start
    score = best_score = objective.score(start)
    merged = batch[..., :0]
    for turn, temperature in enumerate(unit * np.geomspace(max(heat, COLDEST), COLDEST, rounds)):
        advance(SEARCHING, seconds / rounds)
        propose(space.bounds, current, stream, batch)
        batch[..., : merged.shape[2]] = merged
        scores = objective.leading_scores(batch, turn)
        # Gumbel noise turns the largest into a draw in proportion to exp(score / temperature).
        noise = temperature * rng.gumbel(size=LANES + 1)
        chosen = (scores + noise[1:]).argmax()
        merged = _merges(objective, current, batch, scores, score)
        if scores[chosen] + noise[1 + chosen] > score + noise[0]:
            current, score = batch[..., chosen].copy(), scores[chosen]
            if score > best_score:
                best, best_score = current, score
    return best


def retime(objective: Objective, start: Floats, seconds: float, rng: np.random.Generator) -> Floats:
    """Cut a few values out at one time and repeat as many at another, for as long as that gains.

    An input that rides its limits loses by nearly any other edit, and no gradient moves its sharp switches.
    """
    space, current, score, idle = objective.space, start, objective.score(start), 0
    unit, time = space.bounds.hold[space.bounds.free].min(), np.arange(space.samples)[:, None]
    for turn in range(rounds_in(objective, start, seconds)):
        first, last = unit * np.sort(rng.integers(-2, int(1.2 * space.samples / unit) + 1, (2, LANES)), axis=0)
        offsets = unit * rng.choice([-1, 1], LANES) * rng.geometric(0.45, LANES)
        rows = (time + offsets * ((first <= time) & (time < last))).clip(0, space.samples - 1)
        scores = objective.leading_scores(batch := space.nearest(current[rows].swapaxes(1, 2)), turn)
        if (idle := 0 if scores.max() > score + 1e-4 else idle + 1) == _PATIENCE:
            break
        if scores.max() > score:
            current, score = batch[..., scores.argmax()].copy(), scores.max()
    return current


def _merges(objective: Objective, current: Floats, batch: Floats, scores: Floats, score: float) -> Floats:
    improving = np.count_nonzero(scores > score + 1e-9)
    if improving < _MERGED[0]:
        return batch[..., :0]
    merge, merges = current, []
    for count, lane in enumerate(np.argsort(-scores)[: min(improving, _MERGED[-1])], 1):
        merge = np.where(merge == current, batch[..., lane], merge)
        if count in _MERGED:
            merges.append(merge)
    return objective.space.nearest(np.stack(merges, axis=2))
