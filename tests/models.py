"""Models and helpers that many tests share."""

import numpy as np
import yaml

from oedflow.formulas.definition import ModelSpec
from oedflow.io.config.load import parse_config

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
    content = {
        "seed": seed,
        "models": {"m": yaml.load(model, yaml.BaseLoader)},
        "cases": {"c": {"model": "m", **yaml.load(case, yaml.BaseLoader)}},
    }
    return parse_config(content, folder).job("c")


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
    from oedflow.model.model import Model

    return Model(spec_of(text))


def white(samples, seed=0, hold=1):
    """A binary white input."""
    return np.repeat(np.random.default_rng(seed).choice([-1.0, 1.0], (samples // hold, 1)), hold, axis=0)
