"""The matrices of a linear Gaussian model, with their derivatives by the parameters.

Each array is *dual*: after the sample axis comes one of length 1 + p, the value and then its derivatives.
"""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Law, Model

# The model is affine, so a far probe is exact, and its slope is not lost beside the offset.
_PROBE = 2.0**60
_SERIES_TERMS = 12
_COMPLEX_STEP = 1e-40


class Affine(NamedTuple):
    """At each sample, the Gaussian law with mean matrix × state + offset."""

    matrix: Floats
    offset: Floats
    covariance: Floats


def initial_law(model: Model, theta: Floats) -> tuple[Floats, Floats]:
    """The dual mean and covariance of the first state."""
    law = model.initial(theta)
    return _dual(law.mean, law.mean_by_parameter), _dual_covariance(law)


def output_laws(model: Model, theta: Floats, inputs: Floats) -> Affine:
    return _affine(model.observe(theta, inputs, _probes(model)))


def transition_laws(model: Model, theta: Floats, inputs: Floats) -> Affine:
    laws = _affine(model.dynamics(theta, inputs, _probes(model)))
    return laws if model.spec.sample_time is None else _discretise(laws, model.spec.sample_time)


def _probes(model: Model) -> Floats:
    n = len(model.states)
    return _PROBE * np.eye(n + 1, n, -1)[:, None]


def _dual(value: Floats, by_parameter: Floats) -> Floats:
    return np.concatenate([value[..., None, :], by_parameter.mT], axis=-2)


def _dual_covariance(law: Law) -> Floats:
    variances = _dual(law.sd**2, 2 * law.sd[..., None] * law.sd_by_parameter)
    return variances[..., None] * np.eye(law.sd.shape[-1])


def _affine(law: Law) -> Affine:
    means = _dual(law.mean, law.mean_by_parameter)
    matrix = np.moveaxis(means[1:] - means[0], 0, -1) / _PROBE
    at_origin = Law(*(part[0] for part in vars(law).values()))
    return Affine(*map(np.ascontiguousarray, (matrix, means[0], _dual_covariance(at_origin))))


def _discretise(rates: Affine, interval: float) -> Affine:
    """The exact law over one interval. Its derivatives come from a complex step, so they are exact too."""

    def stepped(dual: Floats) -> np.ndarray:
        return dual[:, :1] + 1j * _COMPLEX_STEP * dual[:, 1:]

    def unstepped(values: np.ndarray) -> Floats:
        dual = np.concatenate([values[:, :1].real, values.imag / _COMPLEX_STEP], axis=1)
        return np.repeat(dual, len(rates.offset) // len(dual), axis=0)

    constant = all((part == part[0]).all() for part in (rates.matrix, rates.covariance))
    rows = slice(1 if constant else None)
    flow, gain, covariance = _integrals(stepped(rates.matrix[rows]), stepped(rates.covariance[rows]), interval)
    offset = np.einsum("...ij,...j->...i", gain, stepped(rates.offset))
    return Affine(unstepped(flow), unstepped(offset), unstepped(covariance))


def _integrals(rate: np.ndarray, intensity: np.ndarray, interval: float) -> tuple[np.ndarray, ...]:
    """Φ = exp(Ah), ∫Φ and ∫Φ W Φᵀ: by series over a short step, then doubling, which is safe when stiff."""
    doublings = int(np.clip(np.frexp(8 * interval * np.abs(rate).sum(axis=-1).max())[1], 0, 200))
    step, identity = interval / 2**doublings, np.eye(rate.shape[-1])
    gain_term, covariance_term = step * identity, step * intensity
    gain, covariance = gain_term, covariance_term
    for order in range(2, _SERIES_TERMS):
        gain_term = rate @ gain_term * (step / order)
        covariance_term = (rate @ covariance_term + covariance_term @ rate.mT) * (step / order)
        gain, covariance = gain + gain_term, covariance + covariance_term
    change = rate @ gain  # Φ − I, which keeps the digits of slow modes.
    for _ in range(doublings):
        flow = identity + change
        covariance = covariance + flow @ covariance @ flow.mT
        gain, change = 2 * gain + change @ gain, 2 * change + change @ change
    return identity + change, gain, covariance
