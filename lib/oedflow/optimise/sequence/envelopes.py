"""Simulating an input as it would really run: with noise, and with the parameters as uncertain as stated.

The *signals* of a model are its states and then its outputs.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import EXTREME
from oedflow.estimators.planning import plan
from oedflow.experiment.events import UNDIVIDED, Substeps
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import Scheduler
from oedflow.experiment.simulate import Runs, simulate
from oedflow.formulas.channels import DURATION, KICK
from oedflow.model.model import FILTER_TOLERANCE, Model
from oedflow.problem import Problem
from oedflow.results import Band

NUMBERS_AT_ONCE = 2_000_000
BAND = (0.025, 0.975)
BAND_RUNS = 400
PEAK_TOLERANCE = FILTER_TOLERANCE / 20
MOST_SUBSTEPS = 64
"""With too few, the trapezoidal rule overstates a fast state's noise, so the limits err on the safe side."""
_SUBSTEPS_PER_DECAY = 16
_OVERSHOOT = 0.5826
"""Noise σ watched every h peaks this many σ√h lower than in continuous time (Broadie, Glasserman and Kou, 1997)."""


def signal_names(model: Model) -> list[str]:
    return [*model.states, *model.outputs]


def largest_swings(model: Model) -> Floats:
    """For each signal. The logarithm of one that rises from 0 swings without limit, which is no scale for it."""
    return np.where(np.r_[np.zeros(len(model.states), bool), model.laws.is_log_normal], 1.0, np.inf)


def signals(runs: Runs) -> Floats:
    """Shape (runs, samples, signals)."""
    return np.concatenate([runs.states, runs.outputs], axis=2)


def envelopes(
    model: Model,
    experiment: Experiment,
    watched: tuple[int, ...],
    thetas: Floats,
    rng: np.random.Generator | None = None,
    inputs: Floats | None = None,
) -> Iterator[Floats]:
    """The lowest and highest value of each watched signal, from each sample until the next, and at the very end.

    Each batch of runs has shape (2, runs, samples + 1, watched). A run that fails is NaN throughout. An output counts
    as measured at the samples, and as its mean between them. `inputs` are as for `simulate`.
    """
    extended = experiment.with_inputs(np.vstack([experiment.inputs, experiment.inputs[-1] * model.spec.is_held]))
    is_continuous = model.is_continuous
    substeps, overshoot = UNDIVIDED, np.zeros((len(experiment), len(watched)))
    if is_continuous and rng is not None and model.has_process_noise:
        substeps, overshoot = _noise_between_samples(model, experiment, watched)
    options: dict[str, Any] = {"watched": watched, "tolerance": PEAK_TOLERANCE} if is_continuous else {}
    options |= {"scheduler": Scheduler(model, extended, substeps, inputs is not None), "may_fail": True}
    at_once = max(64, NUMBERS_AT_ONCE // (len(experiment) * len(signal_names(model))) // 64 * 64)
    for first in range(0, len(thetas), at_once):
        if inputs is not None:
            own = inputs[..., first : first + at_once]
            options["inputs"] = np.concatenate([own, own[-1:] * np.reshape(model.spec.is_held, (-1, 1))])
        runs = simulate(model, thetas[first : first + at_once], extended, rng, **options)
        runs.outputs[:, -1] = runs.outputs[:, -2]
        everything = signals(runs)
        envelope = np.array([everything[..., watched]] * 2)
        if is_continuous:
            lowest, highest = runs.extremes[:, EXTREME, :, :-1]
            np.minimum(envelope[0, :, :-1], lowest - overshoot, out=envelope[0, :, :-1])
            np.maximum(envelope[1, :, :-1], highest + overshoot, out=envelope[1, :, :-1])
        envelope[:, ~np.isfinite(everything).all(axis=(1, 2))] = np.nan
        yield envelope


def _noise_between_samples(model: Model, experiment: Experiment, watched: tuple[int, ...]) -> tuple[Substeps, Floats]:
    """Substeps that resolve the noisy states' decay, and how far each signal's noise peaks beyond what they show."""
    theta, interval, scheduler = model.nominal, experiment.usual_interval, Scheduler(model, experiment, UNDIVIDED)
    states = simulate(model, theta, experiment, scheduler=scheduler, may_fail=True).states[0]
    drive, names = scheduler.at(theta).row_drive.copy(), model.channels.names
    drive[:, np.isin(names, [DURATION, KICK])], drive[:, np.isin(names, model.channels.of_shifts)] = 1.0, 0.0
    rates, seen = model.dynamics(theta, drive, states), model.observe(theta, drive, states)
    with np.errstate(invalid="ignore"):
        decays = np.abs(np.diagonal(rates.mean_by_state, axis1=1, axis2=2)) * (rates.sd != 0)
        noises = np.hstack([np.abs(rates.sd), np.linalg.norm(seen.mean_by_state * rates.sd[:, None], axis=2)])
    substeps = int(
        np.clip(
            math.ceil(_SUBSTEPS_PER_DECAY * interval * decays[np.isfinite(decays)].max(initial=0)), 2, MOST_SUBSTEPS
        )
    )
    noises = np.where(np.isfinite(noises), noises, 0.0)[:, watched]  # A slope is infinite only at isolated points.
    return Substeps(interval / substeps, kicks=True), _OVERSHOOT * math.sqrt(interval / substeps) * noises


def response(problem: Problem, experiment: Experiment) -> list[Band]:
    """For each output and each limited state: the noise-free run, and the band that holds 95% of finished runs."""
    model, limits, rng = problem.model, problem.limits, problem.rng("response")
    nominal, scheduler = signals(simulate(model, model.nominal, experiment))[0], plan(model, experiment).scheduler
    count = int(np.clip(2 * NUMBERS_AT_ONCE // nominal.size, 64, BAND_RUNS))
    thetas = problem.belief.individuals(problem.belief.draws(count, rng), rng)
    runs = signals(simulate(model, thetas, experiment, rng, scheduler=scheduler, may_fail=True))
    finished = runs[np.isfinite(runs).all(axis=(1, 2))]
    low, high = np.quantile(finished, BAND, axis=0) if len(finished) else np.full((2, *nominal.shape), np.nan)
    for part in (nominal, low, high):
        part[:, len(model.states) :] = model.laws.from_working_scale(part[:, len(model.states) :])
    return [
        Band(
            name,
            "state" if k < len(model.states) else "output",
            limits.get(name, ()),
            nominal[:, k],
            low[:, k],
            high[:, k],
        )
        for k, name in enumerate(signal_names(model))
        if k >= len(model.states) or name in limits
    ]
