"""Compiling a model's generated source, through the disk cache."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numba

from oedflow.config.model import ModelSpec
from oedflow.model import elementary
from oedflow.model.cache import cached
from oedflow.model.jit import OPTIONS, entry_name
from oedflow.model.lanes import SIGNATURE
from oedflow.sources import fingerprint

_NO_FILE = "<generated>"
_MODELS: dict[str, "CompiledModel"] = {}


class CompiledModel:
    """The generated module of one model. Each of its functions is compiled when first asked for."""

    def __init__(self, name: str, spec: ModelSpec) -> None:
        self._name, self._spec = name, spec
        self._compiled: dict[str, Any] = {}

    def address(self, function: str) -> int:
        if function not in self._compiled:
            self._compiled[function] = _compile(f"{self._name}-{function}", getattr(self._module, function))
        return int(self._compiled[function].address)

    @cached_property
    def _module(self) -> ModuleType:
        return cached(self._name, self._load)

    def _load(self, folder: Path | None) -> ModuleType:
        path = None if folder is None else folder / f"{self._name}.py"
        if path is not None and path.exists():
            source = path.read_text()
        else:
            from oedflow.model.codegen import generate_source  # sympy loads only for a new model.

            source = generate_source(self._spec)
            if path is not None:
                path.write_text(source)
        module = sys.modules[self._name] = ModuleType(self._name)
        exec(compile(source, path or _NO_FILE, "exec"), module.__dict__)
        return module


def compile_model(spec: ModelSpec) -> CompiledModel:
    """Models that differ only in their parameters' values share their compiled code."""
    structure = spec.model_dump_json(exclude={"parameters", "sample_time"}) + repr(list(spec.parameters))
    generator = fingerprint(Path(__file__)) + fingerprint(Path(elementary.__file__))
    digest = hashlib.sha256((structure + generator).encode()).hexdigest()
    name = f"model_{digest[:20]}"
    return _MODELS.setdefault(name, CompiledModel(name, spec))


@cache
def compile_generic(function: Callable[..., None]) -> Any:
    """A function of the library that has a model function's signature."""
    return _compile(entry_name(function), function)


def _compile(entry: str, function: Callable[..., None]) -> Any:
    on_disk = function.__code__.co_filename != _NO_FILE
    return cached(entry, lambda folder: numba.cfunc(SIGNATURE, cache=on_disk and bool(folder), **OPTIONS)(function))
