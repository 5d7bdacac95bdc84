"""What the `bayes` rule assumes of a parameter before the data, from whatever the config says of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.formulas.parts import Parameter

Function = Callable[[Floats], Floats]


@dataclass(frozen=True)
class _Family:
    cdf: Function
    quantile: Function
    log_density: Function


_UNIFORM = _Family(lambda z: z, lambda u: u, np.zeros_like)
_LOG_UNIFORM = _Family(np.log, np.exp, lambda z: -np.log(z))
_CAUCHY = _Family(np.arctan, np.tan, lambda z: -np.log1p(z * z))
_LOGISTIC = _Family(np.tanh, np.arctanh, lambda z: math.log(4) - 2 * np.logaddexp(z, -z))


@dataclass(frozen=True)
class Prior:
    """A law for (θ - centre) / scale, cut off at the bounds."""

    family: _Family
    centre: float
    scale: float
    bounds: tuple[float, float]
    description: str

    @classmethod
    def of(cls, parameter: Parameter, scale_for_zero: float) -> Prior:
        value, bounds = parameter.value, parameter.bounds
        if parameter.sd is not None:
            scale = parameter.sd * math.sqrt(12) / math.pi
            return cls(_LOGISTIC, value, scale, bounds, f"{value:g} with sd {parameter.sd:g} (logistic)")
        if math.isfinite(bounds[1] - bounds[0]):
            family, name = (_LOG_UNIFORM, "log-uniform") if bounds[0] > 0 else (_UNIFORM, "uniform")
            return cls(family, 0, 1, bounds, f"{name} from {bounds[0]:g} to {bounds[1]:g}")
        scale = abs(value) or scale_for_zero
        return cls(_CAUCHY, value, scale, bounds, f"{value:g} ± {scale:.3g} with heavy tails (Cauchy)")

    def quantile(self, shares: Floats) -> Floats:
        low, high = self._ends()
        return self.centre + self.scale * self.family.quantile(low + shares * (high - low))

    def log_density(self, values: Floats) -> Floats:
        low, high = self._ends()
        inside = np.clip(values, *self.bounds)
        density = self.family.log_density((inside - self.centre) / self.scale)
        return np.where(inside == values, density - math.log(self.scale * (high - low)), -np.inf)

    def _ends(self) -> Floats:
        return self.family.cdf((np.array(self.bounds) - self.centre) / self.scale)
