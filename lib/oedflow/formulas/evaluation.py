"""A graph evaluated by numpy. Compiled code keeps only results; this keeps every node, to examine and explain them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.derivatives import gradient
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


@dataclass(frozen=True)
class Formulas:
    """Some of a model's formulas as a function of these variables, where compiling them would not pay."""

    spec: ModelSpec
    texts: Sequence[str]
    variables: Sequence[str]

    def __call__(self, points: Floats) -> Floats:
        """From (..., variables) to (..., formulas)."""
        return self._at(self._compiled[1], points)

    def gradients(self, points: Floats) -> Floats:
        """Shape (..., formulas, variables)."""
        return self._at(self._compiled[2], points).reshape(*points.shape[:-1], len(self.texts), len(self.variables))

    def _at(self, nodes: list[Node], points: Floats) -> Floats:
        found, values = np.empty((*points.shape[:-1], len(nodes))), {}
        if nodes:
            values = evaluate(self._compiled[0], nodes, np.moveaxis(points, -1, 0))
        for k, node in enumerate(nodes):
            found[..., k] = values[node]
        return found

    @cached_property
    def _compiled(self) -> tuple[Graph, list[Node], list[Node]]:
        graph = graph_of(self.spec, list(self.variables))
        nodes = [graph.of(self.spec.expand(text)) for text in self.texts]
        return graph, nodes, [*gradient(graph, node, range(len(self.variables))) for node in nodes]


def graph_of(spec: ModelSpec, variables: list[str]) -> Graph:
    """An empty graph that knows the model's tables."""
    curves = {
        name: Curve(np.array(table.x), np.array(table.y), np.diff(table.y) / np.diff(table.x))
        for name, table in spec.tables.items()
    }
    return Graph(variables, curves)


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
