"""Checked formula trees as sympy expressions, and their derivatives."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import sympy

from oedflow.config.formula import Tree

MAX_EXACT_EXPONENT = 64


class step(sympy.Function):
    """1 for a positive argument, else 0."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class maximum(sympy.Function):
    """sympy's own Max tries to order its arguments, which is slow, and differentiates to distributions."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        first_wins = step(self.args[0] - self.args[1])
        return first_wins if argindex == 1 else 1 - first_wins


class lookup(sympy.Function):
    """lookup(x, k) interpolates in the model's k-th table."""

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return lookup_slope(*self.args)


class lookup_slope(step):
    pass


class finite_or_zero(sympy.Function):
    pass


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if exponent.is_Float and abs(exponent) <= MAX_EXACT_EXPONENT and (2 * float(exponent)).is_integer():
        exponent = sympy.Rational(float(exponent))
    coefficient, rest = base.as_coeff_Mul()
    # A whole coefficient would be raised exactly, however many digits that takes.
    return (base if abs(coefficient) == 1 else float(coefficient) * rest) ** exponent


_BUILDERS: dict[str, Callable[..., sympy.Expr]] = {
    "+": sympy.Add,
    "*": sympy.Mul,
    "/": lambda top, bottom: top / bottom,
    "^": _power,
    "log10": lambda x: sympy.log(x) / math.log(10),
    "abs": lambda x: maximum(x, -x),
    "sign": lambda x: step(x) - step(-x),
    "max": lambda *operands: reduce(maximum, operands),
    "min": lambda *operands: -reduce(maximum, [-operand for operand in operands]),
}


def to_sympy(tree: Tree, symbols: Mapping[str, sympy.Symbol], tables: list[str]) -> sympy.Expr:
    if isinstance(tree, str):
        return symbols[tree]
    if isinstance(tree, float):
        return sympy.Integer(int(tree)) if tree in (-1, 0, 1) else sympy.Float(tree)
    head, operands = tree[0], [to_sympy(operand, symbols, tables) for operand in tree[1:]]
    if head in tables:
        return lookup(*operands, tables.index(head))
    return (_BUILDERS.get(head) or getattr(sympy, head))(*operands)


def with_limits(derivative: sympy.Expr) -> Any:
    """Give each product in a derivative the value 0 where it reads 0 × ∞.

    That is its limit where a formula stays finite at the edge of its domain, as x^n, exp(-a/x) and
    1/(1 + (K/x)^n) do at x = 0. Outside the domain the formula's own value is NaN, and reports the failure.
    """
    if derivative.is_Add:
        return sympy.Add(*map(with_limits, derivative.args))
    if derivative.is_polynomial():
        return derivative
    factors = [with_limits(factor) if factor.is_Add else factor for factor in sympy.Mul.make_args(derivative)]
    return finite_or_zero(sympy.Mul(*factors))
