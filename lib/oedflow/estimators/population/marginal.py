"""The marginal likelihood, by adaptive Gauss-Hermite quadrature about each individual's most likely deviates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators import sensitivities
from oedflow.estimators.population.first_order import FirstOrder
from oedflow.estimators.population.quadrature import ROUGH, Fineness, Quadrature, rule
from oedflow.estimators.result import Likelihoods
from oedflow.estimators.scoring import ascend
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import row_owners

_NUMBERS_AT_ONCE = 4_000_000
_MODE_TOLERANCE, _MODE_STEPS, _MODE_CLIMBS = 1e-4, 15, 5
_NEAR = 0.1
"""A squared distance from the mode, in sds."""
_FURTHEST = 12.0
"""No deviate is sought further out."""
_RIDGE = 1e-6
_KEPT = 0.1
"""The share of the last spread in the next, since one node may have nearly all the weight."""


class Modes(NamedTuple):
    """Each array begins with the axes (sets, individuals)."""

    deviates: Floats
    curvatures: Floats


class MarginalLikelihood:
    """A `Likelihood`, in which each experiment is an individual. Its information is first-order, at the modes."""

    def __init__(self, setups: Sequence[Setup], fineness: Fineness) -> None:
        self._model = model = setups[0].model
        assert model.variations
        self._variations = model.variations
        self._rules = [rule(model.variations.size, each) for each in (*[ROUGH] * fineness.passes, fineness)]
        distinct = {id(each): each for each in setups}
        alone = {
            key: replace(
                each,
                model=model.individual,
                theta=each.theta[self._variations.own],
                tolerance=fineness.slack * each.tolerance,
            )
            for key, each in distinct.items()
        }
        floors = model.laws.to_working_scale(self._variations.floors)
        self.given = sensitivities.likelihood([alone[id(each)] for each in setups]).floored(floors).apart()
        """The likelihood of each individual's own parameters."""
        self._owners = row_owners([each.experiment for each in setups])

    def __call__(self, thetas: Floats, data: Floats) -> Likelihoods:
        values, scores, modes = self.each(thetas[:, 0], data)
        totals = values.sum(axis=1) + self.given.constant(data)
        information = self._information(thetas[:, 0], data, modes)
        return Likelihoods(totals, scores.sum(axis=1, keepdims=True), information.sum(axis=1, keepdims=True))

    @np.errstate(all="ignore")
    def each(self, thetas: Floats, data: Floats) -> tuple[Floats, Floats, Modes]:
        """For `thetas` (sets, p), each individual's value less a constant, score and mode."""
        size, parts = max(1, _NUMBERS_AT_ONCE // (self.given.measured.size * len(self._rules[-1].nodes))), []
        modes = self.modes(thetas, data)
        for first in range(0, len(thetas), size):
            own = slice(first, first + size)
            records, moments = data[own] if len(data) > 1 else data, Modes(*(each[own] for each in modes))
            for each in self._rules:
                values, scores, moments = self._integrated(each, thetas[own], records, moments)
            parts.append((values, scores))
        values, scores = map(np.concatenate, zip(*parts, strict=True))
        return values, scores, modes

    @np.errstate(all="ignore")
    def modes(self, thetas: Floats, data: Floats) -> Modes:
        variations, count = self._variations, len(self.given.setups)
        roots, size, varying = variations.root(thetas)[0], variations.size, variations.varying
        latest = np.zeros((len(thetas), count, size))

        def posterior(sought: Integers, points: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
            sets, members = np.divmod(sought[which], count)
            latest[sets, members] = points
            needed, places = np.unique(sets, return_inverse=True)
            own, _, scales = variations.individuals(thetas[needed, None], latest[needed] @ roots[needed].mT)
            found = self.given(own, data[needed] if len(data) > 1 else data)
            values, scores, information = (each[places, members] for each in found)
            slopes = scales[places, members, :, None] * roots[sets]
            curvatures = slopes.mT @ information[:, varying[:, None], varying] @ slopes + np.eye(size)
            return values - np.vecdot(points, points) / 2, np.vecmat(scores[:, varying], slopes) - points, curvatures

        bounds = np.tile([-_FURTHEST, _FURTHEST], (size, 1))
        deviates, curvatures = latest.reshape(-1, size).copy(), np.tile(np.eye(size), (latest[..., 0].size, 1, 1))
        left = np.arange(len(deviates))
        for _ in range(_MODE_CLIMBS):  # A climb may stall far from the top, where the information misleads it.
            found = ascend(
                partial(posterior, left), deviates[left], bounds, _MODE_TOLERANCE, _MODE_STEPS, is_inexact=True
            )
            is_defined = found.log_likelihoods > -np.inf
            deviates[left], curvatures[left[is_defined]] = found.thetas, found.information[is_defined]
            steps = np.matvec(np.linalg.pinv(curvatures[left], hermitian=True), np.nan_to_num(found.scores))
            if not len(left := left[is_defined & (np.vecdot(steps, found.scores) > _NEAR)]):
                break
        return Modes(deviates.reshape(latest.shape), curvatures.reshape(*latest.shape, size))

    def individuals(self, thetas: Floats, deviates: Floats) -> tuple[Floats, Floats, Floats]:
        """As `Variations.individuals`, for deviates (sets, individuals, size)."""
        return self._variations.individuals(thetas[:, None], deviates @ self._variations.root(thetas)[0].mT)

    def _integrated(self, rule: Quadrature, thetas: Floats, data: Floats, modes: Modes) -> tuple[Floats, Floats, Modes]:
        """With the posterior's mean and precision. The nodes' arrays begin with (sets, individuals, nodes)."""
        variations, (nodes, log_weights) = self._variations, rule
        (roots, root_slopes), (sharpness, axes) = variations.root(thetas), _spectrum(modes.curvatures)
        deviates = modes.deviates[:, :, None] + nodes @ axes
        own, ratios, scales = variations.individuals(thetas[:, None, None], deviates @ roots[:, None].mT)
        batch = own.swapaxes(1, 2).reshape(-1, own.shape[1], own.shape[3])
        found = self.given.scoring()(batch, data.repeat(len(nodes), axis=0) if len(data) > 1 else data)
        values, scores = (each.reshape(len(own), len(nodes), *each.shape[1:]).swapaxes(1, 2) for each in found[:2])
        heights = values + log_weights + (np.vecdot(nodes, nodes) - np.vecdot(deviates, deviates)) / 2
        is_defined = np.isfinite(heights + scores.sum(axis=3))
        heights, scores = np.where(is_defined, heights, -np.inf), np.where(is_defined[..., None], scores, 0.0)
        weights = np.exp(heights - (top := heights.max(axis=2, keepdims=True)))
        total = weights.sum(axis=2, keepdims=True)
        by_effects, slopes = scores[..., variations.varying] * scales, np.empty((*heights.shape, thetas.shape[1]))
        slopes[..., variations.own] = scores * ratios
        slopes[..., variations.added] = np.einsum("snki,saij,snkj->snka", by_effects, root_slopes, deviates)
        by_nodes = (by_effects @ roots[:, None] - deviates) @ axes.mT
        weights = np.nan_to_num(weights / total)
        centres = np.vecmat(weights, deviates)
        offsets = deviates - centres[:, :, None]
        covariances = (1 - _KEPT) * (offsets.mT * weights[:, :, None]) @ offsets + _KEPT * axes @ axes
        moments = Modes(centres, np.linalg.inv(np.nan_to_num(covariances)))
        return (top + np.log(total))[..., 0] - sharpness / 2, _controlled_mean(weights, slopes, by_nodes), moments

    @np.errstate(all="ignore")
    def _information(self, thetas: Floats, data: Floats, modes: Modes) -> Floats:
        """Each individual's, linearised at its mode."""
        own, ratios, _ = self.individuals(thetas, modes.deviates)
        law, roots = FirstOrder(self._model, thetas[:, None]), self.given.standardised(own, data).roots
        features = law.features(roots * ratios[:, self._owners].mT[:, :, None])
        return law.information(self.given.products(features, len(self.given.setups)))


def _spectrum(curvatures: Floats) -> tuple[Floats, Floats]:
    """The log determinants, and the symmetric inverse roots, which unlike Cholesky's ignore the parameters' order."""
    values, vectors = np.linalg.eigh(curvatures)
    values = values.clip(min=0.5)
    return np.log(values).sum(axis=-1), vectors / np.sqrt(values[..., None, :]) @ vectors.mT


def _controlled_mean(weights: Floats, values: Floats, controls: Floats) -> Floats:
    """Less the regression on `controls`, whose true mean is 0.

    Rich data make the score vary greatly among the nodes, which would magnify the rule's error. The log density's
    slope by the deviates varies with it.
    """
    weights, controls = np.nan_to_num(weights), np.nan_to_num(controls, posinf=0, neginf=0)
    mean = np.vecmat(weights, controls)
    weighted = (controls - mean[..., None, :]).mT * weights[..., None, :]
    spread = weighted @ controls
    ridge = _RIDGE * (1 + np.abs(np.linalg.trace(spread)))[..., None, None] * np.eye(spread.shape[-1])
    shifts = np.linalg.solve(np.nan_to_num(spread + ridge, posinf=1e300), mean[..., None])[..., 0]
    return np.asarray(np.vecmat(weights - np.vecmat(shifts, weighted), values))
