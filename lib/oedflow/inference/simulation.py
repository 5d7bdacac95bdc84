"""Simulated measurements, to try an analysis before the experiment is made."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError, suggestion
from oedflow.estimators import regression
from oedflow.estimators.planning import plan
from oedflow.experiment.simulate import draw_outputs
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table
from oedflow.model.model import Model
from oedflow.seeds import generator


def simulate_measurements(job: Job, design: Table, truth: Mapping[str, float], seed: int | None) -> Floats:
    """Shape (samples, outputs). What `truth` leaves out is nominal, and `seed` replaces the job's."""
    if not len(design.inputs):
        raise UserError(f"{design.path}: there are no rows below the header. Add some.")
    model = Model(job.model)
    theta = _true_values(model, truth)
    # Another input is another experiment, which must not repeat this one's noise.
    experiment = hashlib.sha256(design.inputs.tobytes()).hexdigest()
    rng = generator(job.seed if seed is None else seed, job.name, "measurements", experiment)
    if not model.states:
        return _simulate_runs(model, theta, design, rng)
    try:
        return plan(model, design.inputs, theta).draw_data(rng, 1)[0]
    except ModelFailure as failure:
        raise UserError(f"{design.path}: {failure}") from None


def _true_values(model: Model, truth: Mapping[str, float]) -> Floats:
    theta = model.nominal.copy()
    for name, value in truth.items():
        if name not in model.parameters:
            raise UserError(f"The model has no parameter '{name}'. {suggestion(name, model.parameters)}")
        low, high = model.spec.parameters[name].bounds
        if not (math.isfinite(value) and low <= value <= high):
            raise UserError(f"{name} = {value:g} is not within its bounds, {low:g} to {high:g}. Change it.")
        theta[model.parameters.index(name)] = value
    return theta


def _simulate_runs(model: Model, theta: Floats, design: Table, rng: np.random.Generator) -> Floats:
    for name, output in model.spec.outputs.items():
        if output.mean and not output.noise:
            raise UserError(f"The output '{name}' states no noise to simulate. Give it one in the config.")
    regression.total_information(model, theta, design.inputs, str(design.path))  # Refuses undefined runs.
    law = model.observe(theta, design.inputs)
    return draw_outputs(model, law.mean, law.sd, rng)
