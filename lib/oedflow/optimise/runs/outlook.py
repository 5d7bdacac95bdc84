"""What to expect of a regression design: its response, and its gain if the nominal values are wrong."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import regression
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.region import Region
from oedflow.goals import fragility
from oedflow.goals.criteria import Criterion
from oedflow.goals.robustness import equivalent_lengths
from oedflow.model.model import Model
from oedflow.model.response import shown_curves
from oedflow.optimise.runs.atoms import RunMixture
from oedflow.problem import Problem
from oedflow.results import Curves, DistinctRun

MOST_CURVES = 6
CURVE_POINTS = 101


def response(model: Model, region: Region, runs: Floats) -> tuple[list[DistinctRun], Curves]:
    """The distinct runs with their means, and curves along the most varied input with the others held."""
    points, repeats = np.unique(runs, axis=0, return_counts=True)
    has_size = [name not in model.spec.inputs or not model.spec.inputs[name].levels for name in model.inputs]
    along = max(
        range(runs.shape[1]), key=lambda i: (region.is_continuous[i], has_size[i], len(np.unique(points[:, i])))
    )
    grid = np.linspace(region.low[along], region.high[along], CURVE_POINTS) if has_size[along] else region.levels[along]
    values = np.union1d(grid, points[:, along])
    held, uses = np.unique(np.delete(runs, along, axis=1), axis=0, return_counts=True)
    held = held[np.sort(np.argsort(-uses, kind="stable")[:MOST_CURVES])]
    lines = [np.insert(np.tile(rest, (len(values), 1)), along, values, axis=1) for rest in held]
    means, *responses = (shown_curves(model, model.nominal[None], where)[0] for where in (points, *lines))
    distinct = [
        DistinctRun(model.spec.named_inputs(point), count, _named(model.outputs, mean))
        for point, count, mean in zip(points.tolist(), repeats.tolist(), means.T, strict=True)
    ]
    name, firsts = model.inputs[along], (model.spec.named_inputs(line[0].tolist()) for line in lines)
    others = [{key: value for key, value in first.items() if key != name} for first in firsts]
    return distinct, Curves(name, values.tolist(), others, [_named(model.outputs, each) for each in responses])


@dataclass(frozen=True)
class Outlook:
    """Designs at any parameter values, with the previous runs. Where the model is undefined, so is the result."""

    problem: Problem
    mixture: RunMixture

    def gains(self, thetas: Floats, runs: Floats, rival: Floats) -> Floats:
        """How many times as many runs the rival needs."""
        earlier, own, other = self._earlier(thetas), self._totals(thetas, runs), self._totals(thetas, rival)
        # A rival may have fewer runs, where the model is undefined at some.
        return equivalent_lengths(self._criterion(thetas), earlier, own, other * len(runs) / len(rival))

    def kept(self, runs: Floats, offsets: Floats) -> Floats:
        """For each parameter, the least share of the information that is left when it is off by so much."""
        model, region = self.mixture.model, self.mixture.region
        thetas = fragility.nearby(model, offsets)
        rounded = np.where(region.is_continuous, fragility.rounded(runs, region.low, region.high), runs)
        totals = np.concatenate([self._totals(thetas[:1], runs), self._totals(thetas[1:], rounded)])
        values = self._criterion(thetas).value(totals + self._earlier(thetas))
        return fragility.shares_kept(values, offsets)

    def _totals(self, thetas: Floats, runs: Floats) -> Floats:
        model = self.problem.model
        return regression.total_informations(model, thetas, Experiment.regular(model.spec, runs), self.mixture.noise)

    def _earlier(self, thetas: Floats) -> Floats:
        return (
            regression.previous_informations(self.problem.model, thetas, self.problem.previous, self.mixture.noise)
            + self.problem.known
        )

    def _criterion(self, thetas: Floats) -> Criterion:
        """With targets for each of `thetas`."""
        spec, model = self.problem.goal, self.mixture.model
        nominal = self.mixture.criterion_at(model.nominal)
        if spec.name not in ("c", "I"):
            return nominal
        targets = np.full((len(thetas), *nominal.targets.shape), np.nan)
        for k, theta in enumerate(thetas):
            with suppress(UserError):
                targets[k] = self.mixture.criterion_at(theta).targets
        return replace(nominal, targets=targets)


def _named(names: list[str], values: Floats) -> dict[str, Any]:
    return dict(zip(names, values.tolist(), strict=True))
