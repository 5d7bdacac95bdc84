"""Random edits of an input sequence.

Most edits act on a stretch whose length is drawn on a logarithmic scale, so every time scale is tried. Good
inputs are often nearly periodic, and several edits build or keep that structure.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import hot, inline, kernel
from oedflow.engine.random_numbers import Stream, uniform
from oedflow.experiment.space import Bounds, repair

SET, EDGE, SHIFT, MIRROR, COPY, REPEAT, STRETCH, COMB, WAVE, NUDGE, SCALE = range(11)
_MENU = (SET,) * 5 + (EDGE,) * 4 + (SHIFT,) * 4 + (COPY,) * 3 + (REPEAT,) * 3 + (MIRROR, STRETCH, COMB, WAVE)
_CONTINUOUS_MENU = (NUDGE,) * 5 + (SCALE,) * 2
_MOVING_IN_TIME = (SHIFT, COPY, REPEAT, STRETCH)
_KEEPING_LEVELS = (SET, EDGE, SHIFT, COPY, REPEAT, STRETCH, COMB, WAVE)
_TRIES = 8


@kernel
def propose(bounds: Bounds, sequence: Floats, stream: Stream, batch: Floats) -> None:
    """Fill `batch` (samples, inputs, candidates) with admissible edits of `sequence`."""
    samples, inputs, count = batch.shape
    for t in range(samples):
        for j in range(inputs):
            value = sequence[t, j]
            for candidate in range(count):
                batch[t, j, candidate] = value
    original = np.ascontiguousarray(sequence.T)
    edited, draws = original.copy(), np.empty(4)
    is_only_levels = (bounds.level_counts > 0) & (bounds.hold == 1) & (bounds.max_step == math.inf) & ~bounds.has_times
    for candidate in range(count):
        changed = False
        for _ in range(_TRIES):
            chosen = bounds.free[_below(len(bounds.free), uniform(stream))]
            choice = _below(len(_MENU) + len(_CONTINUOUS_MENU) * (bounds.level_counts[chosen] == 0), uniform(stream))
            kind = _MENU[choice] if choice < len(_MENU) else _CONTINUOUS_MENU[choice - len(_MENU)]
            together = kind in _MOVING_IN_TIME and uniform(stream) < 0.7
            for k in range(len(draws)):
                draws[k] = uniform(stream)
            for j in bounds.free:
                if together or j == chosen:
                    old, new = original[j], edited[j]
                    first, last = _edit(bounds, j, kind, bounds.hold[chosen], draws, stream, old, new)
                    if not (kind in _KEEPING_LEVELS and is_only_levels[j]):
                        first, last = repair(bounds, j, new, first, last)
                    for t in range(np.uint64(first), np.uint64(last)):
                        changed |= new[t] != old[t]
                        batch[t, j, candidate], new[t] = new[t], old[t]
            if changed:
                break


@inline
def _below(count: int, draw: float) -> int:
    return int(draw * count)


@inline
def _length(most: int, draw: float) -> int:
    """From 1 to `most`, evenly on a logarithmic scale."""
    return int(math.exp(draw * math.log(max(most, 1) + 1)))


@hot
def _value(bounds: Bounds, j: int, old: Floats, stream: Stream) -> float:
    """A level; otherwise an end of the range, a value in use or any value."""
    draw, share, low, high = uniform(stream), uniform(stream), bounds.usual[j, 0], bounds.usual[j, 1]
    if bounds.level_counts[j]:
        return float(bounds.levels[j, _below(bounds.level_counts[j], share)])
    if draw < 0.4:
        return float(low if share < 0.5 else high)
    return float(old[_below(len(old), share)] if draw < 0.7 else low + share * (high - low))


@hot
def _edit(
    bounds: Bounds, j: int, kind: int, unit: int, draws: Floats, stream: Stream, old: Floats, new: Floats
) -> tuple[int, int]:
    """Edit `new` in blocks of `unit` samples, and return the stretch edited. Equal draws give equal timing."""
    samples = len(old)
    blocks = -(-samples // unit)
    first = unit * _below(blocks, draws[0])
    size = unit * _length(blocks, draws[1] ** 2 if kind in (SET, EDGE, NUDGE) else draws[1] ** 0.6)
    last, lag = min(first + size, samples), unit * _length(blocks // 2, draws[2])
    low, high = bounds.usual[j, 0], bounds.usual[j, 1]

    if kind in (SET, EDGE):
        value = _value(bounds, j, old, stream)
        if kind == EDGE:  # Move the next switch, forward or back.
            while first + 1 < samples and old[first + 1] == old[first]:
                first += 1
            forward, first = draws[3] < 0.5, min(first + 1, samples - 1)
            value = old[first - 1] if forward else old[first]
            first, last = (first, min(first + size, samples)) if forward else (max(first - size, 0), first)
        for t in range(first, last):
            new[t] = value
    elif kind in (SHIFT, COPY):
        offset = unit * _length(blocks // 2, draws[2] ** 3) * (1 if draws[3] % 0.5 < 0.25 else -1)
        if kind == COPY:
            offset = unit * _below(blocks, draws[2]) - first
        elif draws[3] < 0.5:
            last = samples
        for t in range(first, last):
            source = t + offset
            new[t] = old[source % samples if source >= samples else max(source, 0)]
    elif kind == REPEAT:  # Continue the pattern that precedes the stretch, or the one that follows it.
        if draws[3] < 0.6:
            for t in range(max(first, lag), last):
                new[t] = new[t - lag]
        else:
            first, last = max(first - size, 0), first
            for t in range(min(last, samples - lag) - 1, first - 1, -1):
                new[t] = new[t + lag]
    elif kind == STRETCH:
        rate = math.exp(0.7 * (2 * draws[2] - 1) ** 5)
        for t in range(first, last):
            new[t] = old[min(first + int((t - first) * rate + 0.5), samples - 1)]
    elif kind == COMB:
        value = _value(bounds, j, old, stream)
        for start in range(first, last, unit + unit * _length(min(blocks // 2, 64), draws[2])):
            for t in range(start, min(start + unit, last)):
                new[t] = value
    elif kind == WAVE:
        one, other = _value(bounds, j, old, stream), _value(bounds, j, old, stream)
        period = 2 * unit * max(size / unit / 2, 1.0) ** draws[2]
        for t in range(first, last):
            new[t] = one if (t - first) / period % 1 < 0.25 + 0.5 * draws[3] else other
    else:
        amount = (1 if draws[3] < 0.5 else -1) * 10 ** (-2.5 * draws[2])
        gain, pivot = (-1.0 if kind == MIRROR else 1 + amount if kind == SCALE else 1.0), (low + high) / 2
        if kind == SCALE:
            pivot = low + (high - low) * _below(3, uniform(stream)) / 2
        lift = amount * (high - low) / 2 if kind == NUDGE else 0.0
        last = samples if kind == MIRROR and draws[3] < 0.5 else last
        for t in range(first, last):
            new[t] = pivot + gain * (old[t] - pivot) + lift
    return first, last
