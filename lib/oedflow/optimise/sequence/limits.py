"""Keeping states and outputs within their limits at all times, in at least 99% of runs.

The search keeps each signal some number of linearised standard deviations inside its limits. Simulations of the
model itself, with its noise and its uncertain parameters, then say whether that number is too small or too large.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.estimators.extended.linearised_kernel import HIGH, HIGH_SIGMAS, LOW, LOW_SIGMAS, SCALE, WIDEST_SD, Watch
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import NOISY_TOLERANCE, simulate
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.envelopes import envelopes, largest_swings, signal_names, signals
from oedflow.optimise.sequence.probes import find_probes
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.problem import Problem
from oedflow.results import Appraisal, KeptLimits

RUNS = 4000
PROMISED_RATE = 0.01
ACCEPTED_RATE = 0.005
"""A design that breaks its limits at the promised rate passes this in fewer than 1 check in 2,000."""
AIMED_RATE = 0.003
FIRST_SIGMAS = 3.3
CLEARANCE = 1e-3
"""The share of a signal's scale by which the search stays inside a limit, since a penalty lets it through a little."""
SOFT_PENALTY, FIRM_PENALTY = 300.0, 3000.0
"""On the mean squared excess: the first leaves a search free to move, and the second holds it in."""
ATTEMPTS = 8
WIDEST = 3.0
"""In tolerated sds. Without it a run could end in chaos for free, and claim the information of that."""
OUTWARD = np.reshape([-1.0, 1.0], (2, 1, 1, 1))
"""A factor on low and high values, after which a larger one is worse on both sides."""
_SIGMAS = [LOW_SIGMAS, HIGH_SIGMAS]
_ROUNDING = 1e-9
_MOST_WIDENING = 1.4
_SETTLED = 0.05


@dataclass(frozen=True)
class Check:
    """Simulations of one input. Each array has a row for every limited signal, and a column for its two limits."""

    watched: tuple[int, ...]
    rate: float
    """The share of runs that break any limit, or fail."""
    failed: float
    rates: Floats
    usage: Floats
    """The share of the room from the noise-free run to the limit that nearly all runs keep to."""
    overshoot: Floats
    """How far the noise-free run goes past the limit."""
    extremes: Floats
    is_final: Mask
    """Whether it is the limit on the final value that runs come closest to, or break the most."""

    @property
    def holds(self) -> bool:
        return self.rate <= ACCEPTED_RATE

    def worst(self, problem: Problem) -> str:
        return signal_names(problem.model)[self.watched[self.rates.max(axis=1).argmax()]]

    def fault(self, problem: Problem) -> str:
        if self.failed > self.rates.max():
            return "the model fails"
        row, side = np.unravel_index(self.rates.argmax(), self.rates.shape)
        name, extreme = self.worst(problem), self.extremes[row, side]
        if name in problem.model.outputs and problem.model.spec.outputs[name].median:
            extreme = math.exp(extreme)
        beyond = f"above {{:g}}, up to {extreme:.4g}" if side else f"below {{:g}}, down to {extreme:.4g}"
        verb, ends = ("ends", problem.final) if self.is_final[row, side] else ("goes", problem.limits)
        return f"'{name}' {verb} {beyond.format(ends[name][side])}"

    def key(self, problem: Problem) -> str:
        """Of the limit that is broken most often."""
        is_final = self.is_final.flat[self.rates.argmax()] or self.worst(problem) not in problem.limits
        return f"{'final' if is_final else 'limits'}.{self.worst(problem)}"


def stated_limits(problem: Problem, final: bool = False) -> Floats:
    """Shape (signals, 2), on the outputs' working scale."""
    model, n, stated = problem.model, len(problem.model.states), problem.final if final else problem.limits
    ends = np.array([stated.get(name, (-math.inf, math.inf)) for name in signal_names(model)])
    return np.vstack([ends[:n], model.laws.to_working_scale(ends[n:].T).T])


def watching(
    objective: Objective, problem: SequenceProblem, limits: Floats, sigmas: Floats | float = FIRST_SIGMAS
) -> Objective:
    """The objective with a soft penalty on these limits, and on diverging runs."""
    model, widest = problem.model, np.full(len(limits), np.inf)
    if problem.tolerated_sds is not None:
        widest[: len(model.states)] = WIDEST * problem.tolerated_sds
    watched = np.isfinite(limits).any(axis=1) | np.isfinite(widest)
    if not watched.any():
        return objective
    trials = map(problem.space.experiment, np.moveaxis(problem.trial_inputs, 2, 0))
    runs = np.concatenate([signals(simulate(model, model.nominal, u, tolerance=NOISY_TOLERANCE)) for u in trials])
    widths, swings = np.ptp(limits, axis=1), np.median(np.ptp(runs, axis=1), axis=0).clip(max=largest_swings(model))
    scales = np.minimum(widths, np.where(swings > 0, swings, np.abs(runs).max(axis=(0, 1)) + np.finfo(float).eps))
    table = np.empty((len(limits), SCALE + 1))
    table[:, LOW], table[:, HIGH] = limits[:, 0] + CLEARANCE * scales, limits[:, 1] - CLEARANCE * scales
    table[:, SCALE], table[:, _SIGMAS], table[:, WIDEST_SD] = np.where(watched, scales, 0.0), sigmas, widest
    table[len(model.states) :, _SIGMAS] *= np.reshape(np.maximum(model.unexplained_noise, 1), (-1, 1))
    watch = Watch(
        table,
        problem.belief.spread_root,
        find_probes(model, problem.space, problem.trial_inputs, stated_limits(problem)),
    )
    return replace(objective, watch=watch, penalty=SOFT_PENALTY / problem.space.samples)


def outward_limits(problem: Problem, rows: int) -> tuple[tuple[int, ...], Floats]:
    """The signals to watch, and their limits (2, 1, rows + 1, watched) on `envelopes` that are turned OUTWARD."""
    stated = np.array([stated_limits(problem), stated_limits(problem, final=True)])
    watched = tuple(np.flatnonzero(np.isfinite(stated).any(axis=(0, 2))).tolist()) or (0,)
    always, final = OUTWARD[..., 0] * stated[:, list(watched)].mT[:, :, None]
    return watched, np.concatenate([np.repeat(always, rows, axis=1), np.minimum(always, final)], axis=1)[:, None]


def check(problem: Problem, experiment: Experiment, rng: np.random.Generator, runs: int = RUNS) -> Check:
    model, (watched, limits) = problem.model, outward_limits(problem, len(experiment))
    has_final = limits[:, 0, -1] < limits[:, 0, 0]
    is_random = not (problem.belief.is_exact and model.is_deterministic) or max(watched) >= len(model.states)
    thetas = problem.belief.limit_draws(runs if is_random else 1, rng)
    # Shapes are (2, runs, ..., watched).
    nominal = OUTWARD * next(envelopes(model, experiment, watched, model.nominal[None]))
    limits = limits + _ROUNDING * np.abs(nominal).max(axis=(0, 1, 2))
    room, peaks, shares = np.maximum(limits - nominal, 1e-100), [], []
    for batch in envelopes(model, experiment, watched, thetas, rng):
        batch *= OUTWARD
        peaks.append(np.stack([batch.max(axis=2), batch[:, :, -1]], axis=2))
        shares.append(((batch - nominal) / room).max(axis=2))
    peak, share = np.concatenate(peaks, axis=1), np.concatenate(shares, axis=1).clip(0, 1e9)
    finished = ~np.isnan(share).any(axis=(0, 2))
    if not finished.any():
        return Check(watched, 1.0, 1.0, *np.zeros((5, len(watched), 2)))
    peak, share = peak[:, finished], share[:, finished]
    excesses = peak - limits[:, :, [0, -1]]
    excess, (highest, last) = excesses.max(axis=2), excesses.max(axis=1).swapaxes(0, 1)
    is_final = has_final & (last > highest)
    level = 1 - AIMED_RATE / max(1, int(np.sum(np.quantile(share, 1 - AIMED_RATE, axis=1) > 0.8)))
    return Check(
        watched,
        rate=1 - float((excess <= 0).all(axis=(0, 2)).sum()) / len(finished),
        failed=1 - float(finished.mean()),
        rates=(excess > 0).sum(axis=1).T / len(finished),
        usage=np.quantile(share, level, axis=1).T,
        overshoot=(nominal - limits).max(axis=(1, 2)).clip(min=0).T,
        extremes=(OUTWARD[:, 0, 0] * np.where(is_final, peak[:, :, 1].max(axis=1), peak[:, :, 0].max(axis=1))).T,
        is_final=is_final.T,
    )


def report(problem: Problem, result: Check, summary: Appraisal) -> None:
    summary.limits = KeptLimits(dict(problem.limits), 1 - result.rate, dict(problem.final) or None)
    if result.rate > PROMISED_RATE:
        summary.warnings.append(f"This input breaks a limit in {result.rate:.1%} of runs: {result.fault(problem)}.")


class Attempt(NamedTuple):
    inputs: Floats
    result: Check
    objective: Objective
    """With the margins that gave these inputs."""


def bring_within(
    problem: SequenceProblem,
    objective: Objective,
    start: Floats,
    improve: Callable[[Objective, Floats], Floats],
    rng: np.random.Generator,
) -> Attempt:
    """The best sequence that passes its check as `improve` is rerun with better margins, or else the nearest miss."""
    attempts: list[Attempt] = []
    objective = replace(objective, penalty=FIRM_PENALTY / problem.space.samples)
    for number in range(ATTEMPTS):
        sequence = improve(objective, attempts[-1].inputs if attempts else start)
        result = check(problem, problem.space.experiment(sequence), rng)
        attempts.append(Attempt(sequence, result, objective))
        is_cautious = 0 < result.usage.max() < 0.85 and objective.strain(sequence[..., None])[0] > 0
        if (result.holds and not is_cautious) or (number >= 2 and any(entry.result.holds for entry in attempts)):
            break
        assert objective.watch is not None
        table, rows = objective.watch.limits.copy(), np.array(result.watched)[:, None]
        table[rows, _SIGMAS] *= np.where(result.usage > 0.3, np.clip(1.02 * result.usage, 0.75, _MOST_WIDENING), 1.0)
        if objective.strain(sequence[..., None])[0] < _SETTLED:
            # The search keeps what it sees, so this is a peak between its probes, which no number of sds may cover.
            table[rows, [LOW, HIGH]] += result.overshoot * [1, -1]
        penalty = objective.penalty * (1 if result.holds else 4)
        objective = replace(objective, watch=objective.watch._replace(limits=table), penalty=penalty)
    if passed := [entry for entry in attempts if entry.result.holds]:
        return max(passed, key=lambda entry: objective.unlimited.score(entry.inputs))
    return min(attempts, key=lambda entry: entry.result.rate)


def refusal(problem: Problem, result: Check) -> str:
    return (
        f"cases.{problem.name}.{result.key(problem)}: no input was found that keeps this limit in "
        f"{1 - PROMISED_RATE:.0%} of runs. With the best one, {result.fault(problem)}, in {result.rate:.1%} of them. "
        "Widen the limit, or change the inputs' bounds, the initial state or the parameters' sd."
        f"{problem.belief.caveat}"
    )
