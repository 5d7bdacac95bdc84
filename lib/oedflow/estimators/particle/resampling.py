"""Particle weights, and drawing ancestors from them."""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.elementary import exp
from oedflow.engine.jit import hot, reduction
from oedflow.engine.random_numbers import Stream, fill_uniform, uniform


@hot
def largest(values: Floats) -> float:
    """The maximum of numbers that are not NaN. Their bits are compared as integers, which vectorises."""
    bits, magnitude = values.view(np.int64), np.int64(2**63 - 1)
    best = np.int64(-(2**63))
    for i in range(len(bits)):
        best = max(best, bits[i] ^ ((bits[i] >> 63) & magnitude))
    return float(np.int64(best ^ ((best >> 63) & magnitude)).view(np.float64))


@reduction
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@reduction
def total(values: Floats) -> float:
    result = 0.0
    for i in range(len(values)):
        result += values[i]
    return result


@hot
def exponentiate(log_weights: Floats, weights: Floats) -> float:
    """Weights scaled so that the largest is 1. Returns the log of that scale."""
    peak = largest(log_weights)
    for i in range(len(weights)):
        weights[i] = exp(log_weights[i] - peak)
    return peak


@hot
def accumulate(weights: Floats, cumulative: Floats) -> None:
    running = 0.0
    for i in range(len(weights)):
        running += weights[i]
        cumulative[i] = running


@hot
def _count_below(cumulative: Floats, scale: float, offset: float, counts: Integers) -> None:
    """counts[k] = how many of `cumulative` × scale + offset are below k, without a branch."""
    for k in range(len(counts)):
        counts[k] = 0
    last = len(counts) - 1
    for i in range(len(cumulative) - 1):
        counts[np.uint64(min(int(cumulative[i] * scale + offset + 1), last))] = i + 1
    running = counts[0]
    for k in range(last):
        running = max(running, counts[k])
        counts[k] = running


@hot
def multinomial(cumulative: Floats, stream: Stream, draws: Floats, guide: Integers, ancestors: Integers) -> None:
    """Independent draws, by Chen and Asau's guide table. `draws` and `guide` are scratch space."""
    cells, whole = len(guide) - 1, cumulative[-1]
    _count_below(cumulative, cells / whole, 0.0, guide)
    fill_uniform(stream, draws)
    for i in range(len(ancestors)):
        target, index = draws[i] * whole, np.uint64(guide[np.uint64(int(draws[i] * cells))])
        # Steps without a branch settle nearly all draws, so that the loop below is seldom entered.
        for _ in range(3):
            index += np.uint64(cumulative[index] < target)
        ancestors[i] = index
    for i in range(len(ancestors)):
        while cumulative[np.uint64(ancestors[i])] < draws[i] * whole:
            ancestors[i] += 1


@hot
def systematic(cumulative: Floats, stream: Stream, ancestors: Integers) -> None:
    """Evenly spaced draws. `ancestors` has one spare entry at its end."""
    _count_below(cumulative, (len(ancestors) - 1) / cumulative[-1], uniform(stream) - 1, ancestors)


@hot
def bisect(cumulative: Floats, draws: Floats, found: Integers) -> None:
    """The indices at uniform `draws`. All searches advance together, so their memory reads overlap."""
    whole, span = cumulative[-1], len(cumulative)
    for k in range(len(draws)):
        found[k] = 0
    while span > 1:
        half = span // 2
        for k in range(len(draws)):
            found[k] += half * (cumulative[np.uint64(found[k] + half - 1)] < draws[k] * whole)
        span -= half
