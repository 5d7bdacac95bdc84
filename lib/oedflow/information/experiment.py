"""A dynamic experiment, as the estimators take it."""

from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model
from oedflow.model.simulate import Runs, simulate


@dataclass(frozen=True)
class Experiment:
    model: Model
    theta: Floats
    inputs: Floats
    """Shape (samples, inputs)."""
    measured: np.ndarray
    """Shape (samples, outputs): which measurements are taken."""
    stages: Floats
    stages_suffice: bool = True

    def simulate(self, rng: np.random.Generator, runs: int) -> Runs:
        return simulate(self.model, self.theta, self.inputs, rng, runs, stages=self.stages)

    def draw_data(self, rng: np.random.Generator, runs: int) -> Floats:
        """Data sets (runs, samples, outputs), with NaN where nothing is measured."""
        return np.where(self.measured, self.simulate(rng, runs).outputs, np.nan)
