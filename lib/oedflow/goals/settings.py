"""A case's `criterion`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from oedflow.schema import Formula, Name, Section, as_list


class CriterionSpec(Section):
    """Written `D`, `A`, `E`, `I`, `{c: FORMULA}` or `{Ds: [names]}`."""

    name: Literal["D", "A", "E", "I", "c", "Ds"] = "D"
    c: Formula | None = None
    Ds: Annotated[list[Name], BeforeValidator(as_list), Field(min_length=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, content: Any) -> Any:
        if isinstance(content, dict) and len(content) == 1 and content.keys() <= {"c", "Ds"}:
            return {"name": next(iter(content)), **content}
        return {"name": content} if isinstance(content, str) else content

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if (self.name == "c") != (self.c is not None) or (self.name == "Ds") != (self.Ds is not None):
            raise ValueError("write D, A, E, I, {c: FORMULA} or {Ds: [names]}")
        return self
