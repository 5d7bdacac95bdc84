"""Arithmetic that cannot overflow: a number is a pair (m, e) that stands for m × 2^e, with e a float as well."""

import math

from oedflow.engine.jit import hot

Wide = tuple[float, float]

_LOG2 = math.log(2)
_NEGLIGIBLE = -80
"""An exponent this much lower than another's does not show in a sum."""
_MOST_KEPT = 500.0


@hot
def _normalised(mantissa: float, exponent: float, more: float) -> Wide:
    """m × 2^(exponent + more). Zero, infinity and NaN are their own mantissas.

    The new mantissa's size is in [1/2, 1), unless the exponent is too large to count in ones. The mantissa then keeps
    what the exponent cannot, so that e^z / (2e^z) is 1/2 for any z.
    """
    total = exponent + more
    if not math.isfinite(total):
        return mantissa * math.exp(total), 0.0
    if mantissa == 0 or not math.isfinite(mantissa):
        return mantissa, 0.0
    fraction, shift = math.frexp(mantissa)
    rest = shift + ((exponent - total) + more if abs(exponent) > abs(more) else (more - total) + exponent)
    lost = (total - (total + rest)) + rest
    return math.ldexp(fraction, int(min(max(lost, -_MOST_KEPT), _MOST_KEPT))), total + rest


@hot
def wide(mantissa: float, exponent: float) -> Wide:
    return _normalised(mantissa, exponent, 0.0)


@hot
def narrow(x: Wide) -> float:
    return math.ldexp(x[0], int(min(max(x[1], -1600.0), 1600.0)))


@hot
def add(x: Wide, y: Wide) -> Wide:
    if x[0] == 0 or y[0] == 0:
        return y if x[0] == 0 else x
    exponent = max(x[1], y[1])
    return wide(narrow((x[0], x[1] - exponent)) + narrow((y[0], y[1] - exponent)), exponent)


@hot
def multiply(x: Wide, y: Wide) -> Wide:
    return _normalised(x[0] * y[0], x[1], y[1])


@hot
def divide(x: Wide, y: Wide) -> Wide:
    return _normalised(x[0] / y[0], x[1], -y[1])


@hot
def _scaled_by_power_of_two(x: Wide, exponent: float) -> Wide:
    fraction = exponent % 1.0 if math.isfinite(exponent) else 0.0
    return _normalised(x[0] * 2.0**fraction, x[1], exponent - fraction)


@hot
def exp(x: Wide) -> Wide:
    value = narrow(x)
    return wide(math.exp(value), 0.0) if abs(value) < 700 else _scaled_by_power_of_two((1.0, 0.0), value / _LOG2)


@hot
def log(x: Wide) -> Wide:
    if not x[0] > 0:
        return -math.inf if x[0] == 0 else math.nan, 0.0
    return wide(math.log(narrow(x)) if abs(x[1]) < 1000 else math.log(x[0]) + x[1] * _LOG2, 0.0)


@hot
def power(base: Wide, exponent: float) -> Wide:
    if math.isnan(base[0]) or math.isnan(exponent):
        return math.nan, 0.0
    plain = narrow(base) ** exponent
    if base[0] == 0 or not math.isfinite(base[0]) or (abs(base[1]) < 1000 and 1e-300 < abs(plain) < 1e300):
        return wide(plain, 0.0)
    sign = math.copysign(1.0, base[0]) ** exponent
    if abs(exponent) > 1000:
        return multiply((sign, 0.0), exp(multiply((exponent, 0.0), log((abs(base[0]), base[1])))))
    return _scaled_by_power_of_two((sign * abs(base[0]) ** exponent, 0.0), base[1] * exponent)


@hot
def is_tiny(x: Wide) -> bool:
    """Whether its square is lost beside it."""
    return x[1] < _NEGLIGIBLE


@hot
def log1p(x: Wide) -> Wide:
    if abs(narrow(x)) < 0.5:
        return x if is_tiny(x) else wide(math.log1p(narrow(x)), 0.0)
    return log(add(x, (0.5, 1.0)))


@hot
def sigmoid(x: Wide) -> Wide:
    return divide((0.5, 1.0), add((0.5, 1.0), exp((-x[0], x[1]))))
