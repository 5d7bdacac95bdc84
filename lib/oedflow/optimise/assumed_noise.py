"""The noise that a design takes an output to have, where the model states none and no fit has estimated it."""

import numpy as np

from oedflow.arrays import Floats, Mask


def assumed_noise(unknown: Mask, means: Floats, sds: Floats) -> Floats:
    """The factor on each output's noise, from its typical `means` and `sds` (outputs, points).

    It is 1 if the noise is stated, or if there is only one output. Among several, a noise of 1 would weigh each by its
    unit. So a noise that is left out is taken to be the same share of its output's spread as for the others.
    """
    if len(unknown) == 1 or not unknown.any():
        return np.ones(len(unknown))
    valid_means, valid_sds = np.ma.masked_invalid(means), np.ma.masked_invalid(sds)
    sizes, spreads = abs(valid_means).max(axis=1).filled(0), valid_means.std(axis=1).filled(0)
    spreads = np.select([spreads > 1e-12 * sizes, sizes > 0], [spreads, sizes], 1.0)
    shares = np.sqrt((valid_sds**2).mean(axis=1).filled(1)) / spreads
    return np.where(unknown, spreads * np.exp(np.log(shares[~unknown if not unknown.all() else unknown]).mean()), 1.0)
