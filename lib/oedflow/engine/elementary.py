"""Elementary functions without branches or library calls, so that loops over them vectorise.

They agree with the C library's to a few units in the last place, and run several times faster.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from oedflow.arrays import Floats
from oedflow.engine.jit import inline

# log(2) in two parts: the first has so few bits that its multiples are exact.
_LOG2_HIGH = float(np.float32(math.log(2)))
_LOG2_LOW = -1.904654299957768e-09
_EXPM1_SERIES = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 0, -2))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@intrinsic
def _reinterpret(_: Any, value: Any) -> Any:
    """The float with an integer's bits, or the integer with a float's."""
    target = types.int64 if value == types.float64 else types.float64
    return target(value), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(target))


@inline
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule, highest power first."""
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@inline
def maximum(a: float, b: float) -> float:
    """The larger, or NaN if either is."""
    return a if (a > b) | (a != a) else b


@inline
def minimum(a: float, b: float) -> float:
    return a if (a < b) | (a != a) else b


@inline
def _split_exp(x: float) -> tuple[float, float]:
    """(s, e) with exp(x) = s (1 + e), for |x| up to 709."""
    doublings = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - doublings * _LOG2_HIGH - doublings * _LOG2_LOW
    # Adding 2^52 leaves a whole number in a float's low bits, without a conversion.
    scale = _reinterpret(_reinterpret(doublings + (2.0**52 + 1023)) << 52)
    return scale, rest * polynomial(rest, _EXPM1_SERIES)


@inline
def exp(x: float) -> float:
    scale, excess = _split_exp(x)
    value = 0.0 if x < -708.0 else scale + scale * excess
    return math.inf if x > 709.0 else value


@inline
def log(x: float) -> float:
    bits = _reinterpret(x)
    doublings = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = _reinterpret(bits - (doublings << 52))
    ratio = (mantissa - 1) / (mantissa + 1)
    value = np.int32(doublings) * math.log(2) + ratio * polynomial(ratio * ratio, _ATANH_SERIES)
    value = value if x < math.inf else x
    value = -math.inf if x == 0 else value
    return math.nan if x < 0 else value


@inline
def expm1(x: float) -> float:
    scale, excess = _split_exp(maximum(x, -40.0))
    return math.inf if x > 709.0 else scale * excess + (scale - 1)


@inline
def log1p(x: float) -> float:
    """The quotient cancels the error made in adding 1."""
    total = 1 + x
    return x if (total == 1) | (x == math.inf) else log(total) * (x / (total - 1))


@inline
def tanh(x: float) -> float:
    growth = expm1(2 * minimum(abs(x), 20.0))
    return math.copysign(growth / (growth + 2), x)


@inline
def sigmoid(x: float) -> float:
    tail = exp(-abs(x))
    return (1.0 if x > 0 else tail) / (1 + tail)


@inline
def bell(x: float) -> float:
    """The sigmoid's slope."""
    tail = exp(-abs(x))
    return tail / (1 + tail) ** 2


@inline
def softplus(x: float) -> float:
    return maximum(x, 0.0) + log1p(exp(-abs(x)))


@inline
def power(base: float, exponent: float) -> float:
    """Unlike C's, it keeps a NaN whatever the other operand is."""
    size = 1.0 if (exponent == 0) & (base == base) else exp(exponent * log(abs(base)))
    half = exponent / 2
    signed = size if half == np.floor(half) else -size
    negative_base = signed if exponent == np.floor(exponent) else math.nan
    return negative_base if base < 0 else size


@inline
def sign(x: float) -> float:
    return 1.0 if x > 0 else -1.0 if x < 0 else x


@inline
def chained(slope: float, change: float) -> float:
    """Their product, where what does not change has no effect even through an infinite slope."""
    return 0.0 if change == 0 else slope * change


@inline
def finite_size(x: float) -> float:
    return finite_or_zero(abs(x))


@inline
def finite_or_zero(x: float) -> float:
    return x if abs(x) < math.inf else 0.0


@inline
def _segment(x: float, knots: Floats) -> int:
    index, span = 0, len(knots) - 1
    while span > 1:
        half = span // 2
        index += half * (x >= knots[np.uint64(index + half)])
        span -= half
    return np.uint64(index)  # type: ignore[return-value]


@inline
def lookup(x: float, knots: Floats, values: Floats, slopes: Floats) -> float:
    index = _segment(x, knots)
    return values[-1] if x >= knots[-1] else values[index] + slopes[index] * (maximum(x, knots[0]) - knots[index])


@inline
def slope(x: float, knots: Floats, slopes: Floats) -> float:
    return slopes[_segment(x, knots)] if knots[0] <= x <= knots[-1] else 0.0
