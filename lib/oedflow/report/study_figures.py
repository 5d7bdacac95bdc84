"""A study's figure and table."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from oedflow.report.style import BLUE, COLUMN, GREEN, GREY, ORANGE, PURPLE, RED, new_figure, styled
from oedflow.report.tables import Rows

LOOKS: dict[str, dict[str, Any]] = {
    "D": {"color": RED, "linestyle": "-."},
    "L": {"color": ORANGE, "linestyle": "--"},
    "robust": {"color": GREEN, "linestyle": (0, (4, 1, 1, 1, 1, 1))},
    "conditional": {"color": BLUE, "linestyle": "-"},
    "bayes": {"color": PURPLE, "linestyle": "-", "linewidth": 1.8},
}
_OTHER: dict[str, Any] = {"color": GREY, "linestyle": ":"}


@styled()
def convergence_figure(summary: dict[str, Any]) -> Figure:
    """The mean loss against the runs added, with a band of one standard error."""
    figure, axes = new_figure(COLUMN, 2.6)
    for rule, curve in summary["rules"].items():
        mean, error = np.array([curve["mean"], curve["errors"]], dtype=float)[:, 1:]
        added, look = np.arange(1, len(mean) + 1), LOOKS.get(rule, _OTHER)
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


def _with_error(value: float | None, error: float | None) -> str:
    return "undefined" if value is None or error is None else f"{value:.3g} ± {error:.2g}"
