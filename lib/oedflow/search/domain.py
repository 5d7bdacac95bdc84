"""Limits that a model implies without stating them, such as that a state under a root stays positive.

The linearised search sees only the noise-free run, so it may go where noise pushes the model out of its domain.
"""

import math

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model
from oedflow.model.simulate import simulate

RUNS = 512
SIGMAS = 5.5
"""A failure spoils an estimate, so it must be far rarer than a broken limit."""
_EDGE = 0.05


def implied_limits(model: Model, inputs: Floats, rng: np.random.Generator) -> Floats:
    """For each state, the low and high edge at which noisy runs of this input fail; infinite where none shows."""
    runs = simulate(model, model.nominal, inputs, rng, RUNS, may_fail=True)
    limits = np.full((len(model.states), 2), [-math.inf, math.inf])
    valid = np.logical_and.accumulate(~runs.faults.any(axis=2), axis=1)
    failed = np.flatnonzero(~valid[:, -1] & valid[:, 0])
    if not len(failed):
        return limits
    last = valid[failed].sum(axis=1)
    is_finite = np.isfinite(runs.states[failed, last]).all(axis=1)
    fatal = np.median(runs.states[failed, last - 1 + is_finite], axis=0)
    low, high = np.quantile(runs.states[valid], [_EDGE, 1 - _EDGE], axis=0)
    limits[fatal < low, 0], limits[fatal > high, 1] = fatal[fatal < low], fatal[fatal > high]
    return limits
