"""From a case's limits to what the search keeps, and from simulations of its answer back to that."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.lanes import LANES
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.estimators.extended.linearised_kernel import HIGH, HIGH_SIGMAS, LOW, LOW_SIGMAS, SCALE, WIDEST_SD, Watch
from oedflow.experiment.simulate import NOISY_TOLERANCE, simulate
from oedflow.experiment.space import InputSpace
from oedflow.goals.objective import Objective, Restraint, ScenarioPool
from oedflow.optimise.sequence import limits
from oedflow.optimise.sequence.envelopes import largest_swings, signals
from oedflow.optimise.sequence.probes import find_probes
from oedflow.optimise.sequence.problem import SequenceProblem, standardised
from oedflow.optimise.sequence.scenarios import Draft, refitted, settled

CLEARANCE = 5e-4
"""The share of a signal's scale by which the search stays inside a limit, since a penalty lets it through a little."""
SOFT_PENALTY, FIRM_PENALTY = 300.0, 3000.0
"""The first leaves a search free to move, and the second holds it in."""
ATTEMPTS = 8
NOISE_PEAK, NOISE_PEAK_SD = 1.2, 0.6
"""In sds: the mean and the spread among runs of the noise's highest peak, as for five independent values."""
MOST_DRAWS, SAMPLE_WORK = 16_384, 0.1
"""With the most, the share of runs that break a limit is known to an eighth of itself."""
WIDEST = 3.0
"""In tolerated sds. Without it a run could end in chaos for free, and claim the information of that."""
_SIGMAS = [LOW_SIGMAS, HIGH_SIGMAS]
_SETTLING_SAMPLES = 2000
_REMOTE = 0.025
_HOPELESS = 0.1
"""A share of runs that break a limit. If an attempt does not lower one so large, there are no more."""
_UNUSED = 0.01
"""Room to a limit, as a share of the signal's scale, that is worth another attempt."""


def within_limits(objective: Objective, problem: SequenceProblem) -> Objective:
    """With the stated limits, in the scenarios of a trial input that nearly reaches them."""
    if np.isinf(limits.stated_limits(problem)).all():
        return objective
    model, space, rng, trials = problem.model, problem.space, problem.rng("scenario draws"), problem.trial_inputs
    watch = _watch(problem, limits.stated_limits(problem), NOISE_PEAK)
    nominal, is_noisy = objective.watcher(model.nominal[None], watch), limits.are_noisy(problem)
    work = nominal.work(trials[..., :1]) * MOST_DRAWS / LANES
    count = (
        max(limits.RUNS, int(MOST_DRAWS * min(SAMPLE_WORK / work, 1))) if is_noisy or not problem.belief.is_exact else 1
    )
    draws = np.column_stack([problem.belief.limit_draws(count, rng), NOISE_PEAK_SD * rng.standard_normal(count)])
    of_trials = np.nan_to_num(nominal.run(trials).excess[0].max(axis=(1, 2)), nan=np.inf)
    pool = ScenarioPool(
        draws,
        _remotest(draws[:, : None if is_noisy else -1]),
        int(limits.AIMED_RATE * count),
        *_refuge(space, nominal, rng),
    )
    objective = replace(objective, limits=Restraint(draws[:1], watch, SOFT_PENALTY / space.samples, pool))
    return refitted(objective, trials[..., np.abs(of_trials + 0.3).argmin()], in_full=True)[0]


def _remotest(draws: Floats) -> Integers:
    """They are suspects from the start, since another input may bring out quite other draws."""
    distances = np.sum(standardised(draws) ** 2, axis=1)
    return np.argsort(-distances, kind="stable")[: int(_REMOTE * len(draws))]


def _refuge(space: InputSpace, run: LinearisedFilter, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The safest constant inputs, with their excess in the later half of a short run. The start is the same for all."""
    (low, high), space = space.bounds.usual.T, space.shortened(min(space.samples, _SETTLING_SAMPLES))
    constants = low[:, None] + (high - low)[:, None] * (1.2 * rng.random((len(low), LANES)) - 0.1).clip(0, 1)
    run, batch = replace(run, experiment=space.template), space.nearest(constants + np.zeros((space.samples, 1, 1)))
    excess = run.advance(run.routes[0].steps(batch), run.thetas, record=True).excess
    excess = excess[len(excess) // 2 :].max(axis=0)
    safest = np.nan_to_num(excess.max(axis=(0, 1)), nan=np.inf).argmin()
    return constants[:, safest], excess[..., safest]


def within_edges(
    objective: Objective, problem: SequenceProblem, edges: Floats, sigmas: float, root: Floats
) -> Objective:
    """So many linearised sds inside the states' `edges` (states, 2), for this root of the parameters' covariance.

    It also keeps runs from diverging, if the problem asks for that.
    """
    ends = np.vstack([edges, np.tile([-np.inf, np.inf], (len(problem.model.outputs), 1))])
    widest = np.full(len(ends), np.inf)
    if problem.tolerated_sds is not None:
        widest[: len(edges)] = WIDEST * problem.tolerated_sds
    if np.isinf(ends).all() and np.isinf(widest).all():
        return objective
    watch = _watch(problem, ends, sigmas, widest)._replace(parameter_root=root)
    penalty = (3e4 if np.isfinite(edges).any() else 300) / problem.space.samples
    return replace(objective, edges=Restraint(problem.model.nominal[None], watch, penalty))


def _watch(problem: SequenceProblem, ends: Floats, sigmas: float, widest: Floats | float = np.inf) -> Watch:
    """For the `ends` (signals, 2) that are finite, and the signals with a `widest` sd."""
    model = problem.model
    trials = map(problem.space.experiment, np.moveaxis(problem.trial_inputs, 2, 0))
    runs = np.concatenate([signals(simulate(model, model.nominal, u, tolerance=NOISY_TOLERANCE)) for u in trials])
    widths, swings = np.ptp(ends, axis=1), np.median(np.ptp(runs, axis=1), axis=0).clip(max=largest_swings(model))
    scales = np.minimum(widths, np.where(swings > 0, swings, np.abs(runs).max(axis=(0, 1)) + np.finfo(float).eps))
    table = np.empty((len(ends), SCALE + 1))
    table[:, LOW], table[:, HIGH] = ends[:, 0] + CLEARANCE * scales, ends[:, 1] - CLEARANCE * scales
    table[:, SCALE], table[:, _SIGMAS], table[:, WIDEST_SD] = scales, sigmas, widest
    watched = np.flatnonzero(np.isfinite(table[:, [LOW, HIGH, WIDEST_SD]]).any(axis=1))
    probes = find_probes(model, problem.space, problem.trial_inputs, ends)
    return Watch(watched, table[watched], np.empty((0, 0)), probes)


class Attempt(NamedTuple):
    found: Draft
    """With the objective as the check has corrected it."""
    result: limits.Check


def checked(
    problem: SequenceProblem, found: Draft, rng: np.random.Generator, is_again: bool = False
) -> tuple[Attempt, float]:
    """With the most room that the correction frees at a limit that binds."""
    result = limits.decisive_check(problem, problem.space.experiment(found.inputs), rng)
    objective, freed = _corrected(found.objective, found.inputs, result, is_again)
    return Attempt(Draft(found.inputs, objective), result), freed


def bring_within(
    problem: SequenceProblem, found: Draft, improve: Callable[[Draft], Draft], rng: np.random.Generator
) -> Attempt:
    """The best sequence that passes its check, or else the nearest miss. `improve` adapts one to new margins."""
    attempts, passed = list[Attempt](), list[Attempt]()
    for number in range(ATTEMPTS):
        attempt, freed = checked(problem, settled(found.objective, found.inputs, CLEARANCE), rng, number > 0)
        (passed if attempt.result.holds else attempts).append(attempt)
        is_hopeless = len(attempts) > 1 and attempts[-1].result.rate >= attempts[-2].result.rate > _HOPELESS
        if is_hopeless or (passed and (freed < _UNUSED or number > 0)):
            break
        found = improve(settled(attempt.found.objective, attempt.found.inputs, in_full=not attempt.result.holds))
    if passed:
        return max(passed, key=lambda entry: found.objective.unlimited.score(entry.found.inputs))
    return min(attempts, key=lambda entry: entry.result.rate)


def _corrected(objective: Objective, inputs: Floats, result: limits.Check, is_again: bool) -> tuple[Objective, float]:
    """So that the scenarios reach as far as the simulations did."""
    restraint = objective.limits
    assert restraint and restraint.pool
    pool, watch = restraint.pool, restraint.watch

    def excess(table: Floats) -> Floats:
        run = objective.watcher(pool.draws[pool.suspects], watch._replace(limits=table))
        found = np.nan_to_num(run.run(inputs[..., None]).excess[:, 0, :, :2], neginf=-1e9, nan=1e9)
        return np.asarray(np.sort(found, axis=0)[-1 - int(limits.COMPARED_RATE * len(pool.draws))])

    table, wider = watch.limits.copy(), watch.limits.copy()
    wider[:, _SIGMAS] += 1
    seen, true = excess(table), result.reach / table[:, [SCALE]] + CLEARANCE
    sds, is_known = excess(wider) - seen, np.isfinite(true)
    is_noisy = is_known & (sds > CLEARANCE)
    changes = np.divide(true - seen, sds, out=np.zeros_like(sds), where=is_noisy).clip(-table[:, _SIGMAS], 2)
    table[:, _SIGMAS] += changes
    if not result.holds and Draft(inputs, objective).is_admitted:
        # The search keeps what it sees. So a peak lies between its probes, or the draws that it set aside are too many.
        unseen = np.where(is_known & ~is_noisy, true - seen, 0).clip(0, 0.05) * (result.rates > 0)
        table[:, [LOW, HIGH]] += unseen * table[:, [SCALE]] * [1, -1]
        pool = pool._replace(set_aside=int(pool.set_aside * (0.7 if is_again else 1)))
    restraint = restraint._replace(watch=watch._replace(limits=table), pool=pool)
    return replace(objective, limits=restraint), float((-changes * sds)[seen > -5 * _UNUSED].max(initial=0))
