"""The last digits of a regression design: moving, joining and rounding its points."""

import numpy as np
lazy from scipy.optimize import minimize

from oedflow.arrays import Floats
from oedflow.optimise.convex.atoms import RegionMixture
from oedflow.optimise.convex.weights import Tangent

_OPTIONS = {"maxiter": 150, "ftol": 1e-15, "gtol": 2e-8, "maxcor": 20, "maxls": 40}
"""A smaller gradient promises a gain that is lost in rounding, and the line search would flail."""


def polish(mixture: RegionMixture, points: Floats, weights: Floats, free_weights: bool) -> tuple[Floats, Floats]:
    """Move all the points at once, and the weights if they are free, to the nearest optimum."""
    region, (n, inputs) = mixture.region, points.shape
    lengths = _lengths(mixture, points)
    scale = lengths * region.is_continuous / np.sqrt(weights)[:, None]
    nudges = 1e-5 * lengths[:, None] * np.eye(inputs) * np.array([1, -1])[:, None, None, None]
    best = [mixture.value(mixture.information(mixture.roots(points), weights)), points, weights]
    # On a limit the loss has a kink. Just outside, a point is projected back and the loss is smooth.
    sides = np.nan_to_num(region.violation((points[:, None] + nudges).reshape(-1, inputs))).reshape(2, n, -1)
    outward = np.sign(sides[0] - sides[1]) * (sides.max(axis=(0, 2)) > 0)[:, None]
    points = np.clip(points + 1e-3 * lengths * outward * region.is_continuous, region.low, region.high)

    def loss(variables: Floats) -> tuple[float, Floats]:
        moved = np.clip(points + scale * variables[n:].reshape(n, inputs), region.low, region.high)
        amplitudes = np.sqrt(weights) + variables[:n]
        shares = amplitudes**2 / (amplitudes @ amplitudes)
        probes = np.clip(moved[:, None] + nudges, region.low, region.high)
        located = region.project(np.concatenate([moved, probes.reshape(-1, inputs)]))
        roots = mixture.roots(located)
        if not np.isfinite(roots).all():
            return 1 - float(best[0]), np.zeros_like(variables)
        information = mixture.information(roots[..., :n], shares)
        tangent, value = Tangent.at(mixture, information), mixture.value(information)
        if value > best[0] - 1e-14 and (region.violation(located[:n]) <= 0).all():
            best[:] = value, located[:n], shares
        sensitivity = tangent.sensitivity(roots)
        rise = np.subtract(*sensitivity[n:].reshape(2, n, inputs))
        run = np.maximum(np.einsum("nii->ni", probes[0] - probes[1]), 1e-300)
        by_point = shares[:, None] * scale * rise / run
        by_weight = 2 * amplitudes * (sensitivity[:n] - sensitivity[:n] @ shares) / (amplitudes @ amplitudes)
        return -tangent.value, -np.concatenate([by_weight * free_weights, by_point.ravel()])

    reach = np.array([region.low - points, region.high - points]) / np.where(scale > 0, scale, np.inf)
    bounds = [(None, None)] * n + list(reach.reshape(2, -1).T)
    minimize(loss, np.zeros(n + points.size), jac=True, method="L-BFGS-B", bounds=bounds, options=_OPTIONS)
    return _rounded(mixture, best[1], best[2], lengths), best[2]


def merged(mixture: RegionMixture, points: Floats, weights: Floats, likeness: float) -> tuple[Floats, Floats]:
    """Join points whose information, and that halfway between them, is alike to this relative distance."""
    region, roots = mixture.region, mixture.roots(points).reshape(-1, len(points))
    left, centres, totals = np.argsort(-weights), [], []
    while len(left):
        first = left[0]
        reach = likeness * np.linalg.norm(roots[:, first])
        halfway = mixture.roots((points[left] + points[first]) / 2).reshape(-1, len(left))
        distances = [np.linalg.norm(other - roots[:, [first]], axis=0) for other in (roots[:, left], halfway)]
        same_levels = ((points[left] == points[first]) | region.is_continuous).all(axis=1)
        alike = ((np.maximum(*distances) <= reach) & same_levels) | (left == first)
        group, left = left[alike], left[~alike]
        centre = points[first] + weights[group] @ (points[group] - points[first]) / weights[group].sum()
        centre = region.admissible(region.project(centre[None]))
        centres.append(centre[0] if len(centre) else points[first])
        totals.append(weights[group].sum())
    return np.array(centres), np.array(totals)


def _lengths(mixture: RegionMixture, points: Floats) -> Floats:
    """How far each point can move along each factor before its information is another."""
    region, (n, inputs) = mixture.region, points.shape
    lengths = 0.1 ** np.arange(1.0, 11)[:, None] * region.width
    inward = np.where(points < region.low + region.width / 2, 1, -1)
    probes = points[:, None] + (lengths[:, None] * inward)[:, :, None] * np.eye(inputs)
    roots = mixture.roots(points).reshape(-1, 1, n, 1)
    change = mixture.roots(probes.reshape(-1, inputs)).reshape(-1, len(lengths), n, inputs) - roots
    is_far = ~(np.linalg.norm(change, axis=0) <= 0.5 * np.linalg.norm(roots, axis=0))
    return np.where(is_far, lengths[:, None] / 10, lengths[0]).min(axis=0)


def _rounded(mixture: RegionMixture, points: Floats, weights: Floats, lengths: Floats) -> Floats:
    """Drop the digits that carry nothing, so that the middle of a range reads 0 and not 1e-9."""
    region, target = mixture.region, mixture.true_value(points, weights) - 1e-9
    for digits in (6, 8, 10):
        places = (digits - np.ceil(np.log10(lengths))).astype(int)
        short = np.array([round(*pair) for pair in zip(points.ravel().tolist(), places.ravel().tolist(), strict=True)])
        short = np.where(region.is_continuous, short.reshape(points.shape), points)
        for end in (region.low, region.high):
            short = np.where(np.abs(points - end) < 10.0**-places, end, short)
        short = np.where(region.violation(short)[:, None] <= 0, short, points)
        if mixture.true_value(short, weights) >= target:
            return short + 0.0
    return points
