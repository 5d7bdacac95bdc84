"""95% intervals for a fit's parameters and derived quantities.

Each follows the shape of the likelihood. Its width comes from the standard error, with all that has widened that,
and from the t quantile for the degrees of freedom of whatever noise was estimated.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from oedflow.arrays import Floats
from oedflow.estimators.layout import Layout
from oedflow.inference.profiles import Profile
from oedflow.inference.terrain import Targets

LEVEL = 0.95
LEAST_UNDER_A_PATTERN = 8.0
"""Degrees of freedom. The standard error is an average over its posterior, and has most of that doubt in it already."""
MOST_TOGETHER = 12
"""Of the quantities that belong to single experiments. More are each profiled in their own experiment."""


class VariancePart(NamedTuple):
    covariances: Floats
    """Shape (groups, p, p)."""
    freedom: float
    """Of its estimate, or infinite if it is known."""


@np.errstate(all="ignore")
def intervals(
    layout: Layout,
    vector: Floats,
    errors: Floats,
    profiles: Sequence[Profile],
    within: Sequence[VariancePart],
    between: VariancePart,
    drifting: VariancePart,
) -> Floats:
    """For `layout.reported`, whose `errors` these are. Each uses the first of the `profiles` in which it can move."""
    _, quantities, groups, is_own = layout.reported
    targets = Targets(quantities, groups)
    values, gradients = targets.at(layout, vector[None])

    def variance(part: VariancePart) -> Floats:
        return np.einsum("ti,tij,tj->t", gradients, part.covariances[groups], gradients)

    # Satterthwaite's degrees of freedom.
    parts, apart = np.array([variance(part) for part in within]), np.nan_to_num(variance(between) / errors**2)
    shares = np.nan_to_num(parts / parts.sum(axis=0)) * (1 - apart)
    doubt = np.array([1 / part.freedom for part in within]) @ shares**2 + apart**2 / between.freedom
    # A weak drift is a small part of the residuals, but it may be most of an estimate's variance.
    added = np.nan_to_num(variance(drifting) / errors**2).clip(0, 1)
    doubt = np.maximum(doubt, np.minimum(added**2 / drifting.freedom, 1 / LEAST_UNDER_A_PATTERN))
    reaches = stdtrit(1 / doubt.clip(min=1e-9), (1 + LEVEL) / 2) * errors
    offsets, is_left = reaches[:, None] * [-1, 1], np.isfinite(reaches) & (reaches > 0)
    is_many = is_own & (is_own.sum() > MOST_TOGETHER)
    for profile in profiles:
        moves = is_left & (gradients * profile.is_free).any(axis=1)
        for chosen, is_apart in ((moves & ~is_many, False), (moves & is_many, True)):
            if chosen.any():
                offsets[chosen] = profile.offsets(targets.take(chosen), reaches[chosen], is_apart)
        is_left &= ~moves
    ends = values[:, None] + offsets
    bounds = np.vstack([layout.model.bounds, np.tile([-np.inf, np.inf], (len(layout.model.spec.derived), 1))])
    return np.where((ends - bounds[quantities]) * [-1, 1] > 0, [-np.inf, np.inf], ends)
