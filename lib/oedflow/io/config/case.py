"""The `cases` section: one experiment to design."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from oedflow.errors import suggestion
from oedflow.estimators.settings import MAX_STORED_NUMBERS, AutoEstimator, Estimator, FfbsiEstimator
from oedflow.experiment.constraints import InputSpec
from oedflow.formulas.definition import ModelSpec
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.settings import Search, SequenceSearch
from oedflow.schema import Bounds, Count, File, Formula, Misplaced, Name, Section, as_list
from oedflow.sequential.settings import NextRun

MAX_SAMPLES = 100_000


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


class Case(Section):
    model: str
    samples: Annotated[Count, Field(le=MAX_SAMPLES)]
    inputs: dict[Name, InputSpec]
    criterion: CriterionSpec = CriterionSpec()
    search: Search = SequenceSearch()
    estimator: Estimator = AutoEstimator()
    limits: dict[Name, Bounds] = {}
    previous: Annotated[list[File], BeforeValidator(as_list)] = []
    next: NextRun = NextRun()
    simulations: Annotated[int, Field(ge=0, le=100_000)] = 200
    """How many experiments are simulated and fitted as evidence; 0 skips that check."""

    def check_against(self, model: ModelSpec) -> None:
        """Refuse what the model cannot serve, and every option that would have no effect on it."""
        _check_known(self.inputs, model.inputs, "input", "inputs")
        if missing := [name for name in model.inputs if name not in self.inputs]:
            raise Misplaced("this input of the model is missing. Give its levels or range", "inputs", missing[0])
        if all(entry.given for entry in self.inputs.values()):
            raise Misplaced("every input is given, which leaves nothing to design. Free one", "inputs")
        _check_known(self.limits, [*model.states, *model.outputs], "state or output", "limits")
        self._check_criterion(model)
        if model.states:
            self._check_dynamic(model)
        else:
            self._check_regression(model)

    def _check_criterion(self, model: ModelSpec) -> None:
        interesting = self.criterion.Ds or []
        _check_known(interesting, list(model.parameters), "parameter", "criterion", "Ds")
        if len(set(interesting)) < len(interesting):
            raise Misplaced("a parameter is listed twice. List each once", "criterion", "Ds")
        if self.criterion.c is not None:
            try:
                if isinstance(model.expand(self.criterion.c, model.parameters), float):
                    raise ValueError("the formula has no parameter in it. Write the quantity to estimate")
            except ValueError as error:
                raise Misplaced(str(error), "criterion", "c") from None

    def _check_regression(self, model: ModelSpec) -> None:
        reason = "it applies only to a model with states. Remove it"
        if unused := self.model_fields_set & {"search", "estimator", "simulations"}:
            raise Misplaced(reason, min(unused))
        for name, entry in self.inputs.items():
            if unused := entry.model_fields_set - {"levels", "range"}:
                raise Misplaced(reason, "inputs", name, min(unused))
        try:
            self.next.check_against(model)
        except Misplaced as error:
            raise Misplaced(str(error), "next", *error.keys) from None

    def _check_dynamic(self, model: ModelSpec) -> None:
        if "next" in self.model_fields_set:
            raise Misplaced("it applies only to a model without states. Remove it", "next")
        if 0 < self.simulations < (fewest := 10 + len(model.parameters)):
            raise Misplaced(f"a scatter needs {fewest} fits or more. Raise it, or give 0 for none", "simulations")
        if self.estimator.method == "kalman" and not model.is_linear_gaussian:
            raise Misplaced(
                "kalman needs a model that is linear in its states, with Gaussian noise that does not depend on "
                "them. Use 'auto'",
                *("estimator", "method"),
            )
        if self.estimator.method == "grid" and not grid_applies(model):
            raise Misplaced("the grid needs exactly one state, with noise. Use 'auto'", "estimator", "method")
        if isinstance(self.search, GpoSearch):
            self.search.check_against(self.inputs, self.samples)
            if self.limits:
                raise Misplaced("a random input cannot keep them. Remove them, or use 'search: sequence'", "limits")
        if isinstance(self.estimator, FfbsiEstimator):
            self._check_ffbsi(model, self.estimator)

    def _check_ffbsi(self, model: ModelSpec, estimator: FfbsiEstimator) -> None:
        if silent := [name for name in model.states if not model.has_noise(name)]:
            raise Misplaced(
                f"ffbsi needs noise on every state, and '{silent[0]}' has none. Use 'particle' or 'auto'",
                *("estimator", "method"),
            )
        if model.sample_time is not None:
            raise Misplaced("ffbsi needs discrete time. Use 'particle' or 'auto'", "estimator", "method")
        if self.search.method != "gpo":
            raise Misplaced("only 'search: {method: gpo}' can use ffbsi. Add that, or use 'auto'", "estimator")
        stored = (estimator.particles + estimator.trajectories) * self.samples * (len(model.states) + 1)
        if stored > MAX_STORED_NUMBERS:
            raise Misplaced(
                f"the smoother would store {stored * 8e-9:.0f} GB, above the limit of "
                f"{MAX_STORED_NUMBERS * 8e-9:.1f} GB. Use fewer particles or samples",
                *("estimator", "particles"),
            )


def grid_applies(model: ModelSpec) -> bool:
    return len(model.states) == 1 and model.has_noise(next(iter(model.states)))


def _check_known(names: Any, known: list[str], kind: str, *keys: str) -> None:
    for name in names:
        if name not in known:
            raise Misplaced(f"the model has no such {kind}. {suggestion(name, known)}", *keys, name)
