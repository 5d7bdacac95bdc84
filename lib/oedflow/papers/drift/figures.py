"""The drift study's figure and table."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from oedflow.estimates import Estimate
from oedflow.report.style import BLUE, GREY, ORANGE, PAGE, new_figure, plain, styled
from oedflow.report.tables import Rows

_ROLES = {"Errors taken to be white": ORANGE, "Disturbance learnt": BLUE}


def drift_rows(study: dict[str, Any]) -> Rows:
    header = ["Fit", *(f"Coverage of {name}" for name in study["truth"])]
    rows = [[*header, "Gain of the next experiment", "Gain of both experiments"]]
    for k, (role, coverage) in enumerate(zip(_ROLES, study["coverage"], strict=True)):
        gains = study["gains"] * k
        rows.append([role, *(str(Estimate.from_json(each)) for each in coverage + gains), *["", ""] * (not gains)])
    return rows


@styled()
def drift_figure(study: dict[str, Any]) -> Figure:
    """A column for each way to fit: the first parameter's intervals, and below them the first record's next input."""
    figure, axes = new_figure(PAGE, 3.1, 2, 2, sharey="row", height_ratios=[2.4, 1])
    (name, value), *_ = study["truth"].items()
    intervals, gain = np.array(study["intervals"], dtype=float), study["gains"][0]["value"]
    for k, ((role, colour), (top, bottom)) in enumerate(zip(_ROLES.items(), axes.T, strict=True)):
        top.axhline(value, color=GREY, linewidth=0.6)
        top.vlines(np.arange(1, intervals.shape[1] + 1), *intervals[k].T, color=colour, linewidth=1.6)
        top.set(title=f"{role}: coverage {study['coverage'][k][0]['value']:.0%}", xlabel="record")
        bottom.step(np.arange(len(study["inputs"][k])), study["inputs"][k], where="post", color=colour, linewidth=0.7)
        bottom.set(xlabel="sample", title=f"Its next input has {gain:.2f} × the information" if k else "Its next input")
    axes[0, 0].set_ylabel(f"95% interval of {plain(name)}")
    axes[1, 0].set_ylabel("input")
    return figure
