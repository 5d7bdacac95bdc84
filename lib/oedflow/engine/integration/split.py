"""The transition of linear states whose mean and noise are found apart.

The noise has the exact covariance for the time since the last kick, however the mean got there: by adaptive steps,
under a forcing that is not linear in time, or by steps whose lengths move with a dead time.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.context import reader_of
from oedflow.engine.lanes import LANES, MEAN, SD, Routine, aligned_rows, call, copy_rows


class SplitWorkspace(NamedTuple):
    mean: Routine
    noise: Routine
    duration: int
    kick: int
    shifts: Integers
    """These three are rows of the frame."""
    frame: Floats
    moved: Floats
    width: int
    """The columns of the result that are asked for."""


_read = reader_of(
    SplitWorkspace((0, 0), (0, 0), 0, 0, np.zeros(1, np.int64), aligned_rows(1), aligned_rows(1, 2, 1), 1)
)


def split_flow(frame: Any, result: Any, lanes: int, context: Any) -> int:
    space = _read(context)
    n, own = space.moved.shape[2], space.frame
    given, out = numba.carray(frame, own.shape), numba.carray(result, (space.width, 1 + n, n, LANES))
    copy_rows(given, own, lanes)
    is_kicked = False
    for lane in range(lanes):
        own[space.duration, lane] = own[space.kick, lane] ** 2
        is_kicked |= own[space.kick, lane] != 0
        for k in range(len(space.shifts)):
            own[space.shifts[k], lane] = 0.0
    if is_kicked:  # Otherwise the noise's matrices are kept for the next kick.
        call(space.noise, own, out, lanes)
    call(space.mean, given, space.moved, lanes)
    for column in range(space.width):
        copy_rows(space.moved[column, MEAN], out[column, MEAN], lanes)
        for band in range(0 if is_kicked else n):
            out[column, SD + band].fill(0.0)
    return 0
