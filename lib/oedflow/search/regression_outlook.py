"""What to expect of a regression design: its response, and its gain if the nominal values are wrong."""

from functools import partial
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.root import Job
from oedflow.errors import UserError
from oedflow.information import regression
from oedflow.information.criteria import build_criterion
from oedflow.information.region import Region
from oedflow.information.uncertainty import stated_sds
from oedflow.model.model import Model
from oedflow.search.robustness import gains, moved_one_at_a_time

MOST_CURVES = 6
CURVE_POINTS = 101


def response(model: Model, region: Region, runs: Floats) -> dict[str, Any]:
    """The distinct runs with their means, and curves along the most varied input with the others held."""
    points, repeats = np.unique(runs, axis=0, return_counts=True)
    along = max(range(runs.shape[1]), key=lambda i: (region.is_continuous[i], len(np.unique(points[:, i]))))
    values = np.union1d(np.linspace(region.low[along], region.high[along], CURVE_POINTS), points[:, along])
    held, uses = np.unique(np.delete(runs, along, axis=1), axis=0, return_counts=True)
    held = held[np.sort(np.argsort(-uses, kind="stable")[:MOST_CURVES])]
    lines = [np.insert(np.tile(rest, (len(values), 1)), along, values, axis=1) for rest in held]
    means, *curves = (regression.curves(model, model.nominal[None], where)[0] for where in (points, *lines))
    others = [name for i, name in enumerate(model.inputs) if i != along]
    return {
        "runs": [
            {"inputs": _named(model.inputs, point), "repeats": count, "means": _named(model.outputs, mean)}
            for point, count, mean in zip(points, repeats.tolist(), means.T, strict=True)
        ],
        "curves": {
            "along": model.inputs[along],
            "values": values.tolist(),
            "held": [_named(others, rest) for rest in held],
            "means": [_named(model.outputs, curve) for curve in curves],
        },
    }


def robustness(
    job: Job, model: Model, region: Region, designs: tuple[Floats, Floats], previous: Floats, rival: str
) -> dict[str, Any]:
    """`designs` are the design and its rival. Where the model is undefined, so is the gain."""

    def moment(theta: Floats) -> Floats:
        nodes, weights = region.quadrature(4096)
        usable = np.isfinite(regression.respond(model, theta[None], nodes).gradient).all(axis=(0, 1, 2))
        return regression.prediction_moment(model, theta, nodes[usable], weights[usable])

    spec, thetas = job.case.criterion, moved_one_at_a_time(model, stated_sds(model))
    values = np.full((2, len(thetas)), np.nan)
    for k, theta in enumerate(thetas):
        reference = theta if spec.name in ("c", "I") else model.nominal
        try:
            criterion = build_criterion(spec, model, reference, partial(moment, theta))
            earlier, *totals = (regression.total_information(model, theta, u) for u in (previous, *designs))
        except UserError:
            continue
        # A rival may have fewer runs, where the model is undefined at some.
        scaled = [total * len(designs[0]) / len(runs) for total, runs in zip(totals, designs, strict=True)]
        values[:, k] = criterion.value(earlier + np.array(scaled))
    return gains(model, thetas, values, rival)


def _named(names: list[str], values: Floats) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))
