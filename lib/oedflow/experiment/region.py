"""Where a regression experiment may be run: its factors' ranges and levels, less what its rules exclude."""

import math
from functools import cache

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.constraints import InputSpec

MAX_LISTED = 30_000
"""Up to this many combinations of levels are all tried."""
_DECADES = 9
"""How close to an end of a range, or to zero, the candidates crowd. Half-times and the like hide there."""


def even_spread(count: int, dimensions: int) -> Floats:
    """Kronecker's low-discrepancy points in the unit cube, stepped by the generalised golden ratio.

    scipy.stats has such points, but importing it would make a command half as slow again.
    """
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimensions + 1))
    steps = ratio ** -np.arange(1.0, dimensions + 1)
    if dimensions > 6:  # Those steps are nearly equal here, and square roots of primes are not.
        primes = [n for n in range(2, 400) if all(n % k for k in range(2, n))]
        steps = np.sqrt(primes[:dimensions])
    return np.mod(0.5 + np.outer(np.arange(1, count + 1), steps), 1)


class Region:
    def __init__(self, inputs: list[InputSpec]) -> None:
        self.levels = {i: np.sort(spec.levels) for i, spec in enumerate(inputs) if spec.levels is not None}
        ends = [spec.range or self.levels[i][[0, -1]] for i, spec in enumerate(inputs)]
        self.low, self.high = np.array(ends, dtype=float).reshape(-1, 2).T
        self.width = np.where(self.high > self.low, self.high - self.low, 1.0)
        self.is_continuous = np.array([spec.levels is None for spec in inputs], dtype=bool)

    def violation(self, points: Floats) -> Floats:
        """How far each point (n, inputs) is past the limits; 0 or less is admissible."""
        return np.zeros(len(points))

    def project(self, points: Floats) -> Floats:
        """Nearby points that are admissible, if any are near."""
        return np.clip(points, self.low, self.high)

    def contains(self, points: Floats) -> np.ndarray:
        """Allowing for the rounding in a typed table."""
        slack = 1e-4 * self.width
        allowed = (points >= self.low - slack) & (points <= self.high + slack)
        for i, levels in self.levels.items():
            allowed[:, i] = np.abs(points[:, i, None] - levels).min(axis=1) <= slack[i]
        return allowed.all(axis=1) & (self.violation(points) <= 1e-4)

    def admissible(self, points: Floats) -> Floats:
        return points[self.violation(points) <= 0]

    def grid(self, count: int) -> Floats:
        """The smallest even grid with `count` points or more, limits aside; spread points if it is vast."""
        axes = [self._axis(i, self._per_axis(count)) for i in range(len(self.low))]
        if math.prod(map(len, axes)) > 8 * count + 1000:
            return self._from_unit(even_spread(count, len(axes)))
        return _product(axes)

    def candidates(self, count: int) -> Floats:
        """Admissible points, from which a local search reaches each peak of a smooth function."""
        if not self.is_continuous.any() and math.prod(map(len, self.levels.values())) <= MAX_LISTED:
            return self.admissible(_product(list(self.levels.values())))
        crowded = np.geomspace(10.0**-_DECADES, 0.1, 8 * _DECADES)
        if len(self.low) == 1:
            near = self._anchors() + self.width * np.concatenate([crowded, -crowded])[:, None, None]
            points = np.concatenate([self.grid(count | 1), near.reshape(-1, 1)])
        else:
            unit = even_spread(count // 2, len(self.low))
            on_faces = np.clip(2 * unit[::2] - 0.5, 0, 1)
            near_ends = 0.5 + np.sign(unit[1::2] - 0.5) * (1 - 1e-5 ** (2 * unit[1::2] - 1) ** 2) / 2
            spread = self._from_unit(np.concatenate([unit, on_faces, near_ends]))
            points = np.concatenate([self.grid(count // 4), spread])
        return self.admissible(np.unique(self.project(points), axis=0))

    def quadrature(self, count: int) -> tuple[Floats, Floats]:
        """About `count` nodes and their weights, for plain dx over ranges and a sum over levels."""
        k = min(max(self._per_axis(count), 3), 200)
        nodes, weights = _gauss_legendre(k)
        axes = [
            (self.levels[i], np.ones(len(self.levels[i])))
            if i in self.levels
            else (self.low[i] + self.width[i] * (nodes + 1) / 2, self.width[i] * weights / 2)
            for i in range(len(self.low))
        ]
        if math.prod(len(axis) for axis, _ in axes) > 3 * count:
            points = self._from_unit(even_spread(count, len(axes)))
            masses = np.full(count, math.prod(axis.sum() for _, axis in axes) / count)
        else:
            points, masses = _product([a for a, _ in axes]), _product([w for _, w in axes]).prod(axis=1)
        inside = self.violation(points) <= 0
        if inside.sum() < min(len(points), count // 8):  # Limits leave a sliver, which these nodes miss.
            points = self.candidates(count)
            return points, np.full(len(points), masses.sum() / len(points))
        return points[inside], masses[inside]

    def local_scale(self, points: Floats) -> Floats:
        """The distance over which things may change near each point: less close to an end or to zero."""
        distance = np.abs(points[..., None, :] - self._anchors()).min(axis=-2)
        return np.where(distance > 0, np.minimum(distance, 0.1 * self.width), 0.01 * self.width)

    def _anchors(self) -> Floats:
        return np.array([self.low, np.clip(0, self.low, self.high), self.high])

    def _per_axis(self, count: int) -> int:
        def size(k: int) -> int:
            return math.prod(min(k, len(self.levels.get(i, range(k)))) for i in range(len(self.low)))

        low, high = 2, max(count, 2)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if size(middle) >= count else (middle + 1, high)
        return low

    def _axis(self, i: int, count: int) -> Floats:
        if i not in self.levels:
            return np.linspace(self.low[i], self.high[i], count)
        positions = np.linspace(0, len(self.levels[i]) - 1, min(count, len(self.levels[i])))
        return self.levels[i][positions.round().astype(int)]

    def _from_unit(self, unit: Floats) -> Floats:
        points = np.where(unit < 1, self.low + unit * self.width, self.high)
        for i, levels in self.levels.items():
            points[:, i] = levels[np.minimum(unit[:, i] * len(levels), len(levels) - 1).astype(int)]
        return points


@cache
def _gauss_legendre(count: int) -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(count)


def _product(axes: list[Floats]) -> Floats:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
