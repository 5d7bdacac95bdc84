"""Estimator (6) of Valenzuela et al.: the sample covariance of the smoothed score increments.

It is not consistent for the Fisher information, because those increments are correlated over time.
"""

from functools import lru_cache
from threading import get_ident

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import helper, kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, call, fill_rows, new_frame, new_result
from oedflow.estimators.densities import score
from oedflow.estimators.particle.resampling import total
from oedflow.estimators.settings import FfbsiEstimator
from oedflow.experiment.events import UNDIVIDED
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import Scheduler
from oedflow.experiment.simulate import simulate
from oedflow.model.model import Model
from oedflow.papers.valenzuela.algorithm1 import ParticleSystem, bootstrap_filter, new_system
from oedflow.papers.valenzuela.algorithm2 import backward_trajectories

MEASUREMENT, TRANSITION = 0, 1


def estimator6(
    model: Model,
    experiment: Experiment,
    settings: FfbsiEstimator,
    rng: np.random.Generator,
    outputs: Floats | None = None,
) -> Floats:
    """(6), per sample, averaged over `settings.repeats` runs. Each has fresh data, unless there are `outputs`."""
    theta, scheduler, estimates = model.nominal, _clock(model, len(experiment)).with_inputs(experiment.inputs), []
    for _ in range(settings.repeats):
        data = simulate(model, theta, experiment, rng, scheduler=scheduler).outputs[0] if outputs is None else outputs
        increments = score_increments(model, scheduler.at(theta).drive, data, settings, rng)
        centred = increments - increments.mean(axis=0)
        estimates.append(centred.T @ centred / len(experiment))
    return np.mean(estimates, axis=0)


def score_increments(
    model: Model, drive: Floats, outputs: Floats, settings: FfbsiEstimator, rng: np.random.Generator
) -> Floats:
    """The terms of Fisher's identity (7), with shape (samples, parameters). They sum to the score."""
    theta = model.nominal
    storage = _storage(len(drive), len(model.states), settings.particles, get_ident())
    system = bootstrap_filter(model, theta, drive, outputs, storage, rng)
    trajectories = backward_trajectories(
        model, theta, drive, system, settings.trajectories, rng, settings.rejection_limit or 1
    )
    terms = np.zeros((2, len(drive), len(theta)))
    _sum_scores(model.functions(), theta, drive, outputs, trajectories, terms)
    measurement, arrival = terms / settings.trajectories
    if settings.pairing == "shifted":  # y_t goes with the transition out of x_t, not the one into it.
        arrival = np.vstack([arrival[1:], np.zeros_like(theta)]) + np.eye(len(drive), 1) * arrival[0]
    return np.asarray(measurement + arrival)


@lru_cache(maxsize=1)
def _clock(model: Model, samples: int) -> Scheduler:
    """The paper's experiments measure at every sample, so a search needs only one."""
    template = Experiment.regular(model.spec, np.zeros((samples, len(model.inputs))))
    scheduler = Scheduler(model, template, UNDIVIDED, any_inputs=True)
    scheduler.at(model.nominal)
    return scheduler


@lru_cache(maxsize=1)
def _storage(samples: int, states: int, particles: int, thread: int) -> ParticleSystem:
    """Kept from one run to the next, because fresh memory costs a fifth of a run."""
    return new_system(samples, states, particles)


@kernel
def _sum_scores(
    model: Functions, theta: Floats, drive: Floats, outputs: Floats, trajectories: Floats, terms: Floats
) -> None:
    """Line 27 of Algorithm 2: terms[TRANSITION, t] belongs to the arrival in x_t."""
    samples, count, n = trajectories.shape
    frame, values = new_frame(model, theta), np.empty((max(n, model.outputs), LANES))
    start, move, seen = new_result(model, n), new_result(model, n), new_result(model, model.outputs)
    fill_rows(frame, n, drive[0])
    call(model.initial, frame, start, LANES)
    for first in range(0, count, LANES):
        lanes = min(LANES, count - first)
        for t in range(samples):
            for i in range(n):
                for lane in range(lanes):
                    frame[i, lane] = trajectories[t, first + lane, i]
            _add_scores(move if t else start, frame, start, t == 1, lanes, terms[TRANSITION, t])
            fill_rows(frame, n, drive[t])
            fill_rows(values, 0, outputs[t])
            call(model.output_derivatives, frame, seen, lanes)
            _add_scores(seen, values, start, t == 0, lanes, terms[MEASUREMENT, t])
            call(model.transition_derivatives, frame, move, lanes)


@helper
def _add_scores(law: Floats, values: Floats, start: Floats, from_start: bool, lanes: int, sums: Floats) -> None:
    """Add ∇ log density of `values`. A law `from_start` also depends on θ through a fixed initial state."""
    n, scores = start.shape[2], np.empty(lanes)
    for q in range(law.shape[2]):
        if law[VALUE, SD, q, 0] == 0:
            continue
        for column in range(1 if from_start else 1 + n, len(law)):
            for lane in range(lanes):
                sd = law[VALUE, SD, q, lane]
                residual = (values[q, lane] - law[VALUE, MEAN, q, lane]) / sd
                scores[lane] = score(residual, sd, law[column, MEAN, q, lane], law[column, SD, q, lane])
            if column > n:
                sums[column - 1 - n] += total(scores)
            elif start[VALUE, SD, column - 1, 0] == 0:
                for j in range(len(sums)):
                    sums[j] += total(scores) * start[1 + n + j, MEAN, column - 1, 0]
