"""The quantities that tell where a formula changes abruptly, which an integrator must not step over.

An error estimate sees only the points that a step evaluates, so it misses a pulse between them. But a pulse is made by
a table, a kink or a saturating function, whose argument can be followed from one end of the step to the other.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from oedflow.formulas.graph import Graph, Node
from oedflow.formulas.singularities import denominators, singularities

_STEEP_EXPONENT = 8
_ZONE = (-2.0, 2.0)
_SATURATING = ("exp", "expm1", "tanh", "atan", "erf", "sigmoid", "softplus", "cosh")


class Kind(IntEnum):
    KINK = 0
    """The slope changes at each knot."""
    ROOT = 1
    """A kink under a root, as in sqrt(max(x, 0)), where the slope is infinite."""
    JUMP = 2
    POLE = 3
    DENOMINATOR = 4
    """It may pass through zero, and makes a peak where it only comes close."""
    ZONE = 5
    """The function changes between the two knots, and is flat or monotonic beyond them."""
    PHASE = 6


class Switch(NamedTuple):
    argument: Node
    kind: Kind
    knots: tuple[float, ...] = (0.0,)


def switches(graph: Graph, formulas: Sequence[Node], moves: Callable[[Node], bool]) -> list[Switch]:
    """Those whose argument `moves`."""
    jumps, poles = singularities(graph, formulas, moves)
    peaks = [node for node in denominators(graph, formulas) if node not in poles]
    found = [
        *(Switch(node, Kind.JUMP) for node in jumps),
        *(Switch(node, Kind.POLE) for node in poles),
        *(Switch(node, Kind.DENOMINATOR) for node in peaks),
        *_of_functions(graph, formulas),
    ]
    return [switch for switch in dict.fromkeys(found) if moves(switch.argument)]


def _of_functions(graph: Graph, formulas: Sequence[Node]) -> Iterator[Switch]:
    nodes = graph.needed_for(formulas)
    rooted = set(graph.needed_for(graph.operations[node].operands[0] for node in nodes if _is_root(graph, node)))
    for node in nodes:
        name, operands, datum = graph.operations[node]
        kink = Kind.ROOT if node in rooted else Kind.KINK
        if name == "lookup":
            yield Switch(operands[0], kink, tuple(graph.curves[int(datum)].knots))
        elif name in ("maximum", "abs"):
            yield Switch(graph.subtract(*operands) if name == "maximum" else operands[0], kink)
        elif name in _SATURATING:
            yield Switch(operands[0], Kind.ZONE, _ZONE)
        elif name in ("sin", "cos", "tan"):
            yield Switch(operands[0], Kind.PHASE, ())
        elif name == "power" and abs(graph.value_of(operands[1]) or _STEEP_EXPONENT) >= _STEEP_EXPONENT:
            logarithm = graph.multiply(operands[1], graph.apply("log", graph.apply("abs", operands[0])))
            yield Switch(logarithm, Kind.ZONE, _ZONE)


def _is_root(graph: Graph, node: Node) -> bool:
    name, operands, _ = graph.operations[node]
    return name == "sqrt" or (name == "power" and (graph.value_of(operands[1]) or 0) < 1)
