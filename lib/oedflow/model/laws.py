"""The observation laws, for models with and without states.

A log-normal output is a Gaussian one on the *working scale* of logarithms, on which everything but reading, writing
and drawing takes place. A count is Poisson or binomial, and is known by its mean and its sd.
"""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.evaluation import Formulas
from oedflow.formulas.parts import LEAST_MEDIAN

_LARGEST_COUNT = 1e18


class ObservationLaws(NamedTuple):
    """Each mask has an entry for every output, and so has the last axis of the values."""

    is_count: Mask
    is_binomial: Mask
    is_log_normal: Mask
    trials: Formulas
    """Of the binomial outputs, from a row's inputs."""

    @classmethod
    def of(cls, spec: ModelSpec) -> ObservationLaws:
        outputs = spec.outputs.values()
        masks = np.array([(each.is_count, each.trials is not None, each.median is not None) for each in outputs]).T
        return cls(*masks, Formulas(spec, [each.trials for each in outputs if each.trials], spec.input_names))  # type: ignore[call-arg]

    def to_working_scale(self, values: Floats) -> Floats:
        if not self.is_log_normal.any():
            return values
        with np.errstate(divide="ignore"):
            return np.where(self.is_log_normal, np.log(np.maximum(values, 0)), values)

    def from_working_scale(self, values: Floats) -> Floats:
        if not self.is_log_normal.any():
            return values
        with np.errstate(over="ignore"):
            return np.where(self.is_log_normal, np.exp(values) * (values > math.log(2 * LEAST_MEDIAN)), values)

    def draw(
        self, means: Floats, sds: Floats, inputs: Floats, rng: np.random.Generator, noise: Floats | None = None
    ) -> Floats:
        """On the working scale, and NaN where a law is not valid. `inputs` has a row for each of the means'.

        The Gaussian outputs take their standard normal deviates from any `noise`.
        """
        outputs = means + sds * (rng.standard_normal(means.shape) if noise is None else noise)
        if (is_poisson := self.is_count & ~self.is_binomial).any():
            rates = means[..., is_poisson]
            is_valid = (rates >= 0) & (rates < _LARGEST_COUNT)
            outputs[..., is_poisson] = np.where(is_valid, rng.poisson(np.where(is_valid, rates, 0)), np.nan)
        if self.is_binomial.any():
            trials = self.trials(inputs)
            chances = means[..., self.is_binomial] / np.where(trials > 0, trials, 1)
            is_valid = (chances >= 0) & (chances <= 1) & (trials >= 0) & (trials < _LARGEST_COUNT)
            counts = rng.binomial(np.where(is_valid, np.rint(trials), 0).astype(int), np.where(is_valid, chances, 0))
            outputs[..., self.is_binomial] = np.where(is_valid, counts, np.nan)
        return outputs

    def log_constant(self, data: Floats, inputs: Floats, measured: Mask) -> Floats:
        """For each data set (sets, rows, outputs): the part of its log likelihood that no parameter changes."""
        total = np.zeros(len(data))
        if self.is_log_normal.any():
            total -= data[:, measured & self.is_log_normal].sum(axis=1)
        if self.is_count.any():
            total -= _log_factorials(data[:, measured & self.is_count]).sum(axis=1)
        if self.is_binomial.any():
            trials = self.trials(inputs)[measured[:, self.is_binomial]]
            counts = data[:, measured & self.is_binomial]
            ways = _log_factorials(trials) - _log_factorials(trials - counts)
            total += (ways - counts * np.log(trials.clip(min=1))).sum(axis=1)
        return total


def _log_factorials(counts: Floats) -> Floats:
    distinct, which = np.unique(counts, return_inverse=True)
    return np.array([math.lgamma(count + 1) for count in distinct.tolist()])[which].reshape(counts.shape)
