"""Keeping states and outputs within their limits in at least 99% of runs.

The search keeps each signal some number of linearised standard deviations inside its limits. Simulations of the
model itself, with its noise and its uncertain parameters, then say whether that number is too small or too large.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.linearised_filter import HIGH, HIGH_SIGMAS, LOW, LOW_SIGMAS, SCALE, Watch
from oedflow.search.dynamic_problem import DynamicProblem
from oedflow.search.objective import Objective
from oedflow.search.rehearsal import rehearsals, signal_names, signals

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
_SIGMAS = [LOW_SIGMAS, HIGH_SIGMAS]
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Check:
    """Simulations of one input. Each array has an entry for every state and then every output."""

    rate: float
    """The share of runs that break any limit, or fail."""
    rates: Floats
    usage: Floats
    """Shape (signals, 2): the share of the room from the noise-free run to each limit that nearly all runs keep to."""
    extremes: Floats
    """Shape (signals, 2): the lowest and highest value met."""

    @property
    def holds(self) -> bool:
        return self.rate <= ACCEPTED_RATE


def stated_limits(problem: DynamicProblem) -> Floats:
    """Shape (signals, 2)."""
    return np.array([problem.job.case.limits.get(name, (-math.inf, math.inf)) for name in signal_names(problem.model)])


def watching(
    objective: Objective, problem: DynamicProblem, limits: Floats, sigmas: Floats | float = FIRST_SIGMAS
) -> Objective:
    """The objective with a soft penalty on these limits."""
    limited = np.isfinite(limits).any(axis=1)
    if not limited.any():
        return objective
    runs = np.concatenate([signals(problem.model, inputs) for inputs in np.moveaxis(problem.trial_inputs, 2, 0)])
    widths, swings = np.ptp(limits, axis=1), np.median(np.ptp(runs, axis=1), axis=0)
    scales = np.minimum(widths, np.where(swings > 0, swings, np.abs(runs).max(axis=(0, 1)) + np.finfo(float).eps))
    table = np.empty((len(limits), SCALE + 1))
    table[:, LOW], table[:, HIGH] = limits[:, 0] + CLEARANCE * scales, limits[:, 1] - CLEARANCE * scales
    table[:, SCALE], table[:, _SIGMAS] = np.where(limited, scales, 0.0), sigmas
    watch = Watch(table, problem.belief.root)
    return replace(objective, watch=watch, penalty=SOFT_PENALTY / problem.space.samples)


def check(problem: DynamicProblem, inputs: Floats, rng: np.random.Generator, runs: int = RUNS) -> Check:
    limits, nominal = stated_limits(problem), signals(problem.model, inputs)
    slack = _ROUNDING * np.nan_to_num(np.abs(nominal)).max(axis=(0, 1))
    low, high = limits[:, 0] - slack, limits[:, 1] + slack
    broken, usage, extremes = [], [], []
    model, limited_outputs = problem.model, problem.job.case.limits.keys() & set(problem.model.outputs)
    is_random = problem.belief.root.any() or limited_outputs or not model.is_deterministic
    for batch in rehearsals(problem, inputs, rng, runs if is_random else 1):
        broken.append(~((batch >= low) & (batch <= high)).all(axis=1))
        extremes += [np.fmin.reduce(batch, axis=(0, 1)), np.fmax.reduce(batch, axis=(0, 1))]
        deviations = batch - nominal
        with np.errstate(invalid="ignore", divide="ignore"):
            sides = [-deviations / np.maximum(nominal - low, 0), deviations / np.maximum(high - nominal, 0)]
        usage.append(np.nan_to_num(np.fmax.reduce(sides, axis=2)).transpose(1, 2, 0))
    outcomes, shares = np.concatenate(broken), np.concatenate(usage).clip(0, 1e9)
    binding = max(1, int(np.sum(np.quantile(shares, 1 - AIMED_RATE, axis=0) > 0.8)))
    return Check(
        float(outcomes.any(axis=1).mean()),
        outcomes.mean(axis=0) * np.isfinite(limits).any(axis=1),
        np.quantile(shares, 1 - AIMED_RATE / binding, axis=0),
        np.column_stack([np.fmin.reduce(extremes), np.fmax.reduce(extremes)]),
    )


class Attempt(NamedTuple):
    inputs: Floats
    result: Check
    objective: Objective
    """With the margins that gave these inputs."""


def bring_within(
    problem: DynamicProblem,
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
        result = check(problem, sequence, rng)
        attempts.append(Attempt(sequence, result, objective))
        is_cautious = 0 < result.usage.max() < 0.85 and objective.strain(sequence[..., None])[0] > 0
        if (result.holds and not is_cautious) or (number >= 2 and any(entry.result.holds for entry in attempts)):
            break
        assert objective.watch is not None
        table = objective.watch.limits.copy()
        table[:, _SIGMAS] *= np.where(result.usage > 0.3, np.clip(1.02 * result.usage, 0.75, 1.4), 1.0)
        penalty = objective.penalty * (1 if result.holds else 4)
        objective = replace(objective, watch=objective.watch._replace(limits=table), penalty=penalty)
    if passed := [entry for entry in attempts if entry.result.holds]:
        return max(passed, key=lambda entry: objective.unlimited.score(entry.inputs))
    return min(attempts, key=lambda entry: entry.result.rate)


def refusal(problem: DynamicProblem, result: Check) -> str:
    worst = int(result.rates.argmax())
    name, (low, high), (least, most) = (
        signal_names(problem.model)[worst],
        stated_limits(problem)[worst],
        result.extremes[worst],
    )
    side = f"above {high:g}, up to {most:.4g}" if most - high > low - least else f"below {low:g}, down to {least:.4g}"
    fault = f"'{name}' goes {side}" if most > high or least < low else "the model fails"
    return (
        f"cases.{problem.job.name}.limits.{name}: no input was found that keeps this limit in {1 - PROMISED_RATE:.0%} "
        f"of runs. With the best one, {fault}, in {result.rates[worst]:.1%} of them. Widen the limit, or change "
        "the inputs' bounds, the initial state or the parameters' sd."
    )
