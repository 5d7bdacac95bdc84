"""Testing one output's residuals: whether they are white, unrelated to the inputs, and as large as its noise."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtr, chdtrc, fdtrc

from oedflow.arrays import Floats
from oedflow.inference.drift import DRAWS, Drift, learn_drift
from oedflow.inference.envelope import learn_envelope
from oedflow.inference.misfit import Misfit, learn_misfit
from oedflow.inference.noise import LEAST_FREEDOM
from oedflow.inference.series import Series, is_in_time, orthonormal
from oedflow.model import disturbance
from oedflow.model.disturbance import SHARE, SIZE, WHITE
from oedflow.model.model import Model

LEAST_CONTRASTS = 10
"""Fewer degrees of freedom do not show a pattern."""
ODDS_IN_TIME, ODDS_OF_A_CURVE = 1.5, 20.0
"""The Bayes factors at which a disturbance is accepted. White noise passes the first in about 2% of records."""
HINT, STRONG_HINT = 1.4, 2.0
"""Likelihood ratios per output, between which a drift that is not accepted comes to count in full for the errors.

White noise passes the first in about a third of records, so the median error stays the plain one.
"""
LEAST_FOR_A_HINT = 50
"""Among fewer measurements, a drift that is much smaller than the noise adds little to the errors."""
SIGNIFICANCE, SUSPECTED = 0.003, 0.03
LEAST_RANGE = 1.6
"""An envelope that varies by less hardly changes the errors."""
MOST_LAGS = 40
_SETTLED = 1.25
_ROUNDING = 1e-6
"""Residuals that are this small beside the measurements are those of the computation, which are never white."""
_MEMORIES = 3.0 ** np.arange(6)
"""In gaps, the times over which the inputs are averaged for the test."""


@dataclass(frozen=True)
class Diagnosis:
    series: Series
    size: float = 1.0
    """The residuals' sd over the output's noise, if they contradict it."""
    pattern: Drift | Misfit | None = None
    follows_inputs: bool = False
    is_tested: bool = False
    envelope: Floats | None = None
    """Each row's factor on the errors' sd, if that varies. The `pattern` is then of the residuals over it."""
    hint: Drift | None = None
    """Without a `pattern`: a drift too weak to report, diluted with white noise. It only widens the errors."""

    @property
    def is_plain(self) -> bool:
        return self.pattern is None and self.size == 1 and self.envelope is None

    @property
    def disturbance(self) -> Floats:
        """The most likely one."""
        return self.pattern.best if isinstance(self.pattern, Drift) else WHITE * [self.size, 1, 1, 1]

    @property
    def factors(self) -> Floats:
        """The envelope as a column."""
        return np.ones((len(self.series.rows), 1)) if self.envelope is None else self.envelope[:, None]

    @property
    def drift(self) -> Drift | None:
        """The one that the errors allow for, whether or not it is reported."""
        return self.pattern if isinstance(self.pattern, Drift) else self.hint

    def draw(self, index: int) -> Floats:
        return self.drift.draws[index] if self.drift else self.disturbance

    def whitened(self, errors: Floats, columns: Floats) -> Floats:
        columns = columns if self.envelope is None else columns / self.factors
        if not errors[SHARE] or self.series.gaps is None:
            return columns / errors[SIZE]
        return disturbance.whitened(self.series.gaps, errors, columns)


def diagnose(model: Model, series: Series, size: float, means: Floats, sds: Floats) -> Diagnosis:
    """`size` is from `contradicted_size`, and the others are the output's predicted law."""
    found = find_pattern(model, series, size, means / sds)
    if not found.is_tested or isinstance(found.pattern, Misfit):
        return found
    # Whitening that ignores an envelope smears it, so a disturbance's is sought more readily, and then sharpened.
    for significance in (SUSPECTED, 1.0, 1.0) if found.pattern else (SIGNIFICANCE,):
        innovations = found.whitened(found.disturbance, series.residuals[:, None])[:, 0]
        if (factors := learn_envelope(innovations, means, significance)) is None:
            break
        if factors.max() < (LEAST_RANGE if found.envelope is None else _SETTLED) * factors.min():
            break
        envelope = factors * found.factors[:, 0]
        envelope *= np.linalg.norm(series.residuals / envelope) / np.linalg.norm(series.residuals)
        if isinstance((again := find_pattern(model, series.over(envelope), size, means / sds)).pattern, Misfit):
            break
        found = replace(again, series=series, envelope=envelope)
    return found


def find_pattern(model: Model, series: Series, size: float, signal: Floats) -> Diagnosis:
    """`signal` is the prediction over the sd."""
    is_exact = np.linalg.norm(series.residuals) <= _ROUNDING * np.linalg.norm(signal)
    if len(series.rows) < LEAST_CONTRASTS or is_exact or series.freedom < LEAST_CONTRASTS:
        return Diagnosis(series, size)
    if np.linalg.norm(series.contrasts) <= _ROUNDING * np.linalg.norm(series.residuals):
        return Diagnosis(series, size)
    found = learn_misfit(model, series) if series.gaps is None else learn_drift(series)
    is_clear = found is not None and found.log_odds > math.log(ODDS_IN_TIME if is_in_time(model) else ODDS_OF_A_CURVE)
    follows = False
    if isinstance(found, Drift) and model.states and model.inputs:
        follows = _chance_of_input_effect(found, found.best if is_clear else WHITE, signal) < SIGNIFICANCE
    if is_clear or follows:
        return Diagnosis(series, size, found, follows, is_tested=True)
    hint = _hint(model, found, size) if isinstance(found, Drift) else None
    return Diagnosis(series, size, is_tested=found is not None, hint=hint)


def _hint(model: Model, drift: Drift, size: float) -> Drift | None:
    """A slow drift can multiply an estimate's variance well before any test is sure of it."""
    is_exact = model.is_deterministic or model.spec.is_linear_gaussian  # Or the errors would become a rougher filter's.
    if not (is_exact and is_in_time(model)) or len(drift.series.rows) < LEAST_FOR_A_HINT:
        return None
    weight = (drift.support - math.log(HINT * len(model.outputs))) / math.log(STRONG_HINT / HINT)
    return drift.diluted(min(weight, 1.0), size) if weight * DRAWS >= 1 else None


def contradicted_size(squares: float, freedom: float, may_shrink: bool, slack: float) -> float:
    """The residuals' sd in units of the stated noise, or 1 if chance and a factor of `slack` in variance explain it."""
    if not freedom > LEAST_FREEDOM:
        return 1.0
    is_small = may_shrink and chdtr(freedom, squares * slack) < SIGNIFICANCE and freedom >= 3
    is_large = chdtrc(freedom, squares / slack) < SIGNIFICANCE
    return math.sqrt(max(squares / freedom, 1e-24)) if is_small or is_large else 1.0


def autocorrelations(values: Floats, gaps: Floats | None = None) -> Floats:
    """From a lag of one measurement on, within each experiment if their `gaps` show several."""
    if len(values) < 3 or not values.any():
        return np.empty(0)
    runs = np.zeros(len(values), int) if gaps is None else np.cumsum(np.isinf(gaps))
    lags = range(1, min(MOST_LAGS, max(int(np.bincount(runs).max()) // 3, 1)) + 1)
    sums = [np.sum(values[lag:] * values[:-lag] * (runs[lag:] == runs[:-lag])) for lag in lags]
    return np.array(sums) / (values @ values)


def _chance_of_input_effect(drift: Drift, errors: Floats, signal: Floats) -> float:
    """By the F test of adding each input's recent past and the squared prediction, after whitening."""
    series, gaps = drift.series, drift.series.gaps
    assert gaps is not None
    memories = _MEMORIES[len(gaps) / 4 > _MEMORIES]
    past = [disturbance.carried(gaps, np.array([1, 0, 2 / (drift.mean_gap * m), 1]), series.inputs) for m in memories]
    terms = np.column_stack([series.inputs, *past, (signal - signal.mean()) ** 2])
    residuals, slopes, terms = (
        disturbance.whitened(gaps, errors, part) for part in (series.residuals[:, None], series.slopes, terms)
    )
    white = Series(series.rows, residuals[:, 0], slopes, series.is_own, series.owners, series.inputs, gaps)
    basis = orthonormal(white.unexplained(terms), terms)
    explained, count = np.sum((basis.T @ white.contrasts) ** 2), basis.shape[1]
    rest = white.freedom - count
    if not count or rest < LEAST_CONTRASTS:
        return 1.0
    return float(
        fdtrc(count, rest, explained / count * rest / max(white.contrasts @ white.contrasts - explained, 1e-300))
    )
