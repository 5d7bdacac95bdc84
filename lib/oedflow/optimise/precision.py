"""How much is enough: the smallest design that reaches the case's `precision`."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from oedflow.errors import UserError
from oedflow.problem import Problem
from oedflow.progress import LOG
from oedflow.results import Design, EffortCurve

SEQUENCE_RESOLUTION = 0.01
"""Two searches for an input sequence differ by more than this share of its length would make."""


def smallest_design(problem: Problem, design: Callable[[Problem], Design]) -> Design:
    (measure, most), targets = _effort(problem), dict(problem.precision)
    block = problem.protocols().block if problem.protocols else 1  # Sizes count these.
    most //= block
    designs = {most: design(problem)}
    errors = {most: _relative_errors(designs[most], targets)}

    def make(size: int) -> None:
        LOG.info(f"designing with {measure} = {block * size}")
        errors[size] = np.full(len(targets), np.inf)
        with suppress(UserError):  # So little may determine nothing.
            designs[size] = design(_resized(problem, measure, block * size))
            errors[size] = _relative_errors(designs[size], targets)

    def shortfall(size: int) -> float:
        if size not in errors and _is_repeated(problem):
            errors[size] = errors[most] * math.sqrt(most / size)
        elif size not in errors:
            make(size)
        return float(np.nan_to_num(errors[size] / list(targets.values()), nan=np.inf, posinf=np.inf).max())

    if shortfall(most) > 1:
        raise UserError(
            _refusal(problem, measure, block * most, dict(zip(targets, errors[most].tolist(), strict=True)))
        )
    is_sequence = bool(problem.model.states) and not problem.protocols
    low, high, is_stalled = 0, most, False
    while high - low > max(1, SEQUENCE_RESOLUTION * high * is_sequence):
        # Errors fall as a power of the effort, which is a half until two designs show another.
        has_slope = low and math.isfinite(shortfall(low))
        power = math.log(shortfall(low) / shortfall(high)) / math.log(high / low) if has_slope else 0.5
        guess = math.sqrt(max(low, 1) * high) if is_stalled else high * shortfall(high) ** (1 / power)
        size, width = min(max(math.ceil(guess), low + 1), high - 1), high - low
        low, high = (low, size) if shortfall(size) <= 1 else (size, high)
        is_stalled = not is_stalled and high - low > width / 2 and (bool(low) or size < guess)
    for size in () if is_sequence else (round(math.sqrt(high * most)), max(high // 2, 1)):  # For the curve.
        shortfall(size)
    for size in range(high, most):  # Its errors may only have been scaled from those of the largest.
        if size not in designs:
            make(size)
        if shortfall(size) <= 1:
            break
    sizes = sorted(size for size in errors if size in designs or np.isfinite(errors[size]).all())
    curves = dict(zip(targets, np.array([errors[size] for size in sizes]).T.tolist(), strict=True))
    needed = min(size for size in designs if shortfall(size) <= 1)
    designs[needed].summary.effort = EffortCurve(measure, block * needed, targets, [block * n for n in sizes], curves)
    return designs[needed]


def _is_repeated(problem: Problem) -> bool:
    """Whether more effort only repeats the same experiments, so that the errors fall as its root."""
    if not problem.protocols or problem.previous or np.any(problem.known) or problem.model.is_per_experiment.any():
        return False
    space = problem.protocols()
    return space.experiments > 1 and space.groups == 1 and not space.are_sizes_chosen


def _effort(problem: Problem) -> tuple[str, int]:
    """What is varied, and its stated value."""
    if not problem.protocols:
        return "samples", int(problem.template().measured.any(axis=1).sum())
    space = problem.protocols()
    if space.experiments > 1:
        return "experiments", space.experiments
    return ("count", max(each.size for each in space.series)) if space.series else ("samples", len(space.listed))


def _resized(problem: Problem, measure: str, size: int) -> Problem:
    if not problem.protocols:
        template = problem.template()
        rows = 1 + np.flatnonzero(template.measured.any(axis=1))[size - 1]
        return replace(problem, template=lambda: template.with_inputs(template.inputs[:rows]))
    space = problem.protocols()
    if measure == "experiments":
        return problem.with_protocols(replace(space, experiments=size))
    if measure == "samples":
        return problem.with_protocols(space.shortened(size))
    most = max(each.size for each in space.series)
    return problem.with_protocols(
        replace(space, series=[each._replace(size=-(-each.size * size // most)) for each in space.series])
    )


def _relative_errors(found: Design, targets: dict[str, float]) -> np.ndarray:
    """Of a quantity that each experiment has for itself, the largest."""
    summary, worst = found.summary, dict.fromkeys(targets, 0.0)
    for label, value in (summary.parameters | (summary.derived or {})).items():
        if (name := label.partition("[")[0]) in worst:
            worst[name] = np.maximum(worst[name], summary.standard_errors[label] / abs(value) if value else math.inf)
    return np.array(list(worst.values()))


def _refusal(problem: Problem, measure: str, most: int, errors: dict[str, float]) -> str:
    missed = {name: error for name, error in errors.items() if not error <= problem.precision[name]}
    best = ", ".join(
        f"{100 * error:.3g}% on {name}, for the {100 * problem.precision[name]:.3g}% wanted"
        if math.isfinite(error)
        else f"no finite error on {name}"
        for name, error in missed.items()
    )
    factor = max(error / problem.precision[name] for name, error in missed.items()) ** 2
    more = (
        f" Repeating it {math.ceil(factor):,} times would do." if math.isfinite(factor) and not problem.previous else ""
    )
    return (
        f"cases.{problem.name}.precision: it is out of reach. With {measure} at {most:,}, the most allowed, the best "
        f"design by criterion {problem.goal.name} has {best}.{more} "
        f"Raise '{measure}', widen the inputs, or ask for less."
    )
