"""Which column of a table holds each input and output, the clock, and the experiments' labels."""

import re
from dataclasses import dataclass

from oedflow.errors import UserError
from oedflow.formulas.definition import TIME, ModelSpec
from oedflow.io.config.case import EXPERIMENT, IGNORE, MEASURE, Case
from oedflow.io.tables.cells import MissingColumn, columns_named, undecorated
from oedflow.io.tables.stamps import DATE, is_clock
from oedflow.io.tables.table import Table, TableLike, Wanted, read_table

_NAME = re.compile(r"[^\W\d]")


@dataclass(frozen=True)
class Headings:
    spec: ModelSpec
    case: Case
    inputs: list[str]
    outputs: list[str]
    reads_plans: bool = True

    def read(self, source: TableLike, required: list[str], frame_name: str) -> Table:
        try:
            return read_table(source, required, self.matches, self.choose, frame_name)
        except MissingColumn as missing:
            if (stated := self.case.columns.get(missing.name, IGNORE)) == IGNORE:
                raise
            raise UserError(
                f"{missing.place}: there is no column '{stated}', which the case's 'columns' gives for "
                f"'{missing.name}', among {missing.headings}. Correct one of the two."
            ) from None

    def matches(self, name: str, header: list[str]) -> list[int]:
        """The columns under the case's heading for this name or, as in the designs that we write, under the name."""
        stated = self.case.columns.get(name)
        if stated == IGNORE or not (stated or _NAME.search("".join(header))):  # Most rows tried hold only numbers.
            return []
        signals = [*self.spec.input_names, *self.spec.outputs]
        if stated and (found := columns_named(stated, header, signals)):
            return found
        claimed = {*columns_named(other, header, signals) for other in self.case.columns.values()}
        found = [k for k in columns_named(name, header, signals) if k not in claimed]
        if found or name != TIME or TIME in self.spec.inputs or stated:
            return found
        taken = claimed | {*columns_named(other, header, signals) for other in signals}
        return [
            k
            for k, cell in enumerate(header)
            if is_clock(cell) and k not in taken and not self.spec.defines(undecorated(cell))
        ]

    def _special(self) -> list[str]:
        """A column that could change nothing is left alone, whatever it holds."""
        spec = self.spec
        has_own = any(entry.per or entry.variation for entry in spec.parameters.values())
        labels_matter = bool(spec.states or spec.uses_clock or has_own or EXPERIMENT in self.case.columns)
        return [TIME, *[EXPERIMENT] * labels_matter, *[MEASURE] * self.reads_plans]

    def choose(self, place: str, header: list[str]) -> Wanted:
        spec = self.spec
        found: dict[str, int] = {}
        special = [name for name in self._special() if name not in (*spec.input_names, *spec.outputs)]
        for name in [*self.inputs, *self.outputs, *(name for name in special if name != TIME or spec.states)]:
            columns, stated = self.matches(name, header), self.case.columns.get(name, IGNORE)
            if len(columns) > 1 or (columns and columns[0] in found.values()):
                headings = " or ".join(f"'{header[column]}'" for column in columns)
                remedy = (
                    f"Name it with 'columns: {{{name}: HEADING}}'" if name in special else "Give exactly one that name"
                )
                raise UserError(f"{place}: it is unclear which column is '{name}': {headings}. {remedy}.")
            if name == TIME and stated != IGNORE and not columns and any(name in found for name in self.outputs):
                raise UserError(f"{place}: there is no column '{stated}', which the case names as its clock. Add it.")
            if columns:
                found[name] = columns[0]
        days = [k for k, cell in enumerate(header) if undecorated(cell).lower() == "date" and k not in found.values()]
        if TIME in found and len(days) == 1 and TIME not in spec.inputs:
            found[DATE] = days[0]
        text = {
            DATE,
            *{EXPERIMENT, MEASURE}.intersection(special),
            *(name for name, entry in spec.inputs.items() if entry.levels),
        }
        numeric = {name: column for name, column in found.items() if name not in text}
        lacks_any = not found.keys() >= {*self.outputs, *[TIME] * spec.is_continuous}
        return Wanted(numeric, {name: found[name] for name in found if name in text}, lacks_any)
