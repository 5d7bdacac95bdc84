"""Where formulas jump or have a pole, judged by their values and not by how they are spelt.

A formula can only be discontinuous where the argument of `sign`, or a part of a denominator, passes through zero. Such
zeros are located from a few generic points, and the formula is compared on their two sides at shrinking distances. So
sign(v) and v/abs(v) both jump, and sign(v)*v^2 and sin(v)/v do not.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.formulas.evaluation import evaluate
from oedflow.formulas.graph import Graph, Node

_GENERIC_POINTS = 24
_VARIABLES_TRIED = 3
_MAGNITUDES = np.geomspace(1e-9, 1e9, 73)
_SCAN = np.concatenate([-_MAGNITUDES[::-1], [0.0], _MAGNITUDES])
_SECTIONS, _REFINEMENTS = np.linspace(0, 1, 33), 11
_RELATIVE_DISTANCES, _DISTANCES_FROM_ZERO = np.array([1e-7, 1e-9, 1e-11]), np.array([1e-30, 1e-50, 1e-70])
_VANISHES_WITH_AN_OPERAND = ("multiply", "divide", "negate", "abs", "sqrt", "power")


class Singularities(NamedTuple):
    """Nodes at whose zero a formula is discontinuous."""

    jumps: list[Node]
    poles: list[Node]


def singularities(graph: Graph, formulas: Sequence[Node], matters: Callable[[Node], bool]) -> Singularities:
    """Of the nodes for which `matters` is true."""
    found = Singularities([], [])
    for node, is_sign in _suspects(graph, formulas).items():
        if not matters(node):
            continue
        rows = sorted(graph.variables[node])[:_VARIABLES_TRIED]
        sides = np.concatenate([_beside_zeros(graph, formulas, node, row) for row in rows], axis=1)
        with np.errstate(all="ignore"):
            gaps, sizes = sides[..., 1, :] - sides[..., 0, :], np.abs(sides).max(axis=-2)
            persists = (np.abs(gaps - gaps[..., -1:]) < 0.01 * np.abs(gaps)).all(axis=-1)
            jumps = persists & (np.abs(gaps[..., -1]) > 1e-9 * sizes[..., -1])
            grows = sizes[..., -1] > 100 * sizes[..., 0]
        if jumps.any() or (is_sign and not np.isfinite(gaps).any()):
            found.jumps.append(node)
        elif grows.any():
            found.poles.append(node)
    return found


def denominators(graph: Graph, formulas: Sequence[Node]) -> list[Node]:
    """With the bases of powers whose exponent is or may be negative."""
    operations = [graph.operations[node] for node in graph.needed_for(formulas)]
    divisors = [operands[1] for name, operands, _ in operations if name == "divide"]
    return divisors + [ops[0] for name, ops, _ in operations if name == "power" and (graph.value_of(ops[1]) or -1) < 0]


def _suspects(graph: Graph, formulas: Sequence[Node]) -> dict[Node, bool]:
    """Each with whether it is the argument of a `sign`."""
    parts = graph.needed_for(denominators(graph, formulas))
    suspects = {node: False for node in parts if graph.operations[node].name not in _VANISHES_WITH_AN_OPERAND}
    operations = (graph.operations[node] for node in graph.needed_for(formulas))
    return suspects | {operands[0]: True for name, operands, _ in operations if name == "sign"}


def _beside_zeros(graph: Graph, formulas: Sequence[Node], node: Node, row: int) -> Floats:
    """The formulas just below and above the zeros of `node` along one variable: (formulas, zeros, 2, distances)."""
    rng, count = np.random.default_rng(0), 1 + max(max(graph.variables[f], default=0) for f in formulas)
    decades = np.resize([0.3, 0.3, 3], _GENERIC_POINTS)
    points = 10 ** (decades * rng.uniform(-1, 1, (count, _GENERIC_POINTS)))
    points[:, ::2] *= rng.choice([-1, 1], points[:, ::2].shape)

    def along(roots: Sequence[Node], bases: Floats, positions: Floats) -> Floats:
        moved = np.repeat(bases[..., None], positions.shape[-1], axis=-1)
        moved[row] = positions
        values = evaluate(graph, roots, moved)
        return np.array([values[root] for root in roots])

    signs = np.sign(along([node], points, _SCAN)[0])
    at_origin = signs[:, len(_MAGNITUDES)] == 0
    changes = (signs[:, 1:] != signs[:, :-1]) & np.isfinite(signs[:, 1:] + signs[:, :-1])
    nearest_one = np.where(changes, np.abs(np.log(np.abs(_SCAN[1:] + _SCAN[:-1]))), np.inf).argmin(axis=1)
    has_zero = changes.any(axis=1)
    points, at_origin, first = points[:, has_zero], at_origin[has_zero], nearest_one[has_zero]
    low, high, each = _SCAN[first], _SCAN[first + 1], np.arange(len(first))
    for _ in range(0 if at_origin.all() else _REFINEMENTS):
        positions = low[:, None] + (high - low)[:, None] * _SECTIONS
        signs = np.sign(along([node], points, positions)[0])
        first = (signs[:, 1:] != signs[:, :1]).argmax(axis=1)
        low, high = positions[each, first], positions[each, first + 1]
    zeros = np.where(at_origin, 0.0, low)[:, None]
    distances = np.where(zeros == 0, _DISTANCES_FROM_ZERO, np.abs(zeros) * _RELATIVE_DISTANCES)
    sides = along(formulas, points, np.hstack([zeros - distances, zeros + distances]))
    return sides.reshape(len(formulas), len(zeros), 2, len(_RELATIVE_DISTANCES))
