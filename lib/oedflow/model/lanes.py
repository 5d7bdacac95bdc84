"""How compiled algorithms call a compiled model.

A model's functions work on up to LANES independent points at once: particles, grid points, candidate inputs
or parameter draws. Algorithms reach them by address, so each algorithm is compiled once for all models.

A *frame* holds the arguments, with shape (states + inputs + parameters, LANES). A *result* has shape
(1 + states + parameters, 2, quantities, LANES). Its first axis is the VALUE, then the derivatives by each
state and each parameter; its second axis is MEAN or SD. Entries that are always zero are never written.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oedflow.arrays import Floats
from oedflow.model.jit import helper, inline

LANES = 64
VALUE = 0
MEAN, SD = 0, 1

_POINTER = types.CPointer(types.float64)
SIGNATURE = types.void(_POINTER, _POINTER, types.int64, types.float64, types.CPointer(types.int64))
"""(frame, result, lanes in use, duration, context). Only the integrator reads the last two."""


class Functions(NamedTuple):
    """A model's sizes, and the addresses of its functions without and with derivatives."""

    states: int
    inputs: int
    parameters: int
    outputs: int
    count_outputs: int
    """Bit j is set if output j is a Poisson count."""
    initial: int
    transition: int
    transition_derivatives: int
    output: int
    output_derivatives: int
    context: int


@intrinsic
def call(_: Any, address: Any, frame: Any, result: Any, lanes: Any, duration: Any, context: Any) -> Any:
    """Call the function of type SIGNATURE at `address` on two contiguous arrays."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = [target.make_array(signature.args[i])(target, builder, values[i]).data for i in (1, 2)]
        argument_types = [target.get_value_type(argument) for argument in SIGNATURE.args]
        function = builder.inttoptr(values[0], ir.FunctionType(ir.VoidType(), argument_types).as_pointer())
        builder.call(
            function, [*pointers, values[3], values[4], builder.inttoptr(values[5], argument_types[4])]
        )

    return types.void(types.int64, frame, result, types.int64, types.float64, types.int64), generate


@helper
def new_result(model: Functions, quantities: int) -> Floats:
    return np.zeros((1 + model.states + model.parameters, 2, quantities, LANES))


@helper
def new_frame(model: Functions, theta: Floats) -> Floats:
    """A frame with the same parameters in every lane."""
    frame = np.zeros((model.states + model.inputs + model.parameters, LANES))
    fill_rows(frame, model.states + model.inputs, theta)
    return frame


@inline
def fill_rows(frame: Floats, first_row: int, values: Floats) -> None:
    for i in range(len(values)):
        row, value = np.uint64(first_row + i), values[i]
        for lane in range(LANES):
            frame[row, lane] = value


@inline
def load_states(frame: Floats, states: Floats, first: int, lanes: int) -> None:
    """Copy columns `first` onward of `states` (states, points) into the frame."""
    for i in range(states.shape[0]):
        for lane in range(lanes):
            frame[i, lane] = states[i, np.uint64(first + lane)]


@inline
def is_count(model: Functions, output: int) -> bool:
    return (model.count_outputs >> output) & 1 == 1
