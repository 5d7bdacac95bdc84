"""The paper's design beside ours, by the true information and by the scatter of simulated fits."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimates import Estimate
from oedflow.files import read_json
from oedflow.report.style import BLUE, ORANGE, PAGE, new_figure, plain, styled
from oedflow.report.tables import Rows

_RADIUS = math.sqrt(-2 * math.log(0.05))
"""Of the circle that holds 95% of a standard normal law in the plane."""
_ROLES = {"Paper's method": ORANGE, "oedflow": BLUE}


@dataclass(frozen=True)
class FittedDesign:
    parameters: dict[str, float]
    log_det: Estimate
    covariance: Floats
    """Predicted."""
    estimates: Floats
    spread_ratio: Estimate
    holds: bool

    @classmethod
    def read(cls, summary_path: str | Path, evidence_path: str | Path) -> Self:
        summary, fits = read_json(summary_path), read_json(evidence_path)["fits"]
        if "design" not in fits:
            raise UserError(f"{summary_path}: it has no simulated fits to compare. See its warnings.")
        check = summary["evidence"]["design"]
        return cls(
            summary["parameters"],
            Estimate(summary["log_det"], summary["log_det_se"]),
            np.array(fits["design"]["covariance"]),
            np.array(fits["design"]["estimates"]),
            Estimate.from_json(check["spread_ratio"]),
            check["holds"],
        )

    @property
    def truth(self) -> Floats:
        return np.array(list(self.parameters.values()))


Pairs = Mapping[str, tuple[FittedDesign, FittedDesign]]
"""Under each title, the paper's design and then ours."""


def predicted_gain(paper: FittedDesign, ours: FittedDesign) -> Estimate:
    """D-efficiency: how many times longer the paper's input must run."""
    gap, p = ours.log_det - paper.log_det, len(ours.parameters)
    gain = math.exp(gap.value / p)
    return Estimate(gain, gain * gap.se / p)


def observed_gain(paper: FittedDesign, ours: FittedDesign) -> Estimate:
    """The same from the fits, whose variance is the predicted one times the square of `spread_ratio`."""
    gain = predicted_gain(paper, ours).value * (paper.spread_ratio.value / ours.spread_ratio.value) ** 2
    relative = math.hypot(*(each.spread_ratio.se / each.spread_ratio.value for each in (paper, ours)))
    return Estimate(gain, 2 * gain * relative)


def beyond_rows(pairs: Pairs) -> Rows:
    header = ["Example", "Design", "True log det", "Scatter / predicted", "Prediction holds"]
    rows = [[*header, "Gain by information", "Gain by fits"]]
    for title, pair in pairs.items():
        gains = ["", ""], [str(predicted_gain(*pair)), str(observed_gain(*pair))]
        for role, each, gain in zip(_ROLES, pair, gains, strict=True):
            rows.append([title, role, str(each.log_det), str(each.spread_ratio), "yes" if each.holds else "no", *gain])
    return rows


@styled()
def beyond_figure(pairs: Pairs) -> Figure:
    figure, panels = new_figure(PAGE, 2.45, columns=len(pairs), squeeze=False)
    for axes, (title, pair) in zip(panels[0], pairs.items(), strict=True):
        for (role, colour), outcome in zip(_ROLES.items(), pair, strict=True):
            _draw_fits(axes, outcome, colour, role)
        first, second, *_ = map(plain, pair[0].parameters)
        axes.set(title=f"{plain(title)}\n{predicted_gain(*pair).value:.2f} × the information")
        axes.set(xlabel=first, ylabel=second)
        axes.locator_params(nbins=3)
        axes.ticklabel_format(useOffset=False)
    figure.legend(
        *panels[0, 0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=2,
        title="Parameters fitted to simulated experiments, and the predicted 95% ellipse",
        title_fontsize=8,
    )
    return figure


def _draw_fits(axes: Axes, outcome: FittedDesign, colour: str, label: str) -> None:
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = _RADIUS * np.array([np.cos(angles), np.sin(angles)])
    ellipse = outcome.truth[:2, None] + np.linalg.cholesky(outcome.covariance[:2, :2]) @ circle
    axes.scatter(outcome.estimates[:, 0], outcome.estimates[:, 1], s=4, color=colour, alpha=0.55, linewidth=0)
    axes.plot(*ellipse, color=colour, label=label)
