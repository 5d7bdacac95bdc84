"""The plots of `oedflow fit` and `oedflow next` for a model without states."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oedflow.report.style import BLUE, COLUMN, GREY, ORANGE, PAGE, new_figure, plain, styled

_DOTS: dict[str, Any] = {"marker": "o", "linestyle": "", "markersize": 3, "color": GREY}


@styled()
def fit_figure(view: dict[str, Any]) -> Figure:
    """A row for each output: the data with the fit, and the residuals."""
    outputs = len(view["output_names"])
    figure, axes = new_figure(PAGE, 2.6 * outputs, outputs, 2, squeeze=False)
    for j, (left, right) in enumerate(axes):
        name, measured, fitted = plain(view["output_names"][j]), view["outputs"][:, j], view["fitted"][:, j]
        along, label = fitted, f"fitted {name}"
        if "grid" in view:
            along, label = view["inputs"][:, 0], plain(view["input_names"][0])
            curve, error = view["curve"][j], 2 * view["curve_error"][j]
            left.plot(view["grid"], curve, color=BLUE, label="fit")
            left.plot(along, measured, label="data", **_DOTS)
            left.set_ylim(left.get_ylim())
            left.fill_between(
                view["grid"], curve - error, curve + error, color=BLUE, alpha=0.2, lw=0, label="±2 standard errors"
            )
        else:
            left.plot(np.sort(fitted), np.sort(fitted), color=BLUE, label="fit")
            left.plot(along, measured, label="data", **_DOTS)
        left.set(xlabel=label, ylabel=name)
        left.legend()
        right.axhline(0, color=BLUE)
        right.plot(along, measured - fitted, **_DOTS)
        right.set(xlabel=label, ylabel=f"residual of {name}")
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
                panel.plot(
                    view["inputs"][:, 0], view["outputs"][:, j] - view["fitted"][:, j], label="residuals", **_DOTS
                )
            if section["error"] is not None:
                panel.plot(section["grid"], section["error"][j], label="estimated model error", **style)
        column[-1].set_xlabel(plain(view["input_names"][factor]))
    for panel, levels in zip(axes[-1], view["levels"], strict=False):
        if levels:
            panel.set_xticks(range(len(levels)), map(plain, levels))
    axes[0, 0].set_ylabel(view["quantity"])
    for panel, name in zip(axes[1:, 0], view["output_names"], strict=True):
        panel.set_ylabel(f"{plain(name)} − fit")
    through = "" if len(sections) == 1 else ", along each factor through the next run"
    figure.suptitle(f"The {view['rule']} rule (lowest is best){through}", fontsize="medium")
    handles = [handle for panel in axes[:2, 0] for handle in panel.get_legend_handles_labels()[0]]
    figure.legend(handles=handles, loc="outside lower center", ncols=4)
    return figure
