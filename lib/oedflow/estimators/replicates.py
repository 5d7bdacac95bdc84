"""Averaging information matrices over simulated data sets.

*Work* is in seconds of a current processor core, but is counted from operations, so that results are the same on
every machine.
"""

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.matrices import generalised_inverse
from oedflow.estimators.settings import AutoEstimator

USUAL_WORK = 12.0
MOST_WORK = 300.0
FIT_ERROR = 0.05
"""The error in log det to which a filter is set up for a fit."""


def work_allowed(error: float) -> float:
    """A rougher estimate than the default gets less, and a finer one more, like the data that it needs."""
    return min(USUAL_WORK * (AutoEstimator().error / error) ** 2, MOST_WORK)


def relative_traces(reference: Floats, replicates: Floats) -> Floats:
    """tr(reference⁻¹ replicate): to first order, each replicate's log det minus a constant."""
    return np.asarray(np.einsum("ij,rij->r", generalised_inverse(reference), replicates))


def standard_error(values: Floats) -> float:
    return float(values.std(ddof=1) / np.sqrt(len(values)))


def log_det_error(replicates: Floats) -> float:
    """The standard error of the mean's log determinant, by the delta method."""
    return standard_error(relative_traces(replicates.mean(axis=0), replicates))


def shortfall(error: float, target: float) -> tuple[str, ...]:
    """The warning for an estimate that ran out of work before it reached its target."""
    if error <= 2 * target:
        return ()
    return (f"The error of log det is {error:.2g}, above the target of {target:g}: the limit on work was reached.",)
