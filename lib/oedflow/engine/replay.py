"""Replaying a tape in wide arithmetic, and taking limits at the edge of a formula's domain.

Wide arithmetic gives exp(z)/(exp(z) + exp(w)) its value for any z and w. What is still NaN has met 0 × ∞ or 0/0. It is
computed again with each zero replaced by a number far below any float, of either sign, and with those numbers in
opposite orders of size. Where the trials agree, that is the limit, as for x log(x) or the slopes of (K/x)^n at x = 0.
Where they do not, the limit depends on how the zeros are related, and the result stays NaN.
"""

import math
from typing import Any

import numba
import numpy as np

from oedflow.arrays import Floats
from oedflow.engine import elementary, wide
from oedflow.engine.jit import helper, hot
from oedflow.engine.lanes import LANES
from oedflow.engine.tape import HEADER, OPERATIONS
from oedflow.engine.wide import Wide, narrow

(CONSTANT, VARIABLE, ADD, NEGATE, MULTIPLY, DIVIDE, POWER, SQRT, ABS, SIGN, MAXIMUM, WHERE) = range(12)
(EXP, EXPM1, LOG, LOG1P, SOFTPLUS, SIGMOID, BELL, SINH, COSH, LOOKUP, SLOPE) = range(12, 23)
(SIN, TAN, ASIN, ATAN, TANH, ERF, COS, ACOS) = range(23, len(OPERATIONS))

_AGREEMENT = 1e-7
_ORDERS = 9
"""The stand-ins for zero are 2^(−2^16 × 8^k) for k below this, which a float's exponent can still tell apart."""


def replay_lanes(frame: Any, result: Any, lanes: int, context: Any) -> int:
    tape = numba.carray(context, int(context[0]))
    count, results = int(tape[1]), int(tape[2])
    operations = tape[HEADER : HEADER + 5 * count].reshape(count, 5)
    written = tape[HEADER + 5 * count : HEADER + 5 * count + 2 * results].reshape(results, 2)
    arguments = numba.carray(frame, (int(tape[3]), LANES))
    out = numba.carray(result, (int(written[-1, 0]) + 1, LANES))
    for lane in range(lanes):
        if math.isnan(out[int(written[0, 0]), lane]) and _are_finite(operations, arguments, lane):
            _replay_lane(tape, operations, written, arguments, out, lane)
    return 0


@hot
def _are_finite(operations: Floats, arguments: Floats, lane: int) -> bool:
    for k in range(len(operations)):
        if operations[k, 0] == VARIABLE and not math.isfinite(arguments[int(operations[k, 4]), lane]):
            return False
    return True


@helper
def _replay_lane(tape: Floats, operations: Floats, written: Floats, arguments: Floats, out: Floats, lane: int) -> None:
    values, zeros, unknown = np.empty((5, len(operations), 2)), 0, False
    for trial in range(len(values)):
        zeros = max(zeros, _run(tape, operations, arguments, lane, trial, zeros, values[trial]))
        for k in range(0 if trial else len(written)):
            value = out[int(written[k, 0]), lane] = narrow(_at(values[0], written[k, 1]))
            unknown |= math.isnan(value)
        if not (unknown and zeros):
            return
    for k in range(len(written)):
        row, node = int(written[k, 0]), written[k, 1]
        if math.isnan(out[row, lane]):
            above = _agreed(narrow(_at(values[1], node)), narrow(_at(values[2], node)))
            below = _agreed(narrow(_at(values[3], node)), narrow(_at(values[4], node)))
            if math.isfinite(above) and math.isfinite(below):
                out[row, lane] = _agreed(above, below)
            else:
                out[row, lane] = below if math.isfinite(below) or math.isnan(above) else above


@hot
def _agreed(first: float, second: float) -> float:
    return first if first == second or abs(first - second) < _AGREEMENT * abs(first) else math.nan


@hot
def _at(values: Floats, node: float) -> Wide:
    return values[int(node), 0], values[int(node), 1]


@hot
def _run(tape: Floats, operations: Floats, arguments: Floats, lane: int, trial: int, zeros: int, values: Floats) -> int:
    """Trial 0 keeps the zeros. Returns how many there were, leaving out constants and what a zero factor gives."""
    met = 0
    for k in range(len(operations)):
        code, datum = int(operations[k, 0]), operations[k, 4]
        x, y = _at(values, operations[k, 1]), _at(values, operations[k, 2])
        if code <= VARIABLE:
            value = wide.wide(arguments[int(datum), lane] if code == VARIABLE else datum, 0.0)
        elif code == WHERE:
            value = y if x[0] > 0 else _at(values, operations[k, 3])
        elif code in (LOOKUP, SLOPE):
            value = wide.wide(_interpolate(tape[int(datum) :], narrow(x), code == SLOPE), 0.0)
        else:
            value = _arithmetic(code, x, y) if code < WHERE else _function(code, x)
        if value[0] == 0 and (code in (VARIABLE, MAXIMUM, LOG, LOOKUP, ACOS) or (code == ADD and x[0] != 0)):
            order = (met if trial % 2 else max(zeros - 1 - met, 0)) % _ORDERS
            size = x[1] if code == ADD else 0.0
            if trial:
                value = (0.6 + trial % 2 / 4) * (1 if trial < 3 else -1), size - 2.0**16 * 8**order * (1 + trial % 2)
            met += 1
        values[k, 0], values[k, 1] = value
    return met


@hot
def _arithmetic(code: int, x: Wide, y: Wide) -> Wide:
    if code == ADD:
        return wide.add(x, y)
    if code == MULTIPLY:
        return wide.multiply(x, y)
    if code == DIVIDE:
        return wide.divide(x, y)
    if code in (POWER, SQRT):
        if code == POWER and wide.is_tiny(y) and x[0] > 0:
            return wide.exp(wide.multiply(y, wide.log(x)))
        return wide.power(x, narrow(y) if code == POWER else 0.5)
    if code == MAXIMUM:
        return x if math.isnan(x[0]) or wide.add(x, (-y[0], y[1]))[0] > 0 else y
    if code == SIGN:
        return wide.wide(elementary.sign(x[0]), 0.0)
    return -x[0] if code == NEGATE else abs(x[0]), x[1]


@hot
def _function(code: int, x: Wide) -> Wide:
    value, opposite = narrow(x), (-x[0], x[1])
    if code == EXP:
        return wide.exp(x)
    if code == LOG:
        return wide.log(x)
    if code == LOG1P:
        return wide.log1p(x)
    if code == SOFTPLUS:
        return x if value > 50 else wide.log1p(wide.exp(x))
    if code in (SIGMOID, BELL):
        return wide.multiply(wide.sigmoid(x), wide.sigmoid(opposite) if code == BELL else (0.5, 1.0))
    if abs(value) > 700 and code <= COSH and (code != EXPM1 or value > 0):
        half = 1.0 if code == EXPM1 else math.copysign(0.5, value if code == SINH else 1.0)
        return wide.multiply((half, 0.0), wide.exp((abs(x[0]), x[1])))
    if wide.is_tiny(x) and code not in (COSH, COS, ACOS):
        return wide.multiply(x, (2 / math.sqrt(math.pi) if code == ERF else 1.0, 0.0))
    return wide.wide(_of_float(code, value), 0.0)


@hot
def _of_float(code: int, x: float) -> float:
    if code <= COSH:
        return math.expm1(x) if code == EXPM1 else math.sinh(x) if code == SINH else math.cosh(x)
    if code <= ASIN:
        return math.sin(x) if code == SIN else math.tan(x) if code == TAN else math.asin(x)
    if code <= ERF:
        return math.atan(x) if code == ATAN else math.tanh(x) if code == TANH else math.erf(x)
    return math.cos(x) if code == COS else math.acos(x)


@hot
def _interpolate(table: Floats, x: float, slope: bool) -> float:
    size = int(table[0])
    knots, values, slopes = table[1 : 1 + size], table[1 + size : 1 + 2 * size], table[1 + 2 * size : 3 * size]
    return elementary.slope(x, knots, slopes) if slope else elementary.lookup(x, knots, values, slopes)
