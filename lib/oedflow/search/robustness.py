"""How a design's gain over a rival holds when one nominal value at a time is wrong."""

from typing import Any

import numpy as np

from oedflow.arrays import Floats
from oedflow.model.model import Model

WRONG_BY = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
"""How far each parameter is moved to test the gain, in its sd."""
USUAL_DOUBT = 0.1
"""The relative sd of a parameter that states none."""


def moved_one_at_a_time(model: Model, sds: Floats) -> Floats:
    """Parameter vectors, one a row, within the bounds. An sd of 0 is one that is not stated."""
    sds = np.where(sds > 0, sds, USUAL_DOUBT * np.where(model.nominal == 0, 1, np.abs(model.nominal)))
    thetas = np.clip(model.nominal + WRONG_BY[:, None, None] * np.diag(sds), *model.bounds.T)
    return thetas.reshape(-1, len(sds))


def gains(model: Model, thetas: Floats, values: Floats, rival: str) -> dict[str, Any]:
    """A summary's `robustness`. `values` holds the criterion at `thetas`: the design's, then the rival's."""
    p = len(model.parameters)
    with np.errstate(invalid="ignore", over="ignore"):
        efficiencies = np.exp(values[0] - values[1]).reshape(-1, p)
    return {
        "against": rival,
        "parameters": {
            name: {"values": thetas[j::p, j].tolist(), "efficiency": efficiencies[:, j].tolist()}
            for j, name in enumerate(model.parameters)
        },
    }
