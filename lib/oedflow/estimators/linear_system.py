"""The matrices of a linear Gaussian model, with their derivatives by the parameters.

Each array is *dual*: after the sample axis comes one of length 1 + p, the value and then its derivatives.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import PROBE
from oedflow.model.model import Law, Model


class Affine(NamedTuple):
    """At each sample, the Gaussian law with mean matrix × state + offset."""

    matrix: Floats
    offset: Floats
    covariance: Floats


def initial_law(model: Model, theta: Floats) -> tuple[Floats, Floats]:
    """The dual mean and covariance of the first state."""
    law = model.initial(theta)
    return law.dual_mean, law.dual_covariance


def output_laws(model: Model, theta: Floats, inputs: Floats) -> Affine:
    return _affine(model.observe(theta, inputs, _probes(model)))


def transition_laws(model: Model, theta: Floats, inputs: Floats) -> Affine:
    return _affine(model.transition(theta, inputs, _probes(model), model.spec.sample_time or 1.0))


def _probes(model: Model) -> Floats:
    n = len(model.states)
    return PROBE * np.eye(n + 1, n, -1)[:, None]


def _affine(law: Law) -> Affine:
    means, at_origin = law.dual_mean, Law(law.moments[:, 0], law.states)
    matrix = np.moveaxis(means[1:] - means[0], 0, -1) / PROBE
    return Affine(*map(np.ascontiguousarray, (matrix, means[0], at_origin.dual_covariance)))
