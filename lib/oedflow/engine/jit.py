"""Decorators for compiled code: a `kernel` is called from Python, and the others from compiled code."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np

from oedflow.engine.cache import cached
from oedflow.progress import advance
from oedflow.sources import fingerprint

# NaN and infinity keep their meaning: they are how a model reports that it failed.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_KERNEL = OPTIONS | {"no_cfunc_wrapper": True}
_INTERNAL = _KERNEL | {"no_cpython_wrapper": True}
INTERRUPTIONS: list[BaseException] = []
"""Ctrl-C or an error in Python code that a kernel called. It cannot pass through the kernel, so it waits here."""


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, numba.njit(**_INTERNAL, _nrt=True)(function))


def hot[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that allocates nothing, so that it needs no reference counts, which cost as much as a loop."""
    return cast(Function, numba.njit(**_INTERNAL, _nrt=False)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A hot helper that is merged into the loop that calls it, so that the loop vectorises."""
    return cast(Function, numba.njit(**_INTERNAL, _nrt=False, forceinline=True)(function))


def section[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of its one caller. As a helper, a large one would be optimised twice, which takes seconds."""
    return cast(Function, numba.njit(inline="always")(function))


def reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper whose sums may be reordered, so that they vectorise."""
    return cast(Function, numba.njit(**_INTERNAL | {"fastmath": {"contract", "reassoc", "nsz"}}, _nrt=False)(function))


def entry_name(function: Callable[..., Any]) -> str:
    """A cache entry's name. numba alone would miss an edit to a helper in another file."""
    return f"{function.__name__.strip('_')}-{fingerprint(Path(inspect.getfile(function)))}"


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, once for all models and all jobs. Each argument keeps the type it first had."""
    compiled: list[Callable[..., Any]] = []

    @wraps(function)
    def call(*arguments: Any) -> Any:
        uniform = [_uniform(each) if isinstance(each, np.ndarray) else each for each in arguments]
        if not compiled:
            signature = tuple(map(numba.typeof, map(_uniform, uniform)))
            compiled.append(
                cached(
                    entry_name(function),
                    lambda folder: numba.njit(signature, cache=folder is not None, **_KERNEL, **options)(function),
                )
            )
        try:
            result = compiled[0](*uniform)
        except TypeError:  # Before anything ran. Looking inside the tuples on every call would cost more.
            result = compiled[0](*map(_uniform, uniform))
        if INTERRUPTIONS:
            raise INTERRUPTIONS.pop()
        advance()
        return result

    return cast(Function, call)


def _uniform(argument: Any) -> Any:
    """To numba an array of another layout, or a read-only one, is of another type. So is a tuple that holds one."""
    if isinstance(argument, np.ndarray):
        return argument if argument.flags.carray else np.array(argument, order="C")
    return argument._make(map(_uniform, argument)) if hasattr(argument, "_make") else argument


def hot_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that allocates nothing."""
    return kernel(function, _nrt=False)
