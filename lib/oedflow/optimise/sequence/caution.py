"""Making a dynamic problem more cautious where its best input hangs on exact values.

A fragile input is met by averaging over the doubt in the guesses. That alone does not stop a run whose neighbours
diverge from it, in chaos or on an unstable state, because its sensitivities grow exponentially for any values. No fit
collects that information, since the linearisation behind it holds only for errors in the last digits. Such a run shows
in its *spread*: the states' linearised standard deviation under the parameters' doubt, in units of their swing.
"""

from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.result import Information
from oedflow.goals import fragility
from oedflow.optimise.sequence.problem import PRECISE, SequenceProblem

ALLOWED = 0.1
DIVERGENT = 3.0
"""Both are spreads, or multiples of the gentlest trial input's where that is over 1, as in a long undamped swing."""


def more_cautious(problem: SequenceProblem, inputs: Floats) -> SequenceProblem | None:
    """None if this input is sound, or if no remedy is left."""
    belief = problem.belief
    is_fragile = fragility.is_fragile(kept(problem, inputs, belief.doubts if belief.doubts.any() else belief.guesses))
    restrained = _restrained(problem, inputs, ALLOWED if is_fragile else DIVERGENT)
    if is_fragile and not belief.doubts.any():
        return replace(restrained or problem, belief=replace(belief, doubts=_doubts_within_reach(problem)))
    return restrained


def kept(problem: SequenceProblem, inputs: Floats, offsets: Floats, truth: Information | None = None) -> Floats:
    """For each parameter, the least share of the information that is left when it is off by so much."""
    if not offsets.any():
        return np.ones_like(offsets)
    thetas, bounds = fragility.nearby(problem.model, offsets), problem.space.bounds
    is_free = np.isin(np.arange(inputs.shape[1]), bounds.free) & (bounds.level_counts == 0)
    rounded = np.where(is_free, fragility.rounded(inputs, *bounds.usual.T), inputs)
    extra = problem.nonlinear_information(inputs, truth) if truth else problem.typical_nonlinear_information
    objectives = (problem.objective(part, precise=True).with_information(extra) for part in (thetas[:1], thetas[1:]))
    values = [
        each.values(each.information(u[..., None]))[:, 0] for each, u in zip(objectives, (inputs, rounded), strict=True)
    ]
    return fragility.shares_kept(np.concatenate(values), offsets)


def _doubts_within_reach(problem: SequenceProblem) -> Floats:
    """Each guess's doubt, halved while two such sds change the information of nearly any input beyond recognition.

    That happens at a pole close to 1, and for a time or a place that is far from its origin.
    """
    doubts, trials = problem.belief.guesses, problem.trial_inputs
    for _ in range(fragility.NARROWINGS):
        objective = problem.objective(fragility.nearby(problem.model, 2 * doubts)).with_information(
            problem.typical_nonlinear_information
        )
        values = objective.values(objective.information(trials))
        values = values[:, np.isfinite(values[0])]
        changes = np.abs(values[1:] - values[0]).reshape(2, len(doubts), -1).max(axis=0)
        is_beyond = (changes > -np.log(fragility.HOPELESS)).sum(axis=1) > 0.75 * changes.shape[1]
        if not is_beyond.any():
            break
        doubts = np.where(is_beyond, doubts / 2, doubts)
    return doubts


def _restrained(problem: SequenceProblem, inputs: Floats, above: float) -> SequenceProblem | None:
    """The problem that discounts samples whose spread is beyond ALLOWED, if this input's spread is `above` so much."""
    model = problem.model
    if model.spec.has_linear_states or not model.is_deterministic or problem.tolerated_sds is not None:
        return None
    sds, swings = _sds_and_swings(problem, inputs)
    if (sds <= above * swings).all():
        return None
    trials = np.array([_sds_and_swings(problem, trial) for trial in np.moveaxis(problem.trial_inputs, 2, 0)])
    swings = np.maximum(swings, np.median(trials[:, 1], axis=0))
    usual = swings * max(1.0, (trials[:, 0] / trials[:, 1]).max(axis=1).min())
    return None if (sds <= above * usual).all() else replace(problem, tolerated_sds=ALLOWED * usual)


def _sds_and_swings(problem: SequenceProblem, inputs: Floats) -> tuple[Floats, Floats]:
    """Each state's largest sd, which is infinite if its derivatives overflow, and how far it moves."""
    model, n = problem.model, len(problem.model.states)
    run = LinearisedFilter(model, model.nominal[None], problem.space.template, informs=False, tolerance=PRECISE)
    history = run.traces(inputs)[0].history[..., 0]
    states, tangents = history[:, :n], history[:, n:].reshape(len(history), -1, n)
    with np.errstate(all="ignore"):
        sds = np.linalg.norm(problem.belief.spread_root.T @ tangents, axis=1).max(axis=0)
    finite = states[np.isfinite(states).all(axis=1)]
    swings = np.maximum(np.ptp(finite, axis=0), 0.1 * np.abs(finite).max(axis=0))
    return np.where(np.isfinite(sds), sds, np.inf), np.where(swings > 0, swings, np.inf)
