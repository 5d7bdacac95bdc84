"""An experiment as the estimators take it: with a model, parameter values, and how finely it must be integrated."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.events import UNDIVIDED, Substeps
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import Schedule, Scheduler
from oedflow.experiment.simulate import Runs, simulate
from oedflow.model.model import Model

FIT_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Setup:
    model: Model
    theta: Floats
    experiment: Experiment
    substeps: Substeps = UNDIVIDED
    tolerance: float = FIT_TOLERANCE
    """The integrator's, at which the outputs and their derivatives are right to about 1e-4."""
    latest_laws: dict[float, Floats] = field(default_factory=dict, init=False, compare=False)
    """Of the noise-free run, by their tolerance. Planning has worked them out already."""

    @property
    def fine_tolerance(self) -> float:
        """For figures that are reported."""
        return self.tolerance / 100

    @cached_property
    def scheduler(self) -> Scheduler:
        return Scheduler(self.model, self.experiment, self.substeps)

    @cached_property
    def schedule(self) -> Schedule:
        return self.scheduler.at(self.theta)

    def simulate(self, rng: np.random.Generator | None, runs: int) -> Runs:
        tolerance = None if self.model.has_process_noise else self.fine_tolerance
        return simulate(
            self.model, self.theta, self.experiment, rng, runs, scheduler=self.scheduler, tolerance=tolerance
        )

    def log_constant(self, data: Floats) -> Floats:
        """For each data set, what the densities leave out of the log likelihood."""
        experiment = self.experiment
        return self.model.laws.log_constant(data, experiment.inputs, experiment.measured)

    def draw_data(self, rng: np.random.Generator, runs: int) -> Floats:
        """Data sets (runs, rows, outputs). No filter reads an entry that is not measured."""
        if self.model.variations:
            return self.draw_individuals(rng.standard_normal((runs, self.model.variations.size)), rng)
        if self.model.states:
            return self.simulate(rng, runs).outputs
        law, levels = self.model.observe(self.theta, self.experiment.inputs), self.model.noise_levels
        return self.model.laws.draw(np.tile(law.mean, (runs, 1, 1)), law.sd * levels, self.experiment.inputs, rng)

    def draw_individuals(self, deviates: Floats, rng: np.random.Generator, noise: Floats | None = None) -> Floats:
        """A data set for each. A measurement below its limit of quantification has the value of that limit."""
        model, experiment = self.model, self.experiment
        assert model.variations
        thetas = model.variations.drawn(self.theta, deviates)
        if model.states:
            runs = simulate(
                model, thetas, experiment, scheduler=self.scheduler, tolerance=self.tolerance, may_fail=True
            )
            means, sds = runs.output_means, runs.output_sds
        else:
            law = model.observe(thetas[:, None], experiment.inputs)
            means, sds = law.mean, law.sd
        data = model.laws.draw(means, sds, experiment.inputs, rng, noise)
        return np.maximum(data, model.laws.to_working_scale(model.variations.floors))
