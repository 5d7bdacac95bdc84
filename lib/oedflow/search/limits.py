"""Keeping states and outputs within their limits in at least 99% of runs.

The search keeps each signal some number of linearised standard deviations inside its limits. Simulations of the
model itself, with its noise and its uncertain parameters, then say whether that number is too small or too large.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.linearised import HIGH, LOW, SCALE, SIGMAS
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
SOFT_PENALTY = 300.0
ATTEMPTS = 8
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Check:
    """Simulations of one input. Each array has an entry for every state and then every output."""

    rate: float
    """The share of runs that break any limit, or fail."""
    rates: Floats
    usage: Floats
    """The share of the room between the noise-free run and a limit that all but the rarest runs stay within."""
    extremes: Floats
    """Shape (signals, 2): the lowest and highest value met."""

    @property
    def holds(self) -> bool:
        return self.rate <= ACCEPTED_RATE


def stated_limits(problem: DynamicProblem) -> Floats:
    """Shape (signals, 2)."""
    return np.array(
        [problem.job.case.limits.get(name, (-math.inf, math.inf)) for name in signal_names(problem.model)]
    )


def watching(
    objective: Objective, problem: DynamicProblem, limits: Floats, sigmas: Floats | float = FIRST_SIGMAS
) -> Objective:
    """The objective with a soft penalty on these limits."""
    limited = np.isfinite(limits).any(axis=1)
    if not limited.any():
        return objective
    runs = np.concatenate(
        [signals(problem.model, inputs) for inputs in np.moveaxis(problem.trial_inputs, 2, 0)]
    )
    widths, swings = np.ptp(limits, axis=1), np.median(np.ptp(runs, axis=1), axis=0)
    scales = np.minimum(
        widths, np.where(swings > 0, swings, np.abs(runs).max(axis=(0, 1)) + np.finfo(float).eps)
    )
    table = np.empty((len(limits), 4))
    table[:, LOW], table[:, HIGH] = limits[:, 0] + CLEARANCE * scales, limits[:, 1] - CLEARANCE * scales
    table[:, SCALE], table[:, SIGMAS] = np.where(limited, scales, 0.0), sigmas
    watch = objective.watch._replace(limits=table)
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
        room = np.where(deviations > 0, high - nominal, nominal - low)
        with np.errstate(invalid="ignore", divide="ignore"):
            usage.append(np.nan_to_num(np.abs(deviations) / np.where(room > 0, room, 0), nan=1e9).max(axis=1))
    outcomes, shares = np.concatenate(broken), np.concatenate(usage).clip(max=1e9)
    binding = max(1, np.count_nonzero(np.quantile(shares, 1 - AIMED_RATE, axis=0) > 0.8))
    return Check(
        float(outcomes.any(axis=1).mean()),
        outcomes.mean(axis=0) * np.isfinite(limits).any(axis=1),
        np.quantile(shares, 1 - AIMED_RATE / binding, axis=0),
        np.column_stack([np.fmin.reduce(extremes), np.fmax.reduce(extremes)]),
    )


def bring_within(
    problem: DynamicProblem,
    objective: Objective,
    start: Floats,
    improve: Callable[[Objective, Floats], Floats],
    rng: np.random.Generator,
) -> tuple[Floats, Check]:
    """The best sequence that passes its check as `improve` is rerun with better margins, or else the nearest miss."""
    unlimited, tried, sequence = replace(objective, penalty=0.0), [], start
    objective = replace(objective, penalty=10 * objective.penalty)
    for attempt in range(ATTEMPTS):
        sequence = improve(objective, sequence)
        result = check(problem, sequence, rng)
        tried.append(
            (result.holds, unlimited.score(sequence) if result.holds else -result.rate, sequence, result)
        )
        wasteful = (
            result.usage.max() < 0.85 and result.usage.any() and objective.run(sequence[..., None])[1][0] > 0
        )
        if (result.holds and not wasteful) or (attempt >= 3 and any(entry[0] for entry in tried)):
            break
        table = objective.watch.limits.copy()
        table[:, SIGMAS] *= np.where(result.usage > 0.3, np.clip(1.02 * result.usage, 0.75, 1.3), 1.0)
        penalty = objective.penalty * (1 if result.holds else 5)
        objective = replace(objective, watch=objective.watch._replace(limits=table), penalty=penalty)
    return max(tried, key=lambda entry: entry[:2])[2:]


def refusal(problem: DynamicProblem, result: Check) -> str:
    worst = int(result.rates.argmax())
    name, (low, high), (least, most) = (
        signal_names(problem.model)[worst],
        stated_limits(problem)[worst],
        result.extremes[worst],
    )
    side = (
        f"above {high:g}, up to {most:.4g}"
        if most - high > low - least
        else f"below {low:g}, down to {least:.4g}"
    )
    fault = f"'{name}' goes {side}" if most > high or least < low else "the model fails"
    return (
        f"cases.{problem.job.name}.limits.{name}: no input was found that keeps this limit in {1 - PROMISED_RATE:.0%} "
        f"of runs. With the best one, {fault}, in {result.rates[worst]:.1%} of them. Widen the limit, or change "
        "the inputs' bounds, the initial state or the parameters' sd."
    )
