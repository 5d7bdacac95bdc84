"""Compiling a model's generated source, through the disk cache."""

import hashlib
import sys
from collections.abc import Callable, Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np

from oedflow.engine.cache import cached
from oedflow.engine.codegen import generate_source
from oedflow.engine.jit import OPTIONS, entry_name
from oedflow.engine.lanes import SIGNATURE, Routine
from oedflow.formulas.channels import Channels
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.equations import Equations
from oedflow.formulas.syntax import Tree
from oedflow.sources import fingerprint

_MODELS: dict[str, CompiledModel] = {}
_CONTEXTS = np.array([0.0, 1.0])
_REPLAYING, _PLAIN = _CONTEXTS.ctypes.data, _CONTEXTS[1:].ctypes.data


class CompiledModel:
    """Each of a model's functions is generated and compiled when first asked for."""

    def __init__(self, name: str, spec: ModelSpec, root_widths: Mapping[Tree, float]) -> None:
        self._root_widths = root_widths
        self._name, self._spec, self.channels = name, spec, Channels(spec)
        self._compiled: dict[str, Any] = {}

    @cached_property
    def equations(self) -> Equations:
        return Equations(self._spec, self._root_widths)

    def routine(self, function: str, plain: bool = False) -> Routine:
        if function not in self._compiled:
            self._compiled[function] = cached(f"{self._name}_{function}", partial(self._compile, function))
        return self._compiled[function].address, _PLAIN if plain else _REPLAYING

    def _compile(self, function: str, folder: Path | None) -> Any:
        name = f"{self._name}_{function}"
        path = None if folder is None else folder / f"{name}.py"
        if path is not None and path.exists():
            source = path.read_text()
        else:
            source = generate_source(self.equations, function)
            if path is not None:
                path.write_text(source)
        module = sys.modules[name] = ModuleType(name)
        exec(compile(source, path or "<generated>", "exec"), module.__dict__)
        # A fused multiply-add would make 1 - 0.1*x negative at x = 10.
        return numba.cfunc(SIGNATURE, cache=bool(folder), **OPTIONS | {"fastmath": False})(getattr(module, function))


def compile_model(spec: ModelSpec, root_widths: Mapping[Tree, float]) -> CompiledModel:
    """Models that differ only in their parameters' values share their compiled code."""
    structure = (
        spec.model_dump_json(exclude={"parameters", "sample_time", "derived"})
        + repr(list(spec.parameters))
        + repr((spec.derived_in_use, root_widths))
    )
    digest = hashlib.sha256((structure + fingerprint(Path(__file__))).encode()).hexdigest()
    name = f"model_{digest[:20]}"
    return _MODELS.setdefault(name, CompiledModel(name, spec, root_widths))


@cache
def compile_generic(function: Callable[..., None]) -> Any:
    """A function of the library that has a model function's signature."""
    return cached(entry_name(function), lambda folder: numba.cfunc(SIGNATURE, cache=bool(folder), **OPTIONS)(function))
