"""When things happen in a dynamic case, as far as the case itself says, and which search that calls for."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from oedflow.experiment.sampling import MAX_CHOSEN, MAX_SAMPLES, TimesSpec, ticks
from oedflow.formulas.definition import ModelSpec
from oedflow.schema import Misplaced

if TYPE_CHECKING:
    from oedflow.io.config.case import Case

FIRST = "first"
MAX_SETTINGS = 1000
"""The values of the inputs that are chosen for one of several experiments, or beside its times."""
FEW_SETTINGS = 200
"""With more, the sequence search takes over if it can."""
MAX_OPTIONS = 64
MAX_ROWS = 1_000_000


@dataclass(frozen=True)
class Outline:
    case: Case
    model: ModelSpec

    @cached_property
    def entries(self) -> list[tuple[list[str], float | TimesSpec]]:
        """Each entry of `times`, with the outputs that it is for."""
        if isinstance(times := self.case.times, dict):
            return [([name], entry) for name, own in times.items() for entry in own]
        outputs = list(self.model.outputs)
        return [(outputs, entry) for entry in times or ()]

    @cached_property
    def chosen(self) -> list[tuple[list[str], TimesSpec]]:
        return [(outputs, entry) for outputs, entry in self.entries if isinstance(entry, TimesSpec) and entry.count]

    @cached_property
    def listed(self) -> list[tuple[float, list[str]]]:
        """The times that are fixed, ascending, with their outputs."""
        found, every = [], list(self.model.outputs)
        if self.case.samples:
            found = [
                (time, every) for time in ticks(self.start, self.start + (self.case.samples - 1) * self.tick, self.tick)
            ]
        for outputs, entry in self.entries:
            if not isinstance(entry, TimesSpec):
                found.append((entry, outputs))
            elif not entry.count:
                found += [(time, outputs) for time, _ in entry.windows(self.model.is_continuous)]
        return sorted(found, key=lambda pair: pair[0])

    @property
    def tick(self) -> float:
        """Of the model's own clock."""
        return self.model.sample_time or 1.0

    @cached_property
    def _span(self) -> tuple[float, float]:
        ends = [*self._ends(entry) for _, entry in self.entries] + [*arm.times for arm in self.case.arms]
        return min(ends, default=math.inf), max(ends, default=math.inf)

    @cached_property
    def start(self) -> float:
        if not self.model.is_continuous:
            return 0.0
        return self._span[0] if self.case.has_times and self.case.start == FIRST else self.case.numeric_start

    @cached_property
    def end(self) -> float:
        """The latest time of a measurement."""
        if not self.case.samples:
            return self._span[1]
        return max([self.start + self.tick * (self.case.samples - 1), *[*arm.times for arm in self.case.arms]])

    @property
    def period(self) -> float:
        """For how long a protocol goes on after that."""
        return self.tick if self.case.samples or not self.model.is_continuous else 0.0

    def knots(self, name: str) -> list[float]:
        """When a free input of a protocol has a new value."""
        entry, shape = self.case.inputs[name], self.model.inputs[name]
        step = entry.every or entry.hold * self.tick
        # Only an interpolated input, or one that an output reads, has any use for a value at the very end.
        is_closed = self.period or shape.between == "linear" or name in self.model.inputs_of_outputs
        if entry.constant or entry.at:
            times = entry.at or [self.start]
        elif not entry.every and self.case.times and not self.chosen and self.model.is_continuous:
            times = sorted({self.start, *(time for time, _ in self.listed)})[:: entry.hold]
        else:
            times = ticks(self.start, self.end, step)
            times = times if is_closed or times[-1] < self.end - 1e-6 * step else times[:-1]
        return sorted({*times, *[self.start] * (not shape.dose or not times)})

    @cached_property
    def _free(self) -> list[str]:
        return [name for name, entry in self.case.inputs.items() if not entry.given]

    @cached_property
    def reason(self) -> str | None:
        """The key, if any, that only the search over protocols can serve."""
        case, is_discrete = self.case, not self.model.is_continuous
        asked = {
            "times": self.chosen or isinstance(case.times, dict) or (case.times and is_discrete),
            "experiments": case.experiments > 1,
            "model": self.model.varies,
            "criterion": case.criterion.name == "T",
            "final": case.final,
            "require": case.require,
            "inputs": any(entry.has_own_clock and entry.has_memory for entry in case.inputs.values()),
        }
        return next((key for key, is_asked in asked.items() if is_asked), None)

    @cached_property
    def is_protocol(self) -> bool:
        """Whether it is designed as protocols, and not as one input sequence."""
        if not self.model.states or self.case.why_not_designed(self.model):
            return False
        has_clocks = self._free and all(self.case.inputs[name].has_own_clock for name in self._free)
        is_small = has_clocks and self.case.search.method == "sequence" and self._settings <= FEW_SETTINGS
        return bool(self.reason or is_small)

    @property
    def _settings(self) -> int:
        return sum(len(self.knots(name)) for name in self._free)

    def check(self) -> None:
        self._check_times()
        for name in self._free:
            self._check_clock(name)
        if self.reason and self.is_protocol:
            self._check_protocol(self.reason)

    @staticmethod
    def _ends(entry: float | TimesSpec) -> list[float]:
        return [entry.range[0][0], entry.range[-1][1]] if isinstance(entry, TimesSpec) else [entry]

    def _check_times(self) -> None:
        for outputs, entry in self.entries:
            keys = ["times", *outputs[: isinstance(self.case.times, dict)]]
            if not isinstance(entry, TimesSpec):
                if not (self.model.is_continuous or entry.is_integer()):
                    raise Misplaced("in discrete time these count samples. Give whole numbers", *keys)
                continue
            try:
                entry.check_room(self.model.is_continuous)
            except Misplaced as error:
                raise Misplaced(str(error), *keys, *error.keys) from None
            if entry.outputs and not 1 < math.comb(len(outputs), entry.outputs) <= MAX_OPTIONS:
                raise Misplaced(
                    f"there must be 2 to {MAX_OPTIONS} ways to pick so many of the {len(outputs)} outputs. "
                    "Change it, or remove it",
                    *(*keys, "outputs"),
                )
        if self._span[0] < self.start:
            raise Misplaced(
                f"the experiment starts at {self.start:g}, after the first of these. Lower 'start'", "times"
            )
        if sum(entry.count or 0 for _, entry in self.chosen) > MAX_CHOSEN:
            raise Misplaced(f"up to {MAX_CHOSEN:,} times are chosen for one experiment. Lower the counts", "times")
        if self.entries and len(self.listed) + (self.end if not self.model.is_continuous else 0) > MAX_SAMPLES:
            raise Misplaced(f"an experiment has up to {MAX_SAMPLES:,} rows. Shorten it", "times")

    def _check_clock(self, name: str) -> None:
        entry, model, keys = self.case.inputs[name], self.model, ("inputs", name)
        if entry.at and not (self.start <= min(entry.at) and max(entry.at) <= self.end + 1e-12 * abs(self.end)):
            raise Misplaced(
                f"the experiment runs from {self.start:g} to {self.end:g}. Keep these within that", *keys, "at"
            )
        if not (model.is_continuous or all(time.is_integer() for time in entry.at or [entry.every or 1.0])):
            key = "at" if entry.at else "every"
            raise Misplaced("in discrete time these count samples. Give whole numbers", *keys, key)
        if entry.every and MAX_SAMPLES < (self.end - self.start) / entry.every < math.inf:
            raise Misplaced(f"that is over {MAX_SAMPLES:,} changes. Lengthen it", *keys, "every")
        if model.inputs[name].dose and (unused := entry.model_fields_set & {"hold", "max_step", "first", "last"}):
            raise Misplaced("a dose is not held. List its times under 'at'", *keys, min(unused))
        if (self.chosen or not self.listed) and self.case.has_times and not entry.has_own_clock:
            if model.is_continuous and not model.sample_time:
                raise Misplaced("say when it may change: add 'constant: true', 'at' or 'every'", *keys)
            if (self.end - self.start) / (self.tick * entry.hold) > MAX_SETTINGS:
                raise Misplaced(f"that is over {MAX_SETTINGS:,} values to choose. Add 'every' or 'hold'", *keys)

    def _check_protocol(self, reason: str) -> None:
        case = self.case
        if case.search.method != "sequence":
            raise Misplaced(f"a random input cannot serve this case's '{reason}'. Remove one of the two", "search")
        if self._settings > MAX_SETTINGS:
            raise Misplaced(
                f"with '{reason}', up to {MAX_SETTINGS:,} values are chosen for one experiment, and these are "
                f"{self._settings:,}. Let them change less often, by 'every' or 'hold'",
                "inputs",
            )
        if case.experiments * (case.rows + self._settings) > MAX_ROWS:
            raise Misplaced(f"the design would have over {MAX_ROWS:,} rows. Lower this", "experiments")
        if case.experiments > 1 and case.next.start == "end":
            raise Misplaced("only one experiment can continue the data. Remove this key", "next", "from")
