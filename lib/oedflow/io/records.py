"""The one reader of experiments (data, designs, `previous` files and given inputs), and their form as a table."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.errors import UserError, suggestion
from oedflow.experiment.experiment import Experiment, Source
from oedflow.formulas.definition import TIME, ModelSpec
from oedflow.formulas.evaluation import Formulas
from oedflow.io.clock import Clock, Timing
from oedflow.io.config.case import EXPERIMENT, MEASURE, Case
from oedflow.io.headings import Headings
from oedflow.io.tables.table import Table, TableLike, refuse_many_experiments

if TYPE_CHECKING:
    from oedflow.inference.validation import Prediction

LARGEST_MEASUREMENT = 1e100

Role = Literal["design", "data", "either"]
"""A design's outputs are not read. With `either`, an experiment that has no measurement is a plan."""


def read_experiments(sources: Sequence[TableLike], spec: ModelSpec, case: Case, role: Role) -> list[Experiment]:
    """Of data in several tables, each may lack some of the outputs."""
    outputs = [] if role == "design" else list(spec.outputs)
    required = [*spec.input_names, *(outputs if role == "data" and len(sources) == 1 else [])]
    headings, tables = Headings(spec, case, spec.input_names, outputs, role != "data"), []
    found: list[Experiment] = []
    for number, source in enumerate(sources, 1):
        name = "DataFrame" if len(sources) == 1 else f"DataFrame {number}"
        tables.append(table := headings.read(source, required or [TIME], name))
        if role == "data" and not any(output in table for output in outputs):
            raise UserError(
                f"{table.name}: it has no column for {' or '.join(outputs)}. Add one, or name it in 'columns'."
            )
        found += _experiments(table, spec, case, role, len(found))
    for output in outputs if role == "data" else ():
        if not any(output in table for table in tables):
            raise UserError(f"None of the tables has a column '{output}'. Add one, or name it in 'columns'.")
    return found


def read_input(source: TableLike, spec: ModelSpec, case: Case, name: str) -> tuple[Floats | None, Floats]:
    """One input's times since its first row, if the table has a clock, and its values."""
    headings = Headings(spec, case, [name], [])
    table = headings.read(source, [name], "DataFrame")
    values = _input(table, spec, name)
    if not (spec.is_continuous and TIME in table and len(values)):
        return None, values
    (timing,) = Clock(table, spec, case.model_copy(update={"start": "first"})).timings([np.arange(len(values))], values)
    return timing.times - timing.start, values


def as_columns(spec: ModelSpec, experiments: Sequence[Experiment]) -> dict[str, list[Any]]:
    """With the outputs of records, or else what plans measure if that is not everything."""
    times, inputs, measured = (
        np.concatenate([getattr(each, part) for each in experiments]) for part in ("times", "inputs", "measured")
    )
    columns: dict[str, list[Any]] = {}
    if any(each.source and each.source.label for each in experiments):
        columns[EXPERIMENT] = [each.source and each.source.label for each in experiments for _ in each.times]
    is_counted = spec.states and any((each.times != np.arange(len(each))).any() for each in experiments)
    if spec.is_continuous or is_counted:
        columns[TIME] = [float(f"{time:.15g}") for time in times.tolist()]
    for name, values in zip(spec.input_names, (inputs + 0.0).T.tolist(), strict=True):
        levels = spec.inputs[name].levels if name in spec.inputs else None
        columns[name] = [levels[round(value)] for value in values] if levels else values
    if records := [each.outputs for each in experiments if each.outputs is not None]:
        cells = np.where(measured, np.concatenate(records), np.nan).T.tolist()
        sides = np.concatenate([each.sides for each in experiments])
        for row, j in np.argwhere(sides * measured):
            cells[j][row] = f"{'<' if sides[row, j] < 0 else '>'}{cells[j][row]:.15g}"
        return columns | dict(zip(spec.outputs, cells, strict=True))
    if not measured.all():
        columns[MEASURE] = [" ".join(np.array(list(spec.outputs))[row]) for row in measured]
    return columns


def prediction_columns(spec: ModelSpec, predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    columns = as_columns(spec, [each.record for each in predictions])
    for kind, suffix in [("outputs", "predicted"), *[("one_step", "one step ahead")] * (not spec.is_deterministic)]:
        values = np.concatenate([getattr(each, kind) for each in predictions]).T.tolist()
        columns |= {f"{name} {suffix}": own for name, own in zip(spec.outputs, values, strict=True)}
    return columns


def _experiments(table: Table, spec: ModelSpec, case: Case, role: Role, before: int) -> list[Experiment]:
    groups, count = _groups(table), len(table.rows)
    refuse_many_experiments(table.name, before + len(groups))
    if not count:
        return []
    inputs = np.array([_input(table, spec, name) for name in spec.inputs]).reshape(-1, count).T
    columns = [_output(table, spec, name, inputs) for name in spec.outputs]
    outputs, sides = (np.array(part).T for part in zip(*columns, strict=True))
    is_record = {label: role == "data" or not np.isnan(outputs[rows]).all() for label, rows in groups.items()}
    planned, members = ~np.isnan(outputs) if all(is_record.values()) else _planned(table, spec), list(groups.values())
    clock = Clock(table, spec, case) if spec.states or spec.uses_clock else None
    timings = (
        clock.timings(members, inputs) if clock else [Timing(np.zeros(len(rows)), 0.0, 0.0, "") for rows in members]
    )
    found = []
    for (label, rows), (times, start, period, words) in zip(groups.items(), timings, strict=True):
        source = Source(table.name, table.rows[rows], label, clock.describe() if clock else "", words, table.ignored)
        own, values = inputs[rows], outputs[rows] if is_record[label] else None
        if spec.uses_clock and not spec.states:
            own, times, start, period = np.column_stack([own, times - start]), 0 * times, 0.0, 0.0
        measured = planned[rows] if values is None else ~np.isnan(values)
        censored = sides[rows] if sides[rows].any() else None
        found.append(Experiment(times, own, measured, start, period, values, source, censored))
    return found


def _groups(table: Table) -> dict[str | None, Integers]:
    """Each experiment's rows. An empty label repeats the one above, as in a merged cell."""
    if EXPERIMENT not in table or not any(labels := table.texts(EXPERIMENT)):
        return {None: np.arange(len(table.rows))}
    labels = table.converted(EXPERIMENT, labels, _one_spelling_each())
    if not (label := labels[0]):
        raise table.fault(0, EXPERIMENT, "the first row names no experiment. Fill it in")
    groups: dict[str | None, list[int]] = {}
    for index, own in enumerate(labels):
        groups.setdefault(label := own or label, []).append(index)
    return {label: np.array(rows) for label, rows in groups.items()}


def _one_spelling_each() -> Callable[[str], str]:
    """A slip of the hand would split an experiment in two, and restart the second half."""
    spellings: dict[str, str] = {}

    def checked(cell: str) -> str:
        label = " ".join(unicodedata.normalize("NFKC", cell).split())
        first = spellings.setdefault(re.sub(r"\.0$|[.,;:\0]+$|\s", "", label.casefold()), label)
        if label and first and label != first:
            raise ValueError(
                f"'{label[:40]}' and '{first[:40]}' may be one experiment. Spell them alike, or rename one"
            )
        return label

    return checked


def _input(table: Table, spec: ModelSpec, name: str) -> Floats:
    entry = spec.inputs[name]
    if not (levels := entry.levels):
        return np.nan_to_num(table.numbers(name, may_be_missing=entry.dose is not None))
    positions = {level.casefold(): float(position) for position, level in enumerate(levels)}

    def position(cell: str) -> float:
        if cell.casefold() not in positions:
            raise ValueError(f"'{cell[:40]}' is not one of its levels. {suggestion(cell, levels)}".removesuffix("."))
        return positions[cell.casefold()]

    return np.array(table.converted(name, table.texts(name), position))


def _output(table: Table, spec: ModelSpec, name: str, inputs: Floats) -> tuple[Floats, Integers]:
    if name not in table:
        return np.full(len(table.rows), np.nan), np.zeros(len(table.rows), int)
    (values, sides), law = table.measurements(name), spec.outputs[name]
    trials = Formulas(spec, [law.trials], list(spec.inputs))(inputs)[:, 0] if law.trials else np.zeros(len(values))
    is_binomial = (law.trials is not None) & ~np.isnan(values)
    for faults, reason in (
        (
            ((values < 0) | (values % 1 > 0)) & law.is_count,
            "is not a count. Give a whole number of 0 or more, or model it with 'mean' and 'noise'",
        ),
        ((sides != 0) & law.is_count, "is a limit, and a count cannot be censored. Give the count, or leave it out"),
        (is_binomial & ~(np.abs(trials - np.rint(trials)) < 1e-9), "has no whole number of trials. Correct them"),
        (is_binomial & (values > np.rint(trials)), f"is more than the trials, {law.trials}. Correct one of them"),
        (
            (values <= 0) & (law.median is not None),
            "is not positive, as a log-normal output is. If it was too low to measure, write the limit, as in <0.1",
        ),
        (np.abs(values) > LARGEST_MEASUREMENT, "is too large to fit. Correct it, or change its unit"),
    ):
        for index in np.flatnonzero(faults)[:1]:
            raise table.fault(index, name, f"{values[index]:g} {reason}")
    return values, sides


def _planned(table: Table, spec: ModelSpec) -> Mask:
    if MEASURE not in table:
        return np.ones((len(table.rows), len(spec.outputs)), bool)

    def listed(cell: str) -> list[bool]:
        names = re.findall(r"[^\s,;]+", cell)
        for name in sorted(set(names) - spec.outputs.keys()):
            raise ValueError(
                f"the model has no output '{name[:40]}'. {suggestion(name, spec.outputs)}".removesuffix(".")
            )
        return [output in names for output in spec.outputs]

    return np.array(table.converted(MEASURE, table.texts(MEASURE), listed))
