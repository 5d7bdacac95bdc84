"""A graph evaluated by numpy. Compiled code keeps only results; this keeps every node, to examine and explain them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.formulas.graph import Curve, Graph, Node

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "negate": np.negative,
    "where": lambda condition, if_positive, otherwise: np.where(condition > 0, if_positive, otherwise),
    "finite_size": lambda x: np.where(np.isfinite(x), np.abs(x), 0.0),
    "softplus": lambda x: np.logaddexp(0, x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "bell": lambda x: 0.25 / np.cosh(x / 2) ** 2,
    "erf": np.vectorize(math.erf, otypes=[float]),
}
"""The other operations have numpy's names."""


@np.errstate(all="ignore")
def evaluate(graph: Graph, roots: Iterable[Node], points: Floats) -> dict[Node, Floats]:
    """The values of the roots and of their operands, at `points` whose first axis is the variable."""
    values: dict[Node, Floats] = {}
    for node in graph.needed_for(roots):
        name, operands, datum = graph.operations[node]
        arguments = [values[operand] for operand in operands]
        if name in ("constant", "variable"):
            values[node] = points[int(datum)] if name == "variable" else np.broadcast_to(datum, points.shape[1:])
        elif name in ("lookup", "slope"):
            values[node] = _interpolate(graph.curves[int(datum)], arguments[0], name == "slope")
        else:
            values[node] = (_FUNCTIONS.get(name) or getattr(np, name))(*arguments)
    return values


def _interpolate(curve: Curve, x: Floats, slope: bool) -> Floats:
    if not slope:
        return np.asarray(np.interp(x, curve.knots, curve.values))
    inside = (curve.knots[0] <= x) & (x <= curve.knots[-1])
    return np.asarray(inside * curve.slopes[np.searchsorted(curve.knots[1:-1], x, side="right")])
