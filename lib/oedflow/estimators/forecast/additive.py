"""Without noise on the states, each measurement adds its own information, and one run gives that of all."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.lanes import Functions
from oedflow.estimators.extended.filter import Filter, new_filter
from oedflow.estimators.extended.prediction import laws_of_inputs
from oedflow.estimators.independent import information_roots
from oedflow.experiment.events import UNDIVIDED, eventful_inputs
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import Scheduler
from oedflow.model.model import Model
from oedflow.model.response import Response, respond

TOLERANCE = 1e-5
"""The integrator's. A hundredth of it moves no optimum, and takes nearly twice as long."""
_REMEMBERED = 16


class Forecast(Protocol):
    """For a batch of inputs on the same rows. A *pick* is a row × outputs + an output, and may be repeated.

    Information has shape (sets or options, candidates, parameter draws, p, p), and is NaN where the model fails.
    """

    def totals(self, picks: Integers) -> Floats:
        """Of each set of picks (sets, picks)."""

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        """What each of the options (options, picks), taken so many times, adds to these picks."""

    def first(self) -> Forecast:
        """For the first candidate alone."""


@dataclass(frozen=True)
class Additive:
    roots: Floats
    """Shape (candidates, draws, picks, columns, p). A pick's information is Fᵀ F."""
    _gains: dict[bytes, Floats] = field(default_factory=dict)

    @np.errstate(invalid="ignore", over="ignore")
    def totals(self, picks: Integers) -> Floats:
        if len(picks) == 1:
            return self._sums(picks)
        used, places = np.unique(picks, return_inverse=True)
        shape, atoms = self.roots.shape, self._sums(used[:, None]).reshape(len(used), -1)
        places = (places + len(used) * np.arange(len(picks))[:, None]).ravel()
        counts = np.bincount(places, minlength=len(picks) * len(used)).reshape(len(picks), -1)
        is_known = np.isfinite(atoms)
        found = counts @ np.where(is_known, atoms, 0.0)
        if not is_known.all():
            found[1.0 * counts @ ~is_known > 0] = np.nan
        return np.asarray(found.reshape(len(picks), *shape[:2], shape[-1], shape[-1]))

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        if (key := options.tobytes()) not in self._gains:
            self._gains[key] = self._sums(options)
        return self._gains[key] if repeats == 1 else repeats * self._gains[key]

    def first(self) -> Additive:
        return Additive(self.roots[:1])

    @np.errstate(invalid="ignore", over="ignore")
    def ratings(self, gradient: Floats) -> Floats:
        """Shape (candidates, picks): each one's information, times a gradient (draws, p, p) by the information."""
        flat = self.roots.reshape(*self.roots.shape[:2], -1, self.roots.shape[-1])
        return np.asarray(np.vecdot(flat @ gradient, flat).reshape(self.roots.shape[:-1]).sum(axis=(1, 3)))

    @np.errstate(invalid="ignore", over="ignore")
    def own_totals(self, picks: Integers) -> Floats:
        """For each candidate, of its own picks (candidates, picks)."""
        flat = self.roots[np.arange(len(picks))[:, None], :, picks].swapaxes(1, 2)
        flat = flat.reshape(*flat.shape[:2], -1, flat.shape[-1])
        return flat.mT @ flat

    @np.errstate(invalid="ignore", over="ignore")
    def _sums(self, sets: Integers) -> Floats:
        count, draws, _, columns, p = self.roots.shape
        flat = (
            self.roots.take(sets, axis=2)
            .transpose(2, 0, 1, 3, 4, 5)
            .reshape(len(sets), count, draws, sets.shape[1] * columns, p)
        )
        return flat.mT * flat if flat.shape[-2] == 1 else flat.mT @ flat


class SameRun:
    """Where only times are chosen, every forecast is of one run, and each row need be worked out only once."""

    def __init__(self, outputs: int) -> None:
        self._outputs, self._times, self._roots = outputs, np.empty(0), np.empty(0)

    def lacking(self, rows: Floats) -> Floats:
        return (
            rows[self._times.take(np.searchsorted(self._times, rows), mode="clip") != rows]
            if len(self._times)
            else rows
        )

    def add(self, rows: Floats, forecast: Forecast) -> None:
        assert isinstance(forecast, Additive)
        roots = forecast.roots[0].reshape(forecast.roots.shape[1], len(rows), self._outputs, *forecast.roots.shape[3:])
        roots = np.concatenate([self._roots, roots], axis=1) if len(self._times) else roots
        self._times, firsts = np.unique(np.concatenate([self._times, rows]), return_index=True)
        self._roots = roots[:, firsts]

    def forecast(self, rows: Floats, candidates: int) -> Additive:
        roots = self._roots[:, np.searchsorted(self._times, rows)]
        return Additive(roots.reshape(1, len(roots), -1, *roots.shape[3:]).repeat(candidates, axis=0))


@dataclass(frozen=True)
class Responder:
    """A model's noise-free outputs for batches of inputs. It remembers the latest schedules, to retime them."""

    model: Model
    tolerance: float = TOLERANCE
    _schedulers: dict[bytes, Scheduler] = field(default_factory=dict)

    def __call__(self, thetas: Floats, experiment: Experiment, batch: Floats) -> Response:
        """Its batch has the candidates of each of `thetas` one after another."""
        if not self.model.states:
            points = np.tile(batch.transpose(2, 0, 1), (len(thetas), 1, 1))
            return respond(self.model, thetas.repeat(batch.shape[2], axis=0), points)
        marks = eventful_inputs(self.model.spec, batch)
        key, marked = marks.tobytes() + bytes(len(marks)), replace(experiment, inputs=marks)
        known = self._schedulers.pop(key, None)
        self._schedulers[key] = known.with_times(marked) if known else Scheduler(self.model, marked, UNDIVIDED)
        if len(self._schedulers) > _REMEMBERED:
            del self._schedulers[next(iter(self._schedulers))]
        laws = laws_of_inputs(self.model, *self._memory, self._schedulers[key], thetas, batch)
        return Response.of(laws.reshape(2, -1, *laws.shape[3:]))

    def forecast(self, thetas: Floats, experiment: Experiment, batch: Floats) -> Additive:
        roots = information_roots(self(thetas, experiment, batch), self.model.spec.output_noise_varies)
        return of_roots(roots, len(thetas), len(self.model.outputs))

    @cached_property
    def _memory(self) -> tuple[Functions, Filter]:
        functions = self.model.functions(self.tolerance)
        return functions, new_filter(functions, self.model.nominal, noisy=False)


def of_roots(roots: Floats, draws: int, outputs: int) -> Additive:
    """From the shape that `information_roots` gives."""
    _, p, columns, rows = roots.shape
    shaped = roots.reshape(draws, -1, p, columns // outputs, outputs, rows).transpose(1, 0, 5, 4, 3, 2)
    return Additive(shaped.reshape(-1, draws, rows * outputs, columns // outputs, p))
