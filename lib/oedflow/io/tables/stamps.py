"""Time stamps as people write them: which heading is a clock, and its cells as numbers, clock times or dates."""

import re
import warnings
from typing import Literal, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from pandas.tseries.api import guess_datetime_format

from oedflow.arrays import Floats
from oedflow.formulas.definition import TIME
from oedflow.io.tables.cells import undecorated
from oedflow.io.tables.numbers import is_missing, is_number
from oedflow.io.tables.table import Table

DATE = "(date)"
"""The name of a column of days that goes with one of clock times."""
_UNIT = r"(?:[mµun]?s|m?secs?|(?:milli)?seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|weeks?|years?)"
_CLOCK = re.compile(
    rf"(?:t|(?i:(?:elapsed[ _.]?)?time(?:[ _.]?stamp)?|date(?:[ _./-]?time)?|elapsed|clock))"
    rf"(?i:[ _./]+(?:in )?(?:{_UNIT}|utc))?|(?i:secs?|seconds|mins|minutes|hours|days)"
)
_CLOCK_TIME = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?([ap]\.?m\.?)?", re.I)
_STOPWATCH = re.compile(r"(\d+):([0-5]\d[.,]\d+)")
_FORMS = "Write every time as a number, as 13:05:00, or as 2027-01-31 13:05:00"


class Stamps(NamedTuple):
    kind: Literal["numbers", "clock times", "dates"]
    values: Floats
    """Clock times are seconds since midnight, and dates seconds since the first."""
    start: float | None = None
    """The case's start, if it is written as a clock time or a date."""


def is_clock(heading: str) -> bool:
    return bool(_CLOCK.fullmatch(undecorated(heading)))


def read_stamps(table: Table, start: str | None) -> Stamps:
    cells = table.texts(TIME)
    first = cells[0] if cells else "0"
    is_compact_date = undecorated(table.heading(TIME)).lower() == "date" and re.fullmatch(r"[12]\d{7}", first)
    if (is_number(first) or is_missing(first)) and not is_compact_date:
        return Stamps("numbers", table.numbers(TIME))
    if DATE not in table and (_CLOCK_TIME.fullmatch(first) or _STOPWATCH.fullmatch(first)):
        values = np.array(table.converted(TIME, cells, _seconds))
        return Stamps("clock times", values, table.converted(TIME, [start], _seconds)[0] if start else None)
    if DATE in table:
        cells = [f"{day.removesuffix(' 00:00:00')} {time}" for day, time in zip(table.texts(DATE), cells, strict=True)]
    return _dates(table, cells, start)


def _seconds(cell: str) -> float:
    """Two fields are hours and minutes, unless the second has decimals."""
    if found := _STOPWATCH.fullmatch(cell):
        return 60 * int(found[1]) + float(found[2].replace(",", "."))
    if not (found := _CLOCK_TIME.fullmatch(cell)):
        raise ValueError(f"'{cell[:40]}' is not a clock time, as the first is. {_FORMS}")
    days, hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups()[:4])
    hours = hours % 12 + 12 * (found[5][0] in "pP") if found[5] else hours
    return ((24 * days + hours) * 60 + minutes) * 60 + seconds


def _dates(table: Table, cells: list[str], start: str | None) -> Stamps:
    with warnings.catch_warnings(action="ignore"):
        readings = [pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")]
        if pd.isna(readings[0][0]):
            forms = {guess_datetime_format(_with_century(cells[0]), dayfirst=order) for order in (True, False)} - {None}
            own = [form if _with_century(cells[0]) == cells[0] else form.replace("%Y", "%y") for form in forms]
            own = [form for form in own if not form.startswith("%Y") or form.index("%d") > form.find("%m")]
            readings += [pd.to_datetime(cells, format=form, utc=True, errors="coerce") for form in sorted(own)]
    valid = [reading for reading in readings if not reading.hasnans]
    if not valid:
        index = max(int(reading.isna().argmax()) for reading in readings)
        raise table.fault(index, TIME, f"'{cells[index][:40]}' is not a time in the form of the others. {_FORMS}")
    seconds = [np.asarray((reading - reading[0]).total_seconds()) for reading in valid]
    for index in np.flatnonzero(seconds[0] != seconds[-1])[:1]:
        raise table.fault(index, TIME, f"in '{cells[index]}' the day or the month could come first. {_FORMS}")
    if start is None:
        return Stamps("dates", seconds[0])
    moment = pd.to_datetime(start, format="ISO8601", utc=True, errors="coerce")
    if pd.isna(moment):
        raise table.fault(
            0, TIME, f"it holds dates, and the case's start is '{start}'. Write that as 2027-01-31 13:05:00"
        )
    nearest = min(valid, key=lambda reading: abs(reading[0] - moment))
    return Stamps("dates", seconds[0], (moment - nearest[0]).total_seconds())


def _with_century(cell: str) -> str:
    """pandas guesses no format with a year of two digits."""
    return re.sub(r"^(\d\d?[./-]\w+[./-])(\d\d)\b", r"\g<1>20\2", cell)
