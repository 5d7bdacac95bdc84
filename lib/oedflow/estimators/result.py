"""What every estimator returns."""

from dataclasses import dataclass
from typing import Any

from oedflow.arrays import Floats
from oedflow.estimators import matrices


@dataclass(frozen=True)
class Information:
    """A per-sample Fisher matrix, with the Monte Carlo error of its log determinant (0 if exact)."""

    matrix: Floats
    method: str
    log_det_se: float = 0.0
    warnings: tuple[str, ...] = ()
    work: float = 0.002
    """What it cost, as `oedflow.estimators.replicates` counts it."""

    @property
    def log_det(self) -> float:
        return matrices.log_det(self.matrix)

    def summary(
        self, parameters: list[str], theta: Floats, samples: int, previous: Floats | float = 0.0
    ) -> dict[str, Any]:
        """The keys that every summary shares. The `previous` experiments' total counts in the standard errors."""
        errors = matrices.standard_errors(samples * self.matrix + previous)
        return {
            "parameters": dict(zip(parameters, theta.tolist(), strict=True)),
            "standard_errors": dict(zip(parameters, errors.tolist(), strict=True)),
            "information": self.matrix.tolist(),
            "log_det": self.log_det,
            "log_det_se": self.log_det_se,
            "estimator": self.method,
            "samples": samples,
            "warnings": list(self.warnings),
        }


@dataclass(frozen=True)
class Likelihoods:
    """For each of several data sets: the log likelihood, its gradient, and the total information in the data."""

    values: Floats
    scores: Floats
    information: Floats
