"""The moments between two samples at which the search watches the limits.

Watching costs a stage of the filter for each moment, so it uses only as many as the trial inputs show to be needed:
none for a slow plant, and a dozen for one that rings within a sample. The check of a design follows the whole path.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.simulate import simulate
from oedflow.model.model import FILTER_TOLERANCE, Model
from oedflow.optimise.sequence.envelopes import PEAK_TOLERANCE

UNSEEN = 0.02
"""The share of a signal's swing by which a peak may exceed all that is watched. The limits' margins cover that."""
MOST_PROBES = 24
_MOST_SAMPLES, _FEWEST_INTERVALS = 200, 30


def find_probes(model: Model, trials: Floats, limits: Floats) -> Floats:
    """Shares of the interval, for a batch of inputs and the signals' limits (signals, 2)."""
    interval, watched = model.spec.sample_time, tuple(np.flatnonzero(np.isfinite(limits).any(axis=1)).tolist())
    if interval is None or not watched:
        return np.empty(0)
    inputs, theta = np.moveaxis(trials[:_MOST_SAMPLES], 2, 0), model.nominal
    stages = np.array([[interval, 0.0]])
    runs = [
        simulate(model, theta, u, stages=stages, tolerance=PEAK_TOLERANCE, watched=watched, may_fail=True)
        for u in inputs
    ]
    states = np.concatenate([run.states for run in runs])
    peaks, times = np.concatenate([run.extremes for run in runs], axis=2).swapaxes(0, 1)
    swings, outward = (peaks[1].max(axis=1) - peaks[0].min(axis=1))[:, None], np.reshape([-1, 1], (2, 1, 1, 1))
    low, high = limits[list(watched)].T

    def signals(where: Floats) -> Floats:
        return np.concatenate([where, model.observe(theta, inputs, where).mean], axis=2)[..., watched]

    def shortfalls(where: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return outward * (peaks - signals(where)) / swings

    def after(share: float) -> Floats:
        return model.transition(theta, inputs, states, share * interval, FILTER_TOLERANCE).mean

    # The states are watched at both ends in any case, and so are the outputs unless the next input moves them.
    ends = after(1.0)
    probes: list[float] = []
    unseen = np.minimum(shortfalls(states), np.where(_is_direct(model)[list(watched)], np.inf, shortfalls(ends)))
    matters = np.isfinite([low, high])[:, None, None] & np.isfinite(unseen)
    # Beyond its limits a nonlinear plant may have peaks of another kind, as a reactor has once it ignites.
    sampled = np.array([signals(states), signals(ends)])
    is_within = ((low <= sampled) & (sampled <= high)).all(axis=(0, 3))
    if model.is_integrated and is_within.sum() >= _FEWEST_INTERVALS:
        matters &= is_within[..., None]
    unseen = np.where(matters, unseen, 0.0)
    while unseen.max() > UNSEEN and len(probes) < MOST_PROBES:
        probes.append(min(times.flat[unseen.argmax()] / interval, 1.0))
        unseen.flat[unseen.argmax()] = 0.0
        unseen = np.fmin(unseen, shortfalls(after(probes[-1])))  # A probe that fails sees nothing.
    return np.unique(np.round(probes, 12))


def _is_direct(model: Model) -> np.ndarray:
    """For each signal, whether an input acts on it at once."""
    equations = model.equations
    used = [equations.graph.variables[node] for node in equations.output[: len(model.outputs)]]
    return np.array([False] * len(model.states) + [not own.isdisjoint(equations.inputs) for own in used])
