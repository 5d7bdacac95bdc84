"""How long a filter takes to forget a past state."""

import numpy as np

from oedflow.estimators.setup import Experiment
from oedflow.model.model import FILTER_TOLERANCE

FORGOTTEN = 0.1
"""The correlation, given the data, at which a past state counts as forgotten."""


def filter_memory(experiment: Experiment, rng: np.random.Generator) -> int:
    """The most samples for which a Kalman filter along one simulated run stays correlated with an earlier state."""
    model, theta, inputs = experiment.model, experiment.theta, experiment.inputs
    states = experiment.simulate(rng, 1).states[0]
    seen = model.observe(theta, inputs, states)
    with np.errstate(all="ignore"):  # A slope that is infinite belongs to a fixed start, which has nothing to forget.
        slopes = seen.mean_by_state / seen.sd[..., None]
    slopes = np.where(experiment.measured[..., None] & np.isfinite(slopes), slopes, 0.0)
    durations = set(experiment.stages[:, 0])
    moves = {duration: model.transition(theta, inputs, states, duration, FILTER_TOLERANCE) for duration in durations}
    noises = {duration: move.dual_covariance[:, 0] for duration, move in moves.items()}

    covariance = np.diag(model.initial(theta).sd ** 2)
    link, then, since, longest = covariance, np.diag(covariance), 0, 1
    for t in range(len(inputs)):
        for slope in slopes[t]:
            cross = covariance @ slope
            gain = cross[:, None] / (1 + slope @ cross)
            covariance, link = covariance - gain * cross, link - gain * (slope @ link)
        for duration, scale in experiment.stages:
            matrix = np.where(covariance.diagonal() > 0, moves[duration].mean_by_state[t], 0.0)
            covariance, link = matrix @ covariance @ matrix.T + scale**2 * noises[duration][t], matrix @ link
        covariance = (covariance + covariance.T) / 2
        longest = max(longest, t + 1 - since)
        if not (link**2 > FORGOTTEN**2 * covariance.diagonal()[:, None] * then).any():
            link, then, since = covariance, covariance.diagonal(), t + 1
    return longest
