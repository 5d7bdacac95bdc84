"""A design's gain over a rival, and how it holds when one nominal value at a time is wrong."""

from collections.abc import Mapping

import numpy as np

from oedflow.arrays import Floats
from oedflow.goals.criteria import Criterion
from oedflow.model.model import Model
from oedflow.results import Appraisal, Baseline, Robustness

WRONG_BY = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
"""How far each parameter is moved to test the gain, in its sd."""
USUAL_DOUBT = 0.1
"""The relative sd of a parameter that states none."""
_LONGEST, _BISECTIONS = 20.0, 40


def moved_one_at_a_time(model: Model, sds: Floats) -> Floats:
    """Parameter vectors, one a row, within the bounds. An sd of 0 is one that is not stated."""
    sds = np.where(sds > 0, sds, USUAL_DOUBT * np.where(model.nominal == 0, 1, np.abs(model.nominal)))
    thetas = np.clip(model.nominal + WRONG_BY[:, None, None] * np.diag(sds), *model.bounds.T)
    return thetas.reshape(-1, len(sds))


def equivalent_lengths(criterion: Criterion, earlier: Floats, design: Floats, rival: Floats) -> Floats:
    """How many times the rival must be repeated to match the design, both after the earlier experiments.

    The arguments are stacks of total information. NaN stays NaN, and a rival that never matches gives infinity.
    """
    target = criterion.value(earlier + design)
    with np.errstate(invalid="ignore", over="ignore"):
        lengths = np.exp(target - criterion.value(earlier + rival))
    if earlier.any():
        low, high = np.full((2, len(target)), [[-_LONGEST], [_LONGEST]])
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_short = criterion.value(earlier + np.exp(middle)[:, None, None] * rival) < target
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        lengths = np.select(
            [np.isnan(lengths), high == _LONGEST, low == -_LONGEST], [np.nan, np.inf, 0.0], np.exp(high)
        )
    return np.where(np.isfinite(earlier + design + rival).all(axis=(1, 2)), lengths, np.nan)


def geometric_mean(gains: Floats) -> float:
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.exp(np.log(gains).mean()))


def by_gain(gains: Mapping[str, Floats]) -> list[str]:
    """The rivals, the best first by the gain over each at the nominal values, which come first."""
    return sorted(gains, key=lambda name: np.nan_to_num(gains[name][0], nan=np.inf, posinf=1e300))


def add_baseline(summary: Appraisal, model: Model, name: str, log_det: float, gains: Floats, moved: Floats) -> None:
    """From the gains at the nominal values, at those `moved`, and at any draws. The first also gives the robustness."""
    at_moved, at_draws = np.split(gains[1:], [len(moved)])
    average = geometric_mean(at_draws) if len(at_draws) else None
    summary.baselines.append(Baseline(name, log_det, float(gains[0]), average_efficiency=average))
    summary.robustness = summary.robustness or robustness(model, moved, at_moved, name)


def robustness(model: Model, thetas: Floats, gains: Floats, rival: str) -> Robustness:
    """From the gains at `moved_one_at_a_time`."""
    p = len(model.parameters)
    rows = ({"values": thetas[j::p, j].tolist(), "efficiency": gains[j::p].tolist()} for j in range(p))
    return Robustness(rival, dict(zip(model.parameters, rows, strict=True)))
