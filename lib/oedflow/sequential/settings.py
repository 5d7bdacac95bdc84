"""A case's `next`: how the next runs of a regression are chosen, and where a dynamic experiment starts."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from oedflow.errors import suggestion
from oedflow.formulas.definition import ModelSpec
from oedflow.schema import Count, Misplaced, Positive, Section

MAX_RUNS = 200
ALL = "*"

RuleName = Literal["bayes", "conditional", "robust", "L", "D"]
PerSignal = Annotated[
    dict[str, Positive], BeforeValidator(lambda value: value if isinstance(value, dict) else {ALL: value})
]
"""One number for all the inputs or outputs, or a mapping with one for each."""


class ModelError(Section):
    """s² and λ of the kernel s² exp(-((x - x')/λ)²), in the user's units. What is left out is learnt."""

    variance: PerSignal | None = None
    length: PerSignal | None = None

    def check_against(self, model: ModelSpec) -> None:
        for key, names in (("variance", list(model.outputs)), ("length", model.input_names)):
            values = getattr(self, key)
            if values is None or values.keys() == {ALL}:
                continue
            for name in values.keys() - set(names):
                raise Misplaced(f"the model has no such name here. {suggestion(name, names)}", key, name)
            if missing := [name for name in names if name not in values]:
                raise Misplaced(f"'{missing[0]}' is missing. Give a value for each, or one for all", key)

    def refuse_kernel(self, reason: str) -> None:
        if unused := self.model_fields_set & {"variance", "length"}:
            raise Misplaced(f"{reason}. Remove it, or use another rule", min(unused))


class NextRun(ModelError):
    rule: RuleName = "bayes"
    runs: Annotated[Count, Field(le=MAX_RUNS)] = 1
    start: Literal["initial", "end"] = Field(default="initial", alias="from")

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, content: Any) -> Any:
        return {"rule": content} if isinstance(content, str) else content

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.rule in ("D", "L"):
            self.refuse_kernel("D and L take the model to be right")
        return self


def for_each(values: dict[str, float], names: list[str]) -> list[float]:
    return [values[name if name in values else ALL] for name in names]
