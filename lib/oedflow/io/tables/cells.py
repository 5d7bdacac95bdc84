"""Finding a table in a CSV file or a workbook, by the names in its header row."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from oedflow.errors import UserError
from oedflow.io.tables.text import SPACES, Rows, splittings
lazy from oedflow.io.tables.workbook import sheets

MAX_BYTES = 100_000_000
MAX_TITLE_ROWS = 200
_DECORATION = re.compile(r"^[#\s\"']+|\s*(\(.*\)|\[.*\])?[\s\"']*$")

Matcher = Callable[[str, list[str]], list[int]]
"""From a name and a header, the columns that may hold it."""


class Grid(Protocol):
    """Where a table may be: a sheet of a workbook, or a text file split by one delimiter."""

    @property
    def delimiter(self) -> str: ...

    def possible_headers(self) -> Rows: ...

    def rows_from(self, header_row: int, width: int, columns: list[int]) -> Rows:
        """The header and the rows below it. `columns` are the ones to be read."""

    def rows_below(self, header_row: int) -> int:
        """About how many rows hold values, without reading them."""

    def labels_below(self, header_row: int, column: int) -> set[str]:
        """Some or all of the texts in a column, without checking the rows."""

    def refuse_uncalculated(self, row: int, columns: Iterable[int]) -> None:
        """Refuse a formula without a saved value in these cells."""


@dataclass(frozen=True)
class Cells:
    grid: Grid
    header_row: int
    header: list[str]

    def refuse_uncalculated_header(self) -> None:
        """A column that seems to be absent may be headed by a formula."""
        self.grid.refuse_uncalculated(self.header_row, range(len(self.header)))


def find_cells(path: Path, names: list[str], matches: Matcher) -> Cells:
    """The table under the first row that has a cell for each of `names`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path}: a table may have up to {MAX_BYTES // 10**6} MB. Remove unused columns.")
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        grids = _sheets(path) if is_workbook else splittings(path)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Check the path.") from None
    found = [_best_header(grid, names, matches) for grid in grids]
    complete = [cells for count, cells in found if count == len(names)]
    if is_workbook and len(complete) > 1:
        raise UserError(f"{path}: {len(complete)} sheets have these columns. Save the right one by itself.")
    if complete:
        # Spaces come last, since they also split a title that mentions the names.
        return max(complete, key=lambda cells: (cells.grid.delimiter != SPACES, len(cells.header)))
    count, closest = max(found, key=lambda entry: entry[0])
    closest.refuse_uncalculated_header()
    if not count:
        raise UserError(
            f"{path}: no row names the columns {', '.join(names)}. Add that header row, or name your own headings in "
            "the case's 'columns', and save the table as CSV in UTF-8 or as .xlsx."
        )
    missing = next(name for name in names if not matches(name, closest.header))
    raise MissingColumn(f"{path}, row {closest.header_row}", missing, closest.header)


class MissingColumn(UserError):
    def __init__(self, place: str, name: str, header: list[str]) -> None:
        headings = ", ".join(cell.partition("\n")[0] for cell in header[:30] if cell)
        self.place, self.name, self.headings = place, name, headings
        super().__init__(
            f"{place}: there is no column '{name}' among {headings}. Add it, or name the column that holds it "
            f"with 'columns: {{{name}: HEADING}}' in the case."
        )


@lru_cache(maxsize=10_000)
def undecorated(heading: str) -> str:
    """Without a comment's mark, quotation marks, or a unit in brackets."""
    return _DECORATION.sub("", heading[:200])


def columns_named(name: str, header: list[str], names: list[str]) -> list[int]:
    """The columns with this name, or failing that, with it in another case or with a unit in brackets."""
    bare = list(map(undecorated, header))
    return (
        [i for i, cell in enumerate(header) if cell == name]
        or [i for i, cell in enumerate(bare) if name in (cell, header[i].lstrip("# "))]
        or [i for i, cell in enumerate(bare) if cell.casefold() == name.casefold() and cell not in names]
    )


def _best_header(grid: Grid, names: list[str], matches: Matcher) -> tuple[int, Cells]:
    """The first row that has the most of `names`, and how many it has."""
    best = 0, Cells(grid, 0, [])
    for number, header in grid.possible_headers():
        count = sum(bool(matches(name, header)) for name in names)
        if count > best[0] or number == 1:
            best = count, Cells(grid, number, header)
        if count == len(names) or number >= MAX_TITLE_ROWS:
            break
    return best


def _sheets(path: Path) -> Sequence[Grid]:
    return sheets(path)
