"""A user's table as columns of cells, from a file or a DataFrame, and the writer of tables."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.errors import UserError
from oedflow.files import write_text
from oedflow.io.config.case import EXPERIMENT, MAX_EXPERIMENTS
from oedflow.io.tables.cells import Cells, Matcher, MissingColumn, find_cells
from oedflow.io.tables.numbers import Notation, split_limit
from oedflow.io.tables.text import SPACES

if TYPE_CHECKING:
    import pandas as pd

type TableLike = "pd.DataFrame | str | PathLike[str]"

MAX_ROWS = 1_000_000


class Wanted(NamedTuple):
    """The columns to read, each by its position."""

    numeric: dict[str, int]
    text: dict[str, int]
    lacks_any: bool = False
    """Whether an output or the clock was looked for in vain."""


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: Integers
    """Each row's number in the file."""
    wanted: Wanted
    cells: Mapping[int, list[str] | Floats]
    delimiter: str = ","

    def __contains__(self, name: str) -> bool:
        return name in self.wanted.numeric or name in self.wanted.text

    def heading(self, name: str) -> str:
        return self.header[self._position(name)]

    @property
    def ignored(self) -> tuple[str, ...]:
        return tuple(cell for column, cell in enumerate(self.header) if cell and column not in self.cells)

    def fault(self, index: int, name: str, reason: object) -> UserError:
        return UserError(f"{self.name}, row {self.rows[index]}, column '{self.heading(name)}': {reason}.")

    def texts(self, name: str) -> list[str]:
        cells = self.cells[self._position(name)]
        if isinstance(cells, np.ndarray):
            return ["" if value != value else f"{value:.15g}" for value in cells.tolist()]
        return [re.sub(r"(?<=\d)e0$", "", cell) for cell in cells] if self.delimiter == "workbook" else cells

    def numbers(self, name: str, may_be_missing: bool = False) -> Floats:
        """NaN where one is missing."""
        cells = self.cells[self._position(name)]
        values = (
            cells if isinstance(cells, np.ndarray) else np.array(self.converted(name, cells, self._notation.number))
        )
        for index in np.flatnonzero(np.isinf(values))[:1]:
            raise self.fault(index, name, "it is not a finite number. Write the number alone, or NA if not measured")
        for index in () if may_be_missing else np.flatnonzero(np.isnan(values))[:1]:
            raise self.fault(index, name, "only a measurement or a dose may be missing. Fill it in, or remove the row")
        return values

    def measurements(self, name: str) -> tuple[Floats, Integers]:
        """The numbers, and on which side of its number each measurement lies."""
        cells = self.cells[position := self._position(name)]
        limits = {} if isinstance(cells, np.ndarray) else {cell: split_limit(cell) for cell in set(cells)}
        if not any(side for side, _ in limits.values()):
            return self.numbers(name, may_be_missing=True), np.zeros(len(cells), int)
        sides, numbers = zip(*(limits[str(cell)] for cell in cells), strict=True)
        bare = replace(self, cells={**self.cells, position: list(numbers)})
        return bare.numbers(name, may_be_missing=True), np.array(sides)

    def converted(self, name: str, cells: list[str], convert: Callable[[str], Any]) -> list[Any]:
        """`convert` says by a ValueError what is wrong with a cell."""
        known = dict.fromkeys(cells)
        for cell in known:
            try:
                known[cell] = convert(cell)
            except ValueError as error:
                raise self.fault(cells.index(cell), name, error) from None
        return [known[cell] for cell in cells]

    def _position(self, name: str) -> int:
        return (self.wanted.numeric | self.wanted.text)[name]

    @cached_property
    def _notation(self) -> Notation:
        # Unless a cell says otherwise a point is decimal, but semicolons hint at decimal commas.
        usual_mark = None if self.delimiter == ";" and len(self.header) > 1 else "."
        columns = (self.cells[column] for column in self.wanted.numeric.values())
        return Notation.shown_by({*cells for cells in columns if isinstance(cells, list)}, usual_mark)


Chooser = Callable[[str, list[str]], Wanted]
"""From the header's place, for messages, and its cells."""


def read_table(source: TableLike, required: list[str], matches: Matcher, choose: Chooser, frame_name: str) -> Table:
    """The table whose header `matches` all the `required` names."""
    if not isinstance(source, str | PathLike):
        return _of_frame(source, frame_name, required, matches, choose)
    path = Path(source)
    cells = find_cells(path, required, matches)
    _refuse_too_many(str(path), count := cells.grid.rows_below(cells.header_row) - 1)  # One may hold the units.
    wanted = choose(f"{path}, row {cells.header_row}", cells.header)
    if wanted.lacks_any:
        cells.refuse_uncalculated_header()
    if count > MAX_EXPERIMENTS and EXPERIMENT in wanted.text:
        column = wanted.text[EXPERIMENT]
        refuse_many_experiments(
            str(path), len(cells.grid.labels_below(cells.header_row, column) - {cells.header[column]})
        )
    columns = [*wanted.numeric.values(), *wanted.text.values()]
    rows, texts = _body(path, cells, columns, len(wanted.numeric))
    _refuse_too_many(str(path), len(rows))
    by_column = {column: [row[k] for row in texts] for k, column in enumerate(columns)}
    return Table(str(path), cells.header, np.array(rows, dtype=np.int64), wanted, by_column, cells.grid.delimiter)


def write_table(path: str | Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """As CSV, which reads back exactly."""
    text, rows = io.StringIO(), zip(*columns.values(), strict=True)
    csv.writer(text, lineterminator="\n").writerows([columns, *(["" if x != x else x for x in row] for row in rows)])
    write_text(path, text.getvalue())


def refuse_many_experiments(name: str, count: int) -> None:
    if count > MAX_EXPERIMENTS:
        raise UserError(f"{name}: there may be up to {MAX_EXPERIMENTS:,} experiments. Fit fewer at once.")


def _refuse_too_many(name: str, rows: int) -> None:
    if rows > MAX_ROWS:
        raise UserError(f"{name}: a table may have up to {MAX_ROWS:,} rows. Split it.")


def _of_frame(frame: pd.DataFrame, name: str, required: list[str], matches: Matcher, choose: Chooser) -> Table:
    """Its rows are numbered as in its CSV. An index counts as a column if it has a name, or holds times."""
    _refuse_too_many(name, len(frame))
    headed = [(str(heading).strip(), column) for heading, column in frame.items()]
    for level, own in enumerate(frame.index.names):
        index = frame.index.get_level_values(level)
        heading = "time" if own is None and index.dtype.kind in "mM" else own
        headed += [(str(heading), index.to_series())] if heading not in (None, *frame.columns) else []
    header = [heading for heading, _ in headed]
    if absent := [each for each in required if not matches(each, header)]:
        raise MissingColumn(f"{name}, row 1", absent[0], header)

    def cells(column: pd.Series) -> list[str] | Floats:
        if column.dtype.kind in "iuf":
            return np.array(column.to_numpy(float, na_value=np.nan))
        return ["" if absent else str(value).strip() for value, absent in zip(column, column.isna(), strict=True)]

    wanted = choose(f"{name}, row 1", header)
    by_column = {column: cells(headed[column][1]) for column in (wanted.numeric | wanted.text).values()}
    return Table(name, header, np.arange(2, len(frame) + 2), wanted, by_column)


def _body(path: Path, cells: Cells, columns: list[int], numeric: int) -> tuple[list[int], list[list[str]]]:
    """The first so many `columns` are `numeric`."""
    width = len(cells.header)
    rows: list[int] = []
    texts = []
    for index, (number, row) in enumerate(cells.grid.rows_from(cells.header_row, width, columns[:numeric])):
        is_comment = row and row[0][:2] in ("#", "# ") and (0 in columns[:numeric] or not any(row[1:]))
        if index == 0 or row == cells.header or is_comment:
            continue
        cells.grid.refuse_uncalculated(number, columns)
        if not any(row):
            continue
        if any(row[width:]) or (cells.grid.delimiter == SPACES and len(row) < width):
            raise UserError(
                f"{path}, row {number}: it has {len(row)} cells, and the header has {width}. Give each "
                "column a name and each row a cell for it, and quote a number that contains the separator."
            )
        wanted = [row[column] if column < len(row) else "" for column in columns]
        if not (index == 1 and numeric and _are_units(wanted[:numeric])):
            rows.append(number)
            texts.append(wanted)
    return rows, texts


def _are_units(cells: list[str]) -> bool:
    """Whether a row is a second header line. A lone word could be a mistyped number, so it needs brackets."""
    has_number = any(re.match(r"[-+−.,(\[<>≤≥= ]*\d(?!/\D)", cell) for cell in cells)
    return not has_number and (sum(map(bool, cells)) > 1 or cells[0].startswith(("(", "[")))
