"""The likelihood that each quantity's profile is sought in: the whole one, or that of its own experiment.

Profiling every experiment's quantities in the whole likelihood would cost the square of their number. But the other
experiments only bear on the shared parameters, and their sum is close to quadratic in those. With that in their place,
one pass over the records serves a search in each experiment.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Likelihood, Likelihoods
from oedflow.inference.log_likelihood import LogLikelihood


class Targets(NamedTuple):
    """Each is one of the parameters and then derived quantities, in one group of the layout."""

    quantities: Integers
    groups: Integers

    def at(self, layout: Layout, vectors: Floats) -> tuple[Floats, Floats]:
        """Each one's value and gradient by its group's parameters, from one vector for all or one for each."""
        each = np.arange(len(self.groups))
        thetas = vectors[each[:, None] % len(vectors), layout.entries[self.groups]]
        values, gradients = layout.model.quantities(thetas)
        return values[each, self.quantities], gradients[each, self.quantities]

    def take(self, chosen: Integers | Mask) -> Targets:
        return Targets(self.quantities[chosen], self.groups[chosen])


class Terrain(NamedTuple):
    """The arrays have one row for each of the `targets`."""

    layout: Layout
    targets: Targets
    tops: Floats
    """The vectors at the maximum."""
    directions: Floats
    """The covariance times the target's gradient."""
    inflation: float
    """The most that other parameters multiply one's variance by."""
    evaluate: Callable[[Floats, Integers], Likelihoods]
    """From vectors and their targets' indices. The values count from the maximum."""


def whole(surface: LogLikelihood, vector: Floats, is_free: Mask, targets: Targets) -> Terrain:
    layout, count = surface.layout, len(targets.groups)
    (top,), _, information = _held(surface.likelihood(vector[None, layout.entries], surface.data), is_free)
    arrow, pulls = layout.arrow(information[0]), np.zeros((count, *information.shape[1:]))
    pulls[np.arange(count), targets.groups, :, 0] = targets.at(layout, vector[None])[1] * is_free
    directions = np.array([arrow.solve(pull) for pull in layout.gather(pulls[..., 0], pulls)[0]])

    def evaluate(vectors: Floats, _: Integers) -> Likelihoods:
        found = _held(surface.likelihood(vectors[:, layout.entries], surface.data), is_free)
        return found._replace(values=found.values - top)

    tops = np.tile(vector, (count, 1))
    return Terrain(
        layout, targets, tops, directions if np.isfinite(top) else np.nan * tops, _inflation(arrow), evaluate
    )


def apart(each: Likelihood, surface: LogLikelihood, vector: Floats, is_free: Mask, targets: Targets) -> Terrain:
    """`each` is the surface's likelihood with a value for each experiment."""
    layout, groups, thetas = surface.layout, targets.groups, vector[surface.layout.entries]
    (tops,), (scores,), (information,) = _held(each(thetas[None], surface.data), is_free)
    arrow, is_shared = layout.arrow(information), ~layout.model.is_per_experiment
    slopes = (scores.sum(axis=0) - scores) * is_shared
    curvatures = (layout.joint(arrow) - information) * np.outer(is_shared, is_shared)
    directions = np.matvec(layout.covariances(arrow)[groups], targets.at(layout, vector[None])[1] * is_free)

    def evaluate(points: Floats, which: Integers) -> Likelihoods:
        own, order = groups[which], np.argsort(groups[which], kind="stable")
        sets = np.empty_like(own)  # Each experiment's searches take the sets in turn.
        sets[order] = np.arange(len(own)) - np.searchsorted(own[order], own[order])
        packed = np.tile(thetas, (int(sets.max()) + 1, 1, 1))
        packed[sets, own] = points
        values, score, curvature = (part[sets, own] for part in _held(each(packed, surface.data), is_free))
        offsets = points - thetas[own]
        pulls = np.matvec(curvatures[own], offsets)
        values += np.vecdot(slopes[own] - pulls / 2, offsets) - tops[own]
        return Likelihoods(values, (score + slopes[own] - pulls)[:, None], (curvature + curvatures[own])[:, None])

    alone = Targets(targets.quantities, 0 * groups)
    return Terrain(Layout(layout.model), alone, thetas[groups], directions, _inflation(arrow), evaluate)


def _held(found: Likelihoods, is_free: Mask) -> Likelihoods:
    return Likelihoods(found.values, found.scores * is_free, found.information * np.outer(is_free, is_free))


def _inflation(arrow: Arrow) -> float:
    return float((np.diag(arrow.rows)[: arrow.shared] * np.diag(arrow.covariances[0])[: arrow.shared]).max(initial=1.0))
