"""An experiment compiled for the kernels. Nothing else says when things happen.

Each step may measure a row, then moves the states, then kicks them with noise. `oedflow.formulas.channels` says how its
numbers enter the model. Their values depend on the parameters only through the order of the events, so one schedule
serves every dead time that keeps that order.
"""

from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.experiment.events import FIXED, UNDIVIDED, Cause, Events, Substeps, dust, in_order, list_events, merged
from oedflow.experiment.experiment import Experiment
from oedflow.formulas import channels
from oedflow.formulas.definition import TIME
from oedflow.model.model import Model

UNMEASURED = -1
_REMEMBERED = 32


class Term(NamedTuple):
    """In each step, a channel gains a weight times one input's value in one row."""

    channel: int
    input: int
    rows: Integers
    weights: Floats


@dataclass(frozen=True)
class Schedule:
    inputs: Floats
    """The experiment's own."""
    terms: list[Term]
    driven: int
    """How many of the channels follow from the inputs by the `terms`. The others are `fixed`."""
    fixed: Floats
    """Shape (steps, other channels)."""
    rows: Integers
    """The row that each step measures at its start, or UNMEASURED."""
    times: Floats
    """When each step starts, and when the last one ends."""
    moves: Mask
    """Whether a step does more than kick."""
    kicks: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def drive(self) -> Floats:
        """All the channels, with shape (steps, channels)."""
        return np.hstack([self.drives(self.inputs[..., None])[..., 0], self.fixed])

    @cached_property
    def row_steps(self) -> Integers:
        return np.flatnonzero(self.rows != UNMEASURED)

    @cached_property
    def row_drive(self) -> Floats:
        return self.drive[self.row_steps]

    @cached_property
    def intervals(self) -> Integers:
        """For each step the last row so far, or the first."""
        return np.maximum.accumulate(self.rows).clip(min=0)

    def drives(self, batch: Floats) -> Floats:
        """From other inputs (rows, inputs, candidates) to their channels (steps, driven, candidates)."""
        if self._is_identity:
            return batch
        out = np.zeros((len(self), self.driven, batch.shape[2]))
        for channel, column, rows, weights in self.terms:
            out[:, channel] += weights[:, None] * batch[rows, column]
        return out

    def pull_back(self, slopes: Floats) -> Floats:
        """From a gradient by the channels (steps, driven) to that by the inputs."""
        out = np.zeros_like(self.inputs)
        for channel, column, rows, weights in self.terms:
            out[:, column] += np.bincount(rows, weights * slopes[:, channel], len(out))
        return out

    @cached_property
    def _is_identity(self) -> bool:
        every = np.arange(len(self.inputs))
        is_plain = all(np.array_equal(term.rows, every) and (term.weights == 1).all() for term in self.terms)
        return is_plain and len(self) == len(every) and len(self.terms) == self.inputs.shape[1]


class _Order(NamedTuple):
    """The shifts s keep an order of events while each gap + s[later] − s[earlier] stays positive, or as it was."""

    earlier: Integers
    later: Integers
    gaps: Floats
    shifts: Floats
    dust: float

    def admits(self, shifts: Floats) -> Mask:
        own, others = (each[..., self.later] - each[..., self.earlier] for each in map(_padded, (self.shifts, shifts)))
        return np.asarray(((self.gaps + others > self.dust) | (others == own)).all(axis=-1))


class Scheduler:
    """The schedules of one experiment, for any parameter values."""

    def __init__(self, model: Model, experiment: Experiment, substeps: Substeps, any_inputs: bool = False) -> None:
        self._model, self._experiment, self._substeps = model, experiment, substeps
        self._events = list_events(model.spec, experiment, substeps, any_inputs)
        self._known: deque[tuple[_Order, Schedule]] = deque(maxlen=_REMEMBERED)

    def with_inputs(self, inputs: Floats) -> Scheduler:
        """Without working out the events again, which needs one that was made for `any_inputs`."""
        other = copy(self)
        other._experiment = replace(self._experiment, inputs=inputs)
        other._known = deque(((order, replace(each, inputs=inputs)) for order, each in self._known), _REMEMBERED)
        return other

    def with_times(self, experiment: Experiment) -> Scheduler:
        """For an experiment that differs only in its times. Where each event is a row's, they keep their order."""
        old, spec = self._experiment, self._model.spec
        if np.array_equal(old.times, experiment.times):
            return self
        is_by_rows = spec.is_continuous and not spec.shifts and self._substeps == UNDIVIDED
        is_held = all(entry.between == "held" for entry in spec.inputs.values())
        if not (is_by_rows and is_held and self._known and old.times[0] == experiment.times[0] == experiment.start):
            return Scheduler(self._model, experiment, self._substeps)
        events, (order, schedule), other = self._ordered, self._known[0], copy(self)
        times = experiment.times[events.row] + experiment.period * (events.cause == Cause.END)
        other._experiment, other._events = experiment, events._replace(time=times)
        retimed = _schedule(self._model, experiment, other._events, order.shifts, False, schedule.terms)
        other._known = deque([(order, retimed)], _REMEMBERED)
        return other

    def at(self, theta: Floats) -> Schedule:
        return self.groups(self._model.shifts(theta[None]))[0][0]

    def groups(self, shifts: Floats) -> list[tuple[Schedule, Integers]]:
        """For the model's `shifts` at some parameter vectors: schedules, each with the vectors that it serves."""
        if not shifts.shape[1]:
            return [((self._known[0] if self._known else self._compile(shifts[0]))[1], np.arange(len(shifts)))]
        shifts, left, found = np.where(shifts > 0, shifts, 0.0).clip(max=1e300), np.arange(len(shifts)), []
        known = iter(list(self._known))
        while len(left):
            order, schedule = next(known, None) or self._compile(shifts[left[0]])
            if (is_served := order.admits(shifts[left])).any():
                found.append((schedule, left[is_served]))
                left = left[~is_served]
        return found

    @cached_property
    def _ordered(self) -> Events:
        return in_order(self._events, np.empty(0))

    def _compile(self, shifts: Floats) -> tuple[_Order, Schedule]:
        events = in_order(self._events, shifts)
        pairs, gaps = np.column_stack([events.shift[:-1], events.shift[1:]]), np.diff(events.time)
        distinct = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0) if len(shifts) else pairs[:0]
        least = np.array([gaps[(pairs == pair).all(axis=1)].min() for pair in distinct])
        order = _Order(distinct[:, 0], distinct[:, 1], least, shifts, dust(events.time))
        events = events.take(np.arange(1 + np.flatnonzero(events.cause == Cause.END)[0]))
        starts, times = events.take(slice(-1)), self._experiment.times
        terms = [*_terms(self._model, times, starts, j) for j in range(len(self._model.inputs))]
        schedule = _schedule(self._model, self._experiment, events, shifts, self._substeps.kicks, terms)
        self._known.appendleft((order, schedule))
        return self._known[0]


def _padded(shifts: Floats) -> Floats:
    return np.concatenate([shifts, np.zeros((*shifts.shape[:-1], 1))], axis=-1)


def _schedule(
    model: Model, experiment: Experiment, events: Events, shifts: Floats, by_kicks: bool, terms: list[Term]
) -> Schedule:
    spec, starts, names = model.spec, events.take(slice(-1)), model.channels.names
    # Equal durations let a linear model keep its matrices from one step to the next.
    durations, noise = np.diff(events.time), dust(events.time)
    durations = merged(np.where(np.abs(durations) > noise, durations, 0.0), noise)
    durations = durations if spec.is_continuous else np.rint(durations)
    kicks = _kicks(events, by_kicks) if spec.is_continuous and spec.has_process_noise else durations
    values: dict[str, Floats | Mask | float] = {channels.DURATION: durations, channels.KICK: kicks, TIME: starts.time}
    for k in range(len(shifts)):
        values |= {channels.starts_after(k): starts.shift == k, channels.ends_after(k): events.shift[1:] == k}
    values |= {channels.level(name): sd for name, sd in zip(model.outputs, model.noise_levels, strict=True)}
    driven = len(model.channels.driven)
    fixed = np.empty((len(durations), len(names) - driven))
    for column, name in enumerate(names[driven:]):
        fixed[:, column] = values.get(name, 0.0)
    return Schedule(
        experiment.inputs,
        terms,
        driven,
        fixed,
        np.where(starts.cause == Cause.ROW, starts.row, UNMEASURED),
        events.time + _padded(shifts)[events.shift],
        events.cause[1:] != Cause.DEPARTURE,
        kicks * spec.has_process_noise,
    )


def _kicks(events: Events, by_trapezoids: bool) -> Floats:
    """The root of the time whose noise arrives at the end of each step. None arrives at an event that may move."""
    fixed = np.flatnonzero(events.shift == FIXED)
    gaps, noise = np.diff(events.time[fixed]), dust(events.time)
    gaps = merged(np.where(gaps > noise, gaps, 0.0), noise)
    if by_trapezoids:
        leads_on = np.isin(events.cause[fixed[1:]], [Cause.DEPARTURE, Cause.SUBSTEP])
        gaps = (gaps + np.append(gaps[1:], 0.0) * leads_on) / 2
    kicks = np.zeros(len(events.time) - 1)
    kicks[fixed[1:] - 1] = np.sqrt(gaps)
    return kicks


def _terms(model: Model, times: Floats, starts: Events, j: int) -> Iterator[Term]:
    spec, name, last = model.spec, model.inputs[j], len(times) - 1
    entry, delay, is_own = spec.inputs[name], spec.delay(name), starts.input == j

    def latest(is_marked: Mask) -> Integers:
        return np.maximum.accumulate(np.where(is_marked, starts.row, -1))

    if entry.dose and not entry.duration:
        yield Term(j, j, starts.row.clip(min=0), 1.0 * (is_own & (starts.cause == Cause.BEFORE_DOSE)))
    elif entry.dose:
        begins = is_own & (starts.cause == Cause.CHANGE)
        begun, over = np.cumsum(begins), np.cumsum(is_own & (starts.cause == Cause.INFUSED))
        for depth in range((begun - over).max()):  # Infusions may overlap.
            yield Term(j, j, starts.row[begins].take(over + depth, mode="clip"), 1.0 * (over + depth < begun))
    else:
        rows = latest(starts.cause == Cause.ROW)
        if delay != 0.0 and spec.is_continuous:
            rows = latest(is_own & (starts.cause == Cause.CHANGE))
        elif isinstance(delay, float) and delay:
            rows = np.searchsorted(times, starts.time - delay + 0.5) - 1
        here, ahead = rows.clip(min=0), (rows + 1).clip(max=last)
        if entry.between == "held":
            yield Term(j, j, here, np.ones(len(rows)))
            return
        gaps, slope = times[ahead] - times[here], model.channels.names.index(channels.slope(name))
        per_time = np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0)
        shares = (starts.time - times[here]) * per_time
        yield from (Term(j, j, here, 1 - shares), Term(j, j, ahead, shares))
        yield from (Term(slope, j, here, -per_time), Term(slope, j, ahead, per_time))
