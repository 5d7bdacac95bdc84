"""The Gaussian process prior (9) and the noise (10), chosen by empirical Bayes with george.

The mean is a constant, and the covariance a Matérn s/2 plus a constant. Each s in {1, 3, 5} gets its own
maximum of the marginal likelihood, and the highest wins.
"""

from dataclasses import dataclass
from functools import cached_property

import george
import numpy as np
from george import kernels
from scipy.optimize import minimize

from oedflow.arrays import Floats

_MATERN = {1: kernels.ExpKernel, 3: kernels.Matern32Kernel, 5: kernels.Matern52Kernel}
# george's parameter vector, for standardised scores on the unit cube: the mean, then the logarithms of the
# noise variance, the Matérn's variance, its squared length, and the constant. The least noise keeps the
# covariance of repeated points factorisable.
_START = np.array([0.0, *np.log([0.1, 1.0, 0.3, 0.1])])
_BOUNDS = [(-5.0, 5.0), *np.log([(1e-6, 4.0), (1e-3, 100.0), (1e-3, 100.0), (1e-4, 10.0)])]
_LIKELIHOOD_TOLERANCE = 1e-4


@dataclass(frozen=True)
class SurrogatePrior:
    smoothness: int
    """The s of Matérn s/2."""
    vector: Floats
    dimension: int
    centre: float = 0.0
    scale: float = 1.0
    """`vector` describes (score - centre) / scale; everything else is in the scores' own units."""

    @property
    def mean(self) -> float:
        return self.centre + self.scale * float(self.vector[0])

    @property
    def noise_variance(self) -> float:
        return self.scale**2 * float(np.exp(self.vector[1]))

    @cached_property
    def variance(self) -> float:
        origin = np.zeros((1, self.dimension))
        return float(self.covariance(origin, origin)[0, 0])

    def covariance(self, left: Floats, right: Floats) -> Floats:
        return self.scale**2 * self._kernel.get_value(left, right)

    @cached_property
    def _kernel(self) -> kernels.Kernel:
        kernel = _new_kernel(self.smoothness, self.dimension)
        kernel.set_parameter_vector(self.vector[2:])
        return kernel


def fit_prior(points: Floats, scores: Floats, earlier: SurrogatePrior | None = None) -> SurrogatePrior:
    """The prior of highest marginal likelihood. The fit starts from the `earlier` one."""
    centre, scale = float(scores.mean()), float(scores.std())
    if scale <= 1e-12 * abs(centre):
        scale = 1.0
    standardised = (scores - centre) / scale
    fits = {s: _maximise_likelihood(s, points, standardised, earlier) for s in _MATERN}
    best = max(fits, key=lambda s: fits[s][0])
    return SurrogatePrior(best, fits[best][1], points.shape[1], centre, scale)


def _maximise_likelihood(
    smoothness: int, points: Floats, scores: Floats, earlier: SurrogatePrior | None
) -> tuple[float, Floats]:
    kernel = _new_kernel(smoothness, points.shape[1])
    process = george.GP(kernel, mean=0.0, fit_mean=True, white_noise=0.0, fit_white_noise=True)
    process.compute(points)

    def cost(vector: Floats) -> float:
        return process.nll(vector, scores) / len(scores)

    # An earlier fit to few points may have settled on "all noise" or "no noise", so the default competes.
    start = min([_START, *([earlier.vector] if earlier else [])], key=cost)
    found = minimize(
        lambda vector: (cost(vector), -process.grad_log_likelihood(scores, quiet=True) / len(scores)),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=_BOUNDS,
        options={"ftol": _LIKELIHOOD_TOLERANCE, "maxfun": 60},
    )
    return -found.fun, found.x


def _new_kernel(smoothness: int, dimension: int) -> kernels.Kernel:
    def constant() -> kernels.Kernel:
        # george sums a constant over its axes, so it gets only one.
        return kernels.ConstantKernel(0.0, ndim=dimension, axes=0)

    return constant() * _MATERN[smoothness](1.0, ndim=dimension) + constant()
