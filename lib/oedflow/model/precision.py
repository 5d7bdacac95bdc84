"""Finding the points at which a formula's value or derivatives are mostly rounding error, as near a 0/0."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.formulas.derivatives import gradient
from oedflow.formulas.diagnosis import rounding_bounds, why_imprecise
from oedflow.model.model import Model

ACCURACY = 1e-5
"""The rounding error that a value or a derivative may have, as a share of its largest size."""
_ORDINARY = 1e-12
"""An error below this share of a formula's terms is what any subtraction leaves, as at an equilibrium."""
_POINTS_AT_ONCE = 20_000


def imprecise(model: Model, law: str, points: Floats) -> np.ndarray:
    """For `points` (variables, ..., points): whether the law is imprecise there, beside its size at the others."""
    equations = model.equations
    if not (points.size and equations.divides(law)):
        return np.zeros(points.shape[1:], bool)
    nodes, graph = getattr(equations, law), equations.graph
    inputs = equations.inputs[: len(model.inputs)]
    by_input = zip(*(gradient(graph, node, inputs) for node in nodes), strict=True)
    rows = equations.with_derivatives(law) + [*column for column in by_input]
    parts = np.array_split(points, 1 + points[0].size // _POINTS_AT_ONCE, axis=-1)
    found = np.concatenate([rounding_bounds(graph, rows, part) for part in parts], axis=-1)
    values, bounds = found.reshape(2, -1, len(nodes), *points.shape[1:])
    variables = np.abs(points[[*equations.states, *equations.parameters, *inputs]])
    units = np.concatenate([np.ones_like(points[:1]), variables])[:, None]
    known = np.isfinite(values) & np.isfinite(bounds)  # Elsewhere wide arithmetic, or a failure, decides.
    with np.errstate(all="ignore"):
        certain = np.where(known, np.abs(values) - bounds, 0.0).clip(min=0)
        sizes, terms = certain.max(axis=-1, keepdims=True), (certain * units).max(axis=(0, -1), keepdims=True)
        spoilt = known & (bounds > ACCURACY * sizes) & (bounds * units > _ORDINARY * terms)
    return np.asarray((spoilt & ((terms > 0) | (values != 0)))[: len(values) - len(inputs)].any(axis=(0, 1)))


def explain_imprecision(model: Model, law: str, point: Floats) -> str:
    return why_imprecise(model.equations.graph, getattr(model.equations, law), point)
