"""The plots of `oedflow fit` and `oedflow next` for a model without states."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oedflow.inference.diagnostics import autocorrelations
from oedflow.report.axes import choose_scale, draw_autocorrelation, draw_measurements
from oedflow.report.style import BLUE, COLUMN, GREY, ORANGE, PAGE, new_figure, plain, styled

_DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 3, "color": GREY}


@styled()
def fit_figure(view: dict[str, Any]) -> Figure:
    """A row for each output: the data with the fit, the residuals, and their autocorrelation in that order."""
    outputs, runs = len(view["output_names"]), view["runs_made"]
    figure, axes = new_figure(PAGE, 2.5 * outputs, outputs, 3, squeeze=False, width_ratios=[3, 2.4, 1.6])
    for j, (left, middle, right) in enumerate(axes):
        name, seen, fitted = plain(view["output_names"][j]), runs.measured[:, j], view["fitted"][:, j]
        along, label = fitted, f"fitted {name}"
        if "grid" in view:
            along, label = view["inputs"][:, 0], plain(view["input_names"][0])
            curve, low, high = view["curves"][..., j]
            left.plot(view["grid"], curve, color=BLUE, label="fit")
        else:
            left.plot(np.sort(fitted), np.sort(fitted), color=BLUE, label="fit")
        draw_measurements(left, along, runs, j, color=GREY, label="data")
        middle.sharex(left)
        choose_scale(left, "y", runs.outputs[seen, j])
        if "grid" in view:
            left.set_ylim(left.get_ylim())
            left.fill_between(view["grid"], low, high, color=BLUE, alpha=0.2, lw=0, label="±2 standard errors")
        choose_scale(left, "x", along[seen])
        left.set(xlabel=label, ylabel=name)
        left.legend()
        residuals = view["residuals"][seen, j]
        middle.axhspan(-2, 2, color="0.92", linewidth=0)
        draw_measurements(middle, along, replace(runs, outputs=view["residuals"]), j, color=GREY)
        middle.set(xlabel=label, ylabel="residual / sd")
        ordered = residuals[np.argsort(along[seen], kind="stable")]
        draw_autocorrelation(right, autocorrelations(ordered), len(ordered), "lag, in that order")
    return figure


@styled()
def next_figure(view: dict[str, Any]) -> Figure:
    """A column for each factor: the rule, and below it each output's estimated model error."""
    sections, outputs = view["sections"], len(view["output_names"])
    width = max(1.4 * COLUMN, PAGE / 3 * len(sections))
    figure, axes = new_figure(
        width, 1.9 * (1 + outputs), 1 + outputs, len(sections), squeeze=False, sharex="col", sharey="row"
    )
    for factor, (section, column) in enumerate(zip(sections, axes.T, strict=True)):
        style = {"color": BLUE, "marker": "" if section["is_continuous"] else "s"}
        column[0].plot(section["grid"], section["scores"], **style)
        shown = view["runs"][:, factor] if len(sections) == 1 else view["runs"][:1, factor]
        for number, position in enumerate(shown):
            column[0].axvline(
                position,
                color=ORANGE,
                ls=":" if number else "-",
                label=["next run", "later runs", None][min(number, 2)],
            )
        for j, panel in enumerate(column[1:]):
            panel.axhline(0, color=GREY, lw=0.5)
            if len(sections) == 1:
                panel.plot(view["inputs"][:, 0], view["misses"][:, j], label="residuals", **_DOTS)
            if section["error"] is not None:
                panel.plot(section["grid"], section["error"][j], label="estimated model error", **style)
        column[-1].set_xlabel(plain(view["input_names"][factor]))
    for panel, levels in zip(axes[-1], view["levels"], strict=False):
        if levels:
            panel.set_xticks(range(len(levels)), map(plain, levels))
    axes[0, 0].set_ylabel(view["quantity"])
    for panel, name in zip(axes[1:, 0], view["output_names"], strict=True):
        panel.set_ylabel(f"{plain(name)} − fit" if name not in view["log_normal"] else f"log({plain(name)} / fit)")
    through = "" if len(sections) == 1 else ", along each factor through the next run"
    figure.suptitle(f"The {view['rule']} rule (lowest is best){through}", fontsize="medium")
    handles = [handle for panel in axes[:2, 0] for handle in panel.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=4)
    return figure
