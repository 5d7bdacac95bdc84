"""Models and helpers that many tests share."""

import numpy as np
import yaml

from oedflow.config.load import parse_config
from oedflow.config.model import ModelSpec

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
