"""How compiled algorithms call a compiled model.

A model's functions work on up to LANES independent points at once: particles, grid points, candidate inputs
or parameter draws. Algorithms reach them by address, so each algorithm is compiled once for all models.

A *frame* holds the arguments, with shape (states + channels + parameters, LANES). A *result* has shape
(1 + states + parameters, 2, quantities, LANES). Its first axis is the VALUE, then the derivatives by each
state and each parameter; its second axis is MEAN or SD. Entries that are always zero are never written.

A transition's noise may be correlated. The second axis of its result then goes on past SD with the further *bands* of
the covariance's lower Cholesky factor L: entry [SD + k, i] is L[i, i − k].

A short loop over a constant number of lanes is unrolled before it can be vectorised, so such loops take their
length from an array or an argument.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oedflow.arrays import Floats
from oedflow.engine.jit import helper, inline

LANES = 64
VALUE = 0
MEAN, SD = 0, 1
LOWEST, HIGHEST = 0, 1
EXTREME, TIME = 0, 1
"""A transition that watches signals appends their extremes to its result: shape (side, EXTREME or TIME, signals)."""
PROBE = 2.0**60
"""A state at which to read the slopes of an affine function, so far out that they are not lost beside its offset."""

_POINTER = types.CPointer(types.float64)
SIGNATURE = types.int64(_POINTER, _POINTER, types.int64, _POINTER)
"""(frame, result, lanes in use, context) → how many lanes plain floats did not suffice for.

A formula's context is 1 to keep to plain floats, or else 0.
"""

Routine = tuple[int, int]
"""The addresses of a function with that signature, and of its context."""


class Functions(NamedTuple):
    """A model's sizes, and its functions without and with derivatives."""

    states: int
    channels: int
    parameters: int
    outputs: int
    count_outputs: int
    """Bit j is set if output j is a Poisson count."""
    bands: int
    initial: Routine
    transition: Routine
    transition_derivatives: Routine
    transition_tangent: Routine
    """It replaces the derivatives by the parameters that the result holds with those after the move, and gives no
    others. That saves work in continuous time; in discrete time its address is 0."""
    output: Routine
    output_derivatives: Routine


@intrinsic
def call(_: Any, routine: Any, frame: Any, result: Any, lanes: Any) -> Any:
    """Call a routine on two contiguous arrays."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = [target.make_array(signature.args[i])(target, builder, values[i]).data for i in (1, 2)]
        argument_types = [target.get_value_type(argument) for argument in SIGNATURE.args]
        address, context = (builder.extract_value(values[0], i) for i in (0, 1))
        function = builder.inttoptr(address, ir.FunctionType(ir.IntType(64), argument_types).as_pointer())
        return builder.call(function, [*pointers, values[3], builder.inttoptr(context, argument_types[3])])

    return types.int64(types.UniTuple(types.int64, 2), frame, result, types.int64), generate


@helper
def lane_array(shape: Any) -> Floats:
    """Zeros of shape (*shape, LANES) that start on a cache line, so that no vector straddles two."""
    size = LANES
    for length in shape:
        size *= length
    memory = np.zeros(size + 8)
    start = -np.int64(memory.ctypes.data) % 64 // 8
    return memory[start : start + size].reshape((*shape, LANES))


def aligned_rows(*shape: int) -> Floats:
    """`lane_array`, from Python."""
    return lane_array.py_func(shape)  # type: ignore[attr-defined]


@helper
def new_move(model: Functions) -> Floats:
    """The result of a transition."""
    return lane_array((1 + model.states + model.parameters, 1 + model.bands, model.states))


@helper
def new_result(model: Functions, quantities: int) -> Floats:
    return lane_array((1 + model.states + model.parameters, 2, quantities))


@helper
def new_frame(model: Functions, theta: Floats) -> Floats:
    """A frame with the same parameters in every lane."""
    frame = lane_array((model.states + model.channels + model.parameters,))
    fill_rows(frame, model.states + model.channels, theta)
    return frame


@inline
def fill_rows(frame: Floats, first_row: int, values: Floats) -> None:
    for i in range(len(values)):
        row, value = np.uint64(first_row + i), values[i]
        for lane in range(frame.shape[1]):
            frame[row, lane] = value


@inline
def copy_rows(source: Floats, target: Floats, lanes: int) -> None:
    """All of `source`, into the first rows of `target`."""
    for row in range(len(source)):
        for lane in range(lanes):
            target[row, lane] = source[row, lane]


@inline
def load_states(frame: Floats, states: Floats, first: int) -> int:
    """Copy columns `first` onward of `states` (states, points) into the frame. Returns the lanes filled."""
    lanes = min(frame.shape[1], states.shape[1] - first)
    for i in range(states.shape[0]):
        for lane in range(lanes):
            frame[i, lane] = states[i, np.uint64(first + lane)]
    return int(lanes)


@inline
def is_count(model: Functions, output: int) -> bool:
    return (model.count_outputs >> output) & 1 == 1


@inline
def is_zero(law: Floats, i: int, j: int, lanes: int) -> bool:
    """Whether mean i is independent of state j in every lane, as most are in a large model."""
    if law[1 + j, MEAN, i, 0] != 0:
        return False
    nonzero = False
    for lane in range(lanes):
        nonzero |= law[1 + j, MEAN, i, lane] != 0
    return not nonzero
