"""What to expect of a regression design: its response, and its gain if the nominal values are wrong."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import regression
from oedflow.estimators.regression import MeasuredRuns
from oedflow.experiment.region import Region
from oedflow.goals import fragility
from oedflow.goals.criteria import Criterion
from oedflow.goals.robustness import equivalent_lengths
from oedflow.io.config.root import Job
from oedflow.model.model import Model
from oedflow.optimise.runs.atoms import Problem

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


@dataclass(frozen=True)
class Outlook:
    """Designs at any parameter values, with the previous runs. Where the model is undefined, so is the result."""

    job: Job
    problem: Problem
    previous: MeasuredRuns

    def gains(self, thetas: Floats, runs: Floats, rival: Floats) -> Floats:
        """How many times as many runs the rival needs."""
        earlier, own, other = (self._totals(thetas, points) for points in (self.previous, runs, rival))
        # A rival may have fewer runs, where the model is undefined at some.
        return equivalent_lengths(self._criterion(thetas), earlier, own, other * len(runs) / len(rival))

    def kept(self, runs: Floats, offsets: Floats) -> Floats:
        """For each parameter, the least share of the information that is left when it is off by so much."""
        model, region = self.problem.model, self.problem.region
        thetas = fragility.nearby(model, offsets)
        rounded = np.where(region.is_continuous, fragility.rounded(runs, region.low, region.high), runs)
        totals = np.concatenate([self._totals(thetas[:1], runs), self._totals(thetas[1:], rounded)])
        values = self._criterion(thetas).value(totals + self._totals(thetas, self.previous))
        return fragility.shares_kept(values, offsets)

    def _totals(self, thetas: Floats, runs: MeasuredRuns | Floats) -> Floats:
        return regression.total_informations(self.problem.model, thetas, runs, self.problem.noise)

    def _criterion(self, thetas: Floats) -> Criterion:
        """With targets for each of `thetas`."""
        spec, model = self.job.case.criterion, self.problem.model
        nominal = self.problem.criterion_at(model.nominal)
        if spec.name not in ("c", "I"):
            return nominal
        targets = np.full((len(thetas), *nominal.targets.shape), np.nan)
        for k, theta in enumerate(thetas):
            with suppress(UserError):
                targets[k] = self.problem.criterion_at(theta).targets
        return replace(nominal, targets=targets)


def _named(names: list[str], values: Floats) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))
