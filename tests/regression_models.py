"""Models without states, and data for them, that many tests share."""

from pathlib import Path

import numpy as np
import pytest

from models import job_of, read_frame, spec_of
from oedflow.io.build import build_problem
from oedflow.sequential.study_settings import Study, StudyJob

OUTSIDE_FILES = Path(__file__).parents[2] / "shared"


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


def with_data(model, case, x, y, **options):
    """The problem after these runs. With several inputs or outputs, each is a column."""
    job = job_of(model, case, **options)
    values = np.column_stack([x, y]).astype(float)
    columns = dict(zip([*job.model.inputs, *job.model.outputs], values.T, strict=True))
    return build_problem(job).after(read_frame(job, columns))


def public_file(name, folder="data"):
    if not (OUTSIDE_FILES / folder / name).exists():
        pytest.skip(f"the public data set {name} is not in {OUTSIDE_FILES}")
    return OUTSIDE_FILES / folder / name


def puromycin():
    """The treated rows of Treloar (1974)."""
    return np.loadtxt(public_file("Puromycin.csv"), delimiter=",", skiprows=1, usecols=(1, 2))[:12].T


def paper_study(seed=1, model=None, **changes):
    """The example of El Abiad et al."""
    settings = {"model": "m", "inputs": {"x": {"range": [-1, 1]}}, "start": [-1, 0, 1], "noise": 0.05**0.5}
    settings |= {"rules": ["D", "L", "robust", "conditional"], "variance": 1, "length": 0.6} | changes
    study = Study.model_validate({key: value for key, value in settings.items() if value is not None})
    return StudyJob(name="s", seed=seed, model=spec_of(model or bump()), study=study)
