"""The plot of a fit in which parameters vary between individuals."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oedflow.arrays import Floats
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.inference.fitted import Fit
from oedflow.model.model import Model
from oedflow.report.axes import choose_scale, draw_measurements
from oedflow.report.style import BLUE, GREY, ORANGE, PAGE, new_figure, plain, styled

MOST_PANELS = 24
_COLUMNS = 4
_CURVE_POINTS = 200


@styled()
def individuals_figure(fit: Fit) -> Figure:
    """For each output, a panel for each of the first individuals, with its own curve and the typical one."""
    model, outputs = fit.model, len(fit.model.outputs)
    assert fit.individuals
    records = fit.records[: max(_COLUMNS, MOST_PANELS // outputs // _COLUMNS * _COLUMNS)]
    columns = min(len(records), _COLUMNS)
    rows, factor = math.ceil(len(records) / columns), _factor(model, fit.records)
    figure, axes = new_figure(PAGE, 0.7 + 1.4 * rows * outputs, rows * outputs, columns, sharex=True)
    panels: list[list[Axes]] = np.reshape(axes, (outputs, -1)).tolist()
    for first, *others in panels:
        for panel in others:
            panel.sharey(first)
    for k, record in enumerate(records):
        places, curves = _curves(model, record, factor, np.array([fit.individuals.thetas[k], fit.vector]))
        for j, own in enumerate(panels):
            draw_measurements(own[k], _along(record, factor), record, j, color=BLUE, label="measured")
            own[k].plot(places, curves[0, :, j], color=ORANGE, linewidth=1, label="this individual")
            own[k].plot(places, curves[1, :, j], "--", color=GREY, linewidth=0.8, label="typical individual")
            own[k].set_title(plain(fit.layout.labels[k]), fontsize="small")
    for j, own in enumerate(panels):
        values = [each.outputs[each.measured[:, j], j] for each in records if each.outputs is not None]
        choose_scale(own[0], "y", np.concatenate(values))
        for k, panel in enumerate(own):
            panel.set_visible(k < len(records))
            panel.tick_params(labelleft=not k % columns, labelbottom=k + columns >= len(records))
            panel.set_ylabel(plain(model.outputs[j]) * (not k % columns))
    figure.supxlabel(("time" if model.is_continuous else "row") if factor is None else plain(model.inputs[factor]))
    handles = dict(zip(*panels[0][0].get_legend_handles_labels()[::-1], strict=True))
    some = f"The first {len(records)} of {len(fit.records)} individuals" * (len(records) < len(fit.records))
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=len(handles), title=some or None)
    return figure


def _factor(model: Model, records: list[Experiment]) -> int | None:
    """Without states: the input that takes the most values within an individual."""
    if not (model.spec.is_closed_form and model.inputs):
        return None
    counts = [[len(np.unique(column)) for column in each.inputs.T] for each in records]
    return None if model.is_continuous else int(np.sum(counts, axis=0).argmax())


def _along(record: Experiment, factor: int | None) -> Floats:
    if factor is not None:
        return record.inputs[:, factor]
    return record.times if record.times.any() else np.arange(len(record), dtype=float)


def _curves(model: Model, record: Experiment, factor: int | None, thetas: Floats) -> tuple[Floats, Floats]:
    """Shape (thetas, points, outputs). They fill the gaps along a factor, if no other changes."""
    drawn = record.filled(model.spec)
    if factor is not None:
        inputs = record.inputs[np.argsort(record.inputs[:, factor], kind="stable")]
        if not np.ptp(np.delete(inputs, factor, axis=1), axis=0).any():
            along = np.linspace(inputs[0, factor], inputs[-1, factor], _CURVE_POINTS)
            inputs = np.where(np.arange(inputs.shape[1]) == factor, along[:, None], inputs[0])
        drawn = Experiment.regular(model.spec, inputs)
    if model.states:
        means = simulate(model, thetas, drawn, may_fail=True).output_means
    else:
        means = model.observe(thetas[:, None], drawn.inputs).mean
    return _along(drawn, factor), model.laws.from_working_scale(means)
