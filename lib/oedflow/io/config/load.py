"""Checking a config, and saying what is wrong with it in the user's terms."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from oedflow.errors import UserError
from oedflow.io.config.document import Keys, locate, read_document
from oedflow.io.config.mapping import plain_values
from oedflow.io.config.root import Config

MAX_FAULTS_SHOWN = 5
_MAPPING = "this must be a mapping. Write key: value pairs"
_LIST = "this must be a list. Write it in [...]"
_WHOLE = "this must be a whole number"
_PLAIN_WORDS = {
    "missing": "this is required. Add it",
    "model_type": _MAPPING,
    "dict_type": _MAPPING,
    "list_type": _LIST,
    "tuple_type": _LIST,
    "int_from_float": _WHOLE,
    "int_parsing": _WHOLE,
    "string_type": "this must be a single value, without [...] or {{...}}",
    "too_long": "it has {actual_length} entries, and may have at most {max_length}. Remove some",
    "too_short": "it has {actual_length} entries, and needs at least {min_length}. Add some",
    "greater_than": "this must be above {gt}",
    "greater_than_equal": "this must be {ge} or more",
    "less_than_equal": "this is above the limit of {le}. Lower it",
    "literal_error": "this must be {expected}",
}


def load_config(path: str | Path, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and check a YAML config. `overrides` replaces top-level keys."""
    document = read_document(Path(path))
    return _validate(document.content | dict(overrides or {}), document.path.parent, document.describe)


def parse_config(content: Mapping[str, Any], folder: str | Path = ".") -> Config:
    """Check a config given as a mapping, whose file names are relative to `folder`."""
    return _validate(plain_values(content), Path(folder), locate)


def _validate(content: dict[str, Any], folder: Path, describe: Callable[[Keys, str], str]) -> Config:
    try:
        return Config.model_validate(content, context={"folder": folder})
    except ValidationError as error:
        faults = [describe(*_explain(fault)) for fault in error.errors()[:MAX_FAULTS_SHOWN]]
        raise UserError("\n".join(faults)) from None


def _explain(fault: Mapping[str, Any]) -> tuple[Keys, str]:
    keys = tuple(key for key in fault["loc"] if key != "[key]")
    context = fault.get("ctx", {})
    if "error" in context:
        return (*keys, *getattr(context["error"], "keys", ())), str(context["error"])
    if fault["type"] in _PLAIN_WORDS:
        return keys, _PLAIN_WORDS[fault["type"]].format(**context)
    return keys, fault["msg"].replace("Input should", "this must", 1)
