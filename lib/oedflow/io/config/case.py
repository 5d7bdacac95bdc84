"""The `cases` section: one experiment to design."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_serializer, field_validator, model_validator

from oedflow.errors import suggestion
from oedflow.estimators.settings import MAX_STORED_NUMBERS, AutoEstimator, EstimatorSettings, FfbsiEstimator
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.requirements import Requirement, relations
from oedflow.experiment.sampling import MAX_SAMPLES, Times, TimesSpec
from oedflow.formulas.definition import TIME, ModelSpec
from oedflow.formulas.syntax import names, number
from oedflow.formulas.variation import is_correlation
from oedflow.goals.settings import CriterionSpec, PrecisionSpec
from oedflow.io.config.groups import ArmSpec, Groups, check_arms, stated_total
from oedflow.io.config.outline import FIRST, Outline
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.settings import Search, SequenceSearch
from oedflow.schema import Bounds, Count, File, Misplaced, Name, Section, as_list
from oedflow.sequential.settings import NextRun

MAX_EXPERIMENTS = 10_000
MAX_RIVALS = 20
MAX_REQUIREMENTS = 50
EXPERIMENT, MEASURE = "experiment", "measure"
IGNORE = "none"


def _is_text(value: Any) -> bool:
    try:
        return isinstance(value, str) and math.isnan(number(value))
    except ValueError:
        return True


def text_levels(entry: Any) -> list[str] | None:
    """Of a case's input as it is written. One number among the levels makes the others mistakes."""
    levels = entry.get("levels") if isinstance(entry, dict) else None
    return levels if isinstance(levels, list) and levels and all(map(_is_text, levels)) else None


class CaseInput(InputSpec):
    """Its levels may be text."""

    @field_validator("levels", mode="wrap")
    @classmethod
    def _keep_text(cls, levels: Any, as_numbers: Callable[[Any], Any]) -> Any:
        return text_levels({"levels": levels}) or as_numbers(levels)

    @field_serializer("levels")
    def _as_written(self, levels: Any) -> Any:
        return levels

    def _check_levels(self, levels: list[Any]) -> None:
        if not isinstance(levels[0], str):
            super()._check_levels(levels)
        elif others := self.model_fields_set - {"levels", "hold", "constant", "at", "every"}:
            raise Misplaced("levels of text have no size. Remove it", min(others))

    def in_numbers(self, model: ModelSpec, name: str) -> InputSpec:
        if name not in model.inputs or not (labels := model.inputs[name].levels) or self.given:
            return self
        return self.model_copy(update={"levels": [float(labels.index(str(level))) for level in self.levels or ()]})


def _start(value: Any) -> Any:
    """A date such as 2027-01-31 would pass for a subtraction."""
    is_stamp = isinstance(value, str) and re.match(r"\d+:|\d{4}-\d\d-", value)
    return value if value == FIRST or is_stamp else float(number(str(value)))


class Case(Section):
    model: str
    samples: Annotated[Count, Field(le=MAX_SAMPLES)] | None = None
    times: Times | None = None
    experiments: Annotated[Count, Field(le=MAX_EXPERIMENTS)] = 1
    groups: Groups | None = None
    inputs: dict[Name, CaseInput] = {}
    columns: dict[Name, Annotated[str, Field(min_length=1)]] = {}
    start: Annotated[float | str, BeforeValidator(_start)] | None = None
    criterion: CriterionSpec = CriterionSpec()
    search: Search = SequenceSearch()
    estimator: EstimatorSettings = AutoEstimator()
    limits: dict[Name, Bounds] = {}
    final: dict[Name, Bounds] = {}
    require: Annotated[list[Requirement], BeforeValidator(as_list), Field(max_length=MAX_REQUIREMENTS)] = []
    precision: PrecisionSpec | None = None
    previous: Annotated[list[File], BeforeValidator(as_list)] = []
    next: NextRun = NextRun()
    rivals: Annotated[list[str], BeforeValidator(as_list), Field(max_length=MAX_RIVALS)] = []
    simulations: Annotated[int, Field(ge=0, le=100_000)] = 200
    """How many experiments are simulated and fitted as evidence; 0 skips that check."""

    @model_validator(mode="before")
    @classmethod
    def _count_experiments(cls, content: Any) -> Any:
        total = stated_total(content.get("groups")) if isinstance(content, dict) else None
        return {"experiments": total} | content if total else content

    @property
    def arms(self) -> list[ArmSpec]:
        return self.groups if isinstance(self.groups, list) else []

    @property
    def has_times(self) -> bool:
        return bool(self.times or (self.arms and all(arm.times for arm in self.arms)))

    @property
    def numeric_start(self) -> float:
        """Designs are written in numbers, which count from a start that is a date or a clock time."""
        return self.start if isinstance(self.start, float) else 0.0

    @property
    def rows(self) -> int:
        """About how many one experiment has."""
        entries = [*own for own in self.times.values()] if isinstance(self.times, dict) else self.times or []
        common = self.samples or sum(each.size if isinstance(each, TimesSpec) else 1 for each in entries)
        return common + max((len(arm.times) for arm in self.arms), default=0)

    @property
    def is_only_for_fits(self) -> bool:
        has_choice = any(not isinstance((entry.levels or [0])[0], str) for entry in self.inputs.values())
        return not (self.samples or self.times or self.arms or has_choice)

    def why_not_designed(self, model: ModelSpec) -> str | None:
        """A key below the case, and what is wrong with it."""
        if not self.has_times and model.is_continuous and model.sample_time is None:
            return "times: a design needs them, as the model has no sample_time. List them, or give {count, range}"
        if not self.has_times and self.samples is None:
            return "samples: this is required for a design. Add it"
        missing = [name for name in model.input_names if name not in self.inputs]
        return f"inputs.{missing[0]}: this input of the model is missing. Give its levels or range" if missing else None

    def view_of(self, model: ModelSpec) -> ModelSpec:
        """Individuals are designed as protocols, which need a model with states."""
        return model.with_idle_state() if model.varies and not model.states and not self.is_only_for_fits else model

    def check_against(self, model: ModelSpec) -> None:
        """Refuse what the model cannot serve, and every option that would have no effect on it."""
        self._check_variation(model)
        model = self.view_of(model).with_variation_parameters()
        _check_known(self.inputs, model.input_names, "input", "inputs")
        if (
            self.samples
            and self.inputs
            and (missing := [name for name in model.input_names if name not in self.inputs])
        ):
            raise Misplaced("this input of the model is missing. Give its levels or range", "inputs", missing[0])
        if self.samples and self.times:
            raise Misplaced("it takes the place of 'samples'. Keep one of the two", "times")
        if self.times and not model.states:
            raise Misplaced("only a model with states uses it. Give 'samples'", "times")
        _check_known(self.times if isinstance(self.times, dict) else (), list(model.outputs), "output", "times")
        _check_known(self.columns, [*model.input_names, *model.outputs, TIME, EXPERIMENT, MEASURE], "column", "columns")
        if not (model.states or model.uses_clock) and (
            self.start is not None or (TIME in self.columns and not model.defines(TIME))
        ):
            raise Misplaced(
                "the model has no clock. Remove it", *(["columns", TIME] if self.start is None else ["start"])
            )
        for name, entry in self.inputs.items():
            labels = model.inputs[name].levels if name in model.inputs else None
            if labels and not entry.given:
                _check_known(entry.levels or ["range"], labels, "level", "inputs", name, "levels")
        for key in ("limits", "final"):
            _check_known(getattr(self, key), [*model.states, *model.outputs], "state or output", key)
        self._check_required(model)
        self._check_criterion(model)
        self._check_precision(model)
        if 0 < self.simulations < (fewest := 10 + len(model.parameters)):
            raise Misplaced(f"a scatter needs {fewest} fits or more. Raise it, or give 0 for none", "simulations")
        if model.states:
            self._check_dynamic(model)
        else:
            self._check_regression(model)

    def _check_variation(self, model: ModelSpec) -> None:
        method = self.estimator.method
        if not model.varies:
            if method == "linearised":
                raise Misplaced("it is for a model with 'variation'. Use 'auto'", "estimator", "method")
            return
        if method not in ("auto", "linearised"):
            raise Misplaced("a model with 'variation' takes 'auto' or 'linearised'", "estimator", "method")
        if self.next.start == "end":
            raise Misplaced("with 'variation', the next experiment has new individuals. Remove it", "next", "from")
        if model.uses_clock and not model.states and TIME in self.inputs:
            raise Misplaced("with 'variation', say when each individual is measured by 'times'", "inputs", TIME)

    def _check_required(self, model: ModelSpec) -> None:
        for k, text in enumerate(self.require):
            for relation in relations(text):
                try:
                    used = names(model.expand(relation.excess))
                except ValueError as error:
                    raise Misplaced(str(error), "require", k) from None
                if others := used - set(model.input_names):
                    remedy = "Use only inputs and constants, and bound a state or an output under 'limits'"
                    raise Misplaced(f"'{min(others)}' is no input. {remedy}", "require", k)
                if not used:
                    raise Misplaced("it has no input in it. Name the inputs that it restricts", "require", k)

    def _check_precision(self, model: ModelSpec) -> None:
        if self.precision is None:
            return
        if self.criterion.name == "T":
            raise Misplaced("criterion T does not aim at the parameters. Remove one of the two", "precision")
        if isinstance(self.precision, dict):
            known = [*model.parameters, *model.reporting(self.criterion.c).derived]
            _check_known(self.precision, known, "parameter or derived quantity", "precision")
        for name, entry in model.parameters.items():
            is_named = isinstance(self.precision, dict) and name in self.precision
            if entry.per and is_named and self.experiments > 1:
                raise Misplaced("more experiments do not sharpen each one's own value. Remove it", "precision", name)
            is_exempt = entry.per or is_correlation(name) or isinstance(self.precision, dict)
            if entry.value == 0 and (is_named or not is_exempt):
                raise Misplaced(f"'{name}' is 0, so it has no relative error. Name only the others", "precision")

    def _check_criterion(self, model: ModelSpec) -> None:
        if self.criterion.name == "T" and not self.rivals:
            raise Misplaced("T tells the model from its 'rivals'. List them", "criterion")
        interesting = self.criterion.Ds or []
        _check_known(interesting, list(model.parameters), "parameter", "criterion", "Ds")
        if len(set(interesting)) < len(interesting):
            raise Misplaced("a parameter is listed twice. List each once", "criterion", "Ds")
        if self.criterion.c is not None:
            try:
                model.check_quantity(self.criterion.c)
            except ValueError as error:
                raise Misplaced(str(error), "criterion", "c") from None

    def _check_regression(self, model: ModelSpec) -> None:
        reason = "it applies only to a model with states. Remove it"
        if unused := self.model_fields_set & {"search", "final", *["estimator"] * (not model.varies)}:
            raise Misplaced(reason, min(unused))
        if unused := self.model_fields_set & {"experiments", "groups"}:
            raise Misplaced("without states, each run is an experiment. Count them by 'samples'", min(unused))
        for name, entry in self.inputs.items():
            if unused := entry.model_fields_set - {"levels", "range"}:
                raise Misplaced(reason, "inputs", name, min(unused))
        if "start" in self.next.model_fields_set:
            raise Misplaced(reason, "next", "from")
        try:
            self.next.check_against(model)
        except Misplaced as error:
            raise Misplaced(str(error), "next", *error.keys) from None

    def _check_dynamic(self, model: ModelSpec) -> None:
        if unused := self.next.model_fields_set - {"start"}:
            raise Misplaced("it applies only to a model without states. Remove it", "next", min(unused))
        for name, entry in self.inputs.items() if self.next.start == "end" else ():
            is_random = isinstance(self.search, GpoSearch)
            if model.inputs[name].delay and not model.inputs[name].dose and (entry.power or is_random):
                raise Misplaced(
                    f"'{name}' has a delay, so it must start with the data's last value, which neither 'power' nor a "
                    "random input allows. Remove this key",
                    *("next", "from"),
                )
        if self.next.start == "end" and self.criterion.name == "T":
            raise Misplaced("criterion T starts every model afresh. Remove this key", "next", "from")
        if self.arms:
            self._check_arms(model)
        elif self.groups and self.experiments == 1:
            raise Misplaced("it caps the distinct protocols among several 'experiments'. Add those", "groups")
        Outline(self, model).check()
        if self.estimator.method == "kalman" and not model.is_linear_gaussian:
            raise Misplaced(
                "kalman needs a model that is linear in its states, with Gaussian noise that does not depend on "
                "them. Use 'auto'",
                *("estimator", "method"),
            )
        if self.estimator.method == "grid" and not model.has_one_noisy_state:
            raise Misplaced("the grid needs exactly one state, with noise. Use 'auto'", "estimator", "method")
        if self.estimator.method == "extended" and (
            model.is_deterministic or any(output.is_count for output in model.outputs.values())
        ):
            raise Misplaced("it is for noisy states, and outputs that are no counts. Use 'auto'", "estimator", "method")
        if isinstance(self.search, GpoSearch):
            self.search.check_against(self.inputs, self.rows)
            for name, entry in self.inputs.items():
                for key in sorted(entry.model_fields_set & {"constant", "every", "first", "last"}):
                    raise Misplaced("a random input cannot keep it. Use 'search: sequence'", "inputs", name, key)
            if self.limits:
                raise Misplaced("a random input cannot keep them. Remove them, or use 'search: sequence'", "limits")
        if isinstance(self.estimator, FfbsiEstimator):
            self._check_ffbsi(model, self.estimator)

    def _check_arms(self, model: ModelSpec) -> None:
        if self.criterion.name == "T" or (self.require and self.arms[0].inputs):
            key = "'require'" if self.require else "criterion T"
            raise Misplaced(f"listed groups cannot be combined with {key}. Give their number instead", "groups")
        try:
            check_arms(self.arms, self.experiments, self.inputs, model)
        except Misplaced as error:
            raise Misplaced(str(error), "groups", *error.keys) from None

    def _check_ffbsi(self, model: ModelSpec, estimator: FfbsiEstimator) -> None:
        if silent := [name for name in model.states if not model.has_noise(name)]:
            raise Misplaced(
                f"ffbsi needs noise on every state, and '{silent[0]}' has none. Use 'particle' or 'auto'",
                *("estimator", "method"),
            )
        if model.is_continuous or any(entry.dose for entry in model.inputs.values()):
            raise Misplaced("ffbsi needs discrete time, and no doses. Use 'particle' or 'auto'", "estimator", "method")
        if self.search.method != "gpo":
            raise Misplaced("only 'search: {method: gpo}' can use ffbsi. Add that, or use 'auto'", "estimator")
        stored = (estimator.particles + estimator.trajectories) * self.rows * (len(model.states) + 1)
        if stored > MAX_STORED_NUMBERS:
            raise Misplaced(
                f"the smoother would store {stored * 8e-9:.0f} GB, above the limit of "
                f"{MAX_STORED_NUMBERS * 8e-9:.1f} GB. Use fewer particles or samples",
                *("estimator", "particles"),
            )


def _check_known(given: Any, known: list[str], kind: str, *keys: str) -> None:
    for name in given:
        if name not in known:
            raise Misplaced(f"the model has no such {kind}. {suggestion(name, known)}", *keys, name)
