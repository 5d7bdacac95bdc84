"""Fisher scoring on a likelihood whose score has Monte Carlo noise.

Full steps come first. Once they are no longer than the noise and the estimate's own error explain, the steps
shrink as 1/k, which averages the noise away (Robbins and Monro). At a maximum the full steps then have a mean of 0.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.scoring import Maxima, Surface

NOISE_SHARE = 0.02
"""The Monte Carlo variance to leave in an estimate, as a share of its statistical variance."""
SETTLED = 1.5
LONGEST_STEP = 5.0
"""Both in standard errors, per parameter."""
MOST_FULL_STEPS = 15
NEAR = 0.5
"""In standard errors too: how far from the maximum a climb may have ended, by its Monte Carlo error or its drift."""


def ascend_noisily(likelihoods: Surface, starts: Floats, bounds: Floats, most_averaged: int, own: int) -> Maxima:
    thetas, (count, p) = starts.copy(), starts.shape
    values, scores, information = np.zeros(count), np.zeros((count, p)), np.zeros((count, p, 0))
    averaged, noise = np.zeros(count), np.zeros(count)
    active, history = np.arange(count), np.zeros((count, MOST_FULL_STEPS + most_averaged, p))
    for iteration in range(MOST_FULL_STEPS + most_averaged):
        values[active], scores[active], fresh = likelihoods(thetas[active], active)
        information = information if iteration else np.zeros_like(fresh)
        usable = np.isfinite(values[active] + scores[active].sum(axis=1) + fresh.sum(axis=(1, 2)))
        values[active[~usable]], active, fresh = -np.inf, active[usable], fresh[usable]
        information[active] += (fresh - information[active]) / np.maximum(averaged[active], 1)[:, None, None]
        arrows = [Arrow(information[k], own) for k in active]
        steps = np.reshape([arrow.solve(scores[k]) for k, arrow in zip(active, arrows, strict=True)], (-1, p))
        steps = np.clip(thetas[active] + steps, *bounds.T) - thetas[active]
        squared = (
            np.array([arrow.quadratic(step[None])[0] for step, arrow in zip(steps, arrows, strict=True)]).clip(
                min=1e-300
            )
            / p
        )

        settled = (averaged[active] > 0) | ((iteration > 0) & (squared < SETTLED**2)) | (iteration >= MOST_FULL_STEPS)
        noise[active] += np.where(averaged[active] > 0, squared, 0.0)
        history[active, averaged[active].astype(int)] = steps
        averaged[active] += settled
        shares = np.where(settled, 1 / averaged[active].clip(min=1), np.minimum(1, LONGEST_STEP / np.sqrt(squared)))
        thetas[active] += shares[:, None] * steps
        # With many data sets their pooled noise is known well after one step; with one it takes a few.
        samples = (averaged - 1).clip(min=0).sum()
        needed = noise.sum() / samples / NOISE_SHARE if samples >= 3 else np.inf
        active = active[averaged[active] < min(max(needed, 2), most_averaged)]
        if not len(active):
            break
    converged = np.isfinite(values)
    for k in np.flatnonzero(converged):
        converged[k] = _has_converged(history[k, : int(averaged[k])], Arrow(information[k], own))
    return Maxima(thetas, values, scores, information, converged)


def _has_converged(steps: Floats, arrow: Arrow) -> bool:
    """From the full steps of the averaging. The later half's mean is the way still to go, with their noise."""
    later = steps[len(steps) // 2 :]
    mean, p = later.mean(axis=0, keepdims=True), steps.shape[1]
    noise = arrow.quadratic(later - mean).sum() / max(len(later) - 1, 1) / p
    drift, error = np.sqrt(np.maximum([arrow.quadratic(mean)[0] / p, noise / len(later)], 0))
    return bool(drift < NEAR + 3 * error and noise / len(steps) < NEAR**2)
