"""Everything that happens in an experiment, in order. The steps of its schedule lead from each event to the next."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from oedflow.arrays import PRECISION, Floats, Integers
from oedflow.errors import ModelFailure
from oedflow.experiment.experiment import Experiment
from oedflow.formulas.definition import ModelSpec

MAX_STEPS = 10_000_000
"""Between the rows of one experiment: samples in discrete time, or substeps for noise."""
FIXED = -1
"""The shift of an event that nothing postpones. It indexes a zero after the shifts' values."""


class Cause(IntEnum):
    """In the order in which the events of one row and one moment take place."""

    START = 0
    BEFORE_DOSE = 1
    AFTER_DOSE = 2
    CHANGE = 3
    """A delayed input reaches a row's value, or an infusion starts."""
    INFUSED = 4
    ROW = 5
    DEPARTURE = 6
    """The first half kick of an interval, which must follow the row's measurement."""
    SUBSTEP = 7
    END = 8


class Substeps(NamedTuple):
    """How the intervals between rows are divided."""

    longest: float = math.inf
    factor: int = 1
    """Multiplies the number that `longest` asks for."""
    shares: tuple[float, ...] = ()
    """If there are any, each interval is cut at these instead."""
    kicks: bool = False
    """Whether process noise arrives at the cuts, by the trapezoidal rule, and not exactly."""


UNDIVIDED = Substeps()


class Events(NamedTuple):
    time: Floats
    """Without the shift."""
    shift: Integers
    row: Integers
    cause: Integers
    input: Integers

    def take(self, indices: Integers | slice) -> Events:
        return Events(*(field[indices] for field in self))  # type: ignore[arg-type]


def list_events(spec: ModelSpec, experiment: Experiment, substeps: Substeps, any_inputs: bool) -> Events:
    """In no order. With `any_inputs`, every row may hold a dose or a change, whatever the experiment's own values."""
    times, every, parts = experiment.times, np.arange(len(experiment)), []

    def add(cause: Cause, when: Floats, rows: Integers, shift: int = FIXED, column: int = 0) -> None:
        parts.append(
            Events(when, np.full(len(rows), shift), rows, np.full(len(rows), cause), np.full(len(rows), column))
        )

    add(Cause.ROW, times, every)
    add(Cause.END, times[-1:] + experiment.period, every[-1:])
    if experiment.start < times[0] or spec.shifts:
        add(Cause.START, np.array([experiment.start]), np.array([-1]))
    for j, (name, entry) in enumerate(spec.inputs.items()):
        delay, values = spec.delay(name), experiment.inputs[:, j]
        shift = spec.shifts.index(delay) if delay in spec.shifts else FIXED
        if entry.dose:
            rows = every if any_inputs else np.flatnonzero(values)
            when = times[rows] + (delay if isinstance(delay, float) and not spec.is_continuous else 0.0)
            for cause in [Cause.CHANGE] if entry.duration else [Cause.BEFORE_DOSE, Cause.AFTER_DOSE]:
                add(cause, when, rows, shift, j)
            if entry.duration:
                add(Cause.INFUSED, when, rows, spec.shifts.index(spec.end_of_infusion(name)), j)
        elif shift != FIXED:
            rows = every if any_inputs or entry.between == "linear" else 1 + np.flatnonzero(np.diff(values))
            add(Cause.CHANGE, times[rows], rows, shift, j)
    if not (spec.is_continuous and substeps == UNDIVIDED):
        edges = np.r_[experiment.start, times, times[-1] + experiment.period]
        lengths = np.diff(edges)
        intervals = np.flatnonzero(lengths > dust(edges))
        if substeps.kicks and spec.has_process_noise:
            add(Cause.DEPARTURE, edges[intervals], intervals - 1)
        owners, shares = _cuts(lengths[intervals], substeps if spec.is_continuous else Substeps(longest=1.0))
        owners = intervals[owners]
        add(Cause.SUBSTEP, edges[owners] + shares * lengths[owners], owners - 1)
    return Events(*map(np.concatenate, zip(*parts, strict=True)))


def eventful_inputs(spec: ModelSpec, batch: Floats) -> Floats:
    """Inputs that have an event wherever any of a batch (rows, inputs, candidates) has one."""
    marks = np.zeros(batch.shape[:2])
    for j, entry in enumerate(spec.inputs.values()):
        if entry.dose:
            marks[:, j] = batch[:, j].any(axis=1)
        elif entry.delay:
            marks[1:, j] = np.cumsum(np.diff(batch[:, j], axis=0).any(axis=1))
    return marks


def _cuts(lengths: Floats, substeps: Substeps) -> tuple[Integers, Floats]:
    """Each cut's interval, and its share of the way through."""
    each = np.arange(len(lengths))
    if substeps.shares:
        return np.repeat(each, len(substeps.shares)), np.tile(substeps.shares, len(lengths))
    counts = substeps.factor * np.ceil(lengths / substeps.longest - 1e-6).clip(1, 1 + MAX_STEPS).astype(np.int64)
    if counts.sum() > MAX_STEPS:
        raise ModelFailure(
            f"Following the states' noise through this experiment takes over {MAX_STEPS:,} steps, and its longest gap "
            f"is {lengths.max():.3g}. Check its times, or split it into experiments."
        )
    owners = np.repeat(each, counts - 1)
    return owners, (1 + np.arange(len(owners)) - np.searchsorted(owners, owners)) / counts[owners]


def in_order(events: Events, shifts: Floats) -> Events:
    """At these values of the shifts. Events of one moment follow the order of their rows."""
    times = events.time + np.append(shifts, 0.0)[events.shift]
    moments = merged(times, dust(events.time))
    is_dose = events.cause <= Cause.AFTER_DOSE
    return events.take(np.lexsort([events.cause, np.where(is_dose, events.input, 99), events.row, moments]))


def dust(times: Floats) -> float:
    """How far rounding may move a difference of these times."""
    return 8 * PRECISION * float(np.abs(times).max())


def merged(values: Floats, gap: float) -> Floats:
    """With each run of values that lie within `gap` of one another replaced by its mean."""
    ascending = np.sort(values)
    steps = ascending[1:] - ascending[:-1]
    if not ((steps > 0) & (steps <= gap)).any():
        return values
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_first = np.r_[True, np.diff(distinct) > gap]
    runs, firsts = np.cumsum(is_first) - 1, distinct[is_first]
    return (firsts + np.bincount(runs, counts * (distinct - firsts[runs])) / np.bincount(runs, counts))[runs][which]
