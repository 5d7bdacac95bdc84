"""Fisher scoring on a likelihood whose score has Monte Carlo noise.

Full steps come first. Once they are no longer than the noise and the estimate's own error explain, the steps
shrink as 1/k, which averages the noise away (Robbins and Monro).
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.arrow import Arrow
from oedflow.inference.scoring import Maxima, Surface

NOISE_SHARE = 0.02
"""The Monte Carlo variance to leave in an estimate, as a share of its statistical variance."""
SETTLED = 1.5
LONGEST_STEP = 5.0
"""Both in standard errors, per parameter."""
MOST_FULL_STEPS = 15


def ascend_noisily(likelihoods: Surface, starts: Floats, bounds: Floats, most_averaged: int, own: int) -> Maxima:
    thetas, (count, p) = starts.copy(), starts.shape
    values, scores, information = np.zeros(count), np.zeros((count, p)), np.zeros((count, p, 0))
    averaged, noise = np.zeros(count), np.zeros(count)
    active = np.arange(count)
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
        averaged[active] += settled
        shares = np.where(settled, 1 / averaged[active].clip(min=1), np.minimum(1, LONGEST_STEP / np.sqrt(squared)))
        thetas[active] += shares[:, None] * steps
        # With many data sets their pooled noise is known well after one step; with one it takes a few.
        samples = (averaged - 1).clip(min=0).sum()
        needed = noise.sum() / samples / NOISE_SHARE if samples >= 3 else np.inf
        active = active[averaged[active] < min(max(needed, 2), most_averaged)]
        if not len(active):
            break
    return Maxima(thetas, values, scores, information, np.isfinite(values) & (averaged > 0))
