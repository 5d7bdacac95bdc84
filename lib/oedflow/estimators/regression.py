"""What runs on a model without states tell about its parameters. Runs are independent, so it all adds up."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import matrices
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.independent import information_roots
from oedflow.experiment.experiment import Experiment, joined_runs
from oedflow.model.faults import describe_output_fault, describe_point
from oedflow.model.model import Model
from oedflow.model.precision import explain_imprecision, imprecise
from oedflow.model.response import respond


def total_informations(model: Model, thetas: Floats, runs: Experiment, noise: Floats | float = 1.0) -> Floats:
    """For each of `thetas`, the Fisher matrix of all the runs together; NaN if the model is undefined at one.

    `noise` multiplies each output's, which is 1 where the config leaves it out.
    """
    parts = np.array_split(thetas, min(len(thetas), 1 + thetas.size * runs.measured.size // 10**6))
    roots = (_measured_roots(model, part, runs, noise).reshape(*part.shape, -1) for part in parts)
    with np.errstate(all="ignore"):
        totals = np.concatenate([flat @ flat.mT for flat in roots])
    return np.where(np.isfinite(totals).all(axis=(1, 2), keepdims=True), totals, np.nan)


def previous_informations(
    model: Model, thetas: Floats, experiments: Sequence[Experiment], noise: Floats | float = 1.0
) -> Floats:
    """The same for what earlier experiments tell a new one."""
    parts = experiments if model.is_per_experiment.any() else [joined_runs(model.spec, experiments)]
    each = (shared_part(total_informations(model, thetas, runs, noise), model.is_per_experiment) for runs in parts)
    return sum(each, np.zeros((*thetas.shape, thetas.shape[1])))


def total_information(model: Model, theta: Floats, runs: Experiment) -> Floats:
    """The same at one θ, where a failure is the fault of the runs."""
    total = total_informations(model, theta[None], runs)[0]
    if np.isnan(total).any():
        sizes = np.abs(_measured_roots(model, theta[None], runs, 1.0)[0]).max(axis=0).T
        run, row = np.unravel_index(sizes.argmax(), sizes.shape)  # The first NaN, or else what overflows.
        cause = describe_output_fault(model, row % len(model.outputs), model.points(theta, runs.inputs[run]))
        raise UserError(f"{runs.name}: at {describe_point(model, runs.inputs[run])}, {cause}.")
    return total


def _measured_roots(model: Model, thetas: Floats, runs: Experiment, noise: Floats | float) -> Floats:
    response = respond(model, thetas, runs.inputs)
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
