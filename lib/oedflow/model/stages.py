"""One sample interval as a list of stages, each a noise-free move followed by a Gaussian kick.

A discrete-time model has one stage. A stochastic differential equation has several: its noise is spread over
the interval by the trapezoidal rule. Simulation and every filter step through the same list.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model

DURATION, NOISE_SCALE = 0, 1


def stages_of(model: Model, substeps: int = 1) -> Floats:
    """One row per stage: its DURATION, and the NOISE_SCALE that multiplies the states' `noise`."""
    interval = model.spec.sample_time
    if interval is None or not model.has_process_noise:
        return np.array([[interval or 1.0, 1.0]])
    durations = np.r_[0.0, np.full(substeps, interval / substeps)]
    shares = np.r_[0.5, np.ones(substeps - 1), 0.5]
    return np.column_stack([durations, np.sqrt(shares * interval / substeps)])
