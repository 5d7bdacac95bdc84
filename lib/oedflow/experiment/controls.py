"""The numbers that set an experiment's inputs: a constant's value, each dose, and each piece of a profile."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.region import Region
from oedflow.experiment.requirements import Relation
from oedflow.experiment.restrictions import RestrictedRegion, Restriction, required_rules
from oedflow.experiment.space import bounds_of, repaired
from oedflow.formulas.definition import ModelSpec

TOLERANCE = 1e-9


class InputProfile(NamedTuple):
    """An input in time."""

    knots: Floats
    """When it has a new value. Only a dose's first may come after the start."""
    given: Floats | None = None


class Controls:
    """A batch of *settings* has shape (candidates, numbers)."""

    def __init__(
        self,
        spec: ModelSpec,
        constraints: Mapping[str, InputSpec],
        profiles: Mapping[str, InputProfile],
        required: Sequence[Relation],
    ) -> None:
        self._spec, self._profiles = spec, profiles
        self.free = {name: constraints[name] for name, profile in profiles.items() if profile.given is None}
        ends = np.cumsum([0, *(len(profiles[name].knots) for name in self.free)]).tolist()
        self.size: int = ends[-1]
        self.places = dict(zip(self.free, map(slice, ends[:-1], ends[1:], strict=True), strict=True))
        self._bounds, numbers = {}, []
        for name, entry in self.free.items():
            plain = entry.model_copy(update={"constant": False, "at": None, "every": None, "hold": 1})
            bounds = bounds_of(spec, {name: plain}, np.zeros((1, len(profiles[name].knots)), np.int64))
            self._bounds[name], reach = bounds, np.sqrt(bounds.power[0] * len(profiles[name].knots))
            ranges = bounds.corridors[0].T.clip(-reach, reach).tolist()
            numbers += [InputSpec.model_construct(range=each, levels=entry.levels) for each in ranges]
        self.region = Region(numbers)
        self._knots = np.unique([*each.knots for each in profiles.values()])
        self.rules: list[Restriction] = []
        if required:
            typical = self._rows(self.assorted(np.random.default_rng(0), 64))
            rules = required_rules(spec, typical.reshape(-1, len(profiles)), required)
            self.rules = [
                rule._replace(excess=partial(self._excess, rule, row)) for rule in rules for row in self._knots
            ]
            self.region = RestrictedRegion(numbers, self.rules)

    @property
    def has_choice(self) -> bool:
        return bool((self.region.high > self.region.low).any())

    def inputs(self, times: Floats, settings: Floats) -> Floats:
        """In rows at these times, with shape (rows, inputs, candidates). A dose is in the first row of its time."""
        found = np.zeros((len(times), len(self._profiles), len(settings)))
        for j, (name, (knots, given)) in enumerate(self._profiles.items()):
            entry = self._spec.inputs[name]
            values = settings[:, self.places[name]].T if given is None else given[:, None]
            if entry.dose:
                rows = np.searchsorted(times, knots)
                is_there = times.take(rows, mode="clip") == knots
                found[rows[is_there], j] = values[is_there]
                continue
            last = (np.searchsorted(knots, times, side="right") - 1).clip(min=0)
            found[:, j] = values[last]
            if entry.between == "linear":
                shares = np.interp(times, knots, np.arange(len(knots))) - last
                found[:, j] += shares[:, None] * (values.take(last + 1, axis=0, mode="clip") - values[last])
        return found

    def nearest(self, settings: Floats) -> Floats:
        """Settings close to these that keep each input's own constraints, and if it can be done, the required ones."""
        found = np.empty_like(settings)
        for name, place in self.places.items():
            batch = settings[:, place].T[:, None]
            found[:, place] = repaired(self._bounds[name], batch, np.zeros((len(batch), 1)))[:, 0].T
        return self.region.project(found) if self.rules else found

    def slack(self, settings: Floats) -> tuple[Floats, Floats]:
        """What must not be negative and what must be zero, beside the region's bounds, in a row for each candidate."""
        spare = [np.empty((len(settings), 0))]
        for name, entry in self.free.items():
            values = settings[:, self.places[name]]
            if entry.max_step:
                spare += [1 + sign * np.diff(values) / entry.max_step for sign in (1, -1)]
            if entry.power:
                spare.append(1 - np.mean(values**2, axis=1, keepdims=True) / entry.power)
        spare += [-rule.excess(settings)[:, None] for rule in self.rules if not rule.is_equality]
        zeros = [rule.excess(settings)[:, None] for rule in self.rules if rule.is_equality]
        return np.hstack(spare), np.hstack([spare[0], *zeros])

    def admits(self, settings: Floats) -> Mask:
        spare, zeros = self.slack(settings)
        return np.asarray((spare >= -TOLERANCE).all(axis=1) & (np.abs(zeros) <= TOLERANCE).all(axis=1))

    def held(self, values: Floats) -> Floats:
        """Settings that keep each free input as near as it may be to one value (candidates, free inputs)."""
        return self.nearest(np.repeat(values, [place.stop - place.start for place in self.places.values()], axis=1))

    def assorted(self, rng: np.random.Generator, count: int) -> Floats:
        """Settings of many kinds: at the ends, between them and close to the low one, changing often or seldom."""
        found = np.empty((count, self.size))
        for name, place in self.places.items():
            shape, (low, high), levels = (count, place.stop - place.start), self.usual(name), self.free[name].levels
            shares, kind = rng.random(shape), rng.integers(5, size=(count, 1))
            shares = np.select([kind < 2, kind == 2], [shares.round(), shares**5], shares)
            values = low + (high - low) * shares if levels is None else rng.choice(levels, shape)
            changes = rng.random(shape) < shape[1] ** -(1.2 * rng.random((count, 1)))
            found[:, place] = np.take_along_axis(values, np.maximum.accumulate(changes * np.arange(shape[1]), 1), 1)
        return self.nearest(found)

    def usual(self, name: str) -> tuple[float, float]:
        """A finite range of a free input."""
        return tuple(self._bounds[name].usual[0].tolist())

    def _rows(self, settings: Floats) -> Floats:
        return self.inputs(self._knots, settings).transpose(0, 2, 1)

    def _excess(self, rule: Restriction, time: float, settings: Floats) -> Floats:
        return rule.excess(self.inputs(np.array([time]), settings)[0].T)
