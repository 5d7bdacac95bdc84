"""A case's `groups`: the most distinct protocols, or the arms of a study as the user lays them out."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter

from oedflow.errors import suggestion
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.sampling import MAX_CHOSEN
from oedflow.formulas.definition import ModelSpec
from oedflow.schema import Count, Misplaced, Name, Number, Section

MAX_ARMS = 20


class ArmSpec(Section):
    experiments: Count | None = None
    inputs: dict[Name, Annotated[Number | str, Field(union_mode="left_to_right")]] = {}
    times: list[Number] = Field([], max_length=MAX_CHOSEN)
    """Beside those of the case."""


_Arms = Annotated[list[ArmSpec], Field(min_length=2, max_length=MAX_ARMS)]


@cache
def _adapter(is_list: bool) -> TypeAdapter[Any]:
    return TypeAdapter(_Arms if is_list else Count)


def _groups(content: Any) -> Any:
    return _adapter(isinstance(content, list)).validate_python(content)


Groups = Annotated[int | list[ArmSpec], BeforeValidator(_groups)]


def stated_total(content: Any) -> int | None:
    """Of `groups` as they are written, if each states its size."""
    if not isinstance(content, list):
        return None
    try:
        sizes = [arm.experiments for arm in _groups(content)]
    except ValueError:  # The field's own check will say what is wrong.
        return None
    return sum(sizes) if all(sizes) else None


def check_arms(arms: Sequence[ArmSpec], total: int, inputs: Mapping[str, InputSpec], model: ModelSpec) -> None:
    sizes = [arm.experiments or 0 for arm in arms]
    if any(sizes) and not all(sizes):
        raise Misplaced("state the size of every group, or of none to have them chosen", sizes.index(0), "experiments")
    if any(sizes) and sum(sizes) != total:
        raise Misplaced(f"they have {sum(sizes)} experiments, and the case says {total}. Remove the case's number")
    if total < len(arms):
        raise Misplaced("give each group its 'experiments', or give the case the number to be shared among them")
    for k, arm in enumerate(arms):
        if (arm.inputs, sorted(arm.times)) in [(other.inputs, sorted(other.times)) for other in arms[:k]]:
            raise Misplaced("it is like an earlier group. Give it other inputs or times", k)
        if arm.inputs.keys() != arms[0].inputs.keys():
            raise Misplaced("every group must set the same inputs", k, "inputs")
        if not (model.is_continuous or all(time.is_integer() for time in arm.times)):
            raise Misplaced("in discrete time these count samples. Give whole numbers", k, "times")
        for name, value in arm.inputs.items():
            if fault := _fault_of(name, value, inputs):
                raise Misplaced(fault, k, "inputs", name)


def _fault_of(name: str, value: float | str, inputs: Mapping[str, InputSpec]) -> str | None:
    if name not in inputs:
        return f"it must be among the case's inputs too, which say when it acts. {suggestion(name, inputs)}"
    if (entry := inputs[name]).given or entry.has_memory:
        return "a group sets one value throughout, so the case can give it only levels or a range, and its times"
    if entry.levels:
        return None if value in entry.levels else "it is not among the case's levels. Add it to them"
    is_inside = not isinstance(value, str) and entry.range and entry.range[0] <= value <= entry.range[1]
    return None if is_inside else "it is not within the case's range. Widen that"
