"""The `studies` section: simulated comparisons of the next-run rules on a target that the model misses."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from oedflow.errors import suggestion
from oedflow.experiment.constraints import InputSpec
from oedflow.formulas.definition import ModelSpec
from oedflow.schema import Count, Formula, Misplaced, Name, Number, Positive, Section, as_list
from oedflow.sequential.settings import ModelError, RuleName

MAX_SIMULATED_RUNS = 20_000_000


class Polynomial(Section):
    """Added to the target: normal coefficients on orthonormal Legendre polynomials, with ∫p² = `size`."""

    degree: Annotated[int, Field(ge=0, le=12)] = 6
    size: Annotated[Number, Field(ge=0)]
    draws: Annotated[Count, Field(le=10_000)] = 1


def _as_runs(runs: Any) -> Any:
    return [run if isinstance(run, list) else [run] for run in runs] if isinstance(runs, list) else runs


class Study(ModelError):
    model: str
    title: str | None = None
    inputs: dict[Name, InputSpec]
    start: Annotated[list[list[Number]], BeforeValidator(_as_runs), Field(min_length=1, max_length=200)]
    target: Formula | None = None
    polynomial: Polynomial | None = None
    noise: Positive | None = None
    noise_known: bool = True
    rules: Annotated[list[RuleName], BeforeValidator(as_list), Field(min_length=1)] = list(get_args(RuleName))[::-1]
    added: Annotated[Count, Field(le=200)] = 10
    replications: Annotated[Count, Field(ge=2, le=10_000)] = 100
    candidates: Annotated[Count, Field(ge=2, le=10_000)] = 201

    @property
    def targets(self) -> int:
        return self.polynomial.draws if self.polynomial else 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not {"robust", "conditional"} & set(self.rules):
            self.refuse_kernel("in a study only robust and conditional use it")
        if len(set(self.rules)) < len(self.rules):
            raise Misplaced("a rule is listed twice. List each once", "rules")
        if self.targets * self.replications * self.added * len(self.rules) > MAX_SIMULATED_RUNS:
            raise Misplaced(f"the study would simulate over {MAX_SIMULATED_RUNS:,} runs. Use fewer", "replications")
        for name, entry in self.inputs.items():
            if unused := entry.model_fields_set - {"levels", "range"}:
                raise Misplaced("a study takes only a range or levels. Remove it", "inputs", name, min(unused))
        return self

    def check_against(self, model: ModelSpec) -> None:
        super().check_against(model)
        output = next(iter(model.outputs.values()))
        if model.states or len(model.outputs) > 1 or output.mean is None:
            raise Misplaced("a study needs a model with no states and one output with a 'mean'", "model")
        noise = model.expand(output.noise) if output.noise else self.noise
        if self.noise is None and not isinstance(noise, float):
            raise Misplaced("the model states no constant noise. Give its standard deviation here", "noise")
        if self.inputs.keys() != set(model.input_names):
            raise Misplaced(f"give a range or levels for exactly {', '.join(model.input_names)}", "inputs")
        for index, run in enumerate(self.start):
            if len(run) != len(model.input_names):
                raise Misplaced(f"write each run as [{', '.join(model.input_names)}]", "start", index)
        if len(self.start) < len(model.parameters):
            raise Misplaced(f"the first fit needs {len(model.parameters)} runs. Add some", "start")
        try:
            model.expand(self.target or "0")
        except ValueError as error:
            raise Misplaced(str(error), "target") from None


class StudyJob(Section):
    """Everything that one study's results depend on."""

    name: str
    seed: int
    model: ModelSpec
    study: Study

    def to_json(self) -> str:
        return self.model_dump_json(exclude_unset=True)


class SequentialPaper(Section):
    """Which studies replicate El Abiad, Le Brusquet and Davoust, and what that paper prints."""

    title: str
    example: str
    ensembles: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
    extensions: Annotated[list[str], BeforeValidator(as_list)] = []
    table_at: Count = 10
    fit_at: Count = 6
    early_at: Count = 3
    printed: dict[Literal["D", "L", "robust", "conditional"], Positive] = Field(min_length=4)

    def study_names(self) -> list[str]:
        return sorted({self.example, *self.ensembles, *self.extensions})

    def check_against(self, studies: dict[str, Study]) -> None:
        for key, names, rules, added in (
            ("example", [self.example], set(self.printed), max(self.table_at, self.fit_at)),
            ("ensembles", self.ensembles, set(self.printed), self.table_at),
            ("extensions", self.extensions, {"conditional", "bayes"}, max(self.table_at, self.early_at)),
        ):
            for name in names:
                if name not in studies:
                    raise Misplaced(f"there is no study '{name}'. {suggestion(name, studies)}", key)
                if not rules <= set(studies[name].rules) or studies[name].added < added:
                    needs = f"the rules {', '.join(sorted(rules))} and {added} added runs"
                    raise Misplaced(f"the study '{name}' must have {needs}. Add them", key)
        if len(studies[self.example].inputs) > 1:
            raise Misplaced("its figures need a study with one input", "example")
