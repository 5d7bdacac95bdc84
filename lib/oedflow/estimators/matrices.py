"""Linear algebra on information matrices. Each is scaled to a unit diagonal first, so units do not matter."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure

SINGULAR = 1e-12
"""An eigenvalue of the scaled matrix below this is rounding error."""
_WEAK = 1e-10
"""Below this, an eigenvector is too imprecise to be a basis vector."""
_INVOLVED = 1e-4
_FAINTEST = 1e-290
"""Less information than this counts as none, since its inverse may overflow."""


def _spectrum(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
    scale = np.sqrt(np.where(diagonal > _FAINTEST, diagonal, 1.0))
    values, vectors = np.linalg.eigh(matrix / scale[..., :, None] / scale[..., None, :])
    return scale, values, vectors


def log_det(matrix: Floats) -> float:
    """-inf for a singular matrix."""
    scale, values, _ = _spectrum(matrix)
    return float(np.log(values).sum() + 2 * np.log(scale).sum()) if (values > SINGULAR).all() else -np.inf


def generalised_inverse(matrix: Floats) -> Floats:
    """The inverse, which for singular matrices (..., p, p) is right for every estimable combination."""
    scale, values, vectors = _spectrum(matrix)
    scaled = vectors / scale[..., :, None]
    inverted = np.divide(1, values, out=np.zeros_like(values), where=values > SINGULAR)
    return (scaled * inverted[..., None, :]) @ scaled.mT


def inverse_root(matrix: Floats) -> Floats:
    """K with K Kᵀ equal to the generalised inverse. It has a column of zeros for each direction that is missing."""
    scale, values, vectors = _spectrum(matrix)
    return vectors / scale[..., None] * np.where(values > _WEAK, values.clip(min=_WEAK) ** -0.5, 0.0)[..., None, :]


def square_root(matrix: Floats) -> Floats:
    """K with K Kᵀ equal to each matrix."""
    scale, values, vectors = _spectrum(matrix)
    is_silent = np.diagonal(matrix, axis1=-2, axis2=-1) <= _FAINTEST
    return (
        np.where(is_silent, 0.0, scale)[..., None]
        * vectors
        * np.sqrt(np.where(values > SINGULAR, values, 0.0))[..., None, :]
    )


def undetermined(matrix: Floats) -> np.ndarray:
    """For each parameter, whether it can move, alone or with others, without changing the data's law."""
    _, values, vectors = _spectrum(matrix)
    return np.linalg.norm(vectors * (values <= SINGULAR)[..., None, :], axis=-1) > _INVOLVED


def is_inestimable(matrix: Floats, gradient: Floats) -> np.ndarray:
    """The same for a quantity with this gradient."""
    scale, values, vectors = _spectrum(matrix)
    is_silent = np.diagonal(matrix, axis1=-2, axis2=-1) <= _FAINTEST
    parts = np.vecmat(np.where(is_silent, 0.0, gradient) / scale, vectors)
    is_open = np.linalg.norm(parts * (values <= SINGULAR), axis=-1) > _INVOLVED * np.linalg.norm(parts, axis=-1)
    return np.asarray(is_open | (is_silent & (gradient != 0)).any(axis=-1))


def standard_errors(matrix: Floats) -> Floats:
    """Infinite for an undetermined parameter."""
    return np.where(undetermined(matrix), np.inf, np.sqrt(np.diag(generalised_inverse(matrix))))


def describe_undetermined(matrix: Floats, parameters: list[str]) -> str | None:
    """A sentence on the parameters that a singular matrix leaves open, or None if it is regular."""
    silent = np.diag(matrix) <= _FAINTEST
    confounded = undetermined(matrix) & ~silent
    clauses = [
        template.format(_listed([name for name, chosen in zip(parameters, which, strict=True) if chosen]))
        for which, template in ((confounded, "{} cannot be told apart"), (silent, "the outputs say nothing about {}"))
        if which.any()
    ]
    return ", and ".join(clauses) or None


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def excess_over(matrix: Floats, other: Floats) -> Floats:
    """The part of `matrix` − `other` in the directions where it is positive, measured relative to `matrix`."""
    if not np.isfinite(other).all():
        raise ModelFailure("The linearised information overflows, or the model fails on the noise-free run.")
    scale, values, vectors = _spectrum(matrix)
    kept = values > SINGULAR
    root = scale[:, None] * vectors[:, kept] * np.sqrt(values[kept])
    whitener = vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]
    shares, axes = np.linalg.eigh(whitener.T @ other @ whitener)
    return (root @ axes * np.maximum(1 - shares, 0)) @ (root @ axes).T
