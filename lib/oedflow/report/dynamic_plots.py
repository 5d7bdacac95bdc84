"""The plot of a fit to records in time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oedflow.experiment.experiment import Experiment
from oedflow.inference.diagnostics import autocorrelations
from oedflow.inference.fitted import Fit
from oedflow.report.axes import choose_scale, draw_autocorrelation, draw_measurements
from oedflow.report.style import PAGE, PALETTE, new_figure, plain, styled

MOST_RECORDS = 40


@styled()
def records_figure(fit: Fit) -> Figure:
    """For each output: its measurements and predictions, and below them the residuals and their autocorrelation."""
    model, is_single = fit.model, len(fit.records) == 1
    figure, axes = new_figure(PAGE, 3.6 * len(model.outputs), 2 * len(model.outputs), 2, width_ratios=[3.2, 1])
    panels, ends = np.reshape(axes, (-1, 4)), np.cumsum([len(record) for record in fit.records])
    for k, record in enumerate(fit.records[:MOST_RECORDS]):
        rows, colour = slice(ends[k] - len(record), ends[k]), PALETTE[k % len(PALETTE)]
        times, predictions = fit.curve(k)
        for j, (top, _, bottom, _) in enumerate(panels):
            seen, label = record.measured[:, j], "measured" if is_single else plain(fit.layout.labels[k])
            draw_measurements(top, record.times, record, j, color=colour, label=label)
            line = {"color": PALETTE[1], "label": "fitted" if model.is_deterministic else "predicted one step ahead"}
            shown = model.laws.from_working_scale(predictions)[:, j]
            top.plot(times, shown, linewidth=0.8, **(line if is_single else {"color": colour}))
            bottom.plot(record.times[seen], fit.residuals[rows, j][seen], ".", color=colour, markersize=3)
    for j, (top, spare, bottom, side) in enumerate(panels):
        bottom.sharex(top)
        scale_to_records(top, fit.records, j)
        top.set_ylabel(plain(model.outputs[j]))
        bottom.axhspan(-2, 2, color="0.92", linewidth=0)
        bottom.set(xlabel="time" if model.is_continuous else "sample", ylabel="residual / sd")
        series = fit.errors.diagnoses[j].series
        draw_autocorrelation(
            side, autocorrelations(series.residuals, series.gaps), len(series.rows), "lag, in measurements"
        )
        spare.axis("off")
    if len(fit.records) <= len(PALETTE):
        handles = dict(zip(*panels[0, 0].get_legend_handles_labels()[::-1], strict=True))
        panels[0, 1].legend(handles.values(), handles, loc="center").set_in_layout(False)
    else:
        some = f"The first {MOST_RECORDS} of " * (len(fit.records) > MOST_RECORDS)
        panels[0, 0].set_title(f"{some}{len(fit.records)} experiments: dots are measured, and lines fitted")
    return figure


def scale_to_records(axes: Axes, records: list[Experiment], output: int) -> None:
    choose_scale(axes, "x", np.concatenate([each.times[each.measured[:, output]] for each in records]))
    values = [each.outputs[each.measured[:, output], output] for each in records if each.outputs is not None]
    choose_scale(axes, "y", np.concatenate(values))
