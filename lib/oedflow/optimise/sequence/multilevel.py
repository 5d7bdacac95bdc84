"""The search for the best whole input sequence.

A short run has far fewer local optima, so the same problem is first solved at a quarter of the length. That answer,
repeated or slowed down, joins the given starts. The most promising starts then race, and the winner is refined.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.anneal import anneal
from oedflow.optimise.sequence.ascent import ascend, has_continuous_input

SHORTEST = 24
"""In held values."""
RACERS = 4
SHORTEST_RACE = 30
"""In rounds. With too few for that, fewer starts race, and there are no trial searches."""
TRIAL_SHARES = (0.06, 0.12)
AGREEMENT = 1e-4
HOT, WARM = 0.3, 0.05
ROUND_OVERHEAD = 1e-4
"""The seconds that a round takes apart from its scoring."""
ROUNDS_PER_ASCENT_STEP = 4


def optimise(
    objective: Objective, starts: Floats, seconds: float, rng: np.random.Generator, in_full: bool = False
) -> list[Floats]:
    """The best sequences found from `starts` (samples, inputs, count), best first.

    `seconds` is the most work to spend, by `Objective.work`. If two short searches agree, the problem is easy and
    they are all that it gets, unless the work is to be spent `in_full`.
    """
    if in_full or min(TRIAL_SHARES) * rounds_in(objective, starts[..., 0], seconds) < 4 * SHORTEST_RACE:
        return _search(objective, starts, seconds, rng)
    found = [_search(objective, starts, share * seconds, rng) for share in TRIAL_SHARES]
    leaders = np.stack([sequences[0] for sequences in found], axis=2)
    scores = objective.scores(leaders)
    if np.isfinite(scores).all() and np.ptp(scores) < AGREEMENT:
        return found[scores.argmax()]
    return _search(objective, np.concatenate([starts, leaders], axis=2), (1 - sum(TRIAL_SHARES)) * seconds, rng)


def _search(objective: Objective, starts: Floats, seconds: float, rng: np.random.Generator) -> list[Floats]:
    space = objective.space
    shorter = space.samples // 4
    if shorter >= SHORTEST * space.bounds.hold[space.bounds.free].min():
        smaller = objective.shortened(shorter)
        found = _search(smaller, smaller.space.nearest(starts[:shorter]), 0.35 * seconds, rng)
        starts = np.concatenate([starts, *(_lengthened(objective, sequence, rng) for sequence in found[:2])], axis=2)
        seconds *= 0.65
    ranked = starts[..., np.argsort(-objective.scores(starts), kind="stable")]
    rounds = rounds_in(objective, ranked[..., 0], seconds)
    count = int(np.clip(rounds // (2 * SHORTEST_RACE), 1, RACERS))
    racers = [refine(objective, ranked[..., k].copy(), rounds // (2 * count), HOT, rng) for k in range(count)]
    racers.sort(key=objective.score, reverse=True)
    return [refine(objective, racers[0], rounds // 2, WARM, rng), *racers[1:]]


def rounds_in(objective: Objective, sequence: Floats, seconds: float) -> int:
    return int(seconds / (ROUND_OVERHEAD + objective.work(sequence)))


def refine(objective: Objective, start: Floats, rounds: int, heat: float, rng: np.random.Generator) -> Floats:
    if not has_continuous_input(objective.space):
        return anneal(objective, start, max(rounds, 2), heat, rng)
    steps = max(rounds // (4 * ROUNDS_PER_ASCENT_STEP), 1)
    climbed = ascend(objective, start, steps)
    return ascend(objective, anneal(objective, climbed, max(rounds // 2, 2), heat, rng), steps)


def _lengthened(objective: Objective, short: Floats, rng: np.random.Generator) -> Floats:
    """The short sequence slowed down, and the best of many ways to repeat a stretch of it."""
    space, time = objective.space, np.arange(objective.space.samples)[:, None]
    unit = space.bounds.hold[space.bounds.free].min()
    blocks = len(short) // unit
    periods = unit * rng.integers(blocks // 2, blocks + 1, 2 * LANES)
    ends = rng.integers(periods, len(short) + 1)
    rows = np.where(time < ends, time, ends - periods + (time - ends) % periods)
    repeats = space.nearest(short[rows].swapaxes(1, 2))
    slowed = space.nearest(short[time * len(short) // space.samples].swapaxes(1, 2))
    return np.concatenate([repeats[..., [objective.leading_scores(repeats, 0).argmax()]], slowed], axis=2)
