"""Figures 2 and 3 of El Abiad, Le Brusquet and Davoust. Figure 1 is the one that every study has."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oedflow.report.study_figures import LOOKS
from oedflow.report.style import COLUMN, new_figure, styled


@styled()
def histogram_figure(losses: dict[str, list[float]], added: int) -> Figure:
    """Figure 2: each rule's losses over the noise sequences, and their mean."""
    figure, axes = new_figure(COLUMN, 3.4, len(losses), 1, sharex=True, sharey=True)
    bins = np.linspace(0, np.max(list(losses.values())), 31)
    for panel, (rule, values) in zip(axes, losses.items(), strict=True):
        panel.hist(values, bins, color=LOOKS[rule]["color"])
        panel.axvline(np.mean(values), color="black", lw=0.8)
        panel.text(0.98, 0.9, f"{rule}, mean {np.mean(values):.4f}", ha="right", va="top", transform=panel.transAxes)
    axes[-1].set_xlabel(f"IQE after {added} added runs")
    figure.supylabel("Noise sequences", fontsize="medium")
    return figure


@styled()
def first_fit_figure(fit: dict[str, Any]) -> Figure:
    """Figure 3: the target, and the first experiment's runs and fit under two rules."""
    figure, axes = new_figure(COLUMN, 2.6)
    axes.plot(fit["grid"], fit["target"], color="black", label="target")
    for (rule, experiment), marker in zip(fit["rules"].items(), "so", strict=True):
        look = LOOKS[rule]
        axes.plot(fit["grid"], experiment["curve"], label=rule, **look)
        size = 5 if marker == "s" else 3
        axes.plot(
            experiment["runs"],
            experiment["values"],
            marker,
            color=look["color"],
            ms=size,
            mfc="none" if marker == "s" else None,
        )
    axes.set(xlabel="$x$", ylabel=f"Fit after {fit['added']} added runs")
    figure.legend(loc="outside upper center", ncols=3)
    return figure
