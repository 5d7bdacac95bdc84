"""How long a filter takes to forget a past state."""

import numpy as np

from oedflow.estimators.setup import Setup
from oedflow.model.model import FILTER_TOLERANCE

FORGOTTEN = 0.1
"""The correlation, given the data, at which a past state counts as forgotten."""


def filter_memory(setup: Setup, rng: np.random.Generator) -> int:
    """The most rows for which a Kalman filter along one simulated run stays correlated with an earlier state."""
    model, theta, schedule = setup.model, setup.theta, setup.schedule
    states = setup.simulate(rng, 1).states[0]
    seen = model.observe(theta, schedule.row_drive, states)
    with np.errstate(all="ignore"):  # A slope that is infinite belongs to a fixed start, which has nothing to forget.
        slopes = seen.mean_by_state / seen.sd[..., None]
    slopes = np.where(setup.experiment.measured[..., None] & np.isfinite(slopes), slopes, 0.0)
    moves = model.transition(theta, schedule.drive, states[schedule.intervals], FILTER_TOLERANCE)
    noises, ends = moves.dual_covariance[:, 0], np.r_[schedule.row_steps[1:], len(schedule)]

    covariance = np.diag(model.initial(theta, schedule.drive[0]).sd ** 2)
    link, then, since, longest = covariance, np.diag(covariance), 0, 1
    for t, first in enumerate(schedule.row_steps):
        for slope in slopes[t]:
            cross = covariance @ slope
            gain = cross[:, None] / (1 + slope @ cross)
            covariance, link = covariance - gain * cross, link - gain * (slope @ link)
        for step in range(first, ends[t]):
            matrix = np.where(covariance.diagonal() > 0, moves.mean_by_state[step], 0.0)
            covariance, link = matrix @ covariance @ matrix.T + noises[step], matrix @ link
        covariance = (covariance + covariance.T) / 2
        longest = max(longest, t + 1 - since)
        if not (link**2 > FORGOTTEN**2 * covariance.diagonal()[:, None] * then).any():
            link, then, since = covariance, covariance.diagonal(), t + 1
    return longest
