"""The plot of `oedflow validate`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from oedflow.arrays import Floats
from oedflow.experiment.simulate import simulate
from oedflow.inference.validation import Prediction
from oedflow.model.model import Model
from oedflow.report.axes import choose_scale, draw_measurements
from oedflow.report.dynamic_plots import MOST_RECORDS, scale_to_records
from oedflow.report.style import BLUE, ORANGE, PAGE, PALETTE, new_figure, plain, styled


@styled()
def validation_figure(model: Model, predictions: Sequence[Prediction]) -> Figure:
    """For each output: the test's measurements with their predictions, and below them what those miss by."""
    figure, axes = new_figure(
        PAGE, 3.4 * len(model.outputs), 2 * len(model.outputs), 1, height_ratios=[2, 1] * len(model.outputs)
    )
    shown, is_single = predictions[:MOST_RECORDS], len(predictions) == 1
    curves = [_curve(model, each) for each in shown if model.states]
    for j, (top, bottom) in enumerate(np.reshape(axes, (-1, 2))):
        name = plain(model.outputs[j])
        for k, each in enumerate(shown):
            record, colour, seen = each.record, PALETTE[k % len(PALETTE)], each.record.measured[:, j]
            assert record.outputs is not None
            along = record.times if model.states else each.outputs[:, j]
            draw_measurements(top, along, record, j, color=colour, **({"label": "measured"} if k == 0 else {}))
            curve = (curves[k][0], curves[k][1][:, j]) if model.states else (np.sort(along),) * 2
            top.plot(*curve, color=ORANGE if is_single else colour, linewidth=0.9, label=None if k else "predicted")
            bottom.plot(along[seen], (record.outputs - each.outputs)[seen, j], ".", color=colour, markersize=3)
        bottom.sharex(top)
        if model.states:
            scale_to_records(top, [each.record for each in shown], j)
        for which in "" if model.states else "xy":
            choose_scale(top, which, np.concatenate([each.outputs[:, j] for each in shown]))
        top.set_ylabel(name)
        bottom.axhline(0, color=BLUE, linewidth=0.5)
        clock = "time" if model.is_continuous else "sample"
        bottom.set(xlabel=clock if model.states else f"predicted {name}", ylabel="measured − predicted")
    axes[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


def _curve(model: Model, prediction: Prediction) -> tuple[Floats, Floats]:
    """Times and outputs that fill the record's gaps."""
    if (filled := prediction.record.filled(model.spec)) is prediction.record:
        return filled.times, prediction.outputs
    means = simulate(model, prediction.theta, filled, may_fail=True).output_means[0]
    return filled.times, model.laws.from_working_scale(means)
