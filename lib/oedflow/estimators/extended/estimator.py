"""The information and likelihood of a nonlinear model with noisy states, from the extended Kalman filter.

A sharp sensor, which starves a particle filter, keeps the states so well known that the model is nearly linear over
their doubt. Simulated records check that: the filter's innovations must have the variance that it predicts, and its
score no mean and the variance of its information. Then that information is what a fit by this filter attains.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES, SD, VALUE
from oedflow.errors import Unreliable
from oedflow.estimators import matrices
from oedflow.estimators.extended.prediction import Predictor, approximate_likelihood
from oedflow.estimators.replicates import log_det_error, relative_traces, shortfall, standard_error, work_allowed
from oedflow.estimators.result import Information, Likelihood
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.model.model import Model

NAME = "extended"
SHARP = 3.0
"""A sensor is sharp if its predictions are this many times as uncertain as its readings."""
MOST_BIAS = 0.5
"""In standard errors, as a root mean square over the parameters."""
MOST_MISMATCH = 0.1
"""Of the innovations' variance, and twice that of the score's."""
_JUMP = 30.0
"""A record with this many times the usual information has had a kink between the two ends of a finite difference."""
_MOST_BATCHES, _NUMBERS_AT_ONCE = 64, 2_000_000
_WORK_PER_TERM = 4e-9


@dataclass
class CheckedFilter:
    only_if_sharp: bool
    NAME: str = NAME
    IS_MONTE_CARLO: bool = False

    def applies(self, model: Model) -> bool:
        return not (model.is_deterministic or model.is_count.any())

    def information(self, setup: Setup, settings: AutoEstimator, rng: np.random.Generator) -> Information:
        self._refuse_if_blunt([setup], rng)
        replicates, model = checked_replicates([setup], rng), setup.model
        size = len(model.states) + len(model.parameters)
        work = (
            _WORK_PER_TERM * LANES * len(setup.schedule) * size**2 * len(model.states) * (1 + 5 * model.is_integrated)
        )
        batches = 1
        while log_det_error(replicates) > settings.error and batches < min(
            _MOST_BATCHES, work_allowed(settings.error) / work
        ):
            replicates, batches = np.concatenate([replicates, _replicates([setup], rng)[0]]), batches + 1
        error = log_det_error(replicates)
        return Information(replicates.mean(axis=0), NAME, error, shortfall(error, settings.error), batches * work)

    def likelihood(self, setups: Sequence[Setup], rng: np.random.Generator) -> Likelihood:
        self._refuse_if_blunt(setups, rng)
        checked_replicates(setups, rng)
        return approximate_likelihood(setups)

    @np.errstate(all="ignore")
    def _refuse_if_blunt(self, setups: Sequence[Setup], rng: np.random.Generator) -> None:
        if not self.only_if_sharp:
            return
        runs = [setup.simulate(None, 1) for setup in setups]
        data, sds = (np.concatenate([getattr(run, part) for run in runs], 1) for part in ("outputs", "output_sds"))
        predicted = Predictor(setups, setups[0].tolerance)(_thetas(setups), data)[SD, ..., VALUE]
        measured = np.concatenate([setup.experiment.measured for setup in setups])
        if not np.median(np.prod(np.where(measured, predicted / sds, 1)[0], axis=1)[measured.any(axis=1)]) > SHARP:
            raise Unreliable


def checked_replicates(setups: Sequence[Setup], rng: np.random.Generator) -> Floats:
    information, scores, squares = _replicates(setups, rng)
    count, inverse = len(scores), matrices.generalised_inverse(information.mean(axis=0))
    rank = max(float(np.sum(inverse * information.mean(axis=0))), 1.0)
    lengths = np.einsum("ri,ij,rj->r", scores - scores.mean(axis=0), inverse, scores - scores.mean(axis=0)) / rank
    bias = scores.mean(axis=0) @ inverse @ scores.mean(axis=0) / rank
    if bias > MOST_BIAS**2 + 3 / count:
        raise Unreliable(f"the extended Kalman filter's estimates are biased by {math.sqrt(bias):.2g} standard errors")
    for name, values, allowed in (("innovations", squares, MOST_MISMATCH), ("scores", lengths, 2 * MOST_MISMATCH)):
        if abs(values.mean() - 1) > allowed + 3 * min(standard_error(values), 1.5 / math.sqrt(count)):
            raise Unreliable(f"the extended Kalman filter's {name} have {values.mean():.3g} times its variance")
    return information


@np.errstate(all="ignore")
def _replicates(setups: Sequence[Setup], rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """For each simulated record: the information, the score, and the innovations' mean square."""
    likelihood, thetas, parts = approximate_likelihood(setups), _thetas(setups), []
    size = int(np.clip(_NUMBERS_AT_ONCE // (likelihood.measured.size * (1 + thetas.shape[2]) ** 2), 1, LANES))
    for _ in range(math.ceil(LANES / size)):
        data = np.concatenate([setup.draw_data(rng, size) for setup in setups], axis=1)
        fitted = likelihood.standardised(np.repeat(thetas, size, axis=0), data)
        scores, information = likelihood.sums(fitted.roots, likelihood.pulls(fitted), 1)
        parts.append((information[:, 0], scores[:, 0], (fitted.residuals**2).sum(axis=(1, 2))))
    information, scores, squares = map(np.concatenate, zip(*parts, strict=True))
    if not np.isfinite(information).all():
        raise Unreliable("the extended Kalman filter leaves the model's domain")
    sizes = relative_traces(np.diag(np.median(np.diagonal(information, axis1=1, axis2=2), axis=0)), information)
    kept = sizes <= _JUMP * np.median(sizes)
    return information[kept], scores[kept], squares[kept] / likelihood.measured.sum()


def _thetas(setups: Sequence[Setup]) -> Floats:
    return np.array([[setup.theta for setup in setups]])
