"""The matrices of a linear Gaussian model, with their derivatives by the parameters.

Each array is *dual*: after the step axis comes one of length 1 + p, the value and then its derivatives.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import PROBE
from oedflow.model.model import Law, Model


class Affine(NamedTuple):
    """At each step, the Gaussian law with mean matrix × state + offset."""

    matrix: Floats
    offset: Floats
    covariance: Floats


def initial_law(model: Model, theta: Floats, drive: Floats) -> tuple[Floats, Floats]:
    """The dual mean and covariance of the first state."""
    law = model.initial(theta, drive)
    return law.dual_mean, law.dual_covariance


def output_laws(model: Model, theta: Floats, drive: Floats) -> Affine:
    return _affine(model.observe(theta, drive, _probes(model)))


def transition_laws(model: Model, theta: Floats, drive: Floats) -> Affine:
    return _affine(model.transition(theta, drive, _probes(model)))


def _probes(model: Model) -> Floats:
    n = len(model.states)
    return PROBE * np.eye(n + 1, n, -1)[:, None]


def _affine(law: Law) -> Affine:
    means, at_origin = law.dual_mean, Law(law.moments[:, 0], law.states)
    matrix = np.moveaxis(means[1:] - means[0], 0, -1) / PROBE
    return Affine(*map(np.ascontiguousarray, (matrix, means[0], at_origin.dual_covariance)))
