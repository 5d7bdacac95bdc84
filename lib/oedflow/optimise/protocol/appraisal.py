"""The summary of a design of protocols."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.estimators import matrices
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.choice import estimate_information
from oedflow.experiment.protocols import Protocol, ProtocolSpace, Samples
from oedflow.goals import fragility
from oedflow.goals.robustness import add_baseline, by_gain, equivalent_lengths, moved_one_at_a_time
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.solve import Solution
from oedflow.optimise.protocol.windows import windows
from oedflow.optimise.sequence.appraisal import FRESH_DRAWS
from oedflow.optimise.sequence.problem import ROUGH, SequenceProblem
from oedflow.optimise.several import total_of
from oedflow.results import Appraisal, Change, Group, Sample


def true_information(problem: SequenceProblem, space: ProtocolSpace, design: Sequence[Protocol]) -> Floats:
    """At the nominal values, and if it takes Monte Carlo, only roughly."""
    model, total = problem.model, np.zeros((len(problem.model.parameters),) * 2)
    for each in design:
        experiment = space.experiment(each, to_the_end=False)
        found = estimate_information(model, experiment, problem.estimator, problem.rng("contest"), error=ROUGH).matrix
        total += each.copies * shared_part(found, model.is_per_experiment & (space.experiments > 1))
    return total


def compare(
    problem: SequenceProblem,
    space: ProtocolSpace,
    design: list[Protocol],
    usual: dict[str, list[Protocol]],
    summary: Appraisal,
) -> None:
    """Fill in the summary's baselines, the best first, and its robustness.

    Where the search only approximates the information, the gain over the best is the true one, and scales the others.
    """
    model, belief = problem.model, problem.belief
    moved = moved_one_at_a_time(model, np.linalg.norm(belief.root, axis=1))
    fresh = belief.draws(FRESH_DRAWS, problem.rng("fresh draws")) if belief.is_averaged else moved[:0]
    aim = Aim.of(problem, space, np.vstack([model.nominal, moved, fresh]))
    own, totals = aim.total(design) - aim.base, {name: aim.total(each) - aim.base for name, each in usual.items()}
    gains = {name: equivalent_lengths(aim.criterion, aim.base, own, theirs) for name, theirs in totals.items()}
    ranked, correction = by_gain(gains), 1.0
    if ranked and not problem.is_searched_exactly:
        with suppress(ModelFailure):
            truths = total_of(problem, summary)[None], true_information(problem, space, usual[ranked[0]])[None]
            ratio = (
                equivalent_lengths(problem.criterion, problem.previous_information[None], *truths) / gains[ranked[0]][0]
            )
            correction = float(ratio[0]) if 0 < ratio[0] < np.inf else 1.0
    for name in ranked:
        log_det = matrices.log_det(np.nan_to_num(totals[name][0])[np.ix_(~aim.is_own, ~aim.is_own)] / summary.samples)
        add_baseline(summary, model, name, log_det, correction * gains[name], moved)


def kept(problem: SequenceProblem, space: ProtocolSpace, design: list[Protocol], offsets: Floats) -> Floats:
    """For each parameter, the least share of the information that is left when it is off by so much."""
    if not offsets.any():
        return np.ones_like(offsets)
    region, thetas, rounded = space.controls.region, fragility.nearby(problem.model, offsets), []
    for each in design:
        settings = np.where(
            region.is_continuous, fragility.rounded(each.settings, region.low, region.high), each.settings
        )
        since = space.jumps[np.searchsorted(space.jumps, each.samples.times, side="right") - 1]
        times = since + fragility.rounded(each.samples.times - since, 0 * since, space.end - since)
        times = times if space.spec.is_continuous else each.samples.times
        rounded.append(each._replace(settings=settings, samples=each.samples._replace(times=times)))
    aim = Aim.of(problem, space, thetas)
    values = aim.criterion.value(np.concatenate([aim.total(design)[:1], aim.total(rounded)[1:]]))
    return fragility.shares_kept(values, offsets)


def in_order(design: Sequence[Protocol]) -> list[Protocol]:
    return sorted(design, key=lambda each: [*each.settings, *np.sort(each.samples.times)])


def groups(solution: Solution) -> list[Group]:
    """The protocols as someone would follow them."""
    (design, search), space = solution, solution.search.aim.space
    outputs, found = np.array(list(space.spec.outputs)), []
    for protocol, own in zip(space.adapted(design), cycle(windows(search.aim, design, search.grid)), strict=False):
        is_chosen = protocol.samples.series >= 0
        samples = [
            *_samples(protocol.samples.take(is_chosen), outputs, own),
            *_samples(protocol.samples.take(~is_chosen), outputs),
        ]
        for time, measured in zip(space.listed.tolist(), space.listed_outputs, strict=True):
            sample = Sample(time, outputs[measured].tolist(), 1)
            if samples and replace(samples[-1], repeats=1) == sample:
                sample = replace(sample, repeats=samples.pop().repeats + 1)
            samples.append(sample)
        changes = {
            name: _changes(space, name, protocol.settings[place]) for name, place in space.controls.places.items()
        }
        found.append(Group(protocol.copies, changes, sorted(samples, key=lambda each: each.time)))
    return found


def _samples(samples: Samples, outputs: np.ndarray, windows: Sequence[Any] = ()) -> Iterator[Sample]:
    firsts, kinds = samples.distinct()
    for kind, k in enumerate(firsts):
        measured, repeats = outputs[samples.measured[k]].tolist(), int(np.sum(kinds == kind))
        yield Sample(float(samples.times[k]), measured, repeats, *(windows[kind] if windows else ()))


def _changes(space: ProtocolSpace, name: str, values: Floats) -> list[Change]:
    entry, knots = space.spec.inputs[name], space.profiles[name].knots
    is_shown = np.diff(values, prepend=np.nan) != 0 if entry.between == "held" and not entry.dose else knots == knots
    pairs = zip(knots[is_shown].tolist(), values[is_shown].tolist(), strict=True)
    return [Change(time, entry.levels[round(value)] if entry.levels else value + 0.0) for time, value in pairs]
