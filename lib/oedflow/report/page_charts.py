"""Charts for the page, as numbers that the template turns into SVG.

Shapes are paths on a square grid, which the browser stretches to the page's width. Labels are placed apart
from it, so they keep their size on any screen.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from oedflow.arrays import Floats

GRID = 2000
COLUMNS = 600
"""A longer series is drawn by its extremes in so many columns."""
MARGIN = 0.06
ELLIPSE_95 = math.sqrt(-2 * math.log(0.05))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    most_ticks: int = 5

    @classmethod
    def around(cls, parts: Iterable[ArrayLike], margin: float = MARGIN, most_ticks: int = 5) -> Self:
        values = np.concatenate([np.asarray(part, dtype=float).ravel() for part in parts])
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        is_flat = high - low <= 1e-12 * abs(high)
        room = (0.1 * abs(high) or 1) if is_flat else margin * (high - low)
        return cls(low - room, high + room, most_ticks)

    def share(self, values: ArrayLike) -> Floats:
        return (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, each as its percentage along the axis and its label."""
        least = (self.high - self.low) / self.most_ticks
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= least)
        values = step * np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        labels = [f"{value:z.14g}".replace("-", "−") for value in values]
        return list(zip((100 * self.share(values)).round(2).tolist(), labels, strict=True))


@dataclass
class Chart:
    title: str
    x_label: str
    x: Axis
    y: Axis
    shapes: list[tuple[str, str]] = field(default_factory=list)
    """Each is a CSS class and an SVG path."""

    def line(self, style: str, x: ArrayLike, y: ArrayLike) -> None:
        self.shapes.append((style, "M" + " ".join(self._points(x, y))))

    def series(self, style: str, x: Floats, y: Floats, held: bool = False) -> None:
        """A `held` value lasts until the next `x`, so there is one `x` more."""
        if len(y) > 2 * COLUMNS:
            starts, low, high = _extremes(y, y)
            self.line(style, np.repeat(x[starts], 2), np.column_stack([low, high]).ravel())
        elif held:
            changes = np.flatnonzero(np.diff(y, prepend=np.nan))
            self.line(style, np.repeat(x[[*changes, -1]], 2)[1:-1], np.repeat(y[changes], 2))
        else:
            self.line(style, x, y)

    def band(self, x: Floats, low: Floats, high: Floats) -> None:
        starts, low, high = _extremes(low, high)
        self.line("band", np.concatenate([x[starts], x[starts][::-1]]), np.concatenate([low, high[::-1]]))

    def level(self, style: str, y: float) -> None:
        self.line(style, [self.x.low, self.x.high], [y, y])

    def dots(self, style: str, x: ArrayLike, y: ArrayLike) -> None:
        self.shapes.append((f"dots {style}", "".join(f"M{point}h.1" for point in self._points(x, y))))

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        points = GRID * np.column_stack([self.x.share(x), 1 - self.y.share(y)])
        return [f"{a},{b}" for a, b in np.rint(points[np.isfinite(points).all(axis=1)]).astype(int).tolist()]


def ellipse(centre: Floats, covariance: Floats) -> Floats:
    """The outline (2, points) that holds 95% of a normal law. The two scales may differ by any factor."""
    sds = np.sqrt(np.diag(covariance))
    phase, angles = np.arccos(np.clip(covariance[0, 1] / sds.prod(), -1, 1)), np.linspace(0, 2 * np.pi, 81)
    return centre[:, None] + ELLIPSE_95 * sds[:, None] * np.cos([angles, angles + phase])


def _extremes(low: Floats, high: Floats) -> tuple[np.ndarray, Floats, Floats]:
    starts = np.linspace(0, len(low) - 1, min(COLUMNS, len(low))).round().astype(int)
    return starts, np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
