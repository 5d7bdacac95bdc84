"""Learning a model's smooth error over several factors: a Gaussian process, from its restricted likelihood.

The kernel is exp(−(distance/length)²) between the factors' ranks. It is expanded about a few of the runs (Nyström's
method), so the cost is linear in the rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.inference.drift import RATIOS, implausibility
from oedflow.inference.series import Series
from oedflow.model.model import Model

LENGTHS = (0.12, 0.25, 0.5)
"""As shares of the region's diagonal."""
CENTRES = 64
_RATIOS = np.geomspace(*RATIOS, 30)


@dataclass(frozen=True)
class Misfit:
    """The errors' covariance, averaged over the posterior, is white × I + F Fᵀ for the `features` F."""

    series: Series
    white: float
    features: Floats
    log_odds: float
    gain: float

    SETTINGS = 2

    @property
    def variance(self) -> float:
        return float((self.features**2).sum() / len(self.features))

    @property
    def persistence(self) -> float:
        """As for a `Drift`."""
        squares = ((self.features.T @ self.features) ** 2).sum() / len(self.features)
        return float((self.white**2 + 2 * self.white * self.variance + squares) / (self.white + self.variance) ** 2)


def learn_misfit(model: Model, series: Series) -> Misfit | None:
    """None if all the runs are alike."""
    distances = _squared_distances(model, series.inputs)
    if not distances.any():
        return None
    contrasts, total = series.contrasts, series.contrasts @ series.contrasts
    bases, heights, squares, gains = [], [], [], []
    for length in LENGTHS:
        bases.append(_features(distances / length**2))
        rest = series.unexplained(bases[-1])
        values, vectors = np.linalg.eigh(rest.T @ rest)
        shrunk = 1 + _RATIOS[:, None] * values.clip(min=0)
        explained = _RATIOS * ((vectors.T @ (rest.T @ contrasts)) ** 2 / shrunk).sum(axis=1)
        squares.append((1 - explained / total).clip(min=1e-14))
        heights.append(-(np.log(shrunk).sum(axis=1) + series.freedom * np.log(squares[-1])) / 2)
        heights[-1] -= implausibility((1 + _RATIOS) * squares[-1])
        whole = np.log1p(_RATIOS[:, None] * np.linalg.eigvalsh(bases[-1].T @ bases[-1]).clip(min=0)).sum(axis=1)
        gains.append(-(whole + len(contrasts) * np.log(squares[-1])) / 2)
    weights = np.exp(np.array(heights) - np.max(heights))
    whites = weights / weights.sum() * np.array(squares) * total / (series.freedom - 2)
    features = np.hstack([basis * math.sqrt(own @ _RATIOS) for basis, own in zip(bases, whites, strict=True)])
    odds = np.max(heights) + math.log(weights.mean())
    return Misfit(series, float(whites.sum()), features, float(odds), max(float(np.max(gains)), 0.0))


def _squared_distances(model: Model, inputs: Floats) -> Floats:
    """From each run to the centres, as shares of the diagonal's square. The centres' own rows come first."""
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in inputs.T], float).reshape(-1, len(inputs))
    spans = ranks.max(axis=1, initial=0)
    is_level = np.array([name in model.spec.inputs and bool(model.spec.inputs[name].levels) for name in model.inputs])
    ranks /= np.where(is_level, 1, spans.clip(min=1))[:, None]
    centres: list[int] = []
    columns, nearest = [], np.full(len(inputs), np.inf)
    while len(centres) < CENTRES and nearest.max() > 0:
        centres.append(int(nearest.argmax()))
        columns.append(np.minimum((ranks - ranks[:, centres[-1:]]) ** 2, 1).sum(axis=0))
        nearest = np.minimum(nearest, columns[-1])
    distances = np.transpose(columns) / max(np.count_nonzero(spans), 1)
    return np.vstack([distances[centres], distances])


def _features(exponents: Floats) -> Floats:
    kernel, count = np.exp(-exponents), exponents.shape[1]
    values, vectors = np.linalg.eigh(kernel[:count])
    kept = values > 1e-9 * values[-1]
    return np.asarray(kernel[count:] @ (vectors[:, kept] / np.sqrt(values[kept])))
