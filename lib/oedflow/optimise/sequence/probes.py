"""The moments between two samples at which the search watches the limits.

Watching costs a stage of the filter for each moment, so it uses only as many as the trial inputs show to be needed:
none for a slow plant, and a dozen for one that rings within a sample. The check of a design follows the whole path.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.extended.linearised_kernel import Steps
from oedflow.experiment.events import Substeps
from oedflow.experiment.simulate import simulate
from oedflow.experiment.space import InputSpace
from oedflow.model.model import FILTER_TOLERANCE, Model
from oedflow.optimise.sequence.envelopes import PEAK_TOLERANCE, largest_swings, signals

UNSEEN = 0.02
"""The share of a signal's swing by which a peak may exceed all that is watched. The limits' margins cover that."""
MOST_PROBES = 24
_MOST_SAMPLES, _FEWEST_INTERVALS = 200, 30
_NEARLY = 1e-6


def find_probes(model: Model, space: InputSpace, trials: Floats, limits: Floats) -> Floats:
    """Shares of an interval, for a batch of inputs and the signals' limits (signals, 2)."""
    watched = tuple(np.flatnonzero(np.isfinite(limits).any(axis=1)).tolist())
    if not (model.is_continuous and watched):
        return np.empty(0)
    trials, theta, n = trials[:_MOST_SAMPLES], model.nominal, len(model.states)
    experiments = [space.experiment(inputs) for inputs in np.moveaxis(trials, 2, 0)]
    runs = [
        simulate(model, theta, each, tolerance=PEAK_TOLERANCE, watched=watched, may_fail=True) for each in experiments
    ]
    peaks, times = np.concatenate([run.extremes for run in runs], axis=2).swapaxes(0, 1)
    swings, outward = (peaks[1].max(axis=1) - peaks[0].min(axis=1))[:, None], np.reshape([-1, 1], (2, 1, 1, 1))
    swings = swings.clip(max=largest_swings(model)[list(watched)])
    (low, high), clock = limits[list(watched)].T, experiments[0]
    lengths = np.diff(clock.times, append=clock.times[-1] + clock.period)
    shares = ((times - clock.times[:, None]) / np.where(lengths > 0, lengths, np.inf)[:, None]).clip(0, 1)

    def shortfalls(seen: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            return outward * (peaks - seen) / swings

    def after(share: float) -> Floats:
        share = min(max(share, _NEARLY), 1 - _NEARLY)
        run = LinearisedFilter(
            model, theta[None], clock, False, tolerance=FILTER_TOLERANCE, substeps=Substeps(shares=(share,))
        )
        schedule, varying = run.schedule, run.schedule.drives(trials)
        steps = np.searchsorted(schedule.times[:-2], clock.times + (share - _NEARLY / 2) * lengths)
        history = run.advance(Steps(varying, schedule.fixed, run.routes[0].marks), run.thetas, record=True).history
        fixed = np.repeat(schedule.fixed[..., None], trials.shape[2], axis=2)
        states, drive = (np.moveaxis(part[steps], 2, 0) for part in (history[:, :n], np.hstack([varying, fixed])))
        return np.concatenate([states, model.observe(theta, drive, states).mean], axis=2)[..., watched]

    starts = np.concatenate([signals(run) for run in runs])[..., watched]
    # The states are watched at both ends in any case, and so are the outputs unless the next input moves them.
    ends = after(1.0)
    probes: list[float] = []
    unseen = np.minimum(shortfalls(starts), np.where(_is_direct(model)[list(watched)], np.inf, shortfalls(ends)))
    matters = np.isfinite([low, high])[:, None, None] & np.isfinite(unseen)
    # Beyond its limits a nonlinear plant may have peaks of another kind, as a reactor has once it ignites.
    sampled = np.array([starts, ends])
    is_within = ((low <= sampled) & (sampled <= high)).all(axis=(0, 3))
    if model.is_integrated and is_within.sum() >= _FEWEST_INTERVALS:
        matters &= is_within[..., None]
    unseen = np.where(matters, unseen, 0.0)
    while unseen.max() > UNSEEN and len(probes) < MOST_PROBES:
        probes.append(shares.flat[unseen.argmax()])
        unseen.flat[unseen.argmax()] = 0.0
        unseen = np.fmin(unseen, shortfalls(after(probes[-1])))  # A probe that fails sees nothing.
    return np.unique(np.round(probes, 12))


def _is_direct(model: Model) -> np.ndarray:
    """For each signal, whether an input acts on it at once."""
    equations = model.equations
    used = [equations.graph.variables[node] for node in equations.output[: len(model.outputs)]]
    return np.array(
        [False] * len(model.states) + [not own.isdisjoint(equations.inputs[: len(model.inputs)]) for own in used]
    )
