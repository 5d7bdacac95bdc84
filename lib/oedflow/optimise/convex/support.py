"""The optimal support points and weights of a regression design, with a bound that certifies them."""

import math
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.optimise.convex.atoms import RegionMixture, Unbounded
from oedflow.optimise.convex.climb import climb, distinct_peaks
from oedflow.optimise.convex.polish import merged, polish
from oedflow.optimise.convex.weights import optimal_weights

GAP = 2e-6
_MAX_ROUNDS = 40
_NEGLIGIBLE_WEIGHT = 1e-5


@dataclass(frozen=True)
class OptimalWeights:
    points: Floats
    weights: Floats
    upper_bound: float
    """No design on the region has a higher value."""
    earlier_share: float
    """The share of that bound which the previous runs supply."""

    def least_efficiency(self, value: float) -> float:
        return least_efficiency(value, self.upper_bound, self.earlier_share)


def least_efficiency(value: float, upper_bound: float, earlier_share: float) -> float:
    """No design reaches `value` with fewer than this many times the new runs."""
    return (math.exp(value - upper_bound) - earlier_share) / (1 - earlier_share)


def optimal_design(mixture: RegionMixture) -> OptimalWeights:
    """Optimise the weights, add the peaks of the sensitivity, and repeat until none stands out."""
    points, gap = _spanning_points(mixture), 0.01
    anchors, p = points, mixture.base.shape[1]
    for round_ in range(_MAX_ROUNDS):
        weights, tangent = optimal_weights(mixture, roots := mixture.roots(points), max(gap / 30, GAP / 5))
        sensitivity = tangent.sensitivity(mixture.candidate_roots)
        starts = mixture.candidates[distinct_peaks(mixture.region, mixture.candidates, sensitivity, 3 * p + 6)]
        in_use = weights > 0.01 * min(np.sqrt(gap), 0.1) / len(weights)
        heavy = merged(mixture, points[in_use], weights[in_use], likeness=0.2)[0]
        peaks, heights = climb(
            lambda trials, tangent=tangent: tangent.sensitivity(mixture.roots(trials)),  # type: ignore[misc]
            mixture.region,
            np.concatenate([starts, heavy]),
            tolerance=max(np.sqrt(gap) / 10, 1e-3),
        )
        for spike in mixture.spikes(peaks):
            raise Unbounded(spike)
        level = tangent.sensitivity(roots) @ weights
        gap, was_precise = float(heights.max() - level), gap < 30 * GAP
        if (gap < GAP and was_precise) or round_ == _MAX_ROUNDS - 1:
            break
        gap = max(gap, GAP)
        points = np.unique(np.concatenate([anchors, points[in_use], peaks[heights > level]]), axis=0)
    points, weights = _tidied(mixture, points, weights)
    highest = max(
        heights.max(), tangent.sensitivity(mixture.roots(points)).max()
    )  # Tidying may find a peak's very top.
    return OptimalWeights(points, weights, *tangent.upper_bound(mixture, highest))


def _tidied(mixture: RegionMixture, points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The fewest points that lose nothing: the search leaves clusters, and traces of weight elsewhere."""
    target = mixture.true_value(points, weights)
    slack = 1e-4 if np.isinf(mixture.criterion.order) else 5 * GAP
    for likeness, least in ((0.05, 20 * _NEGLIGIBLE_WEIGHT), (0.005, _NEGLIGIBLE_WEIGHT)):
        centres, totals = points, weights
        for attempt in range(3):  # Polishing may bring more points together.
            joined, sums = merged(mixture, centres, totals, likeness)
            kept = sums > least
            if attempt and kept.sum() == len(centres):
                break
            centres, totals = polish(mixture, joined[kept], sums[kept] / sums[kept].sum(), free_weights=True)
        if mixture.true_value(centres, totals) >= target - slack:
            return centres, totals
    return points, weights


def _spanning_points(mixture: RegionMixture) -> Floats:
    """A rough D-optimal design, by adding the run with the largest variance, twice per parameter."""
    roots = mixture.candidate_roots
    count, p = roots.shape[:2]
    information, chosen = np.tile(1e-4 * np.eye(p), (count, 1, 1)) + mixture.base, []
    for _ in range(2 * p):
        solved = np.linalg.inv(information) @ roots.reshape(count, p, -1)
        chosen.append(np.einsum("dprn,dprn->n", solved.reshape(roots.shape), roots).argmax())
        information += roots[..., chosen[-1]] @ roots[..., chosen[-1]].mT
    return mixture.candidates[np.unique(chosen)]
