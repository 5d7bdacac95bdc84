"""The first-order information of one individual (Mentré, Mallet and Baccar, 1997), which is block-diagonal.

Linearised in the effects, the measurements have the covariance V = R + Γ Ω Γᵀ. The typical values have Jᵀ V⁻¹ J, and
the variations and the noise ½ tr(V⁻¹ V_a V⁻¹ V_b). By Woodbury's identity, all of it follows from sums over the
measurements of products of their *features*: the mean's slopes over its sd, the relative slopes of the variance by the
noise's parameters, and the products of the latter with the varying parameters' among the former.
"""

import math

import numpy as np
lazy from scipy.special import log_ndtr, ndtr

from oedflow.arrays import Floats
from oedflow.model.model import Model
from oedflow.model.response import Response


class FirstOrder:
    def __init__(self, model: Model, thetas: Floats) -> None:
        """Sums of features broadcast against the leading axes of `thetas`."""
        assert model.variations
        self._model, self._variations = model, model.variations
        self._noise = np.flatnonzero(model.individual.is_noise)
        self._varies_in_noise = np.isin(self._variations.varying, self._noise)
        scales = self._variations.individuals(thetas, np.zeros((*thetas.shape[:-1], self._variations.size)))[2]
        self.scales = scales
        """The varying parameters' derivatives by their effects."""
        products, (covariance, slopes) = scales[..., None] * scales[..., None, :], self._variations.covariance(thetas)
        self._covariance, self._slopes = products * covariance, products[..., None, :, :] * slopes

    @np.errstate(all="ignore")
    def features(self, roots: Floats) -> Floats:
        """From `information_roots` (batch, p, columns, rows) to the shape (batch, features, outputs, rows)."""
        outputs = len(self._model.outputs)
        slopes = roots[:, :, :outputs]
        if not len(self._noise):
            return slopes
        noises = math.sqrt(2) * roots[:, self._noise, outputs:]
        products = noises[:, :, None] * slopes[:, None, self._variations.varying]
        return np.concatenate([slopes, noises, products.reshape(len(roots), -1, *slopes.shape[2:])], axis=1)

    @np.errstate(all="ignore")
    def quantified(self, features: Floats, response: Response, effects: Floats) -> Floats:
        """Scaled by what each measurement is worth under its limit of quantification, for each of these effects.

        Those have shape (individuals, batch, d), and the result has their first axis too. A positive mean changes by
        a factor, which suits the tail of a decay.
        """
        laws, varying = self._model.laws, self._variations.varying
        floors, means = laws.to_working_scale(self._variations.floors)[:, None], response.mean
        changes = np.einsum("kbi,bimn->kbmn", effects, response.gradient[:, varying])
        by_factor = (means > 0) & (floors > 0) & ~laws.is_log_normal[:, None]
        limits = ((floors - np.where(by_factor, means * np.exp(changes / means), means + changes)) / response.sd).clip(
            -30, 30
        )
        log_density = -(limits**2 + math.log(2 * math.pi)) / 2
        shares = ndtr(-limits) + np.exp(log_density) * (limits + np.exp(log_density - log_ndtr(limits)))
        return np.asarray(features * np.sqrt(shares)[:, :, None])

    @np.errstate(all="ignore")
    def information(self, sums: Floats) -> Floats:
        """From the sums (..., features, features) of an individual's products."""
        own, added, varying = self._variations.own, self._variations.added, self._variations.varying
        p, r, d, lead = len(own), len(self._noise), len(varying), sums.shape[:-2]
        is_known = np.isfinite(sums).all(axis=(-2, -1), keepdims=True)
        sums = np.where(is_known, sums, 0.0)
        cross = sums[..., varying, :p]
        kept = np.linalg.inv(np.eye(d) + self._covariance @ cross[..., varying])
        posterior = kept @ self._covariance
        found = np.zeros((*lead, p + len(added), p + len(added)))
        found[..., own[:, None], own] = sums[..., :p, :p] - cross.mT @ posterior @ cross
        of_effects = (cross[..., varying] @ kept)[..., None, :, :] @ self._slopes
        found[..., added[:, None], added] = _half_traces(of_effects, of_effects)
        if r:
            noise = own[self._noise]
            linear = sums[..., p + r :, varying].reshape(*lead, r, d, d)
            squares = sums[..., p + r :, p + r :].reshape(*lead, r, d, r, d)
            absorbed = posterior[..., None, :, :] @ linear
            found[..., noise[:, None], noise] = (
                sums[..., p : p + r, p : p + r] / 2
                - np.einsum("...aibj,...ij->...ab", squares, posterior)
                + _half_traces(absorbed, absorbed)
            )
            mixed = _half_traces(kept.mT[..., None, :, :] @ linear @ kept[..., None, :, :], self._slopes)
            found[..., noise[:, None], added], found[..., added[:, None], noise] = mixed, mixed.mT
        if self._varies_in_noise.any():
            found = self._with_varying_noise(found, cross[..., varying])
        return np.where(is_known, (found + found.mT) / 2, np.nan)

    def _with_varying_noise(self, found: Floats, of_means: Floats) -> Floats:
        """An individual's estimate of its own noise counts as one more Gaussian measurement of its effects.

        `of_means` is the information on the varying parameters that the means give.
        """
        variations, identity = self._variations, np.eye(self._variations.size)
        across = found[..., variations.own[variations.varying]] * self._varies_in_noise
        of_noise = across[..., variations.own[variations.varying], :] * self._varies_in_noise[:, None]
        found = found - across @ np.linalg.solve(identity + self._covariance @ of_noise, self._covariance) @ across.mT
        for sign, seen in ((1, of_means + of_noise), (-1, of_means)):
            of_effects = np.linalg.solve(identity + seen @ self._covariance, seen)[..., None, :, :] @ self._slopes
            found[..., variations.added[:, None], variations.added] += sign * _half_traces(of_effects, of_effects)
        return found


def _half_traces(left: Floats, right: Floats) -> Floats:
    """½ tr(left_a right_b), for stacks (..., a or b, d, d)."""
    size = left.shape[-1] ** 2
    return left.reshape(*left.shape[:-2], size) @ right.mT.reshape(*right.shape[:-2], size).mT / 2
