"""The `input_paper` section: what Valenzuela et al. report, and which cases and baselines answer to it."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from oedflow.errors import suggestion
from oedflow.estimators.settings import FfbsiEstimator
from oedflow.experiment.constraints import InputSpec
from oedflow.formulas.definition import ModelSpec
from oedflow.io.config.case import Case
from oedflow.schema import Count, FolderName, Misplaced, Number, Section

Repeats = Annotated[Count, Field(ge=2, le=100_000)]


class BaselineSpec(Section):
    """A random input that is scored with the model, length and estimator of `case`."""

    case: str
    input: InputSpec
    """With `levels`, independent draws from them. With `power`, Gaussian noise of that mean square."""
    pole: Annotated[Number, Field(gt=-1, lt=1)] = 0.0
    """Of the first-order AR filter that colours Gaussian noise: -a_1 in the paper's (23)."""
    realisations: Repeats = 40

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.input.model_fields_set not in ({"levels"}, {"power"}):
            raise Misplaced("give 'levels' or 'power', and nothing else", "input")
        if self.input.levels and "pole" in self.model_fields_set:
            raise Misplaced("it applies only to an input with 'power'. Remove it", "pole")
        return self


class BaselineJob(Section):
    """Everything that one baseline's results depend on."""

    name: str
    seed: int
    model: ModelSpec
    samples: int
    estimator: FfbsiEstimator
    baseline: BaselineSpec


class Normality(Section):
    """The estimator is run many times on one data set, whose input is a realisation of `baseline`."""

    baseline: str
    realisations: Annotated[Repeats, Field(ge=8)] = 1000


class PrintedTable(Section):
    printed: dict[str, Number] = Field(min_length=1)
    """The paper's value under each heading."""
    readings: dict[str, list[str]] = Field(min_length=1)
    """For each reading of the paper, the case or baseline under each heading."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for reading, names in self.readings.items():
            if len(names) != len(self.printed):
                raise Misplaced("list one case or baseline for each printed value", "readings", reading)
        return self


class Statement(Section):
    """A claim on the log det of the input `of`, less that of `minus` if it is given."""

    says: str
    of: str
    minus: str | None = None
    printed: Number | None = None
    above: Number | None = None
    """The claim is that the number exceeds this, or without this key, that it is the printed one."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.printed is None and self.above is None:
            raise ValueError("say what is claimed: give 'printed' or 'above'")
        return self


class Pair(Section):
    """Two cases that differ only in how they are designed."""

    paper: str
    ours: str

    def check_against(self, cases: Mapping[str, Case], models: Mapping[str, ModelSpec]) -> None:
        fitted = [name for name, case in cases.items() if models[case.model].states and case.simulations]
        for key, name in self:
            _check_known(name, fitted, "dynamic case with simulations", key)
        paper, ours = cases[self.paper], cases[self.ours]
        if any(getattr(paper, key) != getattr(ours, key) for key in ("model", "samples", "inputs")):
            raise Misplaced("give both cases the same model, samples and inputs")
        if len(models[ours.model].parameters) < 2:
            raise Misplaced("the figure plots two parameters, and this model has one. Remove the pair")


class InputPaper(Section):
    title: str
    baselines: dict[FolderName, BaselineSpec]
    normality: Normality
    table: PrintedTable
    shown: str
    """The case whose input and search Figures 2 and 3 show."""
    claims: dict[str, list[Statement]] = {}
    """Under each reading of the table."""
    beyond: dict[str, Pair] = Field({}, max_length=8)

    def named_inputs(self) -> Iterator[tuple[str, tuple[str | int, ...]]]:
        """Each mention of a case or baseline in the table and the claims, with its keys."""
        for reading, names in self.table.readings.items():
            yield from ((name, ("table", "readings", reading, at)) for at, name in enumerate(names))
        for reading, claims in self.claims.items():
            for at, claim in enumerate(claims):
                yield claim.of, ("claims", reading, at, "of")
                if claim.minus is not None:
                    yield claim.minus, ("claims", reading, at, "minus")

    def check_against(self, cases: Mapping[str, Case], models: Mapping[str, ModelSpec]) -> None:
        for title, pair in self.beyond.items():
            try:
                pair.check_against(cases, models)
            except Misplaced as error:
                raise Misplaced(str(error), "beyond", title, *error.keys) from None
        usable = [name for name, case in cases.items() if case.estimator.method == "ffbsi" and len(case.inputs) == 1]
        kind = "case with one input and 'estimator: ffbsi'"
        for name, baseline in self.baselines.items():
            if name in cases:
                raise Misplaced("a case has this name. Rename one", "baselines", name)
            _check_known(baseline.case, usable, kind, "baselines", name, "case")
        _check_known(self.shown, usable, kind, "shown")
        _check_known(self.normality.baseline, list(self.baselines), "baseline", "normality", "baseline")
        for reading in self.claims:
            _check_known(reading, list(self.table.readings), "reading of the table", "claims", reading)
        for name, keys in self.named_inputs():
            _check_known(name, [*usable, *self.baselines], f"baseline, or {kind}", *keys)


def _check_known(name: str, known: list[str], kind: str, *keys: str | int) -> None:
    if name not in known:
        raise Misplaced(f"'{name}' is not a {kind}. {suggestion(name, known)}", *keys)
