"""The plot of a dynamic fit."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from oedflow.arrays import Floats
from oedflow.report.style import PAGE, PALETTE, new_figure, plain, styled


@styled()
def fit_figure(names: Sequence[str], measured: Floats, mean: Floats, sd: Floats, sample_time: float | None) -> Figure:
    """For each output: its measurements with their one-step predictions, and below them the residuals."""
    figure, axes = new_figure(PAGE, 3.2 * len(names), 2 * len(names), 1)
    rows, time = np.ravel(axes), np.arange(len(measured)) * (sample_time or 1)
    for j, name in enumerate(names):
        top, bottom = rows[2 * j], rows[2 * j + 1]
        top.plot(time, measured[:, j], ".", color=PALETTE[0], markersize=3, label="measured")
        top.plot(time, mean[:, j], color=PALETTE[1], linewidth=0.8, label="predicted one step ahead")
        top.set_ylabel(plain(name))
        bottom.axhspan(-2, 2, color="0.92", linewidth=0)
        bottom.plot(time, (measured[:, j] - mean[:, j]) / sd[:, j], ".", color=PALETTE[0], markersize=3)
        bottom.set_ylabel("residual / sd")
    rows[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    rows[-1].set_xlabel("sample" if sample_time is None else "time")
    return figure
