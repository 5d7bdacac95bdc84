"""One sample interval as a list of stages, each a noise-free move followed by a Gaussian kick.

A discrete-time model has one stage, and so has a linear one, whose kick has the exact covariance. Any other stochastic
differential equation has several, over which its noise is spread by the trapezoidal rule. Simulation and every filter
step through the same list.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model

DURATION, NOISE_SCALE = 0, 1


def stages_of(model: Model, substeps: int = 1) -> Floats:
    """One row per stage: its DURATION, and the NOISE_SCALE that multiplies the states' `noise`."""
    if model.is_integrated and model.has_process_noise:
        return stages_of_lengths(model, np.full(substeps, 1 / substeps))
    return np.array([[model.spec.sample_time or 1.0, 1.0]])


def stages_of_lengths(model: Model, shares: Floats) -> Floats:
    """For functions that are `stepwise`. The `shares` of the interval sum to 1."""
    durations = shares * (model.spec.sample_time or 1.0)
    if not model.has_process_noise:
        return np.column_stack([durations, np.ones_like(durations)])
    return np.column_stack([np.r_[0.0, durations], np.sqrt(np.convolve(durations, [0.5, 0.5]))])
