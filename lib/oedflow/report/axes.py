"""Panels and scales that the plots of fits share."""

import math

import numpy as np
from matplotlib.axes import Axes

from oedflow.arrays import Floats
from oedflow.experiment.experiment import Experiment
from oedflow.report.style import BLUE

LEAST_RATIO = 25.0


def spans_decades(values: Floats) -> bool:
    """Whether they are spread by ratios, so that a linear axis would crowd a good part of them at 0."""
    distinct = np.unique(values[np.isfinite(values)])
    positive = distinct[distinct > 0]
    if len(positive) < 4 or distinct[0] < 0 or positive[-1] < LEAST_RATIO * positive[0]:
        return False
    return bool(np.median(positive) < positive[-1] / 4)


def choose_scale(axes: Axes, which: str, values: Floats) -> None:
    """Of the x or y axis. With zeros among the values, it is linear below the least of the others."""
    if not spans_decades(values):
        return
    least, most = values[values > 0].min(), np.nanmax(values)
    if (values == 0).any():
        getattr(axes, f"set_{which}scale")("symlog", linthresh=10.0 ** math.floor(math.log10(least)), linscale=0.4)
        getattr(axes, f"set_{which}lim")(-0.1 * 10.0 ** math.floor(math.log10(least)), 1.3 * most)
    else:
        getattr(axes, f"set_{which}scale")("log")
        getattr(axes, f"set_{which}lim")(least / 1.5, 1.5 * most)


def draw_measurements(axes: Axes, along: Floats, record: Experiment, output: int, **style: object) -> None:
    """A censored one is a triangle at its limit, pointing to where it lies."""
    assert record.outputs is not None
    for side, marker in ((0, "o"), (-1, "v"), (1, "^")):
        if (rows := record.measured[:, output] & (record.sides[:, output] == side)).any():
            size = {"markersize": 4, "fillstyle": "none"} if side else {"markersize": 3 if rows.sum() < 100 else 1.5}
            label = {"label": "censored"} if side and "label" in style else {}
            axes.plot(along[rows], record.outputs[rows, output], marker, **size | style | label)  # type: ignore[arg-type]


def draw_autocorrelation(axes: Axes, values: Floats, count: int, lag: str) -> None:
    """With the band that holds 95% of those of so many white residuals."""
    axes.axhspan(-1.96 / math.sqrt(max(count, 1)), 1.96 / math.sqrt(max(count, 1)), color="0.92", linewidth=0)
    axes.vlines(np.arange(1, len(values) + 1), 0, values, color=BLUE)
    axes.plot(np.arange(1, len(values) + 1), values, ".", color=BLUE, markersize=3)
    axes.set(xlabel=lag, ylabel="autocorrelation", ylim=(-1.05, 1.05), xlim=(0, len(values) + 1))
    axes.locator_params(axis="x", integer=True, nbins=4)
