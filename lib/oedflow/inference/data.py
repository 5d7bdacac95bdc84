"""All the measurements that a regression case has: the user's table, and the case's `previous` files."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.errors import UserError
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table, read_table
from oedflow.model.model import Model

LARGEST_MEASUREMENT = 1e100


@dataclass(frozen=True)
class Data:
    """The rows with at least one measurement."""

    inputs: Floats
    outputs: Floats
    files: list[Path]
    origins: Integers
    """For each row, its file's index and its number there."""
    missing: int
    planned: Floats
    """The runs of `previous` designs that have no measurements here."""

    @property
    def measured(self) -> np.ndarray:
        return ~np.isnan(self.outputs)

    def place(self, row: int) -> str:
        return f"{self.files[self.origins[row, 0]]}, row {self.origins[row, 1]}"

    def summary(self) -> dict[str, Any]:
        files = [str(path) for path in self.files]
        return {"measurements": int(self.measured.sum()), "missing": self.missing, "files": files}


def gather(job: Job, model: Model, table: Table) -> Data:
    """A `previous` file whose rows are all in `table` is the same experiment, and counts once."""
    tables, planned = [table], [table.inputs[:0]]
    for path in job.case.previous:
        earlier = read_table(path, model.inputs, model.outputs, outputs_optional=True)
        if np.isnan(earlier.outputs).all():
            planned.append(earlier.inputs[:0] if _within(earlier.inputs, table.inputs) else earlier.inputs)
        elif not _within(_measured_rows(earlier), _measured_rows(table)):
            tables.append(earlier)
    for entry in tables:
        check_measurements(model, entry)
    inputs, outputs = np.concatenate([t.inputs for t in tables]), np.concatenate([t.outputs for t in tables])
    origins = np.concatenate([np.column_stack([np.full_like(t.rows, i), t.rows]) for i, t in enumerate(tables)])
    kept, missing = ~np.isnan(outputs).all(axis=1), sum(t.missing for t in tables)
    files = [t.path for t in tables]
    return Data(inputs[kept], outputs[kept], files, origins[kept], missing, np.concatenate(planned))


def check_measurements(model: Model, table: Table) -> None:
    is_no_count = model.is_count & ((table.outputs < 0) | (table.outputs % 1 > 0))
    for faults, reason in (
        (is_no_count, "is not a count. Give a whole number of 0 or more, or model it with 'mean' and 'noise'"),
        (np.abs(table.outputs) > LARGEST_MEASUREMENT, "is too large to fit. Correct it, or change its unit"),
    ):
        for row, j in np.argwhere(faults)[:1]:
            raise UserError(
                f"{table.path}, row {table.rows[row]}, column '{model.outputs[j]}': {table.outputs[row, j]:g} {reason}."
            )


def _measured_rows(table: Table) -> Floats:
    rows = np.hstack([table.inputs, np.nan_to_num(table.outputs, nan=np.inf)])
    return rows[~np.isnan(table.outputs).all(axis=1)]


def _within(rows: Floats, others: Floats) -> bool:
    return Counter(map(tuple, rows.tolist())) <= Counter(map(tuple, others.tolist()))
