"""An experiment: what was done and measured, and when. A set of regression runs is one whose rows have no order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.formulas.definition import ModelSpec

CURVE_ROWS = 200


@dataclass(frozen=True)
class Source:
    """Where an experiment was read, and how."""

    file: str
    rows: Integers
    """Each row's number in the file."""
    label: str | None = None
    clock: str = ""
    """In words, where its times came from."""
    start: str = ""
    """In words, when it starts."""
    ignored: tuple[str, ...] = ()
    """The headings of the columns that were not read."""

    def __str__(self) -> str:
        return self.file if self.label is None else f"{self.file}, experiment '{self.label}'"


@dataclass(frozen=True)
class Experiment:
    times: Floats
    """One for each row, never falling. In discrete time they count samples, and without states they are all 0."""
    inputs: Floats
    """Shape (rows, inputs). A row's inputs hold from its time on, and its measurements see its doses."""
    measured: Mask
    """Shape (rows, outputs)."""
    start: float
    """When the states have their initial values."""
    period: float
    """The usual time between rows. Limits hold for this long after the last."""
    outputs: Floats | None = None
    """In a record, the values of what was `measured`."""
    source: Source | None = None
    censored: Integers | None = None
    """If any value is only a limit: −1 where the measurement lies below it, 1 where above, and otherwise 0."""

    @classmethod
    def regular(cls, spec: ModelSpec, inputs: Floats) -> Self:
        """On the model's own clock, measuring everything."""
        period, measured = spec.sample_time or float(bool(spec.states)), np.ones((len(inputs), len(spec.outputs)), bool)
        return cls(period * np.arange(len(inputs), dtype=float), np.asarray(inputs, dtype=float), measured, 0.0, period)

    def __len__(self) -> int:
        return len(self.times)

    @property
    def sides(self) -> Integers:
        return np.zeros(self.measured.shape, int) if self.censored is None else self.censored

    @property
    def usual_interval(self) -> float:
        """The period, or for an experiment that ends at its last row, the mean time between its rows."""
        return self.period or float(self.times[-1] - self.start) / len(self) or 1.0

    @property
    def name(self) -> str:
        return "The design" if self.source is None else str(self.source)

    def place(self, row: int) -> str:
        return f"{self.name}, run {row}" if self.source is None else f"{self.source.file}, row {self.source.rows[row]}"

    def with_inputs(self, inputs: Floats) -> Self:
        """A plan on this clock, which is cut short or continued to suit the number of rows."""
        count, extra = len(inputs), len(inputs) - len(self)
        times, measured = self.times[:count], self.measured[:count]
        if extra > 0:
            times = np.r_[times, times[-1] + self.period * np.arange(1, extra + 1)]
            measured = np.pad(measured, ((0, extra), (0, 0)), constant_values=True)
        return replace(self, times=times, inputs=inputs, measured=measured, outputs=None, source=None, censored=None)

    def without_rows(self) -> Self:
        return self.with_inputs(self.inputs[:0])

    def filled(self, spec: ModelSpec) -> Self:
        """The same plan, with unmeasured rows added if it has too few to draw a curve through."""
        if not spec.is_continuous or len(self) >= CURVE_ROWS / 2:
            return self
        extra = np.setdiff1d(np.linspace(self.start, self.times[-1], CURVE_ROWS), self.times)
        following = np.searchsorted(self.times, extra)
        last = (following - 1).clip(min=0)
        shares = np.where(following > 0, (extra - self.times[last]), 0) / (
            self.times[following] - self.times[last]
        ).clip(min=1e-300)
        is_linear, is_dose = np.reshape(
            [(each.between == "linear", bool(each.dose)) for each in spec.inputs.values()], (-1, 2)
        ).T
        inputs = self.inputs[last] * (1 - is_dose) + np.outer(shares, is_linear) * (
            self.inputs[following] - self.inputs[last]
        )
        return replace(
            self,
            times=np.insert(self.times, following, extra),
            inputs=np.insert(self.inputs, following, inputs, axis=0),
            measured=np.insert(self.measured, following, False, axis=0),
            outputs=None,
            source=None,
            censored=None,
        )


def row_owners(experiments: Sequence[Experiment]) -> Integers:
    """Each row's experiment, with their rows one after another."""
    return np.repeat(np.arange(len(experiments)), [len(each) for each in experiments])


def distinct_plans(experiments: Sequence[Experiment]) -> tuple[list[Experiment], Integers]:
    """The first of each kind, and each one's kind."""
    kinds: dict[tuple[float | bytes, ...], int] = {}
    keys = ((each.start, each.times.tobytes(), each.inputs.tobytes(), each.measured.tobytes()) for each in experiments)
    which = np.array([kinds.setdefault(key, len(kinds)) for key in keys], dtype=np.int64)
    return [experiments[k] for k in np.unique(which, return_index=True)[1]], which


def joined_runs(spec: ModelSpec, experiments: Sequence[Experiment]) -> Experiment:
    """For a model without states: all the runs that measure anything. They are a record if all the parts are."""
    parts = [Experiment.regular(spec, np.empty((0, len(spec.input_names)))), *experiments]
    inputs = np.concatenate([part.inputs for part in parts])
    measured = np.concatenate([part.measured for part in parts])
    kept = measured.any(axis=1)
    values = [each.outputs for each in experiments if each.outputs is not None]
    sources = [each.source for each in experiments if each.source]
    outputs = (
        np.concatenate([np.empty((0, len(spec.outputs))), *values])[kept] if len(values) == len(experiments) else None
    )
    source = None
    if sources and len(sources) == len(experiments):
        source = Source(
            ", ".join(dict.fromkeys(each.file for each in sources)),
            np.concatenate([each.rows for each in sources])[kept],
        )
    sides, runs = np.concatenate([part.sides for part in parts])[kept], Experiment.regular(spec, inputs[kept])
    return replace(
        runs, measured=measured[kept], outputs=outputs, source=source, censored=sides if sides.any() else None
    )


def repeats(earlier: Experiment, data: Sequence[Experiment], ordered: bool) -> bool:
    """Whether the data hold this record, or have carried out this plan. Runs that are not `ordered` may lie in several.

    Either every row is there, or a whole experiment differs only by the rounding of its inputs.
    """

    def rows(experiment: Experiment) -> Floats:
        settings = np.column_stack([experiment.times - experiment.start, experiment.inputs])
        if earlier.outputs is None or experiment.outputs is None:
            return settings
        return np.hstack([settings, np.where(experiment.measured, experiment.outputs, np.inf)])[
            experiment.measured.any(axis=1)
        ]

    own, others, width = rows(earlier), [rows(each) for each in data], 1 + earlier.inputs.shape[1]
    for other in others if ordered or not others else [np.concatenate(others)]:
        is_rounded = own.shape == other.shape and np.allclose(own[:, :width], other[:, :width], rtol=1e-4, atol=0)
        if is_rounded and np.array_equal(own[:, width:], other[:, width:]):
            return True
        if np.isin(own[:, -1], other[:, -1]).all() and Counter(map(tuple, own.tolist())) <= Counter(
            map(tuple, other.tolist())
        ):
            return True
    return False
