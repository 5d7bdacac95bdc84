"""Derivatives and rounding errors of a graph's nodes, as further nodes."""

import math
from collections.abc import Iterable, Mapping

from oedflow.formulas.graph import Graph, Node


def gradient(graph: Graph, root: Node, rows: Iterable[int]) -> list[Node]:
    """The derivatives of `root` by the variables in `rows`, by reverse accumulation."""
    rows = list(rows)
    adjoints = {root: graph.one}
    for node in reversed(graph.needed_for([root])):
        for position, operand in enumerate(graph.operations[node].operands):
            if node in adjoints and not graph.variables[operand].isdisjoint(rows):
                change = chain(graph, node, position, adjoints[node])
                adjoints[operand] = graph.add(adjoints.get(operand, graph.zero), change)
    return [adjoints.get(graph.variable(row), graph.zero) for row in rows]


def rounding_errors(graph: Graph, roots: Iterable[Node]) -> Mapping[Node, Node]:
    """For the roots and their operands, a first-order bound on the error in units of the machine's precision.

    Each variable and each operation is taken to be off in its last place. A term that is not finite, as at the root
    of 0, has no first-order bound and is left out.
    """
    errors = graph.rounding
    for node in (node for node in graph.needed_for(roots) if node not in errors):
        name, operands, _ = graph.operations[node]
        inherited = [chain(graph, node, position, errors[operand]) for position, operand in enumerate(operands)]
        own = [] if name in _EXACT else [node]
        errors[node] = graph.add(*(graph.apply("finite_size", term) for term in own + inherited if term != graph.zero))
    return errors


_EXACT = ("constant", "negate", "abs", "sign", "maximum", "where")


def chain(graph: Graph, node: Node, position: int, factor: Node) -> Node:
    """`factor` times the derivative of `node` by one operand.

    Where a formula is flat, as beyond a table or on the losing side of `max`, this is 0 even if `factor` is infinite.
    """
    name, operands, datum = graph.operations[node]
    x, other = operands[position], operands[position - 1]
    if factor == graph.zero:
        return factor
    match name:
        case "sign" | "slope":
            return graph.zero
        case "abs":
            return graph.where(graph.negate(x), graph.negate(factor), factor)
        case "maximum":
            return graph.where(graph.subtract(*operands), *_only(graph, factor, position))
        case "where":
            return graph.where(operands[0], *_only(graph, factor, position - 1)) if position else graph.zero
        case "lookup":
            slope = graph.apply("slope", x, datum=datum)
            return graph.where(graph.apply("abs", slope), graph.multiply(factor, slope), graph.zero)
        case "multiply":
            return graph.multiply(factor, other)
        case "divide":
            scaled = graph.multiply(factor, graph.divide(graph.one, operands[1]))
            return graph.negate(graph.multiply(scaled, node)) if position else scaled
        case "power":
            return graph.multiply(factor, _by_exponent(graph, node) if position else _by_base(graph, *operands))
    return graph.multiply(factor, _derivative(graph, name, x, node))


def _only(graph: Graph, factor: Node, branch: int) -> tuple[Node, Node]:
    return (graph.zero, factor) if branch else (factor, graph.zero)


def _by_base(graph: Graph, base: Node, exponent: Node) -> Node:
    constant = graph.value_of(exponent)
    lower = graph.subtract(exponent, graph.one) if constant is None else graph.constant(constant - 1)
    return graph.multiply(exponent, graph.power(base, lower))


def _by_exponent(graph: Graph, node: Node) -> Node:
    """x^n log x, whose limit is 0 where x^n is."""
    base = graph.operations[node].operands[0]
    return graph.multiply(node, graph.apply("log", graph.where(graph.apply("abs", node), base, graph.one)))


def _derivative(graph: Graph, name: str, x: Node, value: Node) -> Node:
    one, apply, constant = graph.one, graph.apply, graph.constant
    match name:
        case "add":
            return one
        case "negate":
            return constant(-1)
        case "sqrt":
            return graph.divide(constant(0.5), value)
        case "exp":
            return value
        case "expm1":
            return apply("exp", x)
        case "log":
            return graph.divide(one, x)
        case "log1p":
            return graph.divide(one, graph.add(one, x))
        case "softplus":
            return apply("sigmoid", x)
        case "sigmoid":
            return apply("bell", x)
        case "bell":
            return graph.multiply(value, apply("tanh", graph.multiply(constant(-0.5), x)))
        case "tanh":  # 1 − tanh² would lose the tails.
            return graph.multiply(constant(4), apply("bell", graph.add(x, x)))
        case "sin" | "sinh" | "cosh":
            return apply({"sin": "cos", "sinh": "cosh", "cosh": "sinh"}[name], x)
        case "cos":
            return graph.negate(apply("sin", x))
        case "tan":
            return graph.add(one, graph.multiply(value, value))
        case "atan":
            return graph.divide(one, graph.add(one, graph.multiply(x, x)))
        case "asin" | "acos":
            root = apply("sqrt", graph.multiply(graph.subtract(one, x), graph.add(one, x)))
            return graph.divide(constant(1 if name == "asin" else -1), root)
        case "erf":
            return graph.multiply(constant(2 / math.sqrt(math.pi)), apply("exp", graph.negate(graph.multiply(x, x))))
    raise NotImplementedError(f"{name} has no derivative")
