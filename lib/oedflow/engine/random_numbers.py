"""Random numbers for compiled loops, an array at a time.

The generator is SplitMix64 (Steele, Lea and Flood, 2014). Its n-th output is a hash of n, so a whole
array is filled in one vectorised loop. A stream is a one-element array that holds the counter.
"""

import math

import numpy as np
from numpy.typing import NDArray

from oedflow.arrays import Floats
from oedflow.engine.elementary import log, polynomial
from oedflow.engine.jit import hot, inline

Stream = NDArray[np.uint64]

_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, -1, -1))
_COSINE_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, -1, -1))


def new_stream(rng: np.random.Generator) -> Stream:
    return rng.integers(2**64, size=1, dtype=np.uint64)


@inline
def _uniform_at(start: np.uint64, position: int) -> float:
    """Uniform on the open interval (0, 1)."""
    bits = start + np.uint64(position) * _INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) * 2.0**-52


@inline
def _reserve(stream: Stream, count: int) -> np.uint64:
    start: np.uint64 = stream[0]
    stream[0] = start + np.uint64(count) * _INCREMENT
    return start


@inline
def uniform(stream: Stream) -> float:
    return _uniform_at(_reserve(stream, 1), 0)


@hot
def fill_uniform(stream: Stream, out: Floats) -> None:
    start = _reserve(stream, len(out))
    for i in range(len(out)):
        out[i] = _uniform_at(start, i)


@hot
def fill_normal(stream: Stream, out: Floats) -> None:
    """Box and Muller's transform, which fills pairs: `out` has an even length."""
    pairs = len(out) // 2
    start = _reserve(stream, 2 * pairs)
    second = out[pairs:]
    for i in range(pairs):
        radius = math.sqrt(-2 * log(_uniform_at(start, i)))
        half_angle = math.pi * (_uniform_at(start, pairs + i) - 0.5)
        sine = half_angle * polynomial(half_angle * half_angle, _SINE_SERIES)
        cosine = polynomial(half_angle * half_angle, _COSINE_SERIES)
        out[i] = radius * 2 * sine * cosine
        second[i] = radius * (1 - 2 * sine * sine)
