"""A *protocol* says how to make one experiment: its settings, and when to take which samples. A design has several."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.controls import Controls, InputProfile
from oedflow.experiment.experiment import Experiment, Source
from oedflow.experiment.requirements import Relation
from oedflow.experiment.sampling import SLACK
from oedflow.formulas.definition import ModelSpec


class ChosenTimes(NamedTuple):
    """So many sampling times to be chosen."""

    size: int
    windows: Floats
    """Shape (windows, 2), ascending. A tick of a clock has no width."""
    gap: float
    options: Mask
    """Shape (options, outputs): what a sample may measure."""

    @property
    def is_on_clock(self) -> bool:
        return not np.diff(self.windows).any()

    def window_of(self, times: Floats) -> Floats:
        """For each time, the last window that has opened by then."""
        return self.windows[(np.searchsorted(self.windows[:, 0], times, side="right") - 1).clip(min=0)]

    def admits(self, times: Floats) -> Mask:
        low, high = self.window_of(times).T
        return np.asarray((low <= times) & (times <= high))

    def nearest(self, times: Floats) -> Floats:
        """For ascending times, admissible ones close to them."""
        (lows, highs), slack, found = self.windows.T, SLACK * self.gap, times.clip(*self.windows.flat[[0, -1]])
        for k in range(len(found)):
            earliest = max(found[k], found[k - 1] + self.gap) if k else found[k]
            window = min(int(np.searchsorted(highs, earliest - slack)), len(highs) - 1)
            found[k] = min(max(earliest, lows[window]), highs[window])
        for k in range(len(found) - 1 if self.gap else 0)[::-1]:
            if found[k] > (latest := found[k + 1] - self.gap) + slack:
                window = max(int(np.searchsorted(lows, latest + slack, side="right")) - 1, 0)
                found[k] = min(max(latest, lows[window]), highs[window])
        return found


class Samples(NamedTuple):
    """The chosen ones of an experiment. A replicate is one more entry."""

    times: Floats
    measured: Mask
    series: Integers

    def take(self, which: Integers | Mask) -> Samples:
        return Samples(self.times[which], self.measured[which], self.series[which])

    def distinct(self) -> tuple[Integers, Integers]:
        """The first of each kind, in the order of their times, and each sample's kind."""
        keys = np.array([self.measured @ 2.0 ** np.arange(self.measured.shape[1]), self.series, self.times])
        order, is_first = np.lexsort(keys), np.ones(len(self.times), bool)
        is_first[1:] = (keys[:, order[1:]] != keys[:, order[:-1]]).any(axis=0)
        return order[is_first], (is_first.cumsum() - 1)[order.argsort()]


class Protocol(NamedTuple):
    settings: Floats
    samples: Samples
    copies: int = 1
    """How many experiments follow it."""


class Arm(NamedTuple):
    """A stated group of experiments."""

    values: Mapping[str, float]
    """Of the inputs that it sets."""
    times: Floats
    """At which it measures everything, beside the case's own samples."""
    weight: int
    """The arms' sizes are in proportion to it."""


@dataclass(frozen=True)
class ProtocolSpace:
    """What a case leaves to be chosen. A *pick* is a measurement, as its row × outputs + its output."""

    spec: ModelSpec
    constraints: Mapping[str, InputSpec]
    profiles: Mapping[str, InputProfile]
    required: Sequence[Relation]
    start: float
    period: float
    """For how long an experiment goes on after its last row."""
    listed: Floats
    listed_outputs: Mask
    """The times that the case fixes, ascending, and what is measured at each."""
    series: Sequence[ChosenTimes]
    experiments: int
    groups: int
    arms: Sequence[Arm] = ()
    """If there are any, one protocol is sought, which each of them adapts."""
    are_sizes_chosen: bool = False
    until: float = -np.inf
    """It lasts at least so long."""

    @cached_property
    def controls(self) -> Controls:
        return Controls(self.spec, self.constraints, self.profiles, self.required)

    @cached_property
    def end(self) -> float:
        ends = [*self.listed[-1:], *(each.windows[-1, 1] for each in self.series), *[*each.times for each in self.arms]]
        return float(max([*ends, self.until]))

    @cached_property
    def sizes(self) -> Integers:
        """Of the arms."""
        ends = np.cumsum([0, *(each.weight for each in self.arms)])
        return np.diff(np.rint(self.experiments * ends / ends[-1]).astype(int))

    @property
    def block(self) -> int:
        """The fewest experiments that keep the arms' stated proportions."""
        weights = [each.weight for each in self.arms]
        return 1 if self.are_sizes_chosen or not weights else sum(weights) // math.gcd(*weights)

    def with_sizes(self, sizes: Iterable[int]) -> Self:
        return replace(self, arms=[arm._replace(weight=int(size)) for arm, size in zip(self.arms, sizes, strict=True)])

    def without_arms(self) -> Self:
        """For protocols that have been `adapted`."""
        return replace(self, arms=(), until=self.end) if self.arms else self

    def of_arm(self, arm: Arm) -> Self:
        """For one of its experiments, with its own values and times as stated ones."""
        times = np.concatenate([self.listed, arm.times])
        outputs = np.vstack([self.listed_outputs, np.ones((len(arm.times), len(self.spec.outputs)), bool)])
        own = {
            name: self.constraints[name].model_copy(update={"levels": [value]}) for name, value in arm.values.items()
        }
        order, constraints = times.argsort(kind="stable"), {**self.constraints, **own}
        return replace(self.without_arms(), constraints=constraints, listed=times[order], listed_outputs=outputs[order])

    def in_arms(self, settings: Floats) -> Floats:
        """A batch of settings as each arm has them, along a new first axis."""
        found = np.tile(settings, (max(len(self.arms), 1), 1, 1))
        for own, arm in zip(found, self.arms, strict=False):
            for name, value in arm.values.items():
                own[:, self.controls.places[name]] = value
        return found

    def adapted(self, design: Sequence[Protocol], with_empty: bool = False) -> list[Protocol]:
        """The protocols that are made: one for each arm, if there are any. An arm's own samples are of no series."""
        if not self.arms:
            return list(design)
        ((settings, samples, _),), found = design, []
        for arm, own, size in zip(self.arms, self.in_arms(settings[None]), self.sizes.tolist(), strict=True):
            extra = arm.times, np.ones((len(arm.times), len(self.spec.outputs)), bool), np.full(len(arm.times), -1)
            joined = Samples._make(np.concatenate(pair) for pair in zip(samples, extra, strict=True))
            found.append(Protocol(own[0], joined, size))
        return [each for each in found if each.copies or with_empty]

    @cached_property
    def skeleton(self) -> Floats:
        """The times of the rows that every experiment has."""
        return np.unique(np.concatenate([[self.start], self.listed, *(each.knots for each in self.profiles.values())]))

    @cached_property
    def jumps(self) -> Floats:
        """The times at which an output may jump: doses, and changes of an input that one of them reads."""
        direct = self.spec.inputs_of_outputs
        jumping = [name for name, each in self.spec.inputs.items() if each.dose or name in direct]
        return np.unique([self.start, *(time for name in jumping for time in self.profiles[name].knots)])

    @property
    def measurements(self) -> int:
        """In one experiment."""
        return int(self.listed_outputs.sum() + sum(each.size * each.options[0].sum() for each in self.series))

    def rows(self, *times: Floats) -> Floats:
        return np.unique(np.concatenate([self.skeleton, *times])) if any(map(len, times)) else self.skeleton

    def picks(self, rows: Floats, samples: Samples, times: Floats | None = None) -> Integers:
        """All that an experiment measures, with shape (sets, picks), for each set of `times` or the samples' own."""
        sets, outputs = samples.times[None] if times is None else times, len(self.spec.outputs)
        (fixed, their_outputs), (chosen, own_outputs) = self._listed_picks, samples.measured.nonzero()
        own = rows.searchsorted(sets[:, chosen]) * outputs + own_outputs
        if not len(fixed):
            return own
        listed = rows.searchsorted(fixed) * outputs + their_outputs
        return np.concatenate([listed[None].repeat(len(sets), axis=0), own], axis=1)

    def on_rows(self, rows: Floats, settings: Floats) -> Experiment:
        """Measuring everything."""
        measured = np.ones((len(rows), len(self.spec.outputs)), bool)
        return Experiment(rows, self.controls.inputs(rows, settings[None])[..., 0], measured, self.start, self.period)

    def experiment(self, protocol: Protocol, to_the_end: bool) -> Experiment:
        """It stops at its last measurement, or goes on `to_the_end`. In discrete time each sample has a row."""
        every = np.empty(0) if self.spec.is_continuous else np.arange(self.start, self.end + 1)
        rows, outputs = self.rows(protocol.samples.times, every, np.array([self.end])), len(self.spec.outputs)
        counts = np.bincount(self.picks(rows, protocol.samples)[0], minlength=len(rows) * outputs).reshape(-1, outputs)
        repeats = counts.max(axis=1).clip(min=1)
        repeats[len(rows) if to_the_end else np.flatnonzero(counts.any(axis=1))[-1] + 1 :] = 0
        owners = np.repeat(np.arange(len(rows)), repeats)
        measured = counts[owners] > (np.arange(len(owners)) - np.searchsorted(owners, owners))[:, None]
        return replace(self.on_rows(rows[owners], protocol.settings), measured=measured)

    def labelled(self, design: Sequence[Protocol], to_the_end: bool) -> list[Experiment]:
        """Every experiment, numbered if there are several."""
        found = [*[self.experiment(each, to_the_end)] * each.copies for each in self.adapted(design)]
        sources = (Source("The design", np.arange(len(each)), str(k)) for k, each in enumerate(found, 1))
        return [replace(each, source=own) for each, own in zip(found, sources, strict=True)] if found[1:] else found

    def spread(self, shares: Sequence[Floats]) -> Samples:
        """Samples at these ascending shares of each series' open time, which take its options in turn."""
        times = [np.empty(0)]
        for series, own in zip(self.series, shares, strict=True):
            widths = np.diff(series.windows)[:, 0]
            if widths.any():
                ends = np.cumsum(widths) / widths.sum()
                which = np.searchsorted(ends, own).clip(max=len(ends) - 1)
                wanted = series.windows[which, 1] - (ends[which] - own) * widths.sum()
            else:
                wanted = series.windows[np.rint(own * (len(widths) - 1)).astype(int), 0]
            times.append(series.nearest(wanted))
        options = [each.options[np.arange(each.size) % len(each.options)] for each in self.series]
        series_of = np.repeat(np.arange(len(self.series)), [each.size for each in self.series])
        return Samples(np.concatenate(times), np.concatenate([self.listed_outputs[:0], *options]), series_of)

    @cached_property
    def even_samples(self) -> Samples:
        """As people space them: from end to end, but not at the start."""
        late = [each.windows[0, 0] <= self.start or each.size == 1 for each in self.series]
        pairs = zip(self.series, late, strict=True)
        return self.spread([np.linspace(0, 1, each.size + skip)[int(skip) :] for each, skip in pairs])

    def typical(self) -> Experiment:
        """With zeros for the free inputs."""
        protocol = self.adapted([Protocol(np.zeros(self.controls.size), self.even_samples)])[0]
        experiment = self.experiment(protocol, to_the_end=True)
        return replace(experiment, period=experiment.usual_interval)

    def shifted(self, by: float) -> Self:
        return replace(
            self,
            start=self.start + by,
            listed=self.listed + by,
            profiles={name: each._replace(knots=each.knots + by) for name, each in self.profiles.items()},
            series=[each._replace(windows=each.windows + by) for each in self.series],
        )

    def shortened(self, samples: int) -> Self:
        """Ending with so many of the listed times."""
        profiles, end = {}, self.listed[samples - 1]
        for name, (knots, given) in self.profiles.items():
            kept = max(1, int(np.searchsorted(knots, end, side="right")))
            profiles[name] = InputProfile(knots[:kept], None if given is None else given[:kept])
        listed, outputs = self.listed[:samples], self.listed_outputs[:samples]
        return replace(self, listed=listed, listed_outputs=outputs, profiles=profiles)

    @cached_property
    def _listed_picks(self) -> tuple[Floats, Integers]:
        rows, outputs = np.nonzero(self.listed_outputs)
        return self.listed[rows], outputs
