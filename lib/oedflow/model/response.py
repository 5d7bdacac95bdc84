"""The outputs' laws at many parameter vectors and many rows, and how a model without states gives them."""

from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Routine, call
from oedflow.model.model import Model


@dataclass(frozen=True)
class Response:
    """Outputs with shape (batch, outputs, runs), and derivatives (batch, parameters, outputs, runs)."""

    mean: Floats
    sd: Floats
    gradient: Floats
    sd_gradient: Floats

    @classmethod
    def of(cls, laws: Floats) -> Response:
        """From shape (2, batch, rows, outputs, 1 + p)."""
        mean, sd = laws.transpose(0, 1, 4, 3, 2)
        return cls(mean[:, VALUE], sd[:, VALUE], mean[:, 1:], sd[:, 1:])


def respond(model: Model, thetas: Floats, points: Floats) -> Response:
    """For `thetas` (batch, p), at `points` (runs, inputs) or (batch, runs, inputs)."""
    results = _evaluate(model, model.routine("output_derivatives"), thetas, points, 2, 1 + thetas.shape[1])
    return Response(results[MEAN, :, VALUE], results[SD, :, VALUE], results[MEAN, :, 1:], results[SD, :, 1:])


def curves(model: Model, thetas: Floats, points: Floats) -> Floats:
    """The means of `respond` alone. Consecutive thetas share a set of points if there are fewer sets."""
    return _evaluate(model, model.routine("output"), thetas, points, 1, 1)[MEAN, :, VALUE]


def shown_curves(model: Model, thetas: Floats, points: Floats) -> Floats:
    """In the user's units."""
    return model.laws.from_working_scale(curves(model, thetas, points).mT).mT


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
            call(routine, frame, result, members * count)
            for moment in range(moments):
                for member in range(members):
                    for column in range(columns):
                        for output in range(outputs):
                            for k in range(count):
                                results[moment, first + member, column, output, np.uint64(start + k)] = result[
                                    column, moment, output, np.uint64(member * count + k)
                                ]
