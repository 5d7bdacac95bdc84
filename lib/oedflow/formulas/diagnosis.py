"""Why a formula has no value at a point, or none that can be trusted, in the user's own terms."""

from collections.abc import Sequence

import numpy as np

from oedflow.arrays import PRECISION, Floats
from oedflow.formulas.derivatives import rounding_errors
from oedflow.formulas.evaluation import evaluate
from oedflow.formulas.graph import Graph, Node
from oedflow.formulas.syntax import as_text

_NEARLY_ZERO = 1e-3
"""A denominator that is this small beside its terms has lost digits."""
_LONGEST_QUOTE = 60
_INDETERMINATE = "Move the values a little apart, or write the formula's limit there"


def rounding_bounds(graph: Graph, roots: Sequence[Node], points: Floats) -> tuple[Floats, Floats]:
    """The roots' values at `points` (variables, ...), and how far rounding may have moved them."""
    errors = rounding_errors(graph, roots)
    values = evaluate(graph, [*roots, *(errors[root] for root in roots)], points)
    return np.array([values[root] for root in roots]), PRECISION * np.array([values[errors[root]] for root in roots])


def why_undefined(graph: Graph, formulas: Sequence[Node], point: Floats) -> str | None:
    """A clause on the first operation that fails at `point`, or whose slope does. None if there is none."""
    values = evaluate(graph, formulas, point)
    for node, value in values.items():
        name, operands, _ = graph.operations[node]
        arguments = [float(values[operand]) for operand in operands]
        if np.isfinite(value) or not operands or not np.isfinite(arguments).all():
            continue
        if name == "divide" and arguments[1] == 0:
            has_limit = arguments[0] == 0 or np.isnan([values[root] for root in formulas]).any()
            fault = f"it divides by {quote(graph, operands[1])}, which is 0"
            return f"{fault}, and so reads 0/0. {_INDETERMINATE}" if has_limit else fault
        if np.isnan(value) or arguments[0] == 0 or name == "log1p":
            guard = ". Guard it, as in sqrt(max(x, 0))" if name in ("sqrt", "power") and arguments[0] < 0 else ""
            return (
                f"{quote(graph, node)} is undefined, as its argument is {arguments[0] + (name == 'log1p'):.3g}{guard}"
            )
        if not all(np.isfinite(values[root]) for root in formulas):
            return f"{quote(graph, node)} overflows"
    for node in values:
        name, operands, _ = graph.operations[node]
        if name in ("sqrt", "power", "asin", "acos") and abs(values[operands[0]]) == (name[0] == "a"):
            return f"the slope of {quote(graph, node)} is infinite or undefined"
    return None


def why_imprecise(graph: Graph, formulas: Sequence[Node], point: Floats) -> str:
    """A clause on the subtraction that loses most digits at `point`."""
    nodes = graph.needed_for(formulas)
    values, bounds = rounding_bounds(graph, nodes, point)
    with np.errstate(all="ignore"):
        shares = dict(zip(nodes, np.where(bounds > 0, PRECISION * np.abs(values) / bounds, 1.0), strict=True))
    divisors = [graph.operations[node].operands[1] for node in nodes if graph.operations[node].name == "divide"]
    if nearly_zero := [node for node in divisors if shares[node] < _NEARLY_ZERO]:
        divisor = quote(graph, min(nearly_zero, key=shares.__getitem__))
        return f"it divides by {divisor}, which is 0 but for its last digits, and so reads 0/0. {_INDETERMINATE}"
    sums = [node for node in nodes if graph.operations[node].name in ("add", "expm1") and node in graph.texts]
    worst = min(sums or formulas, key=shares.__getitem__)
    return f"the terms of {quote(graph, worst)} cancel, as in 0/0, and leave rounding error. Rearrange or rescale it"


def quote(graph: Graph, node: Node) -> str:
    """What the user wrote for this node, or else for the smallest part of a formula that holds it."""
    later = (other for other in sorted(graph.texts) if other >= node)
    holder = next((other for other in later if node in graph.needed_for([other])), None)
    text = "a formula" if holder is None else as_text(graph.texts[holder])
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
