"""Models and helpers that many tests share."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml

from oedflow import api, operations
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.extended.prediction import noise_free_laws
from oedflow.estimators.matrices import log_det
from oedflow.estimators.planning import plan
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.formulas.definition import ModelSpec
from oedflow.io.build import build_problem
from oedflow.io.config.load import parse_config
from oedflow.io.records import read_experiments
from oedflow.model.model import TOLERANCE, Model
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.results import as_mapping

LINEAR = """
parameters: {phi: 0.8, alpha: 1}
inputs: [u]
states:
  x: {next: phi*x + u, noise: 0.1}
outputs:
  y: {mean: alpha*x, noise: 0.1}
"""

QUADRATIC = """
parameters: {gamma: 2, beta: 0.8}
inputs: [u]
states:
  x: {next: 1/(gamma + x^2) + u, noise: 0.1}
outputs:
  y: {mean: beta*x^2, noise: 1}
"""

SHARP_QUADRATIC = QUADRATIC.replace("noise: 1}", "noise: 0.1}")

BEST_KNOWN = {
    "Example 2": (LINEAR, "[-1, 1]", 10.996),
    "Example 3, Case 1": (QUADRATIC, "[-1, 1]", -2.814),
    "Example 3, Case 2": (QUADRATIC, "[-1, 0, 1]", -2.780),
    "Example 3, Case 3": (QUADRATIC, "[-1, -1/3, 1/3, 1]", -2.579),
    "sharp Case 1": (SHARP_QUADRATIC, "[-1, 1]", 3.738),
    "sharp Case 2": (SHARP_QUADRATIC, "[-1, 0, 1]", 3.779),
    "sharp Case 3": (SHARP_QUADRATIC, "[-1, -1/3, 1/3, 1]", 3.826),
}
"""The model, the levels, and the highest log det that independent searches found for 1000 samples."""


def spec_of(text):
    return ModelSpec.model_validate(yaml.load(text, yaml.BaseLoader))


def job_of(model, case, seed=1, folder="."):
    """The job of one case, from the YAML of its model and of the case without its `model` key."""
    return parse_config(config_of(model, case) | {"seed": seed}, folder).job("c")


def repeated(pattern, samples=1000):
    """One input that repeats a pattern from row 0."""
    return np.resize(np.array(pattern, dtype=float), samples)[:, None]


TWO_STATES = """
parameters: {a: 0.6, b: -0.3, q: 0.3, r: 0.4, start: 1}
inputs: [u]
states:
  x: {next: a*x + b*z + u, noise: q, initial: start, initial_sd: 0.5}
  z: {next: x + 0.2*z, noise: 0.2}
outputs:
  y: {mean: x + 0.5*z + 0.1*u, noise: r}
"""

SILENT_STATE = """
parameters: {a: 1.5, b: -0.8, gain: 1}
inputs: [u]
states:
  x: {next: a*x + b*z + gain*u, noise: 0.2}
  z: {next: x}
outputs:
  y: {mean: z, noise: 0.5}
"""

COUNTS = """
parameters: {a: 0.7, b: 0.5, level: 1.5}
inputs: [u]
states:
  x: {next: a*x + b*u, noise: 0.2}
outputs:
  y: {counts: exp(level + x)}
"""

STATE_DEPENDENT_NOISE = """
parameters: {a: 0.7, q: 0.2, r: 0.3}
inputs: [u]
states:
  x: {next: 2*tanh(a*x) + u, noise: q*sqrt(1 + x^2)}
outputs:
  y: {mean: x, noise: r}
"""

CONTINUOUS_LINEAR = """
parameters: {k: 1.5, c: 0.6, q: 0.3}
inputs: [u]
sample_time: 0.5
states:
  x: {rate: v}
  v: {rate: u - k*x - c*v, noise: q}
outputs:
  y: {mean: x, noise: 0.1}
"""


def model_of(text):
    return Model(spec_of(text))


def experiment_of(model, inputs, **changes):
    """On the model's own clock, unless `changes` give another."""
    return replace(Experiment.regular(model.spec, inputs), **changes)


def setup_of(text, inputs, **changes):
    return plan(model := model_of(text), experiment_of(model, inputs, **changes))


def simulated(model, theta, inputs, *arguments, **options):
    return simulate(model, theta, experiment_of(model, inputs), *arguments, **options)


def sensitivities(model, inputs, tolerance=TOLERANCE, **changes):
    """The outputs' means with their derivatives at the nominal values, of shape (rows, outputs, 1 + p)."""
    return noise_free_laws(Setup(model, model.nominal, experiment_of(model, inputs, **changes)), tolerance)[0]


class PerSample(NamedTuple):
    matrix: np.ndarray
    log_det: float
    log_det_se: float
    method: str

    @classmethod
    def of(cls, total, samples):
        return cls(total.matrix / samples, log_det(total.matrix / samples), total.log_det_se, total.method)


def estimate(text, inputs, method=None, seed=0, theta=None, error=None, **changes):
    model, rng = model_of(text), np.random.default_rng(seed)
    experiment = experiment_of(model, inputs, **changes)
    total = estimate_information(model, experiment, method or AutoEstimator(), rng, theta, error=error)
    return PerSample.of(total, len(inputs))


def problem_of(model, case, seed=1, folder="."):
    return build_problem(job_of(model, case, seed, folder))


def sequence_problem(model, case, **options):
    problem = problem_of(model, case, **options)
    return SequenceProblem.of(problem, problem.template())


class Designed(NamedTuple):
    inputs: np.ndarray
    summary: dict
    baseline: np.ndarray


def designed(model, case, **options):
    """With the summary as summary.json has it, but for numbers that are not finite."""
    found = operations.design(problem_of(model, case, **options))
    summary = as_mapping(found.summary) | {"information": found.summary.information.tolist()}
    return Designed(found.experiments[0].inputs, summary, found.baseline[0].inputs if found.baseline else None)


def read_frame(job, columns, role="data"):
    return read_experiments([pd.DataFrame(columns)], job.model, job.case, role)


def scored(model, case, **columns):
    job = job_of(model, case)
    return as_mapping(operations.score(build_problem(job), read_frame(job, columns, "design")))


def white(samples, seed=0, hold=1):
    """A binary white input."""
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], (samples // hold, 1)), hold, axis=0)


def config_of(model, case="{}"):
    """For the Python interface, with the one case `c`."""
    model, case = (yaml.load(text, yaml.BaseLoader) for text in (model, case))
    return {"models": {"m": model}, "cases": {"c": {"model": "m", **case}}}


def fitted(model, data, case="{}"):
    return api.fit(config_of(model, case), "c", data).summary


def listed(summary, key="parameters"):
    return list(summary[key].values())
