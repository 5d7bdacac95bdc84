"""A number with its Monte Carlo error."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Estimate:
    value: float
    se: float = 0.0
    spread: float = 0.0
    """The standard deviation of a single run, such as a paper prints."""

    @classmethod
    def of(cls, draws: ArrayLike) -> Self:
        """The mean of independent draws."""
        values = np.asarray(draws, dtype=float)
        if len(values) < 2 or not np.isfinite(values).all():
            return cls(float(values.mean()), math.nan, math.nan)
        spread = float(values.std(ddof=1))
        return cls(float(values.mean()), spread / math.sqrt(len(values)), spread)

    @classmethod
    def from_json(cls, content: Mapping[str, Any]) -> Self:
        return cls(**{key: math.nan if value is None else value for key, value in content.items()})

    def to_json(self) -> dict[str, float]:
        return asdict(self)

    def __sub__(self, other: Estimate) -> Estimate:
        """The difference of two independent estimates."""
        return Estimate(self.value - other.value, math.hypot(self.se, other.se), math.hypot(self.spread, other.spread))

    def __str__(self) -> str:
        """Rounded to the first digit of the error, within two to three decimals."""
        if not math.isfinite(self.value):
            return "undefined"
        decimals = 2 if self.se >= 0.0095 else 3
        value = f"{self.value:z.{decimals}f}"
        return f"{value} ± {self.se:.{decimals}f}" if self.se >= 0.0005 else value
