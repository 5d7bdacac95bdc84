"""Formulas as a graph of elementary operations, in the order in which they were written.

Nothing is expanded, collected or reordered, since that can overflow or move the edge of a domain. The only rewritings
are those under "Stable forms" below, which have the domain of the original and keep digits that it would lose.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from oedflow.arrays import Floats
from oedflow.formulas.syntax import Tree

Node = int
"""A position in `Graph.operations`. Every node comes after its operands."""


class Operation(NamedTuple):
    name: str
    operands: tuple[Node, ...] = ()
    datum: float = 0.0
    """A constant's value, a variable's row in the frame, or a table's index."""


class Curve(NamedTuple):
    """A lookup table: linear between its knots, and constant beyond them."""

    knots: Floats
    values: Floats
    slopes: Floats


class Graph:
    """Equal operations share a node, so each is computed once."""

    def __init__(self, variables: Sequence[str], curves: Mapping[str, Curve]) -> None:
        self.root_widths: Mapping[Tree, float] = {}
        """Arguments whose roots are made straight within so much of 0. That changes them, so only a search asks it."""
        self.operations: list[Operation] = []
        self.variables: list[frozenset[int]] = []
        """For each node, the rows of the variables that it depends on."""
        self.texts: dict[Node, Tree] = {}
        """What the user wrote for a node, for messages."""
        self.rounding: dict[Node, Node] = {}
        """For the nodes where it has been asked for: the node that bounds its rounding error."""
        self.curves, self._curve_names = list(curves.values()), list(curves)
        self._nodes: dict[Operation, Node] = {}
        self._rows = {name: row for row, name in enumerate(variables)}
        self.zero, self.one = self.constant(0.0), self.constant(1.0)

    def apply(self, name: str, *operands: Node, datum: float = 0.0) -> Node:
        operation = Operation(name, operands, datum)
        if operation not in self._nodes:
            self._nodes[operation] = len(self.operations)
            self.operations.append(operation)
            own = frozenset([int(datum)] if name == "variable" else [])
            self.variables.append(own.union(*(self.variables[operand] for operand in operands)))
        return self._nodes[operation]

    def constant(self, value: float) -> Node:
        return self.apply("constant", datum=float(value))

    def variable(self, row: int) -> Node:
        return self.apply("variable", datum=row)

    def value_of(self, node: Node) -> float | None:
        """None unless the node is a constant."""
        name, _, datum = self.operations[node]
        return datum if name == "constant" else None

    def add(self, *terms: Node) -> Node:
        return reduce(self._sum, terms, self.zero)

    def negate(self, node: Node) -> Node:
        name, operands, datum = self.operations[node]
        if name == "constant":
            return self.constant(-datum)
        return operands[0] if name == "negate" else self.apply("negate", node)

    def subtract(self, left: Node, right: Node) -> Node:
        return self.add(left, self.negate(right))

    def multiply(self, *factors: Node) -> Node:
        return reduce(self._product, factors, self.one)

    def divide(self, top: Node, bottom: Node) -> Node:
        return top if top == self.zero or bottom == self.one else self.apply("divide", top, bottom)

    def power(self, base: Node, exponent: Node) -> Node:
        if exponent in (self.zero, self.one):
            return base if exponent == self.one else self.one
        return self.apply("sqrt", base) if self.value_of(exponent) == 0.5 else self.apply("power", base, exponent)

    def where(self, condition: Node, if_positive: Node, otherwise: Node) -> Node:
        """A choice, so that the branch not taken may be infinite or undefined."""
        return otherwise if if_positive == otherwise else self.apply("where", condition, if_positive, otherwise)

    def needed_for(self, roots: Iterable[Node]) -> list[Node]:
        """The roots and all that they are computed from, in order."""
        found = set(roots)
        pending = list(found)
        while pending:
            new = set(self.operations[pending.pop()].operands) - found
            found |= new
            pending += new
        return sorted(found)

    def of(self, tree: Tree) -> Node:
        """The node of a formula in the graph's variables."""
        if isinstance(tree, float):
            return self.constant(tree)
        node = self.variable(self._rows[tree]) if isinstance(tree, str) else self._stable_form(tree)
        node = self._as_written(tree[0], [self.of(operand) for operand in tree[1:]]) if node is None else node
        self.texts.setdefault(node, tree)
        return node

    def _sum(self, left: Node, right: Node) -> Node:
        if self.zero in (left, right):
            return right if left == self.zero else left
        return self.zero if self.operations[right] == Operation("negate", (left,)) else self.apply("add", left, right)

    def _product(self, left: Node, right: Node) -> Node:
        """A constant of 0 switches its term off, even where the other factor is undefined."""
        for constant, other in ((self.value_of(left), right), (self.value_of(right), left)):
            if constant in (0, 1, -1):
                return self.zero if constant == 0 else other if constant == 1 else self.negate(other)
        return self.apply("multiply", *sorted((left, right)))

    def _as_written(self, head: str, operands: list[Node]) -> Node:
        if head in self._curve_names:
            return self.apply("lookup", *operands, datum=self._curve_names.index(head))
        match head:
            case "+":
                return self.add(*operands)
            case "*":
                return self.multiply(*operands)
            case "/":
                return self.divide(*operands)
            case "^":
                return self.power(*operands)
            case "log10":
                return self.divide(self.apply("log", *operands), self.constant(math.log(10)))
            case "max":
                return reduce(self._maximum, operands)
            case "min":
                return self.negate(reduce(self._maximum, map(self.negate, operands)))
        return self.apply(head, *operands)

    def _maximum(self, left: Node, right: Node) -> Node:
        """The second operand wins a tie. It is the one with fewer variables, so max(0, x) is flat at 0."""
        return self.apply("maximum", *sorted((left, right), key=lambda node: (-len(self.variables[node]), node)))

    # Stable forms

    def _stable_form(self, tree: tuple[Tree, ...]) -> Node | None:
        match tree:
            case ("sqrt", z) | ("^", z, float()) if z in self.root_widths and exponent_of_root(tree):
                size = self.apply("sqrt", self.of(("+", ("*", z, z), self.root_widths[z] ** 2)))
                return self.divide(self.of(z), self.power(size, self.constant(1 - exponent_of_root(tree))))
            case ("+", -1.0, ("exp", z)) | ("+", ("exp", z), -1.0):
                return self.apply("expm1", self.of(z))
            case ("+", 1.0, ("*", -1.0, ("exp", z))) | ("+", ("*", -1.0, ("exp", z)), 1.0):
                return self.negate(self.apply("expm1", self.of(z)))
            case ("log", ("+", 1.0, ("exp", z))) | ("log", ("+", ("exp", z), 1.0)):
                return self.apply("softplus", self.of(z))
            case ("log", ("+", 1.0, x)) | ("log", ("+", x, 1.0)):
                return self.apply("log1p", self.of(x))
            case ("/", top, ("+", float(rest), term)) | ("/", top, ("+", term, float(rest))) if rest > 0:
                return self._logistic(top, rest, term)
        return None

    def _logistic(self, top: Tree, rest: float, term: Tree) -> Node | None:
        """top / (rest + e^z), where e^z may also be a factor of top."""
        match term:
            case ("exp", argument):
                z = self.of(argument)
            case ("^", float(base), argument) if base > 0:
                z = self.multiply(self.constant(math.log(base)), self.of(argument))
            case _:
                return None
        z, factors = self.subtract(z, self.constant(math.log(rest))), _factors(top)
        if term in factors:
            factors.remove(term)
            return self.multiply(*map(self.of, factors), self.apply("sigmoid", z))
        return self.divide(self.multiply(self.of(top), self.apply("sigmoid", self.negate(z))), self.constant(rest))


def exponent_of_root(tree: Tree) -> float:
    """0 for any other tree."""
    match tree:
        case ("sqrt", _):
            return 0.5
        case ("^", _, float(exponent)) if 0 < exponent < 1:
            return exponent
    return 0.0


def _factors(tree: Tree) -> list[Tree]:
    is_product = isinstance(tree, tuple) and tree[0] == "*"
    return [factor for operand in tree[1:] for factor in _factors(operand)] if is_product else [tree]  # type: ignore[index]
