"""The search for the best whole input sequence.

A short run has far fewer local optima, so the same problem is first solved at a quarter of the length. That answer,
repeated or slowed down, joins the given starts. The most promising starts then race, and the winner is refined.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.anneal import anneal, retime, rounds_in
from oedflow.optimise.sequence.ascent import ascend, ascend_to_the_limits
from oedflow.optimise.sequence.cube import continuous_inputs
from oedflow.optimise.sequence.restraints import FIRM_PENALTY, SOFT_PENALTY
from oedflow.optimise.sequence.scenarios import Draft, settled

SHORTEST = 24
"""In held values."""
LONG = 2500
"""Samples. Each length costs a few rounds at least, so those between this and the whole are skipped."""
RACERS = 4
SHORTEST_RACE = 30
"""In rounds. With too few for that, fewer starts race, and there are no trial searches."""
TRIAL_SHARES = (0.06, 0.12)
AGREEMENT, CONTINUOUS_AGREEMENT = 1e-4, 1e-3
"""Between two short searches. An ascent never lands on just the same point twice."""
HOT, WARM = 0.3, 0.05
ASCENT_SHARE = 0.4
RETIMINGS, LENIENT_PENALTY = 4, 20.0
"""A penalty of 10 or 40 serves the tanks example as well."""


def optimise(
    objective: Objective, starts: Floats, seconds: float, rng: np.random.Generator, in_full: bool = False
) -> list[Draft]:
    """The best sequences found from `starts` (samples, inputs, count), best first.

    `seconds` is the most work to spend, by `Objective.work`. If two short searches agree, the problem is easy and
    they are all that it gets, unless the work is to be spent `in_full`.
    """
    if in_full or min(TRIAL_SHARES) * rounds_in(objective, starts[..., 0], seconds) < 4 * SHORTEST_RACE:
        return _search(objective, starts, seconds, rng)
    found = [_search(objective, starts, share * seconds, rng) for share in TRIAL_SHARES]
    scores = np.array([each[0].score() for each in found])
    agreement = CONTINUOUS_AGREEMENT if continuous_inputs(objective.space) else AGREEMENT
    if np.isfinite(scores).all() and np.ptp(scores) < agreement:
        return found[scores.argmax()]
    starts = np.dstack([starts, *(each[0].inputs for each in found)])
    return _search(found[scores.argmax()][0].objective, starts, (1 - sum(TRIAL_SHARES)) * seconds, rng)


def _search(objective: Objective, starts: Floats, seconds: float, rng: np.random.Generator) -> list[Draft]:
    space = objective.space
    shorter = space.samples // 4
    while shorter > LONG:
        shorter //= 4
    if shorter >= SHORTEST * space.bounds.hold[space.bounds.free].min():
        smaller = objective.shortened(shorter)
        found = _search(smaller, smaller.space.nearest(starts[:shorter]), 0.35 * seconds, rng)
        starts = np.concatenate([starts, *(_lengthened(objective, each.inputs, rng) for each in found[:2])], axis=2)
        seconds *= 0.65
    ranked = starts[..., np.argsort(-objective.scores(starts), kind="stable")]
    rounds = rounds_in(objective, ranked[..., 0], seconds)
    count = int(np.clip(rounds // (2 * SHORTEST_RACE), 1, RACERS))
    racers = [refine(Draft(ranked[..., k].copy(), objective), seconds / (2 * count), HOT, rng) for k in range(count)]
    racers.sort(key=Draft.score, reverse=True)
    return [refine(racers[0], seconds / 2, WARM, rng), *racers[1:]]


def refine(start: Draft, seconds: float, heat: float, rng: np.random.Generator) -> Draft:
    inputs, objective = settled(start.objective, start.inputs)
    share = ASCENT_SHARE * bool(continuous_inputs(objective.space))
    inputs = anneal(objective, inputs, (1 - share) * seconds, heat, rng)
    found = settled(objective, inputs)
    return ascend(found, share * seconds) if share else found


def retimed(start: Draft, seconds: float, rng: np.random.Generator) -> Draft:
    """Other timings may break the limits a little, since an ascent mends that. One stays if it is then better."""
    for _ in range(RETIMINGS if continuous_inputs(start.objective.space) else 0):
        inputs, objective = start
        moved = retime(objective.with_penalty(LENIENT_PENALTY), inputs, seconds / 2, rng)
        trial = ascend(settled(objective, moved), seconds / 2) if moved is not inputs else start
        if trial.score() < start.score() + 1e-3:
            break
        start = trial
    return start


def finish(start: Draft, seconds: float, rng: np.random.Generator) -> Draft:
    """With the limits held firmly."""
    (inputs, objective), continuous = start, continuous_inputs(start.objective.space)
    if not continuous:
        own = objective
        for factor in (0.3, 2, 20):
            own = own.with_penalty(factor * FIRM_PENALTY)
            inputs, own = settled(own, anneal(own, inputs, seconds / 2, WARM, rng))
        return Draft(inputs, own)
    return ascend_to_the_limits(Draft(inputs, objective.with_penalty(SOFT_PENALTY / 2)), seconds)


def _lengthened(objective: Objective, short: Floats, rng: np.random.Generator) -> Floats:
    """The short sequence slowed down, and the best of many ways to repeat a stretch of it."""
    space, time = objective.space, np.arange(objective.space.samples)[:, None]
    unit = space.bounds.hold[space.bounds.free].min()
    blocks = len(short) // unit
    periods = unit * rng.integers(blocks // 2, blocks + 1, 2 * LANES if space.samples <= 4 * LONG else 8)
    ends = rng.integers(periods, len(short) + 1)
    rows = np.where(time < ends, time, ends - periods + (time - ends) % periods)
    repeats = space.nearest(short[rows].swapaxes(1, 2))
    slowed = space.nearest(short[time * len(short) // space.samples].swapaxes(1, 2))
    return np.concatenate([repeats[..., [objective.leading_scores(repeats, 0).argmax()]], slowed], axis=2)
