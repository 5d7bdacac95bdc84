"""When each row of a record was taken, and when its experiment started. What could mean two things is refused."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.errors import UserError
from oedflow.experiment.events import MAX_STEPS
from oedflow.formulas.definition import TIME, ModelSpec
from oedflow.io.config.case import Case
from oedflow.io.config.outline import FIRST
from oedflow.io.tables.cells import undecorated
from oedflow.io.tables.stamps import read_stamps
from oedflow.io.tables.table import Table

DAY = 86_400.0
UNIX_TIME = 1e9
"""Numbers from here on are dates, and do not count from the experiment's start."""
ROUNDED = 0.05
"""The most by which rounding may have moved a stamp from its tick, in samples."""
JITTER = 0.25
"""In discrete time, the most by which an interval may differ from a whole number of samples."""
_UNIT_FACTORS = np.array([24, 60, 1000, 1440, 3600, DAY])


class Timing(NamedTuple):
    times: Floats
    start: float
    period: float
    start_in_words: str


@dataclass
class Clock:
    """Of one table."""

    table: Table
    spec: ModelSpec
    case: Case

    def __post_init__(self) -> None:
        start = self.case.start
        text = start if isinstance(start, str) and start != FIRST else None
        self._stamps = read_stamps(self.table, text) if TIME in self.table else None
        if self._stamps is None and self.spec.is_continuous and self.spec.sample_time is None:
            raise UserError(
                f"{self.table.name}: it has no clock, and the model no sample_time. Add a column 'time', or name "
                "yours with 'columns: {time: HEADING}'."
            )

    def describe(self) -> str:
        if self._stamps is None:
            return (
                f"none, so one row every {self.spec.sample_time:g}"
                if self.spec.sample_time
                else "none, so one row a sample"
            )
        unit = "" if self._stamps.kind == "numbers" else f", as {self._stamps.kind} in seconds"
        return f"column '{self.table.heading(TIME)}'{unit}"

    def timings(self, experiments: list[Integers], inputs: Floats) -> list[Timing]:
        """Each experiment is the indices of its rows."""
        if self._stamps is None:
            period, start = self.spec.sample_time or 1.0, self.case.numeric_start * self.spec.is_continuous
            return [
                Timing(start + period * np.arange(len(rows)), start, period, "the first row") for rows in experiments
            ]
        stamps = [self._ascending(rows) for rows in experiments]
        gaps = np.concatenate([np.diff(own) for own in stamps])
        usual = float(np.quantile(gaps[gaps > 0], 0.5, method="lower")) if (gaps > 0).any() else 0.0
        if self.spec.states and not self.spec.is_continuous:
            period = usual if usual * (1 - JITTER) <= gaps[gaps > 0].min(initial=np.inf) else gaps[gaps > 0].min()
            return [
                self._in_samples(own, rows, period or 1.0, inputs)
                for own, rows in zip(stamps, experiments, strict=True)
            ]
        self._refuse_other_units(gaps, usual)
        self._refuse_running_clock(stamps)
        return [
            self._in_time(own, rows, self.spec.sample_time or usual)
            for own, rows in zip(stamps, experiments, strict=True)
        ]

    def _ascending(self, rows: Integers) -> Floats:
        assert self._stamps
        stamps = self._stamps.values[rows]
        if self._stamps.kind == "clock times" and stamps.max() < DAY:  # Midnight may pass.
            stamps = stamps + DAY * np.cumsum(np.diff(stamps, prepend=stamps[0]) < -DAY / 2)
        for index in np.flatnonzero(np.diff(stamps) < 0)[:1] if self.spec.states else ():
            raise self.table.fault(
                rows[index + 1],
                TIME,
                "the time runs backwards. Sort the rows, or name the runs in a column 'experiment'",
            )
        return stamps

    def _in_samples(self, stamps: Floats, rows: Integers, period: float, inputs: Floats) -> Timing:
        stated = self._stated_start(stamps, rows)
        gaps = np.diff(stamps, prepend=stamps[0] if stated is None else stated) / period
        changes = np.r_[False, np.diff(inputs[rows][:, self.spec.is_held], axis=0).any(axis=1)]
        for index in np.flatnonzero((np.abs(gaps - np.rint(gaps)) > JITTER) | ((gaps == 0) & changes))[:1]:
            raise self._ambiguous(
                rows[index],
                f"the model is in discrete time, and this row is {gaps[index]:.3g} samples of {period:g} after the "
                "last. Give the states a 'rate'",
            )
        if gaps.sum() > MAX_STEPS:
            raise self._ambiguous(
                rows[-1], f"this is over {MAX_STEPS:,} samples of {period:g} from the start. Split the record"
            )
        words = "the first row" if stated is None else f"{self.case.start}, as stated"
        return Timing(np.cumsum(np.rint(gaps)), 0.0, 1.0, f"{words}, with a sample every {period:g}")

    def _in_time(self, stamps: Floats, rows: Integers, period: float) -> Timing:
        assert self._stamps
        first, are_numbers = stamps.min(), self._stamps.kind == "numbers"
        start, words = self._stated_start(stamps, rows), f"{self.case.start}, as stated"
        if start is None and self.case.start != FIRST and 0 < first < UNIX_TIME and self._stamps.kind != "dates":
            if (counts_from_zero := are_numbers and self.spec.sample_time is None) and not self._is_calendar:
                start, words = 0.0, "time 0"
            elif counts_from_zero or first <= np.ptp(stamps):
                raise self.table.fault(
                    rows[0],
                    TIME,
                    "the record begins after time 0, so it is ambiguous when the states had their initial values. "
                    "Give the case 'start: 0', or 'start: first' for this row",
                )
        if start is None:
            start, words = first, "the first row"
        origin = 0.0 if are_numbers else start
        return Timing(self._on_ticks(stamps) - origin, float(start - origin), period, words)

    @cached_property
    def _is_calendar(self) -> bool:
        """Whether the numbers look like years, or like a spreadsheet's days since 1900."""
        assert self._stamps
        values = self._stamps.values
        return bool(self.spec.states and np.ptp(values) > 0 and values.min() > max(1000, 5 * np.ptp(values)))

    def _stated_start(self, stamps: Floats, rows: Integers) -> float | None:
        assert self._stamps
        if self.case.start in (None, FIRST):
            return None
        if self._stamps.kind == "dates" and self._stamps.start is None:
            raise self.table.fault(
                rows[0], TIME, "it holds dates, and the case's start is a number. Write a date, or 'first'"
            )
        start = self.case.numeric_start if self._stamps.start is None else self._stamps.start
        if start > stamps[0] and self.spec.states:
            raise self.table.fault(rows[0], TIME, "this is before the case's start. Remove the row, or start earlier")
        return start

    def _on_ticks(self, stamps: Floats) -> Floats:
        """The model's own clock, if the stamps are just its ticks rounded."""
        period = self.spec.sample_time or 0.0
        ticks = stamps[0] + period * np.arange(len(stamps))
        if not np.abs(stamps - ticks).max() < ROUNDED * period:
            return stamps
        is_rounded = sum(np.abs(ticks.round(digits) - stamps) <= 1e-9 * period for digits in range(13))
        return ticks if np.all(is_rounded) else stamps

    def _refuse_other_units(self, gaps: Floats, usual: float) -> None:
        """Stamps that the model's own clock contradicts may count in another unit, or be too coarse."""
        assert self._stamps
        period, are_numbers = self.spec.sample_time, self._stamps.kind == "numbers"
        is_meant = TIME in self.case.columns or (are_numbers and undecorated(self.table.heading(TIME)).lower() == TIME)
        if is_meant or not (period and usual) or abs(usual / period - 1) < ROUNDED:
            return
        ratio, is_even = max(usual / period, period / usual), np.abs(gaps / usual - 1).max() < JITTER
        is_converted = np.abs(ratio / _UNIT_FACTORS - 1).min() < ROUNDED and (is_even or not are_numbers)
        is_coarse = not are_numbers and (gaps == 0).any() and abs(gaps.mean() / period - 1) < JITTER
        if is_converted or is_coarse or (are_numbers and (gaps == 1).all()):
            raise self._ambiguous(
                0,
                f"it steps by {usual:g}{'' if are_numbers else ' seconds'}, and the model's sample_time is {period:g}. "
                f"If it is in the model's unit, give the case 'columns: {{time: {self.table.heading(TIME)}}}'",
            )

    def _refuse_running_clock(self, stamps: list[Floats]) -> None:
        """Each experiment would start at 0, long before its own rows."""
        assert self._stamps
        starts_at_zero = self._stamps.kind == "numbers" and self.case.start is None and self.spec.sample_time is None
        follows_on = all(a[-1] <= b[0] < UNIX_TIME and min(len(a), len(b)) > 2 for a, b in pairwise(stamps))
        if self.spec.states and starts_at_zero and len(stamps) > 1 and follows_on:
            raise UserError(
                f"{self.table.name}: the clock runs on from each experiment to the next, so their starts are "
                "ambiguous. Give the case 'start: first', or 'start: 0' if all began at time 0."
            )

    def _ambiguous(self, index: int, reason: str) -> UserError:
        remedy = "To take one row a sample and ignore this column, give the case 'columns: {time: none}'"
        return self.table.fault(index, TIME, f"this clock is ambiguous: {reason}. {remedy}")
