"""Design criteria, for regression and dynamic cases alike.

Each is a power mean of the eigenvalues of C = Kᵀ M⁻ K, the covariance of the combinations Kᵀθ of interest
(Kiefer's family). Order 0 is their geometric mean (D, Ds), 1 their sum (A, I, c), and infinity their maximum
(E). The value is minus the logarithm of that, so exp(difference of values) is an efficiency: how many times
longer the worse design must run.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.jit import kernel
from oedflow.errors import UserError
from oedflow.estimators import matrices
from oedflow.estimators.matrices import SINGULAR
from oedflow.goals.settings import CriterionSpec
from oedflow.model.model import Model

_UNEXPLAINED = 1e-7
"""A combination is estimable if no more than this share of it lies outside the matrix's range."""


@dataclass(frozen=True)
class Criterion:
    name: str
    targets: Floats
    """K, with shape (parameters, combinations), or one for each matrix along the last axis of a batch."""
    order: float

    def value(self, information: Floats) -> Floats:
        """For matrices (..., p, p). Larger is better; -inf if the targets are not estimable."""
        p, s = self.targets.shape[-2:]
        stack = np.asarray(information, dtype=float).reshape(-1, p, p)
        if self.name == "D":
            return (_factorise(stack, np.empty((p, 0)))[0] / p).reshape(information.shape[:-2])
        _, traces, whitened = _factorise(stack, self.targets)
        if self.order == 1:
            values = -np.log(traces)
        elif self.order == 0:
            values = -_factorise(whitened @ whitened.mT, np.empty((s, 0)))[0] / s
        else:
            values = -np.log(np.linalg.eigvalsh(whitened @ whitened.mT)[:, -1] + np.finfo(float).tiny)
        return np.where(np.isfinite(traces + np.abs(values)), values, -np.inf).reshape(information.shape[:-2])

    def log_size(self, covariances: Floats) -> Floats:
        """Minus the value, from the covariances C themselves. NaN for one that is not finite."""
        is_finite = np.asarray(np.isfinite(covariances).all(axis=(-2, -1)))
        known = np.where(is_finite[..., None, None], covariances, np.eye(covariances.shape[-1]))
        if self.order == 0:
            sizes = np.linalg.slogdet(known)[1] / known.shape[-1]
        else:
            sizes = np.log(np.linalg.trace(known) if self.order == 1 else np.linalg.eigvalsh(known)[..., -1])
        return np.where(is_finite, sizes, np.nan)

    def gradient(self, information: Floats) -> Floats:
        """The derivative of the value by the matrix; zero where the value is -inf."""
        usable = np.isfinite(self.value(information))[..., None, None]
        p = information.shape[-1]
        solved = matrices.generalised_inverse(np.where(usable, information, np.eye(p)))
        if self.name == "D":
            return usable * solved / p
        solved = solved @ self.targets
        covariance = self.targets.mT @ solved
        if self.order == 0:
            inner = matrices.generalised_inverse(covariance) / covariance.shape[-1]
            return usable * (solved @ inner @ solved.mT)
        if self.order == 1:
            return usable * (solved @ solved.mT) / np.linalg.trace(covariance)[..., None, None]
        variances, axes = np.linalg.eigh(covariance)
        worst = solved @ axes[..., -1:]
        return usable * (worst @ worst.mT) / variances[..., -1, None, None]


def build_criterion(
    spec: CriterionSpec, model: Model, theta: Floats, prediction_moment: Callable[[], Floats]
) -> Criterion:
    """`prediction_moment` gives the region's mean of g gᵀ, for the outputs' gradients g. Only I calls it."""
    identity, is_own = np.eye(len(theta)), model.is_per_experiment
    wanted = ~is_own | is_own.all()  # An experiment's own parameters are a nuisance, unless there are no others.
    if spec.name in ("A", "E"):
        relative = identity / np.where(theta == 0, 1.0, np.abs(theta))
        return Criterion(spec.name, relative[:, wanted], 1 if spec.name == "A" else math.inf)
    if spec.name == "D":
        return Criterion("D" if wanted.all() else "Ds", identity[:, wanted], 0)
    if spec.Ds is not None:
        return Criterion("Ds", identity[:, [model.parameters.index(name) for name in spec.Ds]], 0)
    asked = prediction_moment() if spec.c is None else _gradient_of(spec.c, model, theta)[:, None]
    if not (np.isfinite(asked).all() and asked.any()):
        raise UserError(
            f"criterion: the gradient of {spec.c or 'the outputs'} is zero or undefined at the parameters' "
            "values. Change those values, or the criterion."
        )
    return Criterion(spec.name, matrices.square_root(asked) if spec.c is None else asked, 1)


def _gradient_of(quantity: str, model: Model, theta: Floats) -> Floats:
    """A `c` criterion's formula is a parameter, or has been made a derived quantity."""
    return np.asarray(model.quantities(theta)[1][[*model.parameters, *model.spec.derived].index(quantity)])


def _factorise(stack: Floats, targets: Floats) -> tuple[Floats, Floats, Floats]:
    """For each M: log det M, tr C (infinite if not estimable), and Z with Z Zᵀ = C."""
    log_dets, traces = np.empty((2, len(stack)))
    whitened = np.zeros((len(stack), targets.shape[-1], targets.shape[-2]))
    _eliminate(stack, targets if targets.ndim == 3 else targets[None], log_dets, traces, whitened)
    return log_dets, traces, whitened


@kernel
def _eliminate(stack: Floats, targets: Floats, log_dets: Floats, traces: Floats, whitened: Floats) -> None:
    """Cholesky's elimination on [M, K] at unit diagonal, largest pivot first, until only rounding is left."""
    sets, p, s = targets.shape
    work, scale, sizes = np.empty((p, p + s)), np.empty(p), np.empty(s)
    for n in range(len(stack)):
        log_det, trace, product, check = 0.0, 0.0, 1.0, 0.0
        own = n % sets if sets > 1 else 0
        for i in range(p):
            diagonal = stack[n, i, i]
            # A silent parameter's target is scaled past every tolerance, whatever its units.
            scale[i] = 1 / math.sqrt(diagonal) if diagonal > 0 else 1e100
            product *= diagonal
            if not 1e-100 < product < 1e100:
                log_det, product = log_det + np.log(product), 1.0
        for j in range(s):
            sizes[j] = 0.0
        for i in range(p):
            for j in range(p):
                work[i, j] = stack[n, i, j] * scale[i] * scale[j]
                check += work[i, j]
            for j in range(s):
                work[i, p + j] = targets[own, i, j] * scale[i]
                sizes[j] = max(sizes[j], abs(work[i, p + j]))
        rank = 0
        while rank < p and math.isfinite(check):
            best = 0
            for i in range(1, p):
                if work[i, i] > work[best, best]:
                    best = i
            pivot = work[best, best]
            if pivot <= SINGULAR:
                break
            product *= pivot
            if product < 1e-200:
                log_det, product = log_det + np.log(product), 1.0
            inverse = 1 / pivot
            for i in range(p):
                factor = work[i, best] * inverse
                if i != best and factor != 0:
                    for j in range(p + s):
                        work[i, j] -= factor * work[best, j]
                    work[i, best] = 0.0
            root = math.sqrt(inverse)
            for j in range(s):
                whitened[n, j, rank] = work[best, p + j] * root
                trace += whitened[n, j, rank] ** 2
            for j in range(p + s):
                work[best, j] = 0.0
            rank += 1
        estimable = rank > 0 and math.isfinite(trace)
        if rank < p:
            for i in range(p):
                estimable &= work[i, i] > -1e-8
                for j in range(s):
                    estimable &= abs(work[i, p + j]) <= _UNEXPLAINED * sizes[j]
        if not estimable:
            for j in range(s):
                for i in range(p):
                    whitened[n, j, i] = 0.0
        log_dets[n] = log_det + np.log(product) if rank == p else -np.inf
        traces[n] = trace if estimable else np.inf
