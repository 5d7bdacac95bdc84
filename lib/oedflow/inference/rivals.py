"""Comparing models of the same measurements, each with the disturbances that its residuals show."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.inference.envelope import DEGREE
from oedflow.inference.fitted import Fit
from oedflow.results import Rival


def compare(fits: Mapping[str, Fit]) -> list[Rival]:
    """Best first, by Akaike's criterion with Hurvich and Tsai's correction for few measurements."""
    count, rows = sum(int(each.measured.sum()) for each in next(iter(fits.values())).records), []
    for name, fit in fits.items():
        (height, size), outputs = _with_disturbances(fit), zip(fit.model.outputs, fit.errors.diagnoses, strict=True)
        disturbed = [key for key, each in outputs if each.pattern]
        rows.append(Rival(name, size, height, akaike(height, size, count), math.nan, disturbed))
    scores = np.nan_to_num([row.aicc for row in rows], nan=np.inf, posinf=np.inf)
    with np.errstate(invalid="ignore"):
        weights = np.exp((scores.min() - scores) / 2)
    return [replace(rows[k], weight=float(weights[k] / weights.sum())) for k in np.argsort(scores, kind="stable")]


def akaike[Height: (float, Floats)](height: Height, size: int, count: float) -> Height:
    """From a log likelihood's maximum over `size` numbers, for `count` measurements."""
    return 2 * (size - height) + (2 * size * (size + 1) / (count - size - 1) if count > size + 1 else math.inf)


def _with_disturbances(fit: Fit) -> tuple[float, int]:
    """The log likelihood's maximum, and how many numbers it was maximised over."""
    height, size = fit.maximum.log_likelihood, len(fit.vector) + int(fit.model.has_unknown_noise.sum())
    for each, has_free_noise in zip(fit.errors.diagnoses, fit.errors.has_free_noise, strict=True):
        count, squares = len(each.series.rows), float(each.series.residuals @ each.series.residuals)
        if (each.pattern or each.size != 1) and not has_free_noise:
            height, size = height + (squares - count - count * math.log(max(squares / count, 1e-24))) / 2, size + 1
        if each.envelope is not None:
            height, size = height - float(np.log(each.envelope).sum()), size + DEGREE
        if each.pattern:
            height, size = height + each.pattern.gain, size + each.pattern.SETTINGS
    return height, size
