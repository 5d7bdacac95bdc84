"""One sample interval as a list of stages, each a noise-free move followed by a Gaussian kick.

A discrete-time model has one stage. A stochastic differential equation has several: its noise is spread over
the interval by the trapezoidal rule. Simulation and every filter step through the same list.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model

DURATION, NOISE_SCALE = 0, 1
MAX_SUBSTEPS = 64
VARIANCE_TOLERANCE = 0.01


def stages_of(model: Model, substeps: int = 1) -> Floats:
    """One row per stage: its DURATION, and the NOISE_SCALE that multiplies the states' `noise`."""
    interval = model.spec.sample_time
    if interval is None or not model.has_process_noise:
        return np.array([[interval or 1.0, 1.0]])
    durations = np.r_[0.0, np.full(substeps, interval / substeps)]
    shares = np.r_[0.5, np.ones(substeps - 1), 0.5]
    return np.column_stack([durations, np.sqrt(shares * interval / substeps)])


def substeps_needed(model: Model, theta: Floats, inputs: Floats, states: Floats) -> int:
    """The fewest substeps that give each state its noise variance to 1%, from the given inputs and states.

    An answer above MAX_SUBSTEPS means that this many are not enough.
    """
    substeps = 1
    coarse = _added_variance(model, theta, inputs, states, substeps)
    while substeps <= MAX_SUBSTEPS:
        fine = _added_variance(model, theta, inputs, states, 2 * substeps)
        if not np.any(np.abs(coarse - fine).sum(axis=0) > VARIANCE_TOLERANCE * fine.sum(axis=0)):
            break
        substeps, coarse = 2 * substeps, fine
    return substeps


def _added_variance(model: Model, theta: Floats, inputs: Floats, states: Floats, substeps: int) -> Floats:
    identity = np.eye(len(model.states))
    covariance = np.zeros((len(states), *identity.shape))
    for duration, scale in stages_of(model, substeps):
        law = model.transition(theta, inputs, states, duration)
        covariance = (
            law.mean_by_state @ covariance @ law.mean_by_state.mT
            + (scale * law.sd[..., None]) ** 2 * identity
        )
        states = law.mean
    return np.diagonal(covariance, axis1=1, axis2=2)
