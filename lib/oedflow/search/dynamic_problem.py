"""A dynamic case as a design problem: what is allowed, what is already known, and what is wanted."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.root import Job
from oedflow.config.tables import Table, read_table
from oedflow.errors import ModelFailure, UserError
from oedflow.information import matrices, prediction
from oedflow.information.criteria import Criterion, build_criterion
from oedflow.information.estimate import estimate_information
from oedflow.information.linearised import Linearisation
from oedflow.information.result import Information
from oedflow.information.uncertainty import Belief
from oedflow.inputs.admissible import InputSpace
from oedflow.inputs.signals import assorted_signals
from oedflow.model.lanes import MEAN
from oedflow.model.model import Model
from oedflow.model.simulate import simulate
from oedflow.search.domain import followed_by, survives
from oedflow.search.objective import Objective
from oedflow.seeds import generator

DRAWS = 24
"""How many parameter vectors the criterion is averaged over, where they are uncertain."""
ROUGH = 0.03
"""An error in log det that is enough for steering."""


@dataclass(frozen=True)
class DynamicProblem:
    job: Job
    model: Model
    space: InputSpace
    belief: Belief
    previous: list[Table]

    @classmethod
    def of(cls, job: Job, space: InputSpace | None = None) -> Self:
        model = Model(job.model)
        return cls(job, model, space or InputSpace.of(job), Belief.stated(model), read_previous(job))

    def rng(self, purpose: str) -> np.random.Generator:
        return generator(self.job.seed, self.job.name, purpose)

    def truth(self, inputs: Floats, purpose: str, error: float | None = None) -> Information:
        """Estimates for the same `purpose` share their random numbers, so their differences are precise."""
        return estimate_information(self.model, inputs, self.job.case.estimator, self.rng(purpose), error=error)

    @cached_property
    def previous_information(self) -> Floats:
        """In total, at the nominal values."""
        total = np.zeros((len(self.model.parameters),) * 2)
        for table in self.previous:
            settings, rng = self.job.case.estimator, self.rng("previous")
            try:
                each = estimate_information(self.model, table.inputs, settings, rng, measured=measured_in(table))
            except ModelFailure as failure:
                raise UserError(f"{table.path}: {failure}") from None
            total += len(table.inputs) * each.matrix
        return total

    @cached_property
    def trial_inputs(self) -> Floats:
        """Admissible sequences of many kinds on which the model runs, as a batch."""
        batch = assorted_signals(self.space, self.rng("trials"))
        usable = [survives(self.model, inputs, inputs) for inputs in np.moveaxis(batch, 2, 0)]
        if not any(usable):
            try:
                simulate(self.model, self.model.nominal, followed_by(batch[..., 0], batch[..., 0]))
            except ModelFailure as failure:
                raise UserError(f"The model fails on every input tried. {failure}") from None
        return batch[..., usable]

    def criterion_at(self, theta: Floats) -> Criterion:
        return build_criterion(self.job.case.criterion, self.model, theta, lambda: self._prediction_moment)

    @cached_property
    def criterion(self) -> Criterion:
        return self.criterion_at(self.model.nominal)

    @cached_property
    def _prediction_moment(self) -> Floats:
        """For criterion I: the mean of g gᵀ over the trial inputs, for the noise-free outputs' gradients g."""
        theta = self.model.nominal
        slopes = np.concatenate(
            [
                prediction.sensitivities(self.model, theta, u)[MEAN, ..., 1:]
                for u in np.moveaxis(self.trial_inputs, 2, 0)
            ]
        ).reshape(-1, len(theta))
        return slopes.T @ slopes / len(slopes)

    def objective(self, thetas: Floats | None = None) -> Objective:
        """Without limits, and with the previous experiments' linearised information as its base."""
        model, p = self.model, len(self.model.parameters)
        if thetas is None:
            thetas = self.belief.draws(DRAWS, self.rng("draws")) if self.belief.root.any() else model.nominal[None]
        varies = self.criterion.name == "c"
        criteria = [self.criterion_at(theta) if varies else self.criterion for theta in thetas]
        base = np.zeros((len(thetas), p, p))
        for table in self.previous:
            earlier = Linearisation(model, thetas).run(table.inputs[..., None]).information[:, 0]
            base += earlier * measured_in(table).mean()
        return Objective(model, self.space, thetas, criteria, base)

    def overlooked(self, inputs: Floats, truth: Information) -> Floats:
        """The total information that linearisation misses for this input, such as that on noise levels."""
        nominal = self.objective(self.model.nominal[None])
        linear = nominal.information(inputs[..., None])[0, 0]
        total = len(inputs) * truth.matrix + self.previous_information
        return np.zeros_like(total) if self.model.is_deterministic else matrices.excess_over(total, linear)

    def true_value(self, inputs: Floats, truth: Information) -> float:
        """The criterion of all experiments together. Linearisation gives its change over uncertain parameters."""
        value = float(self.criterion.value(len(inputs) * truth.matrix + self.previous_information))
        if not self.belief.root.any() or value == -np.inf:
            return value
        extra = self.overlooked(inputs, truth)
        averaged, nominal = (
            objective.knowing(extra).score(inputs)
            for objective in (self.objective(), self.objective(self.model.nominal[None]))
        )
        return value + averaged - nominal


def read_previous(job: Job) -> list[Table]:
    model = job.model
    tables = [
        read_table(path, model.inputs, list(model.outputs), outputs_optional=True, sample_time=model.sample_time)
        for path in job.case.previous
    ]
    return [table for table in tables if len(table.inputs)]


def measured_in(table: Table) -> np.ndarray:
    """A table without any measurement is a design, which measures everything."""
    measured = ~np.isnan(table.outputs)
    return measured if measured.any() else ~measured
