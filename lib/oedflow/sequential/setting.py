"""What a next-run rule works from: the model and its region, the observations, and a kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.scoring import ascend
from oedflow.experiment.region import Region
from oedflow.formulas.syntax import names
from oedflow.model.model import Model
from oedflow.model.response import curves, respond
from oedflow.sequential.settings import ModelError, for_each


@dataclass(frozen=True)
class Observations:
    """One for each run and output. Those with a value come first; the others are planned."""

    points: Floats
    """(batch, observations, inputs)"""
    outputs: Integers
    values: Floats
    """(batch, measured observations)"""

    def pick(self, array: Floats) -> Floats:
        """From (..., outputs, observations), each observation's own output."""
        if array.shape[-2] == 1:
            return array[..., 0, :]
        return array[..., self.outputs, np.arange(len(self.outputs))]

    def planning(self, runs: Floats, outputs: int) -> Observations:
        """With more `runs` (batch, runs, inputs), which will measure every output."""
        points = np.concatenate([self.points, np.repeat(runs, outputs, axis=1)], axis=1)
        return Observations(points, np.append(self.outputs, np.tile(np.arange(outputs), runs.shape[1])), self.values)


@dataclass(frozen=True)
class Kernel:
    """The model error's covariance: a sum of terms s² exp(-((x - x')/λ)²), independent between outputs."""

    lengths: Floats
    """(terms, inputs)"""
    variances: Floats
    """(batch or 1, terms, outputs)"""

    def among(self, observed: Observations) -> Floats:
        """(batch, observations, observations)"""
        return self.with_points(observed, observed.points, observed.outputs)

    def across(self, observed: Observations, points: Floats) -> Floats:
        """(batch, observations, outputs, points)"""
        own = observed.outputs[:, None] == np.arange(self.variances.shape[2])
        values = self.with_points(observed, points)[:, :, None]
        return values if own.all() else values * own[:, :, None]

    def with_points(self, observed: Observations, points: Floats, outputs: Integers | None = None) -> Floats:
        total = None
        for term, length in enumerate(self.lengths):
            values = correlation(observed.points, points, length)
            values *= self.variances[:, term, observed.outputs, None]
            total = values if total is None else np.add(total, values, out=total)
        assert total is not None
        return total if outputs is None else total * (observed.outputs[:, None] == outputs)


def correlation(left: Floats, right: Floats, length: Floats) -> Floats:
    """exp(-|a - b|²) between rows, with the exponent as one matrix product."""
    centre = right.reshape(-1, len(length))[0]
    a, b = (left - centre) / length, (right - centre) / length
    a_squared, b_squared = (a * a).sum(axis=-1, keepdims=True), (b * b).sum(axis=-1, keepdims=True)
    rows = np.concatenate([2 * a, -a_squared, np.ones_like(a_squared)], axis=-1)
    exponent = rows @ np.concatenate([b, np.ones_like(b_squared), -b_squared], axis=-1).mT
    return np.exp(np.maximum(exponent, -200, out=exponent) if a_squared.max() > 50 else exponent, out=exponent)


@dataclass(frozen=True)
class Setting:
    model: Model
    region: Region
    nodes: Floats
    weights: Floats
    """(outputs, nodes). The loss is the weighted sum of the squared errors of the curves."""
    noise: Floats
    """For each output, the factor on the model's sd, which is 1 where the config leaves the noise out."""
    noise_is_known: bool
    stated: ModelError

    @cached_property
    def free(self) -> Integers:
        """The parameters that move the curves, as opposed to the noise alone."""
        spec = self.model.spec
        used = set().union(*(names(spec.expand(out.centre)) for out in spec.outputs.values()))
        return np.flatnonzero([name in used for name in self.model.parameters])

    @cached_property
    def stated_variance(self) -> Floats | None:
        return np.array(for_each(self.stated.variance, self.model.outputs)) if self.stated.variance else None

    @cached_property
    def stated_length(self) -> Floats | None:
        return np.array(for_each(self.stated.length, self.model.inputs)) if self.stated.length else None

    def loss(self, thetas: Floats, targets: Floats) -> Floats:
        """The integral quadratic error (5) against `targets` (batch, outputs, nodes)."""
        return np.einsum("bmq,mq->b", (curves(self.model, thetas, self.nodes) - targets) ** 2, self.weights)

    def project(self, targets: Floats, starts: Floats) -> Floats:
        """The parameters (1) whose curves are closest to `targets`."""
        weights = self.weights / self.weights.sum()
        return least_squares(self.model, self.nodes, targets, weights, starts, tolerance=1e-8)


def least_squares(
    model: Model, points: Floats, values: Floats, weights: Floats | float, starts: Floats, tolerance: float
) -> Floats:
    """A fit for each row of `values` (batch, outputs, points), to a relative `tolerance` in its error."""
    floor = 1e-24 * (weights * values**2).sum(axis=(1, 2)) + 1e-300

    def likelihoods(thetas: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
        response = respond(model, thetas, points if points.ndim == 2 else points[which])
        residuals = values[which] - response.mean
        squares = np.einsum("bmn,bmn->b", weights * residuals, residuals) + floor[which]
        weighted = response.gradient * (weights / squares[:, None, None, None])
        information = np.einsum("bimn,bjmn->bij", weighted, response.gradient)
        return -np.log(squares) / 2, np.einsum("bimn,bmn->bi", weighted, residuals), information

    return ascend(likelihoods, starts, model.bounds, tolerance, iterations=50).thetas
