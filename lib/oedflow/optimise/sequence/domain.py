"""Limits that a model implies without stating them, such as that a state under a root stays positive.

The linearised search sees only the noise-free run, so it may go where noise pushes the model out of its domain. And
it sees only the run's own samples, so it may end on the way to a blow-up, which is very informative.
"""

import math
from bisect import bisect_left

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.planning import rough_setup
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import NOISY_TOLERANCE, simulate
from oedflow.model.model import Model

AFTERMATH = 20
"""Enough samples for a blow-up to overflow, and too few for mere instability to."""
RUNS = 512
SIGMAS = 5.5
"""A failure spoils an estimate, so it must be far rarer than a broken limit."""
DOUBT = 0.002
"""The relative sd that the margin to such a limit allows for, if every parameter is stated to be exact."""
_EDGE = 0.05
_SUBSTEPS = 32


def followed_by(experiment: Experiment, others: Floats) -> Experiment:
    return experiment.with_inputs(np.vstack([experiment.inputs, np.resize(others, (AFTERMATH, others.shape[1]))]))


def survives(model: Model, experiment: Experiment, aftermath: Floats) -> bool:
    """Whether the noise-free run is valid, and stays so for a while if `aftermath` follows it."""
    run = simulate(model, model.nominal, followed_by(experiment, aftermath), tolerance=NOISY_TOLERANCE, may_fail=True)
    return not run.faults.any()


def limits_of_no_return(model: Model, experiment: Experiment, rescues: Floats) -> Floats:
    """For each state, the low and high edge past which none of the `rescues` (a batch) stops this run from failing."""

    def is_lost(samples: int) -> bool:
        begun = experiment.with_inputs(experiment.inputs[:samples])
        return not any(survives(model, begun, rescue) for rescue in np.moveaxis(rescues, 2, 0))

    limits = np.full((len(model.states), 2), [-math.inf, math.inf])
    if not is_lost(len(experiment)):
        return limits
    first_lost = max(1, bisect_left(range(len(experiment)), True, lo=1, key=is_lost))
    states = simulate(model, model.nominal, followed_by(experiment, experiment.inputs), may_fail=True).states[0]
    low, high, fatal = states[:first_lost].min(axis=0), states[:first_lost].max(axis=0), states[first_lost]
    limits[fatal < low, 0], limits[fatal > high, 1] = low[fatal < low], high[fatal > high]
    return limits


def limits_under_noise(model: Model, experiment: Experiment, rng: np.random.Generator) -> Floats:
    """For each state, the low and high edge at which noisy runs of this input fail; infinite where none shows."""
    scheduler = rough_setup(model, experiment, _SUBSTEPS).scheduler
    runs = simulate(model, model.nominal, experiment, rng, RUNS, scheduler=scheduler, may_fail=True)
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
