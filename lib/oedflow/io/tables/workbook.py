"""The rows of a workbook's sheets, and the formulas in them that were never calculated."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import product
from pathlib import Path
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet.worksheet import Worksheet

from oedflow.errors import UserError
from oedflow.io.tables.text import Rows


@dataclass(frozen=True)
class Sheet:
    path: Path
    worksheet: Worksheet
    uncalculated: frozenset[tuple[int, int]]
    """The row number and column index of each formula without a saved value. openpyxl reads one as empty."""
    delimiter = "workbook"

    def possible_headers(self) -> Rows:
        return ((number, [_text(value) for value in row]) for number, row in enumerate(self.worksheet.values, 1))

    def rows_from(self, header_row: int, width: int, columns: list[int]) -> Rows:
        return (row for row in self.possible_headers() if row[0] >= header_row)

    def rows_below(self, header_row: int) -> int:
        return 0  # A sheet holds hardly more than a table may, and its extent counts formatted cells too.

    def labels_below(self, header_row: int, column: int) -> set[str]:
        return set()  # Loading it was the slow part.

    def refuse_uncalculated(self, row: int, columns: Iterable[int]) -> None:
        for column in columns:
            if (row, column) in self.uncalculated:
                raise UserError(
                    f"{self.path}, sheet '{self.worksheet.title}', cell {get_column_letter(column + 1)}{row}: its "
                    "formula has no saved value. Open the workbook in a spreadsheet program, recalculate it and save "
                    "it, or write values in place of the formulas."
                )


def sheets(path: Path) -> list[Sheet]:
    try:
        with warnings.catch_warnings(action="ignore"), ZipFile(path) as archive:
            reader = ExcelReader(path, data_only=True)
            reader.read()
            settings = ElementTree.fromstring(archive.read(reader.parser.workbook_part_name)).find("{*}calcPr")
            awaits_calculation = settings is not None and settings.get("fullCalcOnLoad") in ("1", "true")
            parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
            return [
                Sheet(path, sheet, frozenset(_uncalculated(archive.read(parts[sheet.title]), awaits_calculation)))
                for sheet in reader.wb.worksheets
            ]
    except BadZipFile, KeyError, ValueError, SyntaxError:
        raise UserError(f"{path}: this is not an Excel workbook. Save it again as .xlsx or CSV.") from None


def _uncalculated(xml: bytes, awaits_calculation: bool) -> Iterator[tuple[int, int]]:
    """Only the XML tells a formula that gave empty text from one that was never calculated.

    Some libraries save 0 for every formula, and mark the workbook as awaiting calculation.
    """
    number = 0
    for _, row in ElementTree.iterparse(BytesIO(xml)):
        if not row.tag.endswith("}row"):
            continue
        number = int(row.get("r", number + 1))
        for position, cell in enumerate(row, 1):
            if (formula := cell.find("{*}f")) is None:
                continue
            value = cell.findtext("{*}v", cell.findtext("{*}is"))
            if value is None or (value == "" and cell.get("t", "n") == "n") or (value == "0" and awaits_calculation):
                own = cell.get("r", f"{get_column_letter(position)}{number}")
                filled = formula.get("ref", own) if formula.get("t") == "array" else own
                left, top, right, bottom = range_boundaries(filled)
                yield from product(range(top, bottom + 1), range(left - 1, right))
        row.clear()


def _text(value: object) -> str:
    """An exponent marks a stored number, whose point cannot be taken for a thousands separator."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return repr(value) if "e" in repr(value) else f"{value!r}e0"
    return "" if value is None else str(value).strip()
