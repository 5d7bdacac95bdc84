"""The information of a Kalman filter linearised along the noise-free run, for many candidate inputs at once.

It is exact without process noise. With it, it leaves out what the noise itself tells, so it only proposes.
Unconditioned on measurements, the same filter gives each signal's spread, and so its margin to a limit.

A filter's *snapshot* is its mean, tangent and covariance in one column, from which a run can go on.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.lanes import LANES, Functions
from oedflow.estimators.extended.linearised_kernel import (
    SCALE,
    SIDES,
    Linearised,
    Memory,
    Steps,
    Task,
    Watch,
    filter_all,
    new_memory,
)
from oedflow.experiment.events import Substeps
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import UNMEASURED, Schedule, Scheduler
from oedflow.model import disturbance
from oedflow.model.model import Model

TOLERANCE = 5e-3
"""The integrator's, for ranking candidates. Its true error is several times smaller."""
WORK_PER_LOOP = 5.5e-9
NO_LIMITS = Watch(np.empty(0, np.int64), np.empty((0, SCALE + 1)), np.empty((0, 0)), np.empty(0))


class Route(NamedTuple):
    """The steps that some of a filter's parameter vectors take."""

    schedule: Schedule
    fixed: Floats
    marks: Mask
    members: Integers

    def steps(self, batch: Floats) -> Steps:
        return Steps(self.schedule.drives(batch), self.fixed, self.marks)


class Outcome(NamedTuple):
    """As in `Linearised`, but each array begins with the axes (thetas, candidates)."""

    information: Floats
    strain: Floats
    excess: Floats


@dataclass(frozen=True)
class LinearisedFilter:
    model: Model
    thetas: Floats
    """As for `filter_all`."""
    experiment: Experiment
    """Its clock and what it measures. The inputs are those of each candidate."""
    informs: bool = True
    watch: Watch = NO_LIMITS
    tolerance: float = TOLERANCE
    substeps: Substeps | None = None
    """By default, the fewest."""
    divergence: Floats | None = None
    """As in `Task`."""

    def run(self, batch: Floats | None = None) -> Outcome:
        """The `batch` has shape (rows, inputs, candidates), and is by default the experiment's own inputs."""
        batch = self.experiment.inputs[..., None] if batch is None else batch
        lead, p = (len(self.thetas), batch.shape[2]), len(self._arguments[2].sums)
        out = Outcome(np.empty((*lead, p, p)), np.empty(lead), np.empty((*lead, len(self.watch.signals), len(SIDES))))
        for route in self.routes:
            found = self.advance(route.steps(batch), self.thetas[route.members])
            parts = found.information, found.strain, found.excess[0].transpose(2, 0, 1)
            for whole, part in zip(out, parts, strict=True):
                whole[route.members] = part.reshape(len(route.members), *whole.shape[1:])
        return out

    def traces(self, inputs: Floats) -> list[Linearised]:
        """For each of the `routes`, with its history."""
        return [
            self.advance(each.steps(inputs[..., None]), self.thetas[each.members], record=True) for each in self.routes
        ]

    def advance(
        self, steps: Steps, thetas: Floats, snapshots: Floats | None = None, record: bool = False
    ) -> Linearised:
        """It works in any `snapshots` that it starts from."""
        functions, task, memory = self._arguments
        n, p, (length, varying, count) = functions.states, len(memory.sums), steps.varying.shape
        shape = n * (1 + p + len(memory.state.covariance)) + memory.whitening[..., 0].size, len(thetas) * count
        out = Linearised(
            np.empty((shape[1], p, p)),
            np.zeros(shape[1]),
            np.full((length if record else 1, *memory.excess.shape[:2], shape[1]), -np.inf),
            np.empty(shape) if snapshots is None else snapshots,
            np.empty((length * record, *shape)),
        )
        gathered = np.empty((0 if count == LANES else length, varying, LANES))
        steps = steps._replace(varying=np.ascontiguousarray(steps.varying))
        filter_all(functions, task, self.watch, memory, thetas, steps, gathered, snapshots is not None, out)
        return out

    @cached_property
    def parameters_of_rows(self) -> Integers:
        """For each row of a snapshot, the parameter by which it is a derivative, or else -1."""
        functions, _, memory = self._arguments
        n, own = functions.states, np.arange(len(memory.sums))
        covariance, whitening = np.full(n * len(memory.state.covariance), -1), np.tile(own, 2 * len(memory.whitening))
        return np.concatenate([np.full(n, -1), own.repeat(n), covariance, whitening])

    @property
    def schedule(self) -> Schedule:
        """For the first of `thetas`."""
        return self.routes[0].schedule

    @cached_property
    def singly(self) -> list[Self]:
        """One for each of `thetas`."""
        return [replace(self, thetas=theta[None]) for theta in self.thetas]

    def work(self, batch: Floats) -> float:
        """Of running this batch, in the seconds of `oedflow.estimators.replicates`."""
        model, noisy = self.model, not self.model.is_deterministic
        n, p, outputs = len(model.states), len(self._arguments[2].sums), len(model.outputs) * self.informs
        before = model.integrator_work
        self.run(batch)
        slopes = model.integrator_work - before
        blocks = sum(-(-len(members) * batch.shape[2] // LANES) for *_, members in self.routes)
        move = (n + 1) * n * p + 1.5 * n**3 * noisy
        measure = n * p * (1 + noisy) + p * p / 2 + 2 * n * n * noisy + 4
        formulas = model.spec.size * (1 + (n + p) / 4) / 8
        per_block = len(batch) * (15 + outputs * measure + formulas) + len(self.schedule) * move
        per_slope = 10 + (1 + n + p) * n * (n + 12) + formulas
        return WORK_PER_LOOP * (blocks * per_block + slopes * per_slope)

    @cached_property
    def _is_stepwise(self) -> bool:
        """The exact transition costs many steps' work whenever its length, or an input in its matrix, changes."""
        model, experiment = self.model, self.experiment
        if not model.is_continuous or self.substeps:
            return False
        is_even = np.allclose(np.diff(experiment.times), experiment.period, rtol=1e-9, atol=0)
        has_events = model.spec.shifts or any(entry.dose for entry in model.spec.inputs.values())
        varies = not set(model.equations.inputs_in_matrices).isdisjoint(model.equations.inputs[: len(model.inputs)])
        return bool(self._shares or varies or ((has_events or not is_even) and self.tolerance >= TOLERANCE))

    @property
    def _shares(self) -> tuple[float, ...]:
        return tuple(share for share in self.watch.probes.tolist() if 0 < share < 1)

    @cached_property
    def routes(self) -> list[Route]:
        model, measured = self.model, self.experiment.measured
        substeps = self.substeps or Substeps(shares=self._shares, kicks=self._is_stepwise or model.spec.needs_substeps)
        groups = Scheduler(model, self.experiment, substeps, any_inputs=True).groups(
            model.shifts(self.thetas[:, : len(model.parameters)])
        )
        return [
            Route(
                each,
                self._with_coefficients(each),
                np.column_stack([each.rows != UNMEASURED, each.moves, measured[each.intervals]]),
                members,
            )
            for each, members in groups
        ]

    @property
    def _disturbances(self) -> Floats:
        return self.model.disturbances if self.model.disturbances is not None and self.informs else np.empty(0)

    def _with_coefficients(self, schedule: Schedule) -> Floats:
        columns = np.zeros((len(schedule), len(self._disturbances), disturbance.COEFFICIENTS))
        for j, own in enumerate(self._disturbances):
            rows = self.experiment.measured[:, j]
            gaps = np.diff(self.experiment.times[rows], prepend=-np.inf)
            columns[schedule.row_steps[rows], j] = disturbance.coefficients(gaps, own).T
        return np.hstack([schedule.fixed, columns.reshape(len(schedule), -1)])

    @cached_property
    def _arguments(self) -> tuple[Functions, Task, Memory]:
        model, divergence = self.model, np.empty((0, 0)) if self.divergence is None else self.divergence
        functions = model.functions(self.tolerance, self._is_stepwise)
        signals, is_disturbed = len(self.watch.signals), len(self._disturbances) > 0
        is_sloped = self.informs or not signals or len(self.watch.parameter_root) > 0
        memory = new_memory(functions, model.nominal, not model.is_deterministic, is_sloped, is_disturbed, signals)
        return functions, Task(model.spec.output_noise_varies, self.informs, divergence), memory
