"""The one reader of users' tables (data, designs and given inputs), and the writer of designs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from oedflow.arrays import Floats, Integers
from oedflow.errors import UserError
from oedflow.files import write_text
from oedflow.io.tables.cells import Cells, columns_named, find_cells
from oedflow.io.tables.numbers import Notation
from oedflow.io.tables.text import SPACES

MAX_ROWS = 1_000_000
TIME = "time"
_TIME_TOLERANCE = 0.05
"""How far a row may be from its sampling instant, in samples: times are often rounded."""


@dataclass(frozen=True)
class Table:
    path: Path
    inputs: Floats
    outputs: Floats
    """NaN where a measurement is missing."""
    rows: Integers
    """Each row's number in the file."""

    @property
    def measured(self) -> NDArray[np.bool_]:
        """True for each entry of `outputs` that was measured."""
        return ~np.isnan(self.outputs)

    @property
    def counted(self) -> NDArray[np.bool_]:
        """Which outputs add to the information. A table without any measurement is a design, which measures all."""
        measured = self.measured
        return measured if measured.any() else ~measured

    @property
    def missing(self) -> int:
        return int((~self.measured).sum())


def read_table(
    path: str | Path,
    inputs: Sequence[str],
    outputs: Sequence[str] = (),
    *,
    outputs_optional: bool = False,
    sample_time: float | None = None,
) -> Table:
    """Read the named columns, in the file's row order.

    An absent output column is all NaN if `outputs_optional`. With a `sample_time`, a `time` column must
    step by it.
    """
    path = Path(path)
    names = [*inputs, *outputs, *([] if sample_time is None else [TIME])]
    cells = find_cells(path, [*inputs] if outputs_optional else [*inputs, *outputs])
    columns = _locate_columns(path, cells, names)
    rows, texts = _body(path, cells, list(columns.values()))
    # Unless a cell says otherwise a point is decimal, but semicolons hint at decimal commas.
    usual_mark = None if cells.grid.delimiter == ";" and len(cells.header) > 1 else "."
    notation = Notation.shown_by({cell for row in texts for cell in row}, usual_mark)
    values = np.full((len(rows), len(names)), np.nan)
    for position, name in enumerate(columns):
        column = [row[position] for row in texts]
        values[:, names.index(name)] = _numbers(path, name, rows, column, notation, name in outputs)
    if sample_time is not None and TIME in columns:
        _check_time(path, rows, values[:, -1], sample_time)
    measured = values[:, len(inputs) : len(inputs) + len(outputs)]
    return Table(path, values[:, : len(inputs)].copy(), measured.copy(), np.array(rows, dtype=np.int64))


def write_design(path: str | Path, names: Sequence[str], inputs: Floats, sample_time: float | None = None) -> None:
    """Write one row per sample, which `read_table` reads back exactly."""
    rows = [list(names), *([repr(value + 0.0) for value in row] for row in inputs.tolist())]
    if sample_time is not None:
        times = [TIME, *(f"{sample * sample_time:.12g}" for sample in range(len(inputs)))]
        rows = [[time, *row] for time, row in zip(times, rows, strict=True)]
    write_text(path, "".join(",".join(row) + "\n" for row in rows))


def _locate_columns(path: Path, cells: Cells, names: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for name in names:
        found = columns_named(name, cells.header, names)
        if len(found) > 1 or (found and found[0] in columns.values()):
            raise UserError(
                f"{path}, row {cells.header_row}: it is unclear which column is '{name}'. "
                "Give exactly one column that name."
            )
        if found:
            columns[name] = found[0]
        else:
            cells.refuse_uncalculated_header()
    return columns


def _body(path: Path, cells: Cells, columns: list[int]) -> tuple[list[int], list[list[str]]]:
    width = len(cells.header)
    rows: list[int] = []
    texts = []
    for index, (number, row) in enumerate(cells.grid.rows_from(cells.header_row, width, columns)):
        is_comment = row and row[0][:2] in ("#", "# ") and (0 in columns or not any(row[1:]))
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
        if len(rows) == MAX_ROWS:
            raise UserError(f"{path}: a table may have up to {MAX_ROWS:,} rows. Split it.")
        wanted = [row[column] if column < len(row) else "" for column in columns]
        if not (index == 1 and _are_units(wanted)):
            rows.append(number)
            texts.append(wanted)
    return rows, texts


def _are_units(cells: list[str]) -> bool:
    """Whether a row is a second header line. A lone word could be a mistyped number, so it needs brackets."""
    has_number = any(re.match(r"[-+−.,(\[]*\d(?!/)", cell) for cell in cells)
    return not has_number and (sum(map(bool, cells)) > 1 or cells[0].startswith(("(", "[")))


def _numbers(
    path: Path, name: str, rows: list[int], column: list[str], notation: Notation, may_be_missing: bool
) -> list[float]:
    known: dict[str, float] = {}
    for row, cell in zip(rows, column, strict=True):
        try:
            if cell not in known:
                known[cell] = value = notation.number(cell)
                if value != value and not may_be_missing:
                    raise ValueError("only a measurement may be missing. Fill it in, or remove the row")
        except ValueError as error:
            raise UserError(f"{path}, row {row}, column '{name}': {error}.") from None
    return [known[cell] for cell in column]


def _check_time(path: Path, rows: list[int], times: Floats, sample_time: float) -> None:
    expected = times[:1] + sample_time * np.arange(len(times))
    for first in np.flatnonzero(np.abs(times - expected) > _TIME_TOLERANCE * sample_time)[:1]:
        raise UserError(
            f"{path}, row {rows[first]}, column '{TIME}': it is {times[first]:g}, and a sample_time of "
            f"{sample_time:g} puts it at {expected[first]:g}. Give one row per sample, in order, and leave "
            "the outputs empty where nothing was measured."
        )
