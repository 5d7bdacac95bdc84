"""Whether states and outputs keep their limits at all times in 99% of runs, by simulations of the model itself."""

import math
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.experiment.experiment import Experiment
from oedflow.optimise.sequence.envelopes import envelopes, signal_names
from oedflow.problem import Problem
from oedflow.results import Appraisal, KeptLimits

RUNS = 4000
PROMISED_RATE = 0.01
ACCEPTED_RATE = 0.005
"""A design that breaks its limits at the promised rate passes this in fewer than 1 check in 2,000."""
AIMED_RATE = 0.0035
COMPARED_RATE = 2 * AIMED_RATE
OUTWARD = np.reshape([-1.0, 1.0], (2, 1, 1, 1))
"""A factor on low and high values, after which a larger one is worse on both sides."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Check:
    """Simulations of one input. Each array has a row for every limited signal, and a column for its two limits."""

    watched: tuple[int, ...]
    rate: float
    """The share of runs that break any limit, or fail."""
    failed: float
    rates: Floats
    reach: Floats
    """How far past the limit all but the COMPARED_RATE of runs go."""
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


def are_noisy(problem: Problem) -> bool:
    """Whether noise moves any limited signal."""
    return not (problem.model.is_deterministic and {*problem.limits, *problem.final}.isdisjoint(problem.model.outputs))


def outward_limits(problem: Problem, rows: int) -> tuple[tuple[int, ...], Floats]:
    """The signals to watch, and their limits (2, 1, rows + 1, watched) on `envelopes` that are turned OUTWARD."""
    stated = np.array([stated_limits(problem), stated_limits(problem, final=True)])
    watched = tuple(np.flatnonzero(np.isfinite(stated).any(axis=(0, 2))).tolist()) or (0,)
    always, final = OUTWARD[..., 0] * stated[:, list(watched)].mT[:, :, None]
    return watched, np.concatenate([np.repeat(always, rows, axis=1), np.minimum(always, final)], axis=1)[:, None]


def check(problem: Problem, experiment: Experiment, rng: np.random.Generator, runs: int = RUNS) -> Check:
    model, (watched, limits) = problem.model, outward_limits(problem, len(experiment))
    has_final = limits[:, 0, -1] < limits[:, 0, 0]
    thetas = problem.belief.limit_draws(runs if are_noisy(problem) or not problem.belief.is_exact else 1, rng)
    # Shapes are (2, runs, ..., watched).
    nominal = OUTWARD * next(envelopes(model, experiment, watched, model.nominal[None]))
    limits = limits + _ROUNDING * np.abs(nominal).max(axis=(0, 1, 2))
    peaks = []
    for batch in envelopes(model, experiment, watched, thetas, rng):
        batch *= OUTWARD
        peaks.append(np.stack([batch.max(axis=2), batch[:, :, -1]], axis=2))
    peak = np.concatenate(peaks, axis=1)
    finished = ~np.isnan(peak).any(axis=(0, 2, 3))
    if not finished.any():
        return Check(watched, 1.0, 1.0, *np.zeros((5, len(watched), 2)))
    peak = peak[:, finished]
    excesses = peak - limits[:, :, [0, -1]]
    excess, (highest, last) = excesses.max(axis=2), excesses.max(axis=1).swapaxes(0, 1)
    is_final = has_final & (last > highest)
    return Check(
        watched,
        rate=1 - float((excess <= 0).all(axis=(0, 2)).sum()) / len(finished),
        failed=1 - float(finished.mean()),
        rates=(excess > 0).sum(axis=1).T / len(finished),
        reach=np.quantile(excess, 1 - COMPARED_RATE, axis=1, method="higher").T,
        overshoot=(nominal - limits).max(axis=(1, 2)).clip(min=0).T,
        extremes=(OUTWARD[:, 0, 0] * np.where(is_final, peak[:, :, 1].max(axis=1), peak[:, :, 0].max(axis=1))).T,
        is_final=is_final.T,
    )


def decisive_check(problem: Problem, experiment: Experiment, rng: np.random.Generator) -> Check:
    """One in twenty designs at the aimed rate fails by chance, so a near miss gets four times the runs."""
    result = check(problem, experiment, rng)
    return check(problem, experiment, rng, 4 * RUNS) if ACCEPTED_RATE < result.rate < 1.3 * ACCEPTED_RATE else result


def report(problem: Problem, result: Check, summary: Appraisal) -> None:
    summary.limits = KeptLimits(dict(problem.limits), 1 - result.rate, dict(problem.final) or None)
    if result.rate > PROMISED_RATE:
        summary.warnings.append(f"This input breaks a limit in {result.rate:.1%} of runs: {result.fault(problem)}.")


def refusal(problem: Problem, result: Check) -> str:
    return (
        f"cases.{problem.name}.{result.key(problem)}: no input was found that keeps this limit in "
        f"{1 - PROMISED_RATE:.0%} of runs. With the best one, {result.fault(problem)}, in {result.rate:.1%} of them. "
        "Widen the limit, or change the inputs' bounds, the initial state or the parameters' sd."
        f"{problem.belief.caveat}"
    )
