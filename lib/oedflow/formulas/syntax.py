"""The formula language: text in, a checked tree out. Nothing here executes a user's text.

A tree is a float, a name, or a tuple of an operator or function name and its operands.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

type Tree = float | str | tuple[Any, ...]

MAX_LENGTH = 10_000
MAX_DEPTH = 60

OPERATORS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "/": operator.truediv,
    "^": math.pow,
}
FUNCTIONS: dict[str, Callable[..., float]] = {
    **{
        name: getattr(math, name)
        for name in ("exp", "log", "log10", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan")
    },
    **{name: getattr(math, name) for name in ("sinh", "cosh", "tanh", "erf")},
    "abs": abs,
    "sign": lambda value: float((value > 0) - (value < 0)),
    "min": min,
    "max": max,
}
_VARIADIC = ("min", "max")
_BINARY = {ast.Add: "+", ast.Sub: "+", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
NAME = re.compile(r"[^\W\d]\w*")
_NUMBER_OR_NAME = re.compile(rf"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|{NAME.pattern}")
_FOREIGN = re.compile(r"[^\w\s.,()+\-*/^]")
_TYPOGRAPHIC = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*"})


@lru_cache(maxsize=4096)
def parse(text: str) -> Tree:
    """The tree of a formula, with every purely numeric part already evaluated."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the formula is longer than {MAX_LENGTH} characters. Split it with 'define'")
    text = " ".join(text.translate(_TYPOGRAPHIC).split())
    if foreign := _FOREIGN.search(text):
        raise ValueError(f"'{foreign[0]}' has no meaning in a formula. Use names, numbers, + - * / ^ and ( )")
    leaves: list[float | str] = []

    def placeholder(token: re.Match[str]) -> str:
        # Python's parser never sees a user's name, so `lambda` and `in` are names like any other.
        if token["number"]:
            leaves.append(float(token[0]))
        else:
            leaves.append(token[0])
        return f" _{len(leaves) - 1} "

    try:
        syntax = ast.parse(_NUMBER_OR_NAME.sub(placeholder, text).replace("^", "**").strip(), mode="eval")
        return _convert(syntax.body, leaves, 0)
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise _too_deep() from None
        raise ValueError(
            f"'{text[:80]}' is not a formula. Check its brackets, and write every product with *"
        ) from None
    except RecursionError, MemoryError:
        raise _too_deep() from None


def _too_deep() -> ValueError:
    return ValueError(f"the formula is nested more than {MAX_DEPTH} deep. Simplify it")


def _convert(node: ast.expr, leaves: list[float | str], depth: int) -> Tree:
    if depth > MAX_DEPTH:
        raise _too_deep()

    def convert(child: ast.expr) -> Tree:
        return _convert(child, leaves, depth + 1)

    match node:
        case ast.Name(id=name):
            leaf = leaves[int(name[1:])]
            return leaf if isinstance(leaf, str) else apply("+", leaf)
        case ast.UnaryOp(op=ast.UAdd()):
            return convert(node.operand)
        case ast.UnaryOp(op=ast.USub()):
            return apply("*", -1.0, convert(node.operand))
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            terms = []  # Flattened, so that a long sum does not count as deep.
            while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                term = convert(node.right)
                terms.append(apply("*", -1.0, term) if isinstance(node.op, ast.Sub) else term)
                node = node.left
            return apply("+", convert(node), *reversed(terms))
        case ast.BinOp() if type(node.op) in _BINARY:
            return apply(_BINARY[type(node.op)], convert(node.left), convert(node.right))
        case ast.Call(func=ast.Name(id=name), keywords=[]) if isinstance(leaves[int(name[1:])], str):
            return apply(str(leaves[int(name[1:])]), *map(convert, node.args))
        case ast.Tuple():
            raise ValueError("a comma belongs only between a function's arguments. Write decimals with a point")
    raise ValueError("a formula holds only names, numbers, functions, + - * / ^ and ( ). Write products with *")


def apply(head: str, *operands: Tree) -> Tree:
    """The tree of `head(*operands)`, or its value if every operand is a number."""
    if head in _VARIADIC and len(operands) < 2:
        raise ValueError(f"{head} takes two or more arguments, as in {head}(a, b)")
    if head not in OPERATORS and head not in _VARIADIC and len(operands) != 1:
        raise ValueError(f"{head}(...) has {len(operands)} arguments; only min and max take more than one")
    if head == "/" and operands[1] == 0.0:
        raise ValueError("the formula divides by zero")
    function = OPERATORS.get(head) or FUNCTIONS.get(head)
    if function is None or not all(isinstance(operand, float) for operand in operands):
        return (head, *operands)
    try:
        value = float(function(*operands))
    except ArithmeticError, ValueError:
        value = math.nan
    if not math.isfinite(value):
        shown = ", ".join(f"{operand:g}" for operand in operands)
        raise ValueError(f"'{head}' applied to {shown} is not a finite number")
    return value


def substitute(tree: Tree, values: Mapping[str, Tree]) -> Tree:
    if isinstance(tree, tuple):
        return apply(tree[0], *(substitute(operand, values) for operand in tree[1:]))
    return values.get(tree, tree) if isinstance(tree, str) else tree


def names(tree: Tree) -> set[str]:
    """The variables that a tree uses."""
    if isinstance(tree, tuple):
        return set().union(*map(names, tree[1:]))
    return {tree} if isinstance(tree, str) else set()


def calls(tree: Tree) -> set[str]:
    """The functions and lookup tables that a tree calls."""
    if not isinstance(tree, tuple):
        return set()
    return ({tree[0]} - OPERATORS.keys()).union(*map(calls, tree[1:]))


def extent(tree: Tree, of_name: Mapping[str, tuple[int, int]]) -> tuple[int, int]:
    """The node count and depth that a tree would have with the given names expanded."""
    if not isinstance(tree, tuple):
        return of_name.get(tree, (1, 0)) if isinstance(tree, str) else (1, 0)
    sizes, depths = zip(*(extent(operand, of_name) for operand in tree[1:]), strict=True)
    return 1 + sum(sizes), 1 + max(depths)


def number(text: str) -> float:
    """The value of a formula without variables, such as `-1/3` or `2*pi`."""
    value = substitute(parse(text), {"pi": math.pi})
    if not isinstance(value, float):
        raise ValueError(f"'{text[:80]}' is not a number. Write one such as 0.5, 1e-3 or -1/3")
    return value


def is_affine(tree: Tree, variables: Collection[str]) -> bool:
    """Whether the tree, as written, is a sum of terms that each hold at most one of `variables`, as a factor."""
    if not isinstance(tree, tuple) or names(tree).isdisjoint(variables):
        return True
    head, *operands = tree
    varying = [operand for operand in operands if not names(operand).isdisjoint(variables)]
    is_linear = head == "+" or (len(varying) == 1 and (head == "*" or (head == "/" and varying[0] is operands[0])))
    return is_linear and all(is_affine(operand, variables) for operand in varying)


def couples(tree: Tree, some: Collection[str], others: Collection[str]) -> bool:
    """Whether a term of the tree, as written, holds both one of `some` and one of `others`."""
    if not isinstance(tree, tuple) or names(tree).isdisjoint(some) or names(tree).isdisjoint(others):
        return False
    involved = [operand for operand in tree[1:] if not names(operand).isdisjoint([*some, *others])]
    is_sum = tree[0] == "+" or (len(involved) == 1 and is_affine(tree, some))
    return not is_sum or any(couples(operand, some, others) for operand in involved)


def as_text(tree: Tree, binding: int = 0) -> str:
    """The formula of a tree, in brackets if it binds less tightly than `binding`."""
    match tree:
        case float():
            own, text = 4 if tree >= 0 else 2, f"{tree:g}"
        case str():
            own, text = 4, tree
        case ("+", *terms):
            own, text = 1, " + ".join(as_text(term, 1) for term in terms).replace("+ -", "- ")
        case ("*", -1.0, factor):
            own, text = 2, f"-{as_text(factor, 2)}"
        case ("*" | "/" as head, left, right):
            own, text = 2, f"{as_text(left, 2)}{head}{as_text(right, 3)}"
        case ("^", base, exponent):
            own, text = 3, f"{as_text(base, 4)}^{as_text(exponent, 4)}"
        case _:
            own, text = 4, f"{tree[0]}({', '.join(map(as_text, tree[1:]))})"
    return text if own >= binding else f"({text})"
