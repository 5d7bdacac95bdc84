"""A model's function as a list of operations, which is replayed for the rare lane where plain floats do not suffice.

Replaying is slow, but it is compiled once for all models, and only when a lane first needs it. Generated code finds it
through a global symbol, whose address cached machine code can look up.
"""

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from oedflow.arrays import Floats
from oedflow.engine.jit import INTERRUPTIONS
from oedflow.engine.lanes import SIGNATURE
from oedflow.formulas.graph import Graph, Node
lazy from oedflow.engine.compiler import compile_generic
lazy from oedflow.engine.replay import replay_lanes

OPERATIONS = (
    *("constant", "variable", "add", "negate", "multiply", "divide"),
    *("power", "sqrt", "abs", "sign", "maximum", "where"),
    *("exp", "expm1", "log", "log1p", "softplus", "sigmoid", "bell", "sinh", "cosh", "lookup", "slope"),
    *("sin", "tan", "asin", "atan", "tanh", "erf", "cos", "acos"),
)
HEADER = 4
"""A tape starts with its length, and the numbers of its operations, results and variables."""
_SYMBOL = "oedflow_replay"
_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)


def record_tape(graph: Graph, results: Mapping[int, Node]) -> Floats:
    """After the header: each operation's code, three operands and datum; each result's row and node; the tables.

    The datum of a table's operation is where that table starts, with its number of knots.
    """
    nodes = graph.needed_for(results.values())
    positions = {node: position for position, node in enumerate(nodes)}
    tables = [np.concatenate([[len(curve.knots)], *curve]) for curve in graph.curves]
    starts = HEADER + 5 * len(nodes) + 2 * len(results) + np.cumsum([0, *map(len, tables)])
    entries = [starts[-1], len(nodes), len(results), 1 + max(max(graph.variables[n], default=0) for n in nodes)]
    for name, operands, datum in map(graph.operations.__getitem__, nodes):
        padded = [*(positions[operand] for operand in operands), 0, 0, 0][:3]
        entries += [OPERATIONS.index(name), *padded, starts[int(datum)] if name in ("lookup", "slope") else datum]
    entries += [number for row, node in results.items() for number in (row, positions[node])]
    return np.concatenate([entries, *tables], dtype=float)


@intrinsic
def replay(_: Any, frame: Any, result: Any, lanes: Any, tape: Any) -> Any:
    """Compute again each lane whose first result is NaN."""

    def generate(target: Any, builder: Any, signature: Any, values: Any) -> None:
        argument_types = [target.get_value_type(argument) for argument in SIGNATURE.args]
        function_type = ir.FunctionType(ir.IntType(64), argument_types).as_pointer()
        cell = builder.module.globals.get(_SYMBOL) or cgutils.add_global_variable(
            builder.module, function_type, _SYMBOL
        )
        data = target.make_array(signature.args[3])(target, builder, values[3]).data
        builder.call(builder.load(cell), [*values[:3], data])

    return types.void(frame, result, types.int64, tape), generate


@_FUNCTION
def _compile_and_replay(*arguments: Any) -> int:
    if INTERRUPTIONS:
        return 0
    try:
        address = _CELL.value = compile_generic(replay_lanes).address
    except BaseException as interruption:
        INTERRUPTIONS.append(interruption)
        return 0
    return int(_FUNCTION(address)(*arguments))


_CELL = ctypes.cast(_compile_and_replay, ctypes.c_void_p)
binding.add_symbol(_SYMBOL, ctypes.addressof(_CELL))
