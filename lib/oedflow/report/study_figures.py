"""A study's figure and table, and Figures 1 to 3 of El Abiad, Le Brusquet and Davoust."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oedflow.report.style import BLUE, COLUMN, GREEN, GREY, ORANGE, PURPLE, RED, new_figure, styled
from oedflow.report.tables import Rows

_LOOKS: dict[str, dict[str, Any]] = {
    "D": {"color": RED, "linestyle": "-."},
    "L": {"color": ORANGE, "linestyle": "--"},
    "robust": {"color": GREEN, "linestyle": (0, (4, 1, 1, 1, 1, 1))},
    "conditional": {"color": BLUE, "linestyle": "-"},
    "bayes": {"color": PURPLE, "linestyle": "-", "linewidth": 1.8},
}
_OTHER: dict[str, Any] = {"color": GREY, "linestyle": ":"}


@styled()
def convergence_figure(summary: dict[str, Any]) -> Figure:
    """Figure 1: the mean loss against the runs added, with a band of one standard error."""
    figure, axes = new_figure(COLUMN, 2.6)
    for rule, curve in summary["rules"].items():
        mean, error = np.array([curve["mean"], curve["errors"]], dtype=float)[:, 1:]
        added, look = np.arange(1, len(mean) + 1), _LOOKS.get(rule, _OTHER)
        axes.plot(added, mean, label=rule, marker="o" if len(mean) == 1 else "", **look)
        axes.fill_between(added, mean - error, mean + error, color=look["color"], alpha=0.15, lw=0)
    axes.set(xlabel="Runs added", ylabel="Mean IQE", ylim=(0, None))
    axes.axhline(summary["floor"]["value"], color="black", lw=0.6, label="best approximation")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1)
    return figure


def study_table(summary: dict[str, Any]) -> Rows:
    """After the last run. The errors of the differences are paired."""
    rows = [["Rule", "Mean IQE", f"Above {summary['best']}"]]
    for rule, curve in summary["rules"].items():
        above = "" if rule == summary["best"] else _with_error(curve["above_best"]["value"], curve["above_best"]["se"])
        rows.append([rule, _with_error(curve["mean"][-1], curve["errors"][-1]), above])
    return [*rows, ["best approximation", f"{summary['floor']['value']:.3g}", ""]]


@styled()
def histogram_figure(losses: dict[str, list[float]], added: int) -> Figure:
    """Figure 2: each rule's losses over the noise sequences, and their mean."""
    figure, axes = new_figure(COLUMN, 3.4, len(losses), 1, sharex=True, sharey=True)
    bins = np.linspace(0, np.max(list(losses.values())), 31)
    for panel, (rule, values) in zip(axes, losses.items(), strict=True):
        panel.hist(values, bins, color=_LOOKS[rule]["color"])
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
        look = _LOOKS[rule]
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


def _with_error(value: float | None, error: float | None) -> str:
    return "undefined" if value is None or error is None else f"{value:.3g} ± {error:.2g}"
