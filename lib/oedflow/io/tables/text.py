"""The rows of a text file, and the quotation marks that would hide some of them.

In CSV a quotation mark at the start of a cell runs to the next one, across separators and lines. Two ditto
marks therefore make a well-formed cell of all the rows between them. Such a cell differs from a note of several
lines in that its text has numbers just where the table has the columns that are being read.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

from oedflow.errors import UserError
from oedflow.io.tables.numbers import is_missing, is_number

if TYPE_CHECKING:
    from _csv import Reader

SPACES = " "
_DELIMITERS = (";", "\t", ",", "|", SPACES)

Rows = Iterator[tuple[int, list[str]]]
"""Each row's number in the file, and its cells."""


@dataclass(frozen=True)
class Splitting:
    """A text file, read with one delimiter."""

    path: Path
    lines: list[str]
    delimiter: str

    def possible_headers(self) -> Rows:
        """The row that starts on each line, so that a quotation mark in a title cannot hide the header."""
        for start in range(len(self.lines)):
            try:
                cells = next(self._reader(start))
            except csv.Error:
                cells = self.lines[start].split(self.delimiter)
            cells = [cell.strip() for cell in cells]
            yield start + 1, cells[1:] if self.delimiter == SPACES and cells[:1] == ["#"] else cells

    def rows_from(self, header_row: int, width: int, columns: list[int]) -> Rows:
        """The header and the rows below it, each numbered by its first line. `columns` are the ones to be read."""
        start = header_row - 1
        reader = self._reader(start)
        try:
            for cells in reader:
                end = header_row - 1 + reader.line_num
                if cells and end > len(self.lines):
                    raise self._stray_quote(start, "is never closed")
                if end > start + 1:
                    self._check_several_lines(start, end, cells, width, columns)
                elif 0 < len(cells) < width and self._joins_cells(self.lines[start], cells, columns):
                    raise self._stray_quote(start, "joins several cells into one")
                yield start + 1, [cell.strip() for cell in cells]
                start = end
        except csv.Error:
            raise self._stray_quote(start, "is never closed, or else a cell is far too long") from None

    def rows_below(self, header_row: int) -> int:
        blank = f' \r\t"{self.delimiter}'
        return sum(1 for line in self.lines[header_row:] if line.strip(blank) and not line.startswith("# "))

    def labels_below(self, header_row: int, column: int) -> set[str]:
        labels, rows = set(), islice(self._reader(header_row), 1, None)  # The first may hold the units.
        with suppress(csv.Error):  # Reading the rows will name the fault.
            labels = {row[column] for row in rows if len(row) > column and not row[0].startswith("#")}
        return {" ".join(label.split()) for label in labels} - {""}

    def refuse_uncalculated(self, row: int, columns: Iterable[int]) -> None:
        """Text has no formulas."""

    def _reader(self, start: int) -> Reader:
        """It ends with a blank line of its own, which only an unclosed quotation mark takes into a row."""
        lines: Iterator[str] = islice(self.lines, start, None)
        if self.delimiter == SPACES:
            lines = (line.replace("\t", " ").strip() for line in lines)
        return csv.reader((f"{line}\n" for line in chain(lines, [""])), delimiter=self.delimiter, skipinitialspace=True)

    def _check_several_lines(self, start: int, end: int, cells: list[str], width: int, columns: list[int]) -> None:
        if not self._is_quoted_properly("\n".join(self.lines[start:end])) or any(
            self._holds_rows(cell, position, width, columns) for position, cell in enumerate(cells) if "\n" in cell
        ):
            raise self._stray_quote(start, f"runs on to row {end}, and would hide the rows up to there")

    def _is_quoted_properly(self, text: str) -> bool:
        """Whether each quoted cell ends at its closing mark."""
        separator = r" \t" if self.delimiter == SPACES else re.escape(self.delimiter)
        cell = rf' *+(?:"(?:[^"]|"")*+" *|[^"{separator}][^{separator}]*+|)'
        return re.fullmatch(rf"(?>{cell}[{separator}])*+{cell}", text) is not None

    def _holds_rows(self, cell: str, position: int, width: int, columns: list[int]) -> bool:
        """Whether a line of this quoted cell would be a row of the table, or part of one, without the marks."""
        lines = cell.split("\n")
        for index, line in enumerate(lines):
            parts = re.split(" +", line) if self.delimiter == SPACES else line.split(self.delimiter)
            first = position if index == 0 else 0
            last = position if index == len(lines) - 1 else width - 1
            read = [part.strip() for column, part in enumerate(parts, first) if column in columns]
            fills_row = first + len(parts) - 1 == last
            is_short_row = self.delimiter != SPACES and _are_values(read)
            if len(parts) > 1 and any(map(is_number, read)) and (fills_row or is_short_row):
                return True
        return False

    def _joins_cells(self, line: str, cells: list[str], columns: list[int]) -> bool:
        """Whether a row that is short of cells has other values when its quotation marks are plain text."""
        if '"' not in line or self.delimiter == SPACES:
            return False
        parts = [re.sub(r'^"(.*)"$', r"\1", part.strip()) for part in line.split(self.delimiter)]
        plain, quoted = ([row[column].strip() for column in columns if column < len(row)] for row in (parts, cells))
        return plain != quoted and _are_values(plain) and any(map(is_number, plain))

    def _stray_quote(self, start: int, fault: str) -> UserError:
        return UserError(
            f'{self.path}, row {start + 1}: a quotation mark (") {fault}. Remove it, or close it on the same line.'
        )


def splittings(path: Path) -> list[Splitting]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    return [Splitting(path, lines, delimiter) for delimiter in _DELIMITERS]


def _are_values(cells: list[str]) -> bool:
    return all(is_number(cell) or is_missing(cell) for cell in cells)
