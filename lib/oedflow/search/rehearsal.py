"""Simulating an input as it would really run: with noise, and with the parameters as uncertain as stated.

The *signals* of a model are its states and then its outputs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.planning import plan
from oedflow.model.model import Model
from oedflow.model.simulate import simulate
from oedflow.search.dynamic_problem import DynamicProblem

NUMBERS_AT_ONCE = 4_000_000
BAND = (0.025, 0.975)
BAND_RUNS = 400


def signal_names(model: Model) -> list[str]:
    return [*model.states, *model.outputs]


def signals(
    model: Model,
    inputs: Floats,
    thetas: Floats | None = None,
    rng: np.random.Generator | None = None,
    stages: Floats | None = None,
) -> Floats:
    """Shape (runs, samples + 1, signals): the last input still moves the states. By default, the noise-free run."""
    extended = np.vstack([inputs, inputs[-1]])
    runs = simulate(model, model.nominal if thetas is None else thetas, extended, rng, stages=stages, may_fail=True)
    runs.outputs[:, -1] = runs.outputs[:, -2]
    return np.concatenate([runs.states, runs.outputs], axis=2)


def rehearsals(problem: DynamicProblem, inputs: Floats, rng: np.random.Generator, runs: int) -> Iterator[Floats]:
    """`signals` for so many random runs, in batches that fit in memory."""
    model, thetas = problem.model, problem.belief.draws(runs, rng)
    can_plan = model.has_process_noise and not simulate(model, model.nominal, inputs, may_fail=True).faults.any()
    stages = plan(model, inputs).stages if can_plan else None
    at_once = max(64, NUMBERS_AT_ONCE // (len(inputs) * len(signal_names(model))))
    for first in range(0, runs, at_once):
        yield signals(model, inputs, thetas[first : first + at_once], rng, stages)


def response(problem: DynamicProblem, inputs: Floats) -> list[dict[str, Any]]:
    """For each output and each limited state: the noise-free run, and the band that holds 95% of runs."""
    model, limits = problem.model, problem.job.case.limits
    nominal = signals(model, inputs)[0, :-1]
    runs = next(rehearsals(problem, inputs, problem.rng("response"), BAND_RUNS))[:, :-1]
    low, high = np.quantile(np.where(np.isfinite(runs), runs, nominal), BAND, axis=0)
    return [
        {
            "name": name,
            "kind": "state" if k < len(model.states) else "output",
            "limits": limits.get(name),
            "nominal": nominal[:, k],
            "low": low[:, k],
            "high": high[:, k],
        }
        for k, name in enumerate(signal_names(model))
        if k >= len(model.states) or name in limits
    ]
