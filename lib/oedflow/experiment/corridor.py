"""The values that an input may have at each of its steps, if it is to leave `first` and arrive at `last` in time."""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.experiment.constraints import InputSpec

INSIDE = 1 - 1e-12
"""Keeps a step or a power inside its bound whatever the rounding."""


def corridor(name: str, spec: InputSpec, steps: int, shows_first: bool) -> Floats:
    """The least and the largest value, with shape (2, steps).

    A design `shows_first` in its first step if the model reads the input before the start, since a table holds nothing
    earlier. Without a `max_step` it does so too.
    """
    levels = None if spec.levels is None else np.sort(spec.levels)
    whole = (spec.range or (-math.inf, math.inf)) if levels is None else (levels[0], levels[-1])
    ends, reach = np.repeat(np.reshape(whole, (2, 1)), steps, axis=1), spec.max_step or math.inf

    def widened(low: float, high: float, by: float) -> tuple[float, float]:
        if levels is None:
            return max(low - by, whole[0]), min(high + by, whole[1])
        within = levels[(low - by / INSIDE <= levels) & (levels <= high + by / INSIDE)]
        return within.min(initial=math.inf), within.max(initial=-math.inf)

    first_reach = 0.0 if shows_first or spec.max_step is None else reach
    for key, value, by, order in (("first", spec.first, first_reach, 1), ("last", spec.last, 0.0, -1)):
        if value is None:
            continue
        low, high = widened(value, value, by)
        if low > high:
            fault = "is more than max_step from every allowed value" if by else "is not an allowed value"
            raise UserError(f"inputs.{name}.{key}: {value:g} {fault}. Change it, or the input's range or levels.")
        for step in range(steps)[::order]:
            if (low, high) == whole:
                break
            ends[:, step] = max(ends[0, step], low), min(ends[1, step], high)
            low, high = widened(low, high, reach)
    if (ends[0] > ends[1] + (1 - INSIDE) * steps * np.abs(ends).max(axis=0)).any():
        raise UserError(
            f"inputs.{name}.last: {spec.last:g} cannot be reached from {spec.first:g} with the {steps} values chosen. "
            "Raise max_step, or let it change more often."
        )
    return np.array([ends.min(axis=0), ends[1]])
