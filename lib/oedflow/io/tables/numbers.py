"""Numbers as people write them: with a decimal point or comma, and with or without grouped thousands."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

MISSING = frozenset({"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "–", "—", "."})
_PLAIN = {mark: re.compile(rf"[-+]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][-+]?\d+)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '’\u00a0\u202f]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_LIMIT = re.compile(r"([<≤＜]|([>≥＞]))=?\s*")


def split_limit(cell: str) -> tuple[int, str]:
    """−1 for a cell such as <0.8, 1 for one such as >100 and otherwise 0, with the rest of it."""
    sign = _LIMIT.match(cell)
    return (1 if sign[2] else -1, cell[sign.end() :]) if sign and is_number(cell[sign.end() :]) else (0, cell)


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it can be read with."""
    text = cell.replace("−", "-").replace("．", ".")
    readings = {}
    for mark in ".," if len(text) < 100 else "":
        if _PLAIN[mark].fullmatch(text):
            readings[mark] = float(text.replace(mark, "."))
        elif _GROUPED[mark].fullmatch(text):
            readings[mark] = float(re.sub(rf"[^-\d{mark}]", "", text).replace(mark, "."))
    return readings


def is_number(cell: str) -> bool:
    """In any notation."""
    return bool(_readings(cell))


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


@dataclass(frozen=True)
class Notation:
    """What a table's unambiguous cells show about how its numbers are written."""

    marks: frozenset[str]
    groups_thousands: bool

    @classmethod
    def shown_by(cls, cells: Iterable[str], usual_mark: str | None) -> Notation:
        marks, groups = set(), False
        for cell in cells:
            if len(readings := _readings(split_limit(cell)[1])) == 1:
                (mark,) = readings
                marks.add(mark)
                groups |= ("," if mark == "." else ".") in cell
        return cls(frozenset(marks or usual_mark or ""), groups)

    def number(self, cell: str) -> float:
        """NaN for a missing value. A ValueError says why the cell is not a number."""
        if is_missing(cell):
            return math.nan
        readings = _readings(cell)
        values = set(readings.values())
        if len(values) == 2:
            written = "," if "," in cell else "."
            if len(self.marks) != 1 or not (written in self.marks or self.groups_thousands):
                raise ValueError(
                    f"'{cell}' could be {min(values, key=abs):g} or {max(values, key=abs):g}. "
                    "Write it without a thousands separator, or with a fourth decimal"
                )
            return readings[min(self.marks)]
        if not values or not math.isfinite(value := values.pop()):
            raise ValueError(f"'{cell[:40]}' is not a finite number. Write the number alone, or NA if not measured")
        return value
