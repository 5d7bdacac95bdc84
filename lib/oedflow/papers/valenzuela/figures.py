"""Figures 1 to 3 of Valenzuela et al."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from scipy.stats import norm

from oedflow.report.style import BLUE, GREY, PAGE, RED, new_figure, plain, styled

_CLOSE_UP = 100
"""As many iterations as the paper shows, and as many samples as the eye can tell apart."""


@styled()
def normality_figure(standardised: Sequence[float]) -> Figure:
    figure, (histogram, quantiles) = new_figure(PAGE, 2.5, columns=2)
    ordered = np.sort(standardised)
    reach = max(4.0, np.ceil(np.abs(ordered).max()))
    grid = np.linspace(-reach, reach, 201)
    sns.histplot(
        x=ordered,
        stat="density",
        bins=32,
        binrange=(-reach, reach),
        color=BLUE,
        edgecolor="white",
        label=f"{len(ordered)} runs",
        ax=histogram,
    )
    histogram.plot(grid, norm.pdf(grid), color=RED, label="$N(0, 1)$")
    histogram.set(xlabel=r"Standardised estimate $\nu$", ylabel="Density", xlim=(-reach, reach))
    histogram.legend(loc="upper right")

    expected = norm.ppf((np.arange(len(ordered)) + 0.5) / len(ordered))
    quantiles.plot(grid, grid, color=RED, zorder=0)
    sns.scatterplot(x=expected, y=ordered, color=BLUE, s=7, linewidth=0, ax=quantiles)
    quantiles.set(xlabel="Quantile of $N(0, 1)$", ylabel=r"Quantile of $\nu$")
    quantiles.set(xlim=(-reach, reach), ylim=(-reach, reach))
    return figure


@styled()
def input_figure(values: pd.Series, levels: Sequence[float] | None) -> Figure:
    figure, (trace, shares) = new_figure(PAGE, 2.0, columns=2, sharey=True, width_ratios=[4, 1])
    shown = values[:_CLOSE_UP]
    sns.lineplot(x=shown.index, y=shown, drawstyle="steps-post", color=BLUE, ax=trace)
    trace.axhline(values.mean(), color=RED, linestyle="--", label=f"Mean of all {len(values)} samples")
    trace.set(xlabel="Sample $t$", ylabel=f"Input {plain(str(values.name))}", xlim=(0, len(shown) - 1))
    trace.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    if levels:
        used = [np.isclose(values, level).mean() for level in levels]
        bars = shares.barh(levels, used, height=np.ptp(levels) / 4 / len(levels) or 0.1, color=BLUE)
        shares.bar_label(bars, fmt="{:.0%}", padding=2, fontsize=8)
        shares.set(xlim=(0, 1), xticks=[0, 0.5, 1])
        trace.set_yticks(levels, [f"{level:.2g}".replace("-", "−") for level in levels])
    else:
        sns.histplot(y=values, stat="probability", color=BLUE, ax=shares)
    shares.set(xlabel="Share of samples")
    return figure


@styled()
def search_figure(scores: Sequence[float | None], peaks: Sequence[float | None]) -> Figure:
    figure, (early, whole) = new_figure(PAGE, 2.5, columns=2, sharey=True)
    figure.set_layout_engine("constrained", wspace=0.06)
    history = pd.DataFrame({"score": scores, "peak": peaks}, np.arange(1, len(scores) + 1), dtype=float)
    starts = history["peak"].first_valid_index() or len(history)
    for axes, part, size in ((early, history[:_CLOSE_UP], 10), (whole, history, 4)):
        axes.axvspan(0, starts + 0.5, color=GREY, alpha=0.12, linewidth=0, label="Random starts")
        sns.scatterplot(part["score"], color=BLUE, s=size, linewidth=0, label=r"$\hat h_k$", legend=False, ax=axes)
        axes.plot(part["peak"], color=RED, label=r"$\mu_{\max}$")
        axes.set(xlabel="Iteration $k$", ylabel="log det of estimator (6)", xlim=(0, len(part) + 1))
    figure.legend(*early.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure
