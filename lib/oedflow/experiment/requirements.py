"""A case's `require`: relations between the inputs, such as `a + b <= 1`. They are parsed, never executed."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from oedflow.formulas import syntax

_SIGN = re.compile(r"(<=|>=|==|[<>=≤≥])")


class Relation(NamedTuple):
    text: str
    """As the case has it."""
    excess: str
    """A formula that must not be positive."""
    is_equality: bool


def relations(text: str) -> list[Relation]:
    """A chain such as `0 <= a - b <= 1` has several. A strict inequality admits its boundary too."""
    parts = _SIGN.split(text)
    if len(parts) < 3 or not all(part.strip() for part in parts):
        raise ValueError("write two formulas of the inputs with <=, >= or = between them")
    for side in parts[::2]:
        syntax.parse(side)
    return [
        Relation(text, f"({right}) - ({left})" if sign[0] in ">≥" else f"({left}) - ({right})", sign[0] == "=")
        for left, sign, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False)
    ]


def _checked(text: str) -> str:
    relations(text)
    return text


Requirement = Annotated[str, AfterValidator(_checked)]
