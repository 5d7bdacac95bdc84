"""A config built in Python, as the plain mappings, lists, numbers and text that its types read."""

import os
from collections.abc import KeysView, Mapping, ValuesView
from datetime import date, time
from numbers import Integral, Real
from typing import Any

from oedflow.errors import UserError
from oedflow.io.config.document import MAX_DEPTH, Keys, locate


def plain_values(value: Any, keys: Keys = ()) -> Any:
    """A key whose value is None is left out. numpy and pandas are known by their methods, and not imported."""
    if len(keys) > MAX_DEPTH:
        raise UserError(locate(keys[:3], f"it is nested more than {MAX_DEPTH} deep. Check its brackets"))
    if isinstance(value, Mapping) or _is_series_of_names(value):
        entries = ((plain_values(key), entry) for key, entry in value.items() if entry is not None)
        return {key: plain_values(entry, (*keys, key)) for key, entry in entries}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range | ValuesView | KeysView):
        return [plain_values(item, (*keys, index)) for index, item in enumerate(value)]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Real) and not isinstance(value, Integral):
        return float(value)
    return value


def _is_series_of_names(value: Any) -> bool:
    """Such as the fitted values of an earlier result."""
    return hasattr(value, "to_dict") and all(isinstance(key, str) for key, _ in value.items())
