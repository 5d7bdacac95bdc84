"""Finding a table in a CSV file or a workbook, by the names in its header row."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

from oedflow.errors import UserError

MAX_BYTES = 100_000_000
MAX_TITLE_ROWS = 200
SPACES, WORKBOOK = " ", "workbook"
_DELIMITERS = (";", "\t", ",", "|", SPACES)
_DECORATION = re.compile(r"^[#\s\"']+|\s*(\(.*\)|\[.*\])?[\s\"']*$")

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True)
class Cells:
    delimiter: str
    header_row: int
    header: list[str]
    body: Rows
    """The rows below the header, each with its number in the file."""


def find_cells(path: Path, names: list[str]) -> Cells:
    """The table under the first row that has a cell for each of `names`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path}: a table may have up to {MAX_BYTES // 10**6} MB. Remove unused columns.")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        readings = _sheets(path) if is_workbook else _splittings(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    found = [_best_header(delimiter, rows, names) for delimiter, rows in readings]
    complete = [cells for count, cells in found if count == len(names)]
    if is_workbook and len(complete) > 1:
        raise UserError(f"{path}: {len(complete)} sheets have these columns. Save the right one by itself.")
    if complete:
        # Spaces come last, since they also split a title that mentions the names.
        return max(complete, key=lambda cells: (cells.delimiter != SPACES, len(cells.header)))
    count, closest = max(found, key=lambda entry: entry[0])
    if not count:
        raise UserError(
            f"{path}: no row names the columns {', '.join(names)}. Add that header row, and save the table "
            "as CSV in UTF-8 or as .xlsx."
        )
    missing = next(name for name in names if not columns_named(name, closest.header, names))
    raise UserError(
        f"{path}, row {closest.header_row}: there is no column '{missing}' among "
        f"{', '.join(filter(None, closest.header[:30]))}. Add it, or rename the column that holds it."
    )


def columns_named(name: str, header: list[str], names: list[str]) -> list[int]:
    """The columns with this name, or failing that, with it in another case or with a unit in brackets."""
    bare = [_DECORATION.sub("", cell[:200]) for cell in header]
    return (
        [i for i, cell in enumerate(header) if cell == name]
        or [i for i, cell in enumerate(bare) if cell == name]
        or [i for i, cell in enumerate(bare) if cell.casefold() == name.casefold() and cell not in names]
    )


def _best_header(delimiter: str, rows: Rows, names: list[str]) -> tuple[int, Cells]:
    best = 0, Cells(delimiter, 0, [], rows)
    for number, cells in rows:
        header = cells[1:] if delimiter == SPACES and cells[:1] == ["#"] else cells
        count = sum(bool(columns_named(name, header, names)) for name in names)
        if count > best[0]:
            best = count, Cells(delimiter, number, header, rows)
        if count == len(names) or number >= MAX_TITLE_ROWS:
            break
    return best


def _splittings(path: Path) -> list[tuple[str, Rows]]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return [(delimiter, _split(path, text, delimiter)) for delimiter in _DELIMITERS]


def _split(path: Path, text: str, delimiter: str) -> Rows:
    lines: Iterable[str] = io.StringIO(text)
    if delimiter == SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip() for cell in cells]
    except csv.Error:
        raise UserError(f"{path}, row {reader.line_num}: this is not CSV. Check its quotation marks.") from None


def _sheets(path: Path) -> list[tuple[str, Rows]]:
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(path, data_only=True)
    except (BadZipFile, KeyError, ValueError, SyntaxError):
        raise UserError(f"{path}: this is not an Excel workbook. Save it again as .xlsx or CSV.") from None
    return [
        (WORKBOOK, ((number, [_text(value) for value in row]) for number, row in enumerate(sheet.values, 1)))
        for sheet in workbook.worksheets
    ]


def _text(value: object) -> str:
    """An exponent marks a stored number, whose point cannot be taken for a thousands separator."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return repr(value) if "e" in repr(value) else f"{value!r}e0"
    return "" if value is None else str(value).strip()
