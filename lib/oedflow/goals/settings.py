"""A case's `criterion` and `precision`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from oedflow.formulas.syntax import number
from oedflow.schema import Formula, Misplaced, Section, as_list


class CriterionSpec(Section):
    """Written `D`, `A`, `E`, `I`, `T`, `{c: FORMULA}` or `{Ds: [names]}`."""

    name: Literal["D", "A", "E", "I", "T", "c", "Ds"] = "D"
    c: Formula | None = None
    Ds: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, content: Any) -> Any:
        if isinstance(content, dict) and len(content) == 1 and content.keys() <= {"c", "Ds"}:
            return {"name": next(iter(content)), **content}
        return {"name": content} if isinstance(content, str) else content

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if (self.name == "c") != (self.c is not None) or (self.name == "Ds") != (self.Ds is not None):
            raise ValueError("write D, A, E, I, T, {c: FORMULA} or {Ds: [names]}")
        return self


def _share(value: Any, *keys: str) -> float:
    text = str(value).strip()
    try:
        share = number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError as error:
        raise Misplaced(str(error), *keys) from None
    if not 0 < share < 1:
        raise Misplaced("it is a relative standard error, between 0 and 1. For 5%, write 0.05 or 5%", *keys)
    return share


def _shares(content: Any) -> Any:
    if not isinstance(content, dict):
        return _share(content)
    if not content:
        raise ValueError("give one relative standard error for all the parameters, or some by name")
    return {name: _share(value, name) for name, value in content.items()}


PrecisionSpec = Annotated[float | dict[str, float], BeforeValidator(_shares)]
