"""Handing a named tuple of numbers and arrays to a compiled function, whose signature has room for one pointer only.

Compiled code reads its fields by name, as from the tuple itself. Passing the tuple by value from one helper to the next
would copy every field, and take several times as long to compile.
"""

from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class Context:
    """The tuple laid out as numba holds it. The address is valid as long as this object lives."""

    def __init__(self, content: Any) -> None:
        self.content, self._words = content, np.array(_words(content), dtype=np.int64)
        self.address: int = self._words.ctypes.data


def reader_of(example: tuple[Any, ...]) -> Any:
    """For compiled code: the function from a context's address to its tuple, which has the types of `example`."""
    kind = _Reference(numba.typeof(example))

    @intrinsic
    def read(_: Any, pointer: Any) -> Any:
        return kind(pointer), lambda target, builder, _, args: builder.bitcast(args[0], target.get_value_type(kind))

    return read


class _Reference(types.Type):
    """numba's type for the address of a named tuple."""

    def __init__(self, content: Any) -> None:
        self.content = content
        super().__init__(f"Reference({content.instance_class.__name__})")

    def type_of(self, field: str) -> Any:
        own = self.content[self.content.fields.index(field)]
        return _Reference(own) if isinstance(own, types.NamedTuple) else own


@register_model(_Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.content).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, field: str) -> Any:
        return kind.type_of(field)


@lower_getattr_generic(_Reference)
def _load_field(target: Any, builder: Any, kind: _Reference, pointer: Any, field: str) -> Any:
    address = cgutils.gep_inbounds(builder, pointer, 0, kind.content.fields.index(field))
    return address if isinstance(kind.type_of(field), _Reference) else _load_invariant(builder, address)


def _load_invariant(builder: Any, address: Any) -> Any:
    """Marked as never changing, so that a loop which reads a field still vectorises."""
    kind = address.type.pointee
    if not hasattr(kind, "elements"):
        value = builder.load(address)
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value
    value = kind(None)
    for index in range(len(kind.elements)):
        part = _load_invariant(builder, cgutils.gep_inbounds(builder, address, 0, index))
        value = builder.insert_value(value, part, index)
    return value


def _words(content: Any) -> list[int]:
    if isinstance(content, tuple):
        return [*_words(part) for part in content]
    if isinstance(content, np.ndarray):  # The fields of numba's ArrayModel, with no owner to count references on.
        assert content.flags.c_contiguous
        return [0, 0, content.size, content.itemsize, content.ctypes.data, *content.shape, *content.strides]
    return [int(np.float64(content).view(np.int64)) if isinstance(content, float) else int(content)]
