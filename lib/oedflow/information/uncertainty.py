"""Parameter values that the stated uncertainty allows."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model


def stated_sds(model: Model) -> Floats:
    """Each parameter's `sd`, or 0 where it has none."""
    return np.array([parameter.sd or 0.0 for parameter in model.spec.parameters.values()])


def parameter_draws(model: Model, count: int, rng: np.random.Generator) -> Floats:
    """Independent normal parameters, cut off at their bounds, as a Latin hypercube of shape (count, p)."""
    from scipy.special import ndtr, ndtri

    sds = stated_sds(model)
    low, high = ndtr((model.bounds.T - model.nominal) / np.where(sds > 0, sds, 1.0))
    strata = rng.permuted(np.tile(np.arange(count)[:, None], len(sds)), axis=0)
    return model.nominal + sds * ndtri(low + (high - low) * (strata + 0.5) / count)
