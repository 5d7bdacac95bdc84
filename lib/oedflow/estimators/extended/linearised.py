"""The information of a Kalman filter linearised along the noise-free run, for many candidate inputs at once.

It is exact without process noise. With it, it leaves out what the noise itself tells, so it only proposes.
Unconditioned on measurements, the same filter gives each signal's spread, and so its margin to a limit.

A filter's *snapshot* is its mean, tangent and covariance in one column, from which a run can go on.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES, Functions, aligned_rows
from oedflow.estimators.extended.filter import Filter
from oedflow.estimators.extended.linearised_kernel import SCALE, Task, Watch, filter_all, first_snapshots
from oedflow.experiment.stages import stages_of, stages_of_lengths
from oedflow.model.model import Model

TOLERANCE = 5e-3
"""The integrator's, for ranking candidates. Its true error is several times smaller."""
WORK_PER_LOOP = 5.5e-9


class Outcome(NamedTuple):
    information: Floats
    """In total, with shape (parameter vectors, candidates, p, p)."""
    excess: Floats
    """The sum of squared excesses over the limits, with shape (parameter vectors, candidates)."""
    snapshots: Floats
    """At the end, with shape (rows, parameter vectors × candidates)."""
    history: Floats
    """The snapshots before each sample, if they were asked for."""


@dataclass(frozen=True)
class LinearisedFilter:
    model: Model
    thetas: Floats
    informs: bool = True
    watch: Watch | None = None
    measured: np.ndarray | None = None
    """Shape (samples, outputs). By default everything is."""
    tolerance: float = TOLERANCE
    stages: Floats | None = None
    """By default, the fewest."""
    divergence: Floats | None = None
    """As in `Task`."""

    def run(self, batch: Floats, snapshots: Floats | None = None, record: bool = False) -> Outcome:
        """Run each of `thetas` on each candidate in `batch` (samples, inputs, candidates)."""
        functions, task, watch, start, state = self._arguments
        (vectors, p), count = self.thetas.shape, batch.shape[2]
        states = np.repeat(start, count, axis=1) if snapshots is None else snapshots.copy()
        history = np.empty((len(batch) if record else 0, *states.shape))
        information, excess = np.empty((vectors * count, p, p)), np.zeros(vectors * count)
        gathered = np.empty((0 if count == LANES else len(batch), batch.shape[1], LANES))
        filter_all(functions, task, watch, state, self.thetas, batch, gathered, states, history, information, excess)
        return Outcome(information.reshape(vectors, count, p, p), excess.reshape(vectors, count), states, history)

    @cached_property
    def singly(self) -> list[Self]:
        """One for each of `thetas`."""
        return [replace(self, thetas=theta[None]) for theta in self.thetas]

    def work(self, batch: Floats) -> float:
        """Of running this batch, in the seconds of `oedflow.estimators.replicates`."""
        model, task = self.model, self._arguments[1]
        n, p, outputs = len(model.states), len(model.parameters), len(model.outputs)
        before = model.integrator_work
        self.run(batch)
        slopes, blocks = model.integrator_work - before, -(-len(self.thetas) * batch.shape[2] // LANES)
        move = (n + 1) * n * p + 1.5 * n**3 * task.noisy
        measure = n * p * (1 + task.noisy) + p * p / 2 + 2 * n * n * task.noisy + 4
        formulas = model.spec.size * (1 + (n + p) / 4) / 8
        per_sample = 15 + outputs * measure + len(task.stages) * move + formulas
        per_slope = 10 + (1 + n + p) * n * (n + 12) + formulas
        return WORK_PER_LOOP * (blocks * len(batch) * per_sample + slopes * per_slope)

    @cached_property
    def _arguments(self) -> tuple[Functions, Task, Watch, Floats, Filter]:
        model, noisy = self.model, not self.model.is_deterministic
        watch = self.watch or Watch(np.empty((0, SCALE + 1)), np.empty((0, 0)), np.empty(0))
        shares = np.diff(np.union1d(watch.probes, [0.0, 1.0]))
        # The exact transition costs many steps' work whenever its duration, or an input in its matrix, changes.
        stepwise = bool(model.spec.sample_time and (len(shares) > 1 or model.equations.inputs_in_matrices))
        stages = stages_of_lengths(model, shares) if stepwise else stages_of(model)
        measured = np.empty((0, 0), bool) if self.measured is None else np.ascontiguousarray(self.measured)
        divergence = np.empty((0, 0)) if self.divergence is None else self.divergence
        watches = self.watch is not None, len(watch.probes) > 0
        task = Task(
            stages if self.stages is None else self.stages,
            noisy,
            model.spec.output_noise_varies,
            self.informs,
            *watches,
            measured,
            divergence,
            sums=aligned_rows(len(model.parameters), len(model.parameters)),
            scratch=aligned_rows(1)[0],
            candidates=np.empty(LANES, np.uint64),
        )
        functions = model.functions(self.tolerance, stepwise)
        return functions, task, watch, *first_snapshots(functions, noisy, self.thetas)
