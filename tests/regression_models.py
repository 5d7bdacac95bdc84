"""Models without states, and data for them, that many tests share."""

from pathlib import Path

import numpy as np
import pytest

from models import job_of, spec_of
from oedflow.inference.data import gather
from oedflow.io.tables.table import Table
from oedflow.model.model import Model
from oedflow.sequential.study_settings import Study, StudyJob

PUBLIC_DATA = Path(__file__).parents[2] / "shared/data"


def curve(parameters, mean, inputs="x", noise=None):
    law = f"mean: '{mean}'" + ("" if noise is None else f", noise: '{noise}'")
    return f"{{parameters: {{{parameters}}}, inputs: [{inputs}], outputs: {{y: {{{law}}}}}}}"


def enzyme(parameters="V: 200, K: 0.1", noise=None):
    return curve(parameters, "V*x/(K + x)", noise=noise)


def bump(noise=None):
    parameters = "a: {value: 1, bounds: [-4, 4]}, b: {value: 6, bounds: [0.5, 20]}"
    return curve(parameters, "1/(1 + exp(-a - b*x)) + 1/(1 + exp(-a + b*x))", noise=noise)


def case_on(low, high, samples=12, more=""):
    return f"{{samples: {samples}, inputs: {{x: {{range: [{low}, {high}]}}}}, {more}}}"


def table_of(x, y=()):
    inputs, outputs = (np.array(values, dtype=float, ndmin=1) for values in (x, y))
    columns = [values if values.ndim == 2 else values[:, None] for values in (inputs, outputs)]
    return Table(Path("data.csv"), *columns, np.arange(len(inputs)) + 2)


def with_data(model, case, x, y, **options):
    """The arguments of `fit_regression` and `advise`."""
    job = job_of(model, case, **options)
    compiled = Model(job.model)
    return job, compiled, gather(job, compiled, table_of(x, y))


def public_file(name):
    if not (PUBLIC_DATA / name).exists():
        pytest.skip(f"the public data set {name} is not in {PUBLIC_DATA}")
    return PUBLIC_DATA / name


def puromycin():
    """The treated rows of Treloar (1974)."""
    return np.loadtxt(public_file("Puromycin.csv"), delimiter=",", skiprows=1, usecols=(1, 2))[:12].T


def paper_study(seed=1, model=None, **changes):
    """The example of El Abiad et al."""
    settings = {"model": "m", "inputs": {"x": {"range": [-1, 1]}}, "start": [-1, 0, 1], "noise": 0.05**0.5}
    settings |= {"rules": ["D", "L", "robust", "conditional"], "variance": 1, "length": 0.6} | changes
    study = Study.model_validate({key: value for key, value in settings.items() if value is not None})
    return StudyJob(name="s", seed=seed, model=spec_of(model or bump()), study=study)
