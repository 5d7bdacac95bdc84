"""What runs on a model without states tell about its parameters. Runs are independent, so it all adds up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Routine, call
from oedflow.errors import UserError
from oedflow.estimators import matrices
from oedflow.formulas.syntax import names
from oedflow.model.faults import describe_output_fault
from oedflow.model.model import Model
from oedflow.model.precision import explain_imprecision, imprecise


class MeasuredRuns(NamedTuple):
    points: Floats
    measured: np.ndarray
    """Shape (runs, outputs)."""

    @classmethod
    def complete(cls, model: Model, points: Floats) -> Self:
        """Runs that measure every output."""
        return cls(points, np.ones((len(points), len(model.outputs)), bool))

    @classmethod
    def joined(cls, parts: Sequence["MeasuredRuns"]) -> Self:
        """Without those that measure nothing."""
        points, measured = (np.concatenate(each) for each in zip(*parts, strict=True))
        return cls(points[measured.any(axis=1)], measured[measured.any(axis=1)])


@dataclass(frozen=True)
class Response:
    """Outputs with shape (batch, outputs, runs), and derivatives (batch, parameters, outputs, runs)."""

    mean: Floats
    sd: Floats
    gradient: Floats
    sd_gradient: Floats


def respond(model: Model, thetas: Floats, points: Floats) -> Response:
    """For `thetas` (batch, p), at `points` (runs, inputs) or (batch, runs, inputs)."""
    results = _evaluate(model, model.routine("output_derivatives"), thetas, points, 2, 1 + thetas.shape[1])
    return Response(results[MEAN, :, VALUE], results[SD, :, VALUE], results[MEAN, :, 1:], results[SD, :, 1:])


def curves(model: Model, thetas: Floats, points: Floats) -> Floats:
    """The means of `respond` alone. Consecutive thetas share a set of points if there are fewer sets."""
    return _evaluate(model, model.routine("output"), thetas, points, 1, 1)[MEAN, :, VALUE]


def has_unknown_noise(model: Model) -> np.ndarray:
    return np.array([out.mean is not None and out.noise is None for out in model.spec.outputs.values()])


def noise_has_parameters(model: Model) -> bool:
    noises = [model.spec.expand(output.noise or "1") for output in model.spec.outputs.values()]
    return any(names(noise) & set(model.parameters) for noise in noises)


def information_roots(response: Response, with_noise: bool = True) -> Floats:
    """F with shape (batch, p, rows, runs), where a run's information is F Fᵀ = (g gᵀ + 2 ∇σ ∇σᵀ) / σ²."""
    parts = [response.gradient, math.sqrt(2) * response.sd_gradient] if with_noise else [response.gradient]
    is_valid = np.isfinite(response.mean) & (response.sd >= 0)
    with np.errstate(all="ignore"):
        precision = np.where(is_valid, 1 / response.sd, np.where(np.isinf(response.mean), np.inf, np.nan))
        return np.concatenate([part * precision[:, None] for part in parts], axis=2)


def total_informations(
    model: Model, thetas: Floats, runs: MeasuredRuns | Floats, noise: Floats | float = 1.0
) -> Floats:
    """For each of `thetas`, the Fisher matrix of all the runs together; NaN if the model is undefined at one.

    `noise` multiplies each output's, which is 1 where the config leaves it out.
    """
    runs = runs if isinstance(runs, MeasuredRuns) else MeasuredRuns.complete(model, runs)
    parts = np.array_split(thetas, min(len(thetas), 1 + thetas.size * runs.measured.size // 10**6))
    roots = (_measured_roots(model, part, runs, noise).reshape(*part.shape, -1) for part in parts)
    with np.errstate(all="ignore"):
        totals = np.concatenate([flat @ flat.mT for flat in roots])
    return np.where(np.isfinite(totals).all(axis=(1, 2), keepdims=True), totals, np.nan)


def total_information(model: Model, theta: Floats, runs: MeasuredRuns | Floats, source: str = "The design") -> Floats:
    """The same at one θ, where a failure is the fault of `source`."""
    runs = runs if isinstance(runs, MeasuredRuns) else MeasuredRuns.complete(model, runs)
    total = total_informations(model, theta[None], runs)[0]
    if np.isnan(total).any():
        sizes = np.abs(_measured_roots(model, theta[None], runs, 1.0)[0]).max(axis=0).T
        run, row = np.unravel_index(sizes.argmax(), sizes.shape)  # The first NaN, or else what overflows.
        cause = describe_output_fault(model, row % len(model.outputs), model.points(theta, runs.points[run]))
        raise UserError(f"{source}: at {describe_point(model, runs.points[run])}, {cause}.")
    return total


def _measured_roots(model: Model, thetas: Floats, runs: MeasuredRuns, noise: Floats | float) -> Floats:
    response = respond(model, thetas, runs.points)
    roots = information_roots(replace(response, sd=response.sd * np.reshape(noise, (-1, 1))))
    return np.where(np.tile(runs.measured.T, (2, 1)), roots, 0.0)


def refuse_imprecise(model: Model, theta: Floats, points: Floats, source: str) -> None:
    arguments = model.points(theta, points)
    for run in np.flatnonzero(imprecise(model, "output", arguments))[:1]:
        cause = explain_imprecision(model, "output", arguments[:, run])
        raise UserError(f"{source}: at {describe_point(model, points[run])}, the model cannot be computed: {cause}.")


def prediction_moment(model: Model, theta: Floats, nodes: Floats, weights: Floats, noise: Floats) -> Floats:
    """The weighted mean of g gᵀ. Several outputs add up, each in units of its typical sd times its `noise`."""
    response = respond(model, theta[None], nodes)
    typical_variance = noise**2 * (response.sd[0] ** 2 @ weights) / weights.sum()
    roots = response.gradient[0] * np.sqrt(weights / weights.sum() / typical_variance[:, None])
    return np.einsum("imn,jmn->ij", roots, roots)


def refuse_undetermined(model: Model, information: Floats, place: str, remedy: str) -> None:
    if fault := matrices.describe_undetermined(information, model.parameters):
        raise UserError(f"{place}: {fault}. {remedy}.")


def describe_point(model: Model, point: Floats) -> str:
    return ", ".join(f"{name} = {value:g}" for name, value in zip(model.inputs, point, strict=True))


def _evaluate(model: Model, routine: Routine, thetas: Floats, points: Floats, moments: int, columns: int) -> Floats:
    results = np.empty((moments, len(thetas), columns, len(model.outputs), points.shape[-2]))
    if results.size:
        sets = np.array(points, dtype=float, ndmin=3, copy=None)
        _evaluate_runs(routine, np.asarray(thetas, dtype=float), sets, results)
    return results


@kernel
def _evaluate_runs(routine: Routine, thetas: Floats, points: Floats, results: Floats) -> None:
    """Fill the lanes with stretches of runs, so that a few runs at many thetas are as fast as the reverse."""
    moments, batch, columns, outputs, runs = results.shape
    inputs, p, sharing = points.shape[2], thetas.shape[1], batch // len(points)
    frame, result = np.zeros((inputs + p, LANES)), np.zeros((columns, 2, outputs, LANES))
    width = min(runs, LANES)
    for first in range(0, batch, LANES // width):
        members = min(LANES // width, batch - first)
        for start in range(0, runs, width):
            count = min(width, runs - start)
            for member in range(members):
                own = (first + member) // sharing
                for i in range(inputs):
                    for k in range(count):
                        frame[i, np.uint64(member * count + k)] = points[own, np.uint64(start + k), i]
                for j in range(p if start == 0 else 0):
                    value = thetas[first + member, j]
                    for k in range(count):
                        frame[inputs + j, np.uint64(member * count + k)] = value
            call(routine, frame, result, members * count, 0.0)
            for moment in range(moments):
                for member in range(members):
                    for column in range(columns):
                        for output in range(outputs):
                            for k in range(count):
                                results[moment, first + member, column, output, np.uint64(start + k)] = result[
                                    column, moment, output, np.uint64(member * count + k)
                                ]
