"""What the sequence search maximises: the criterion of the linearised information, less a penalty on limits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.config import formula
from oedflow.information import linearised
from oedflow.information.criteria import Criterion
from oedflow.information.linearised import SCALE, Scenarios, Watch
from oedflow.inputs.admissible import InputSpace
from oedflow.model.lanes import Functions
from oedflow.model.model import Model
from oedflow.model.stages import stages_of

SEARCH_TOLERANCE = 5e-3
"""The integrator's, for ranking candidates. Its true error is several times smaller."""


@dataclass(frozen=True)
class Objective:
    model: Model
    space: InputSpace
    thetas: Floats
    """The parameter values over which the criterion is averaged."""
    criteria: list[Criterion]
    """One for each of `thetas`."""
    base: Floats
    """For each of `thetas`, the total information that there is whatever the input."""
    watch: Watch
    penalty: float
    """On the sum of squared excesses over the limits."""

    @cached_property
    def functions(self) -> Functions:
        return self.model.functions(SEARCH_TOLERANCE)

    @cached_property
    def scenarios(self) -> Scenarios:
        """The rows of `thetas`, and after them the nominal values if limits need a run of their own."""
        model, count = self.model, len(self.thetas)
        has_limits = bool(self.watch.limits[:, SCALE].any())
        apart = has_limits and (count > 1 or not model.is_deterministic)
        thetas = np.vstack([self.thetas, model.nominal]) if apart else self.thetas
        rows = np.arange(len(thetas))
        noises = [model.spec.expand(output.noise) for output in model.spec.outputs.values() if output.noise]
        varies = any(formula.names(noise) - set(model.inputs) for noise in noises)
        watched = (rows == rows[-1]) & has_limits
        return Scenarios(thetas, rows < count, watched, stages_of(model), not model.is_deterministic, varies)

    @cached_property
    def first_snapshots(self) -> Floats:
        return linearised.first_snapshots(self.functions, self.scenarios)

    def run(self, batch: Floats, history: Floats | None = None) -> tuple[Floats, Floats]:
        """For each of `thetas` and each candidate the total information, and each candidate's excess."""
        scenarios, count, p = len(self.first_snapshots), batch.shape[2], self.thetas.shape[1]
        snapshots = np.repeat(self.first_snapshots[..., None], count, axis=2)
        information, excess = np.empty((scenarios, count, p, p)), np.zeros(count)
        record = np.empty((scenarios, 0, 0)) if history is None else history
        linearised.run(
            self.functions, self.scenarios, self.watch, batch, snapshots, record, information, excess
        )
        return information[: len(self.thetas)], excess

    def value(self, information: Floats) -> Floats:
        totals = information + self.base[:, None]
        values = sum(criterion.value(total) for criterion, total in zip(self.criteria, totals, strict=True))
        return np.asarray(values) / len(totals)

    def scores(self, batch: Floats) -> Floats:
        """-inf for a candidate on which the model fails."""
        information, excess = self.run(batch)
        return np.fmax(self.value(information) - self.penalty * excess, -np.inf)

    def score(self, sequence: Floats) -> float:
        return float(self.scores(sequence[..., None])[0])

    def knowing(self, information: Floats) -> Self:
        return replace(self, base=self.base + information)

    def shortened(self, samples: int) -> Self:
        share = samples / self.space.samples
        return replace(
            self, space=self.space.shortened(samples), base=self.base * share, penalty=self.penalty / share
        )

    def cost(self, batch: Floats) -> float:
        """Roughly the seconds that scoring this batch takes, from counts that are the same on every machine."""
        model, scenarios = self.model, self.scenarios
        n, p, outputs = len(model.states), len(model.parameters), len(model.outputs)
        before = model.integrator_work
        self.run(batch)
        slopes = model.integrator_work - before
        move = (n + 1) * n * p + 1.5 * n**3 * scenarios.noisy
        measure = n * p * (1 + scenarios.noisy) + p * p / 2 + 2 * n * n * scenarios.noisy + 4
        formulas = model.spec.size * (1 + (n + p) / 4) / 8
        per_sample = 15 + outputs * measure + len(scenarios.stages) * move + formulas
        per_slope = 10 + (1 + n + p) * n * (n + 12) + formulas
        return 5.5e-9 * (len(scenarios.thetas) * len(batch) * per_sample + slopes * per_slope)
