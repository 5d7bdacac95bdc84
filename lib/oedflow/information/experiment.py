"""A dynamic experiment, as the estimators take it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model
from oedflow.model.simulate import Runs, checked_stages, simulate


@dataclass(frozen=True)
class Experiment:
    model: Model
    theta: Floats
    inputs: Floats
    """Shape (samples, inputs)."""
    measured: np.ndarray
    """Shape (samples, outputs): which measurements are taken."""

    @cached_property
    def stages(self) -> Floats:
        return checked_stages(self.model, self.theta, self.inputs)

    def simulate(self, rng: np.random.Generator, runs: int) -> Runs:
        return simulate(self.model, self.theta, self.inputs, rng, runs, stages=self.stages)

    def draw_data(self, rng: np.random.Generator, runs: int) -> Floats:
        """Data sets (runs, samples, outputs), with NaN where nothing is measured."""
        return np.where(self.measured, self.simulate(rng, runs).outputs, np.nan)


def plan(
    model: Model, inputs: Floats, theta: Floats | None = None, measured: np.ndarray | None = None
) -> Experiment:
    """An experiment that by default has the nominal parameters and measures everything."""
    everything = np.ones((len(inputs), len(model.outputs)), dtype=bool)
    return Experiment(
        model,
        model.nominal if theta is None else theta,
        np.asarray(inputs, dtype=float),
        everything if measured is None else measured,
    )
