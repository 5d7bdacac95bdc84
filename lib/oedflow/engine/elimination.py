"""Gauss-Jordan elimination, for the small positive definite systems of compiled code."""

from oedflow.arrays import Floats
from oedflow.engine.jit import hot


@hot
def eliminate(system: Floats, first: int, last: int) -> None:
    """Reduce these pivots' columns to those of the identity. The right-hand sides are further columns.

    A definite system needs no row swaps. The rows of the other pivots become their Schur complement.
    """
    for pivot in range(first, last):
        inverse = 1 / system[pivot, pivot]
        for j in range(system.shape[1]):
            system[pivot, j] *= inverse
        for i in range(len(system)):
            factor = 0.0 if i == pivot else system[i, pivot]
            for j in range(system.shape[1]):
                system[i, j] -= factor * system[pivot, j]
