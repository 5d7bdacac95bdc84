"""How a model's parameters vary between individuals.

An individual has standard normal *deviates* z. They give the *effects* η = L z, whose covariance is Ω = L Lᵀ, and each
varying parameter is θ exp(η), or with a normal law θ + η. The last axis of `thetas` has all of the model's parameters.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.formulas import variation
from oedflow.formulas.definition import ModelSpec


class Variations:
    def __init__(self, spec: ModelSpec) -> None:
        names, entries = list(spec.parameters), variation.varying(spec.parameters)
        self.own = np.array([k for k, name in enumerate(names) if not variation.is_added(name)])
        """Among all the parameters, those that an individual has."""
        self.added = np.setdiff1d(np.arange(len(names)), self.own)
        self.names, self.size = list(entries), len(entries)
        self.varying = np.searchsorted(self.own, [names.index(name) for name in entries])
        """Among an individual's."""
        self.is_log = np.array([entry.law == "log-normal" for entry in entries.values()])
        self.floors = np.array([-np.inf if each.loq is None else each.loq for each in spec.outputs.values()])
        """Each output's limit of quantification, in its own unit."""
        # The sds lie on the diagonal of a table, and the correlations off it. It is affine in the added parameters.
        self._stated, self._places = np.zeros((self.size,) * 2), np.zeros((len(self.added), self.size, self.size))
        cells = [(name, name, entry.value, variation.sd_name(name)) for name, entry in entries.items()]
        cells += [(*each, variation.correlation_name(*each[:2])) for each in variation.correlated(spec.parameters)]
        for first, second, value, name in cells:
            pair = [self.names.index(first), self.names.index(second)]
            if name in names:
                self._places[np.searchsorted(self.added, names.index(name)), pair, pair[::-1]] = 1.0
            else:
                self._stated[pair, pair[::-1]] = value

    def covariance(self, thetas: Floats) -> tuple[Floats, Floats]:
        """Ω, and its derivatives by the added parameters along one more axis before its own."""
        sds, correlations, sd_slopes, correlation_slopes = self._parts(thetas)
        products, halves = sds[..., None] * sds[..., None, :], sd_slopes[..., None] * sds[..., None, None, :]
        slopes = (halves + halves.mT) * correlations[..., None, :, :] + products[..., None, :, :] * correlation_slopes
        return products * correlations, slopes

    def root(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The same for L. It is NaN where the correlations contradict one another."""
        sds, correlations, sd_slopes, correlation_slopes = self._parts(thetas)
        identity = np.eye(self.size)
        is_valid = np.linalg.eigvalsh(np.nan_to_num(correlations))[..., :1, None] > 1e-9
        lower = np.linalg.cholesky(np.where(is_valid, correlations, identity))[..., None, :, :]
        inverse = np.linalg.inv(lower)
        turns = lower @ (inverse @ correlation_slopes @ inverse.mT * (np.tri(self.size) - identity / 2))
        root = np.where(is_valid, sds[..., None] * lower[..., 0, :, :], np.nan)
        return root, sd_slopes[..., None] * lower + sds[..., None, :, None] * turns

    @np.errstate(over="ignore", invalid="ignore")
    def individuals(self, thetas: Floats, effects: Floats) -> tuple[Floats, Floats, Floats]:
        """Their parameters, those ones' derivatives by the typical values, and the varying ones' by the effects."""
        values = thetas[..., self.own] + np.zeros((*effects.shape[:-1], 1))
        ratios = np.ones_like(values)
        ratios[..., self.varying] = np.exp(effects * self.is_log)
        values *= ratios
        values[..., self.varying] += effects * ~self.is_log
        return values, ratios, np.where(self.is_log, values[..., self.varying], 1.0)

    def drawn(self, thetas: Floats, deviates: Floats) -> Floats:
        """Like `thetas`, with one individual's values in place of each row's typical ones."""
        found = thetas + np.zeros((len(deviates), 1))
        found[:, self.own] = self.individuals(thetas, np.matvec(self.root(thetas)[0], deviates))[0]
        return found

    def _parts(self, thetas: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        table, identity = self._stated + np.tensordot(thetas[..., self.added], self._places, 1), np.eye(self.size)
        sds, sd_slopes = (np.diagonal(each, axis1=-2, axis2=-1) for each in (table, self._places))
        return sds, table * (1 - identity) + identity, sd_slopes, self._places * (1 - identity)
