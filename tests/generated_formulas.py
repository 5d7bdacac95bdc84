"""Formulas that nobody picked, and their values and derivatives by mpmath, whose numbers never overflow.

`python tests/generated_formulas.py FIRST LAST` compares those seeds, each a model of 20 formulas at 60 points.
"""

import sys
from collections import Counter
from dataclasses import dataclass

import mpmath
import numpy as np
from mpmath import mpf

PRECISION = 2.0**-52
SLACK = 30
NEGLIGIBLE = 1e-100
"""Underflow may cost this much."""

UNARY = [
    *(f"{name}({{0}})" for name in ("exp", "exp", "log", "log10", "sqrt", "sin", "cos", "tan", "asin", "acos")),
    *(f"{name}({{0}})" for name in ("atan", "sinh", "cosh", "tanh", "erf", "abs")),
    *("-{0}", "{0}^2", "{0}^-3", "{0}^1.5", "{0}^0.3", "10^{0}", "exp(-{0}^2)", "1/(1 + exp(-{0}))"),
    *("exp({0})/(1 + exp({0}))", "exp({0})/(1 + exp({0}))^2", "log(1 + exp({0}))", "1 - exp(-{0})", "log(1 + {0})"),
    *("{0}/sqrt(1 + {0}^2)", "log(cosh({0}))", "sinh({0})/cosh({0})", "exp(-exp(-{0}))", "3/(2 + 10^{0})"),
]
BINARY = [
    *("{0} + {1}", "{0} - {1}", "{0}*{1}", "{0}*{1}", "{0}/{1}", "{0}/{1}", "abs({0})^{1}", "max({0}, {1})"),
    *("min({0}, {1})", "{0}/({0} + {1})", "exp({0})/(exp({0}) + exp({1}))", "log(exp({0}) + exp({1}))"),
    "{0}^4/({0}^4 + {1}^4)",
]


def generate(rng, depth=3):
    if not depth or rng.random() < 0.2:
        return str(rng.choice(["a", "b", "x", "a", "b", "x", "(a*x)", "(x - b)", "(0.7*a)"]))
    form = rng.choice(UNARY if rng.random() < 0.5 else BINARY)
    return f"({form.format(generate(rng, depth - 1), generate(rng, depth - 1))})"


def points(rng, count):
    """Of a, b and x: each is ordinary, large enough for exp to overflow, or anywhere from 1e-300 to 1e300."""
    decades = rng.choice([1, 1, 3.5, 30, 300], (count, 3))
    return rng.choice([1, 1, 1, -1], (count, 3)) * 10 ** (decades * rng.uniform(-1, 1, (count, 3)))


class Undefined(Exception):
    pass


class IllConditioned(Exception):
    """Rounding an intermediate result to a float's digits would change what follows entirely."""


@dataclass
class Exact:
    """A value and its two derivatives, each with a bound on what rounding every operation to 53 bits does to it."""

    value: mpf
    error: mpf
    slopes: list
    slope_errors: list

    @classmethod
    def of(cls, value, slopes=(0, 0)):
        return value if isinstance(value, cls) else cls(mpf(value), mpf(0), list(map(mpf, slopes)), [mpf(0)] * 2)

    def __add__(self, other):
        return _apply(lambda x, y: x + y, lambda x, y: (1, 1), self, other, is_linear=True)

    def __mul__(self, other):
        return _apply(lambda x, y: x * y, lambda x, y: (y, x), self, other, is_linear=True)

    def __neg__(self):
        return Exact(-self.value, self.error, [-slope for slope in self.slopes], self.slope_errors)

    def __sub__(self, other):
        return self + -Exact.of(other)

    def __rsub__(self, other):
        return -self + other

    def __truediv__(self, other):
        return _apply(lambda x, y: x / y, lambda x, y: (1 / y, -x / y**2), self, other)

    def __rtruediv__(self, other):
        return Exact.of(other) / self

    def __pow__(self, other):
        if isinstance(other, int):
            return _apply(lambda x: x**other, lambda x: (other * x ** (other - 1),), self)
        return FUNCTIONS["exp"](other * FUNCTIONS["log"](self))

    def __rpow__(self, other):
        return Exact.of(other) ** self

    __radd__, __rmul__ = __add__, __mul__


def _apply(function, partials, *operands, is_linear=False):
    operands = [Exact.of(operand) for operand in operands]
    values = [operand.value for operand in operands]
    if not is_linear and any(operand.error > 1e-6 * abs(operand.value) or not operand.value for operand in operands):
        raise IllConditioned
    value, slopes = function(*values), partials(*values)
    if isinstance(value, mpmath.mpc):
        raise Undefined
    moved = partials(*(operand.value + operand.error for operand in operands))
    wobbles = [abs(new - old) + 4 * PRECISION * abs(old) for new, old in zip(moved, slopes, strict=True)]
    terms = list(zip(operands, slopes, wobbles, strict=True))
    return Exact(
        value,
        PRECISION * abs(value) + sum(abs(slope) * operand.error for operand, slope, _ in terms),
        [sum(slope * operand.slopes[k] for operand, slope, _ in terms) for k in (0, 1)],
        [sum(abs(s) * x.slope_errors[k] + wobble * abs(x.slopes[k]) for x, s, wobble in terms) for k in (0, 1)],
    )


def _unary(function, slope, largest=None):
    def apply(x):
        if largest and abs(x.value) > largest:
            raise IllConditioned
        x = Exact(x.value, x.error + PRECISION * abs(x.value), x.slopes, x.slope_errors) if largest else x
        return _apply(function, lambda value: (slope(value),), x)

    return apply


def _arcsine_slope(x):
    if abs(1 - x * x) < 1e-9:
        raise IllConditioned
    return (1 - x * x) ** -0.5


def _larger(x, y):
    if abs(x.value - y.value) <= x.error + y.error:
        raise IllConditioned
    return x if x.value > y.value else y


FUNCTIONS = {
    "exp": _unary(mpmath.exp, mpmath.exp, 1e9),
    "log": _unary(mpmath.log, lambda x: 1 / x),
    "log10": _unary(mpmath.log10, lambda x: 1 / (x * mpmath.log(10))),
    "sqrt": _unary(mpmath.sqrt, lambda x: 0.5 / mpmath.sqrt(x)),
    "sin": _unary(mpmath.sin, mpmath.cos, 1e9),
    "cos": _unary(mpmath.cos, lambda x: -mpmath.sin(x), 1e9),
    "tan": _unary(mpmath.tan, lambda x: mpmath.sec(x) ** 2, 1e9),
    "asin": _unary(mpmath.asin, _arcsine_slope),
    "acos": _unary(mpmath.acos, lambda x: -_arcsine_slope(x)),
    "atan": _unary(mpmath.atan, lambda x: 1 / (1 + x * x)),
    "sinh": _unary(mpmath.sinh, mpmath.cosh, 1e9),
    "cosh": _unary(mpmath.cosh, mpmath.sinh, 1e9),
    "tanh": _unary(mpmath.tanh, lambda x: mpmath.sech(x) ** 2, 1e9),
    "erf": _unary(mpmath.erf, lambda x: 2 * mpmath.exp(-x * x) / mpmath.sqrt(mpmath.pi), 3e4),
    "abs": lambda x: _larger(x, -x),
    "max": _larger,
    "min": lambda x, y: -_larger(-x, -y),
}


@mpmath.workprec(160)
def judge(text, point, found):
    """Of the value and the two derivatives `found`: "wrong", "undefined", "skipped", or how closely they are pinned."""
    scope = {"a": Exact.of(point[0], (1, 0)), "b": Exact.of(point[1], (0, 1)), "x": Exact.of(point[2])}
    try:
        exact = eval(text.replace("^", "**"), FUNCTIONS | scope)
    except IllConditioned:
        return "skipped"
    except Undefined:
        return "undefined" if np.isnan(found[0]) else "wrong"
    outcome = "to 1e-9"
    for ours, value, error in zip(found, [exact.value, *exact.slopes], [exact.error, *exact.slope_errors], strict=True):
        allowed = SLACK * error + NEGLIGIBLE
        if not mpmath.isfinite(allowed):
            return "skipped"
        may_overflow = np.isinf(ours) and np.sign(ours) * value + allowed > sys.float_info.max
        if not (may_overflow or abs(mpf(ours) - value) <= allowed):
            return "wrong"
        outcome = outcome if allowed < 1e-9 * abs(value) + 2 * NEGLIGIBLE else "to their rounding"
    return outcome


def compare(seed):
    """Each comparison's outcome, formula, point and our numbers."""
    from oedflow.formulas.definition import ModelSpec
    from oedflow.model.model import Model

    rng = np.random.default_rng(seed)
    texts, where = ["a*b", *(generate(rng) for _ in range(19))], points(rng, 60)
    outputs = {f"y{k}": {"mean": text} for k, text in enumerate(texts)}
    model = Model(ModelSpec.model_validate({"parameters": {"a": 1, "b": 1}, "inputs": "x", "outputs": outputs}))
    found = model.observe(where[:, :2], where[:, 2:]).dual_mean
    for point, duals in zip(where, found, strict=True):
        for text, dual in zip(texts, duals.T, strict=True):
            yield judge(text, point, dual), text, point, dual


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        for outcome, *detail in compare(seed):
            tally[outcome] += 1
            if outcome == "wrong":
                print(seed, *detail, flush=True)
    print(dict(tally))
