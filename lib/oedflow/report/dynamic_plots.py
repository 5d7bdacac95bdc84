"""The plot of a fit to records in time."""

import numpy as np
from matplotlib.figure import Figure

from oedflow.inference.fitted import Fit
from oedflow.report.style import PAGE, PALETTE, new_figure, plain, styled

MOST_RECORDS = 40


@styled()
def records_figure(fit: Fit) -> Figure:
    """For each output: its measurements with their predictions, and below them the residuals."""
    model, is_single = fit.model, len(fit.records) == 1
    figure, axes = new_figure(PAGE, 3.2 * len(model.outputs), 2 * len(model.outputs), 1, sharex=True)
    panels, ends = np.reshape(axes, (-1, 2)), np.cumsum([len(record) for record in fit.records])
    for k, record in enumerate(fit.records[:MOST_RECORDS]):
        assert record.outputs is not None
        rows, colour = slice(ends[k] - len(record), ends[k]), PALETTE[k % len(PALETTE)]
        times, predictions = fit.curve(k)
        for j, (top, bottom) in enumerate(panels):
            seen, label = record.measured[:, j], "measured" if is_single else plain(fit.layout.labels[k])
            top.plot(record.times[seen], record.outputs[seen, j], ".", color=colour, markersize=3, label=label)
            line = {"color": PALETTE[1], "label": "fitted" if model.is_deterministic else "predicted one step ahead"}
            top.plot(times, predictions[:, j], linewidth=0.8, **(line if is_single else {"color": colour}))
            bottom.plot(record.times[seen], fit.residuals[rows, j][seen], ".", color=colour, markersize=3)
    for name, (top, bottom) in zip(model.outputs, panels, strict=True):
        top.set_ylabel(plain(name))
        bottom.axhspan(-2, 2, color="0.92", linewidth=0)
        bottom.set_ylabel("residual / sd")
    if len(fit.records) <= len(PALETTE):
        panels[0, 0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    else:
        shown = f"The first {MOST_RECORDS} of " * (len(fit.records) > MOST_RECORDS)
        panels[0, 0].set_title(f"{shown}{len(fit.records)} experiments: dots are measured, and lines fitted")
    panels[-1, 1].set_xlabel("time" if model.is_continuous else "sample")
    return figure
