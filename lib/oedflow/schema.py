"""The base class and the value types that every part of the config shares."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationInfo,
    model_validator,
)

from oedflow.errors import suggestion
from oedflow.formulas import syntax


class Misplaced(ValueError):
    """A fault found while checking a section, which lies at `keys` below that section."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class Section(BaseModel):
    """A mapping in the config. It is immutable and refuses keys that it does not know."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, ser_json_inf_nan="strings", serialize_by_alias=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in content if isinstance(content, dict) else ():
            if key not in keys:
                raise Misplaced(f"unknown key. {suggestion(str(key), keys)}", key)
        return content


def _number(value: Any) -> Any:
    return syntax.number(value) if isinstance(value, str) else value


def _formula(value: Any) -> Any:
    text = repr(value) if isinstance(value, int | float) else value
    if isinstance(text, str):
        syntax.parse(text)
    return text


def _name(name: str) -> str:
    if not syntax.NAME.fullmatch(name):
        raise ValueError("a name has only letters, digits and _, and does not start with a digit. Rename it")
    return name


def _folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise ValueError("this name becomes a folder, so it has up to 60 letters, digits, _ and -. Rename it")
    return name


def _ascending(interval: tuple[float, float]) -> tuple[float, float]:
    if not interval[0] < interval[1]:
        raise ValueError("write [low, high] with low below high")
    return interval


def _open_end(value: Any) -> Any:
    return (
        float(str(value).lower().replace(".", ""))
        if re.fullmatch(r"[-+]?\.?inf(inity)?", str(value), re.I)
        else _number(value)
    )


def _fill_ends(ends: Any) -> Any:
    """An end that is not given is open."""
    if isinstance(ends, list) and len(ends) == 2:
        return [-math.inf if ends[0] is None else ends[0], math.inf if ends[1] is None else ends[1]]
    return ends


def _existing_file(path: Path, info: ValidationInfo) -> Path:
    located = ((info.context or {}).get("folder", Path()) / path).absolute()
    if not located.is_file():
        raise ValueError(f"there is no file '{path}'. Give its path relative to the config")
    return located


def one_of(*kinds: type[Section]) -> BeforeValidator:
    """Pick among sections by their `method` key, which may also stand alone; the first is the default."""
    by_method = {get_args(kind.model_fields["method"].annotation)[0]: kind for kind in kinds}

    def pick(content: Any, info: ValidationInfo) -> Any:
        if isinstance(content, kinds):
            return content
        keys = content if isinstance(content, dict) else {"method": content}
        method = str(keys.get("method", next(iter(by_method))))
        if method not in by_method:
            raise Misplaced(f"unknown method '{method}'. {suggestion(method, by_method)}", "method")
        return by_method[method].model_validate(keys, context=info.context)

    return BeforeValidator(pick)


def as_list(value: Any) -> Any:
    """Let one item stand for a list of one, and leave out items that are not given."""
    if isinstance(value, list):
        return [item for item in value if item is not None]
    return [value] if isinstance(value, str) else value


Number = Annotated[FiniteFloat, BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0)]
Count = Annotated[int, BeforeValidator(_number), Field(ge=1)]
Formula = Annotated[str, BeforeValidator(_formula)]
Name = Annotated[str, AfterValidator(_name)]
FolderName = Annotated[str, AfterValidator(_folder_name)]
Interval = Annotated[tuple[Number, Number], AfterValidator(_ascending)]
_End = Annotated[float, BeforeValidator(_open_end)]
Bounds = Annotated[tuple[_End, _End], BeforeValidator(_fill_ends), AfterValidator(_ascending)]
"""An interval whose ends may be `-inf` and `inf`."""
File = Annotated[Path, AfterValidator(_existing_file)]
