"""A dynamic experiment, as the estimators take it."""

from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.simulate import Runs, simulate
from oedflow.model.model import Model

FIT_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Experiment:
    model: Model
    theta: Floats
    inputs: Floats
    """Shape (samples, inputs)."""
    measured: np.ndarray
    """Shape (samples, outputs): which measurements are taken."""
    stages: Floats
    tolerance: float = FIT_TOLERANCE
    """The integrator's, at which the outputs and their derivatives are right to about 1e-4."""

    @property
    def fine_tolerance(self) -> float:
        """For figures that are reported."""
        return self.tolerance / 100

    def simulate(self, rng: np.random.Generator, runs: int) -> Runs:
        tolerance = None if self.model.has_process_noise else self.fine_tolerance
        options = {"stages": self.stages, "tolerance": tolerance, "measured": self.measured}
        return simulate(self.model, self.theta, self.inputs, rng, runs, **options)  # type: ignore[arg-type]

    def draw_data(self, rng: np.random.Generator, runs: int) -> Floats:
        """Data sets (runs, samples, outputs). No filter reads an entry that is not `measured`."""
        return self.simulate(rng, runs).outputs
