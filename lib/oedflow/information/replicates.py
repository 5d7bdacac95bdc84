"""Averaging information matrices over simulated data sets."""

import numpy as np

from oedflow.arrays import Floats
from oedflow.information.matrices import generalised_inverse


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
    return (
        f"The error of log det is {error:.2g}, above the target of {target:g}: the limit on work was reached.",
    )
