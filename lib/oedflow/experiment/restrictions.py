"""Regions that a case restricts by its `limits` and by what it `require`s of the inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.region import Region, even_spread
from oedflow.experiment.requirements import Relation
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.evaluation import Formulas
from oedflow.model.model import Model
from oedflow.model.response import shown_curves

ROUNDING = 1e-11
"""The slack of a required relation, so that 0.1 + 0.2 <= 0.3."""
_PROJECTIONS = 12


class Restriction(NamedTuple):
    """A restriction of the runs."""

    key: str
    """Where the case states it."""
    excess: Callable[[Floats], Floats]
    """For each point, how far it is outside, as a share of what is typical. NaN is outside too."""
    slack: float = 0.0
    is_equality: bool = False

    def violation(self, points: Floats) -> Floats:
        return (np.abs(self.excess(points)) if self.is_equality else self.excess(points)) - self.slack


class RestrictedRegion(Region):
    def __init__(self, inputs: list[InputSpec], rules: list[Restriction]) -> None:
        super().__init__(inputs)
        self.rules = rules

    def violation(self, points: Floats) -> Floats:
        return self.violations(points).max(axis=0)

    def violations(self, points: Floats) -> Floats:
        """For each rule and each point."""
        return np.array([rule.violation(points) for rule in self.rules])

    def project(self, points: Floats) -> Floats:
        """Gauss-Newton steps onto the boundaries of the rules that a point has broken, or to just inside them."""
        points, n = super().project(points), points.shape[1]
        outside, is_equality = np.arange(len(points)), np.array([rule.is_equality for rule in self.rules])
        binds, margins = np.tile(is_equality, (len(points), 1)), np.array([1e-12 * (not r.slack) for r in self.rules])
        for _ in range(_PROJECTIONS):
            is_broken = self.violations(points[outside]).T > 0
            binds[outside] |= is_broken
            if not len(outside := outside[is_broken.any(axis=1)]):
                break
            here = points[outside]
            nudges = 1e-6 * self.local_scale(here) * np.where(here < self.low + self.width / 2, 1, -1)
            probes = (here[:, None] + nudges[:, None] * np.eye(1 + n, n, -1)).reshape(-1, n)
            excess = np.array([rule.excess(probes).reshape(-1, 1 + n) for rule in self.rules]).swapaxes(0, 1)
            with np.errstate(all="ignore"):
                slopes = (excess[..., 1:] - excess[..., :1]) * (self.width * self.is_continuous / nudges)[:, None]
            is_used = binds[outside] & np.isfinite(slopes).all(axis=2)
            gaps = np.where(is_equality, excess[..., 0], np.maximum(excess[..., 0] + margins, 0))
            slopes, gaps = np.where(is_used[..., None], slopes, 0.0), np.where(is_used, gaps, 0.0)
            for _ in range(2):  # A factor that the step would push past its end is held there.
                step = np.matvec(np.linalg.pinv(slopes, 1e-5), gaps)
                slopes = slopes * np.where(step > 0, here > self.low, (here < self.high) | (step == 0))[:, None]
            points[outside] = super().project(here - self.width * np.matvec(np.linalg.pinv(slopes, 1e-5), gaps))
        return points

    def quadrature(self, count: int) -> tuple[Floats, Floats]:
        """An equality leaves no volume, so its surface takes the spread points that lie closest to it."""
        if not (equalities := [rule for rule in self.rules if rule.is_equality]):
            return super().quadrature(count)
        spread = self._from_unit(even_spread(50 * count, len(self.low)))
        closest = np.argsort(np.max([rule.violation(spread) for rule in equalities], axis=0))[:count]
        points = self.admissible(self.project(spread[closest]))
        return points, np.ones(len(points))


def limit_rules(
    region: Region, model: Model, limits: Mapping[str, tuple[float, float]], thetas: Floats
) -> Iterator[Restriction]:
    """They keep the outputs' means within their limits, for each of the parameter vectors `thetas`."""
    for name, (low, high) in limits.items():
        j = model.outputs.index(name)
        means = shown_curves(model, thetas, region.grid(500))[:, j]
        size = max(np.abs(np.where(np.isfinite(means), means, 0.0)).mean(), 1e-300)
        # Both take NaN for the extreme, so a draw at which the model is undefined is kept, and rules that run out.
        extremes = thetas[np.union1d(means.argmin(axis=0), means.argmax(axis=0))]
        yield Restriction(f"limits.{name}", partial(_excess_of_output, model, extremes, j, low, high, size))


def required_rules(spec: ModelSpec, typical: Floats, relations: Sequence[Relation]) -> list[Restriction]:
    """On the model's inputs, of which `typical` (points, inputs) are some. Opposite inequalities make an equality."""
    rules: list[Restriction] = []
    for relation in relations:
        formula = Formulas(spec, [relation.excess], spec.input_names)
        values = np.abs(formula(typical))
        size = float(np.mean(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0
        excess = partial(_excess_of_formula, formula, size or 1.0)
        opposites = [
            k
            for k, each in enumerate(rules)
            if size and np.allclose(each.excess(typical), -excess(typical), 0, ROUNDING)
        ]
        for k in opposites:
            rules[k] = rules[k]._replace(is_equality=True)
        if not opposites:
            rules.append(Restriction(f"require: '{relation.text}'", excess, ROUNDING, relation.is_equality))
    return rules


@np.errstate(invalid="ignore")
def _excess_of_output(
    model: Model, thetas: Floats, output: int, low: float, high: float, size: float, points: Floats
) -> Floats:
    means = shown_curves(model, thetas, points)[:, output]
    return np.asarray(np.maximum(low - means, means - high).max(axis=0) / size)


def _excess_of_formula(formula: Formulas, size: float, points: Floats) -> Floats:
    return formula(points)[..., 0] / size
