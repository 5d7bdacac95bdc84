"""The whole config, and the part of it that one job needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from oedflow.errors import UserError, suggestion
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.parts import by_name
from oedflow.io.config.case import Case, text_levels
from oedflow.io.config.drift_study import DriftStudy
from oedflow.io.config.input_paper import InputPaper
from oedflow.schema import FolderName, Misplaced, Section, as_list
from oedflow.sequential.study_settings import SequentialPaper, Study

MAX_CASES = 1000


class Job(Section):
    """Everything that one case's results depend on, and nothing else."""

    name: str
    seed: int
    model: ModelSpec
    case: Case
    rivals: dict[str, ModelSpec] = {}
    """Only if the design is to tell them from the model."""

    def files(self) -> list[Path]:
        """The user's tables that the case names."""
        return [*self.case.previous, *(entry.given for entry in self.case.inputs.values() if entry.given)]

    def to_json(self) -> str:
        """The text that `Job.model_validate_json` reads back."""
        return self.model_dump_json(exclude_unset=True)


class Config(Section):
    seed: Annotated[int, Field(ge=0)] = 1
    models: dict[str, ModelSpec]
    cases: dict[FolderName, Case] = Field({}, max_length=MAX_CASES)
    input_paper: InputPaper | None = None
    studies: dict[FolderName, Study] = Field({}, max_length=MAX_CASES)
    sequential_paper: SequentialPaper | None = None
    drift_study: DriftStudy | None = None

    @model_validator(mode="before")
    @classmethod
    def _declare_levels(cls, content: Any) -> Any:
        """A case's levels of text become those of its models' input, unless a model lists its own."""
        try:
            listed = [
                (name, model, factor, levels)
                for name, case in content.get("cases", {}).items()
                for model in (case["model"], *as_list(case.get("rivals", [])))
                for factor, entry in case.get("inputs", {}).items()
                if (levels := text_levels(entry)) and factor in by_name(content["models"][model].get("inputs", {}))
            ]
            models = dict(content["models"])
            for name, model, factor, levels in listed:
                inputs = by_name(models[model]["inputs"])
                own = inputs[factor].get("levels") or levels
                if "levels" not in by_name(content["models"][model]["inputs"])[factor] and own[: len(levels)] != levels:
                    raise Misplaced(
                        "cases disagree on their order. List them in the model too",
                        "cases",
                        name,
                        "inputs",
                        factor,
                        "levels",
                    )
                models[model] = models[model] | {"inputs": inputs | {factor: inputs[factor] | {"levels": own}}}
        except AttributeError, KeyError, TypeError:  # The sections' own checks will say what is wrong.
            return content
        return content | {"models": models}

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_against_models("cases", self.cases)
        for name, case in self.cases.items():
            with _below("cases", name, "rivals"):
                self._check_rivals(case)
        self._check_against_models("studies", self.studies)
        if self.input_paper:
            with _below("input_paper"):
                self.input_paper.check_against(self.cases, self.models)
        if self.sequential_paper:
            with _below("sequential_paper"):
                self.sequential_paper.check_against(self.studies)
        if self.drift_study:
            with _below("drift_study"):
                self.drift_study.check_against(self.models)
        return self

    def _check_against_models(self, section: str, entries: Mapping[str, Case | Study]) -> None:
        folders: dict[str, str] = {}
        for name, entry in entries.items():
            with _below(section, name):
                if (twin := folders.setdefault(name.casefold(), name)) != name:
                    raise Misplaced(f"on some disks it shares a folder with '{twin}'. Rename one")
                if entry.model not in self.models:
                    raise Misplaced(f"no such model. {suggestion(entry.model, self.models)}", "model")
                entry.check_against(self.models[entry.model])

    def _check_rivals(self, case: Case) -> None:
        own = self.models[case.model]
        for k, name in enumerate(case.rivals):
            if name not in self.models:
                raise Misplaced(f"there is no model '{name}'. {suggestion(name, self.models)}")
            if name in (case.model, *case.rivals[:k]):
                raise Misplaced(f"'{name}' would be compared with itself. List each other model once")
            outputs = self.models[name].outputs
            if outputs.keys() != own.outputs.keys():
                raise Misplaced(f"'{name}' must have the same outputs: {', '.join(own.outputs)}. Rename or add them")
            for output in (key for key, law in outputs.items() if law.is_count != own.outputs[key].is_count):
                raise Misplaced(f"only one of the models counts '{output}', so their likelihoods do not compare")
            if case.criterion.name == "T":
                _check_comparable(own, self.models[name], name)

    def rival_jobs(self, name: str) -> dict[str, Job]:
        """Cases that read the same tables, and only fit."""
        case = self.cases[name]
        reading = {key: getattr(case, key) for key in ("columns", "start", "previous")}
        cases = {rival: Case.model_construct(model=rival, **reading) for rival in case.rivals}
        return {
            key: Job.model_construct(name=name, seed=self.seed, model=self.models[key], case=own)
            for key, own in cases.items()
        }

    @property
    def designed(self) -> list[str]:
        """The cases that the workflow designs."""
        return [name for name, case in self.cases.items() if not case.is_only_for_fits]

    def job(self, name: str) -> Job:
        if name not in self.cases:
            raise UserError(f"The config has no case '{name}'. {suggestion(name, self.cases)}")
        case = self.cases[name]
        rivals = {"rivals": {key: self.models[key] for key in case.rivals}} if case.criterion.name == "T" else {}
        return Job(name=name, seed=self.seed, model=case.view_of(self.models[case.model]), case=case, **rivals)


def _check_comparable(own: ModelSpec, rival: ModelSpec, name: str) -> None:
    """Criterion T runs both models on the same rows, and compares their means."""
    if own.varies or rival.varies:
        raise Misplaced("criterion T takes no model with 'variation'. Remove that key")
    if any(entry.per for spec in (own, rival) for entry in spec.parameters.values()):
        raise Misplaced("criterion T takes no parameter 'per: experiment'. Remove that key")
    if (bool(own.states), own.is_continuous) != (bool(rival.states), rival.is_continuous):
        raise Misplaced(f"for criterion T, '{name}' needs the same kind of states as the model: rates, 'next' or none")
    for key in sorted(set(rival.input_names) - set(own.input_names)):
        raise Misplaced(f"'{name}' has an input '{key}' that the model lacks. Add it to the model's inputs")
    for key, entry in rival.inputs.items():
        if (not entry.dose, entry.between, entry.levels) != (
            not (same := own.inputs[key]).dose,
            same.between,
            same.levels,
        ):
            raise Misplaced(f"'{name}' reads '{key}' in another way. Give both the same 'dose', 'between' and 'levels'")
    for key, law in rival.outputs.items():
        if (not law.median, law.trials) != (not own.outputs[key].median, own.outputs[key].trials):
            raise Misplaced(f"for criterion T, '{key}' needs the same law in '{name}' as in the model")


@contextmanager
def _below(*keys: str) -> Iterator[None]:
    try:
        yield
    except Misplaced as error:
        raise Misplaced(str(error), *keys, *error.keys) from None
