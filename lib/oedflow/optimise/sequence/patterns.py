"""An evolution of repeating input patterns, and the best mixture of them.

Information adds up over time, so running several patterns one after another mixes their matrices. A pattern is
therefore worth as much as it would add to the best mixture so far, which the criterion's gradient tells.
"""

from typing import Protocol

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.space import InputSpace
from oedflow.goals.criteria import Criterion
from oedflow.optimise.convex.weights import best_shares

LONGEST = 24
GENERATION = 16
FINALISTS = 10
FINAL_ERROR = 0.015
PARENTS = 6
MOST_BLOCKS = 4
LENGTH_COST = 0.002
"""A long pattern can fit the estimates' noise, so each of its values costs this share of its information."""
_MIXING_GAP = 1e-3


class ShortEstimate(Protocol):
    def __call__(self, inputs: Floats, purpose: str, error: float = ...) -> tuple[Floats, float]: ...


def best_patterns(
    space: InputSpace,
    short: int,
    criterion: Criterion,
    estimate: ShortEstimate,
    start: Floats,
    trials: int,
    rng: np.random.Generator,
) -> Floats:
    """A whole sequence, from about `trials` estimates on runs of `short` samples."""
    unit = int(space.bounds.hold[space.bounds.free].min())

    def repeated(pattern: Floats, samples: int) -> Floats:
        return pattern[np.arange(samples) // unit % len(pattern)]

    def information(pattern: Floats, purpose: str, **error: float) -> Floats:
        inputs = space.shortened(short).nearest(repeated(pattern, short)[..., None])[..., 0]
        return estimate(inputs, purpose, **error)[0]

    tried = {_identity(pattern): (pattern, information(pattern, "short")) for pattern in _plain_patterns(space)}
    held = start[::unit]
    for _ in range((trials - len(tried)) // GENERATION):
        parents = _promising(criterion, list(tried.values()), PARENTS)
        for draw in rng.random(GENERATION):
            if draw < 0.85:
                pattern = _mutated(space, parents[rng.integers(len(parents))], rng)
            elif draw < 0.9:
                pattern = np.roll(held, -rng.integers(len(held)), axis=0)[: rng.integers(2, LONGEST)]
            else:
                pattern = np.repeat(
                    [_random_row(space, rng) for _ in range(rng.integers(1, 4))], rng.integers(1, 5), axis=0
                )
            if (key := _identity(pattern)) not in tried:
                tried[key] = pattern, information(pattern, "short")

    finalists = _promising(criterion, list(tried.values()), FINALISTS)
    totals = np.array([information(pattern, "finalists", error=FINAL_ERROR) for pattern in finalists])
    kept = np.argsort(-best_shares(criterion, totals, _MIXING_GAP), kind="stable")[:MOST_BLOCKS]
    ends = np.rint(np.cumsum(best_shares(criterion, totals[kept], _MIXING_GAP)) * space.samples).astype(int)
    blocks = [repeated(finalists[k], length) for k, length in zip(kept, np.diff(ends, prepend=0), strict=True)]
    return space.nearest(np.concatenate(blocks)[..., None])[..., 0]


def _plain_patterns(space: InputSpace) -> list[Floats]:
    """Constants across the range, and slow and fast swings between its ends and its middle."""
    low, high = space.bounds.usual.T
    rows = low + (high - low) * np.linspace(0, 1, 7)[:, None]
    swings = [np.repeat(rows[pair], length, axis=0) for pair in ([0, 6], [0, 3], [3, 6]) for length in (1, 2, 5)]
    return [*rows[:, None], *swings]


def _promising(criterion: Criterion, tried: list[tuple[Floats, Floats]], count: int) -> list[Floats]:
    """Each is the pattern that adds most to the best mixture of those before it, or else comes closest."""
    lengths = np.array([len(pattern) for pattern, _ in tried])
    totals = np.array([total for _, total in tried]) * (1 - LENGTH_COST * lengths)[:, None, None]
    chosen = [int(criterion.value(totals + 1e-3 * totals.mean(axis=0)).argmax())]
    while len(chosen) < min(count, len(tried)):
        mixed = np.tensordot(best_shares(criterion, totals[chosen], _MIXING_GAP), totals[chosen], 1)
        gains = np.einsum("ij,kij->k", criterion.gradient(mixed + 1e-3 * totals.mean(axis=0)), totals)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
    return [tried[k][0] for k in chosen]


def _identity(pattern: Floats) -> bytes:
    """The same for every rotation."""
    return min(np.roll(pattern, shift, axis=0).tobytes() for shift in range(len(pattern)))


def _random_row(space: InputSpace, rng: np.random.Generator) -> Floats:
    bounds = space.bounds
    low, high = bounds.usual.T
    level = bounds.levels[np.arange(len(low)), rng.integers(np.maximum(bounds.level_counts, 1))]
    return np.where(
        bounds.level_counts > 0, level, low + (high - low) * np.clip(rng.uniform(-0.3, 1.3, len(low)), 0, 1)
    )


def _mutated(space: InputSpace, parent: Floats, rng: np.random.Generator) -> Floats:
    bounds, row, draw = space.bounds, rng.integers(len(parent)), rng.random()
    if draw < 0.15 and len(parent) > 1:
        return np.delete(parent, row, axis=0)
    if draw < 0.4 and len(parent) < LONGEST:
        return np.insert(parent, row, parent[row] if draw < 0.3 else _random_row(space, rng), axis=0)
    child, j = parent.copy(), rng.choice(bounds.free)
    rows = parent[:, j] == parent[row, j] if rng.random() < 0.4 else [row]
    nudged = parent[row, j] + 0.1 * np.ptp(bounds.usual[j]) * rng.standard_normal()
    is_nudged = draw < 0.8 and not bounds.level_counts[j]
    child[rows, j] = np.clip(nudged, *bounds.usual[j]) if is_nudged else _random_row(space, rng)[j]
    return child
