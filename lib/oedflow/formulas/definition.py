"""A model as it is written, its checks, and what follows from its formulas. It loads no numerical library."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from oedflow.errors import suggestion
from oedflow.formulas import syntax, variation
from oedflow.formulas.parts import Input, Lookup, Output, Parameter, State, by_name
from oedflow.formulas.syntax import Tree
from oedflow.schema import Formula, Misplaced, Name, Number, Positive, Section

TIME = "time"
IDLE = "_idle"
"""A state that does nothing. It lets the machinery of experiments in time serve a model without states."""
MAX_STATES = 30
MAX_PARAMETERS = 50
MAX_SIGNALS = 20
MAX_EXPANDED_TERMS = 20_000
_SPREADS = ("noise", "log_noise", "initial_sd")
_POSITIVE = ("noise", "log_noise", "delay", "duration")

Keys = tuple[str, ...]


class ModelSpec(Section):
    parameters: dict[Name, Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    constants: dict[Name, Number] = {}
    define: dict[Name, Formula] = Field({}, max_length=500)
    tables: dict[Name, Lookup] = {}
    inputs: Annotated[dict[Name, Input], BeforeValidator(by_name)] = Field({}, max_length=MAX_SIGNALS)
    states: dict[Name, State] = Field({}, max_length=MAX_STATES)
    outputs: dict[Name, Output] = Field(min_length=1, max_length=MAX_SIGNALS)
    sample_time: Positive | None = None
    derived: dict[Name, Formula] = Field({}, max_length=MAX_PARAMETERS)

    def expand(self, text: str, allowed: Collection[str] | None = None) -> Tree:
        """A formula in states, inputs and parameters alone; `allowed` narrows that choice."""
        tree = syntax.parse(text)
        self._check_formula(tree, self._extents)
        expanded = syntax.substitute(tree, self._definitions)
        if allowed is not None and (extra := syntax.names(expanded) - set(allowed)):
            kinds = "parameters" if set(allowed) <= self.parameters.keys() else "parameters, inputs"
            raise ValueError(f"'{min(extra)}' cannot be used here. Use only {kinds} and constants")
        return expanded

    def has_noise(self, state: str) -> bool:
        return self.expand(self.states[state].noise) != 0.0

    def has_random_start(self, state: str) -> bool:
        return self.expand(self.states[state].initial_sd) != 0.0

    def defines(self, name: str) -> bool:
        return name in self._own_names or name in self.outputs

    def delay(self, name: str) -> Tree:
        return self.expand(self.inputs[name].delay or "0")

    def end_of_infusion(self, name: str) -> Tree:
        return ("+", self.delay(name), self.expand(self.inputs[name].duration or "0"))

    def named_inputs(self, values: Iterable[float]) -> dict[str, float | str]:
        """With a categorical factor's level in place of its position."""
        levels = {name: entry.levels for name, entry in self.inputs.items() if entry.levels}
        pairs = zip(self.input_names, values, strict=True)
        return {name: levels[name][round(value)] if name in levels else value for name, value in pairs}

    def with_noise_parameters(self) -> ModelSpec:
        """With a parameter in place of each noise that is left out."""
        names = {output: self.noise_parameter(output) for output in self.unknown_noises}
        return self.changed(
            parameters=self.parameters | dict.fromkeys(names.values(), Parameter(value=1.0)),
            outputs=self.outputs | {output: self.outputs[output].with_spread(name) for output, name in names.items()},
        )

    def with_noise_factors(self, outputs: Iterable[str]) -> ModelSpec:
        """With a parameter that multiplies each of these outputs' stated noise."""
        names = {output: self.noise_parameter(output) for output in outputs}
        scaled = {key: (own := self.outputs[key]).with_spread(f"{name}*({own.spread})") for key, name in names.items()}
        factor = Parameter(value=1.0, bounds=(0, math.inf))
        return self.changed(
            parameters=self.parameters | dict.fromkeys(names.values(), factor), outputs=self.outputs | scaled
        )

    def with_variation_parameters(self) -> ModelSpec:
        added = variation.added_parameters(self.parameters)
        return self if added.keys() <= self.parameters.keys() else self.changed(parameters=self.parameters | added)

    def as_individual(self) -> ModelSpec:
        own = {name: entry for name, entry in self.parameters.items() if not variation.is_added(name)}
        return self.changed(
            parameters={name: entry.model_copy(update={"variation": None}) for name, entry in own.items()}
        )

    def with_idle_state(self) -> ModelSpec:
        return self.changed(states={IDLE: State(rate="0") if self.uses_clock else State(next="0")})

    def reporting(self, text: str | None) -> ModelSpec:
        """With this formula of parameters among the derived quantities, under its own text."""
        is_new = text and text not in (*self.parameters, *self.derived)
        return self.changed(derived=self.derived | {text: text}) if text and is_new else self

    def changed(self, **sections: Any) -> ModelSpec:
        """Unchecked. `model_copy` would keep what has been worked out from the old sections."""
        return ModelSpec.model_construct(**{key: getattr(self, key) for key in self.model_fields_set} | sections)

    def as_curve(self, output: Output) -> ModelSpec:
        """A model without states that has these names and this one output. It need not use every parameter."""
        inputs = {name: Input(levels=entry.levels) for name, entry in self.inputs.items()}
        kept = {key: getattr(self, key) for key in ("parameters", "constants", "tables")}
        define = self._named_formulas | dict.fromkeys(self.states, "0")
        return ModelSpec.model_construct(
            **kept, define=define, inputs=inputs, outputs={next(iter(self.outputs)): output}
        )

    def noise_parameter(self, output: str) -> str:
        name = f"noise_{output}"
        while name in self._own_names or name in self._indicators:
            name += "_"
        return name

    @cached_property
    def is_continuous(self) -> bool:
        return any(state.rate is not None for state in self.states.values())

    @cached_property
    def has_process_noise(self) -> bool:
        return any(map(self.has_noise, self.states))

    @cached_property
    def is_deterministic(self) -> bool:
        """Whether the inputs and the parameters fix the states."""
        return not self.has_process_noise and not any(map(self.has_random_start, self.states))

    @cached_property
    def varies(self) -> bool:
        return bool(variation.varying(self.parameters))

    @property
    def is_closed_form(self) -> bool:
        return self.states.keys() <= {IDLE}

    @property
    def has_one_noisy_state(self) -> bool:
        return len(self.states) == 1 and self.has_process_noise

    @cached_property
    def uses_clock(self) -> bool:
        return TIME not in self._own_names and TIME in self._names_in(self._formulas())

    @cached_property
    def starts_from_inputs(self) -> bool:
        return not self._names_in(entry for entry in self._formulas() if entry[0][-1].startswith("initial")).isdisjoint(
            self.inputs
        )

    @cached_property
    def inputs_of_outputs(self) -> set[str]:
        """Those that act on an output at once."""
        return self._names_in(entry for entry in self._formulas() if entry[0][0] == "outputs") & self.inputs.keys()

    @cached_property
    def input_names(self) -> list[str]:
        """In a model without states, the clock is one more factor."""
        return [*self.inputs, *[TIME] * (self.uses_clock and not self.states)]

    @cached_property
    def is_held(self) -> list[bool]:
        """For each input, whether it lasts beyond its row, as a dose does not."""
        return [entry.dose is None for entry in self.inputs.values()]

    @cached_property
    def ramps(self) -> list[str]:
        """What changes steadily within a step: the interpolated inputs, and the clock."""
        linear = [name for name, entry in self.inputs.items() if entry.between == "linear"]
        return [*linear, *[TIME] * (self.uses_clock and self.is_continuous)]

    @cached_property
    def shifts(self) -> list[Tree]:
        """In continuous time, how long after their rows the delayed inputs act and the infusions end."""
        ends = [self.end_of_infusion(name) for name, entry in self.inputs.items() if entry.duration]
        shifts = [shift for shift in [*map(self.delay, self.inputs), *ends] if shift != 0.0]
        return list(dict.fromkeys(shifts)) if self.is_continuous else []

    @cached_property
    def unknown_noises(self) -> list[str]:
        return [name for name, output in self.outputs.items() if not (output.is_count or output.spread)]

    @cached_property
    def noise_parameters(self) -> list[str]:
        """Those that move no mean."""
        used = self._names_in(entry for entry in self._formulas() if entry[0][-1] not in _SPREADS)
        return [name for name in self.parameters if name not in used and not variation.is_added(name)]

    @cached_property
    def start_parameters(self) -> list[str]:
        """Those that only say where the states start."""
        used = self._names_in(entry for entry in self._formulas() if entry[0][-1] != "initial")
        return [name for name in self.parameters if name not in used and not variation.is_added(name)]

    @cached_property
    def positive_parameters(self) -> list[str]:
        """Those that stand alone as a noise, whose mirror image would fit as well, or as a length of time."""
        alone = {self.expand(text) for keys, text in self._formulas() if keys[-1] in _POSITIVE}
        return [name for name in self.parameters if name in alone]

    @cached_property
    def has_exact_noise(self) -> bool:
        """Whether the states are linear, with coefficients and noise that change only at the rows."""
        timed = {*self.ramps, *(name for name in self.inputs if self.delay(name) != 0.0)}
        return self.has_linear_states and not any(
            syntax.couples(self.expand(state.rate or "0"), self.states, timed)
            or syntax.names(self.expand(state.noise)) & timed
            for state in self.states.values()
        )

    @cached_property
    def is_integrated(self) -> bool:
        """Whether its transition takes adaptive steps."""
        rates = [self.expand(state.rate) for state in self.states.values() if state.rate]
        is_linear = self.has_linear_states and all(syntax.is_affine(f, [*self.states, *self.ramps]) for f in rates)
        return self.is_continuous and not (is_linear and (self.has_exact_noise or not self.has_process_noise))

    @cached_property
    def needs_substeps(self) -> bool:
        """Whether its process noise must arrive in many small kicks."""
        return self.is_continuous and self.has_process_noise and not self.has_exact_noise

    @cached_property
    def has_linear_states(self) -> bool:
        """Whether, for a given input, the states' means are affine in the states and their noise is free of them."""
        return self._is_linear("states")

    @cached_property
    def is_linear_gaussian(self) -> bool:
        """Whether the same holds for the outputs too."""
        return self.has_linear_states and self._is_linear("outputs")

    def _is_linear(self, section: str) -> bool:
        trees = [(key, self.expand(text)) for (own, _, key), text in self._formulas() if own == section]
        return all(
            syntax.names(tree).isdisjoint(self.states)
            if key == "noise"
            else (section == "states" or key == "mean") and syntax.is_affine(tree, self.states)
            for key, tree in trees
        )

    @cached_property
    def output_noise_varies(self) -> bool:
        """With the parameters, directly or through the states."""
        noises = [self.expand(output.spread) for output in self.outputs.values() if output.spread]
        return any(syntax.names(noise) & {*self.parameters, *self.states} for noise in noises)

    @cached_property
    def derived_in_use(self) -> dict[str, str]:
        """All the derived quantities if the equations use any, and otherwise none."""
        texts = [*self.define.values(), *(text for _, text in self._formulas())]
        return self.derived if any(syntax.names(syntax.parse(text)) & self.derived.keys() for text in texts) else {}

    @cached_property
    def size(self) -> int:
        """The number of terms in the formulas."""
        texts = [*self.define.values(), *(text for _, text in self._formulas())]
        return sum(syntax.extent(syntax.parse(text), {})[0] for text in texts)

    @cached_property
    def _named_formulas(self) -> dict[str, str]:
        """A criterion's target is derived under its own text, which may be the name of a sub-formula."""
        return self.derived | self.define

    def _section_of(self, name: str) -> str:
        return "define" if name in self.define else "derived"

    @cached_property
    def _own_names(self) -> set[str]:
        return {*self.parameters, *self.constants, *self.inputs, *self.states, *self._named_formulas}

    @cached_property
    def _indicators(self) -> dict[str, Tree]:
        """A level's name is 1 in a run at that level, and otherwise 0, unless the name has another meaning."""
        levels = [(name, *pair) for name, entry in self.inputs.items() for pair in enumerate(entry.levels or ())]
        uses = Counter([TIME, "pi", *self._own_names, *(level for *_, level in levels)])
        return {
            level: ("max", 0.0, ("+", 1.0, ("*", -1.0, ("abs", ("+", name, -float(position))))))
            for name, position, level in levels
            if uses[level] == 1
        }

    @cached_property
    def _known_numbers(self) -> dict[str, Tree]:
        return {**({} if "pi" in self._own_names else {"pi": math.pi}), **self.constants, **self._indicators}

    def _names_in(self, formulas: Iterable[tuple[Keys, str]]) -> set[str]:
        return set().union(*(syntax.names(self.expand(text)) for _, text in formulas))

    @cached_property
    def _extents(self) -> dict[str, tuple[int, int]]:
        """The expanded size of each sub-formula, in an order where each follows those it uses."""
        trees = {name: syntax.parse(text) for name, text in self._named_formulas.items()}
        uses = {name: sorted(syntax.names(tree) & trees.keys()) for name, tree in trees.items()}
        try:
            order = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            cycle = error.args[1]
            message = f"it is circular: {' -> '.join(cycle)}. Break the loop"
            raise Misplaced(message, self._section_of(cycle[0]), cycle[0]) from None
        extents: dict[str, tuple[int, int]] = {}
        for name in order:
            try:
                extents[name] = self._check_formula(trees[name], extents)
            except ValueError as error:
                raise Misplaced(str(error), self._section_of(name), name) from None
        return extents

    @cached_property
    def _definitions(self) -> dict[str, Tree]:
        values = dict(self._known_numbers)
        for name in self._extents:
            values[name] = syntax.substitute(syntax.parse(self._named_formulas[name]), values)
        return values

    def _check_formula(self, tree: Tree, extents: dict[str, tuple[int, int]]) -> tuple[int, int]:
        functions = [*syntax.FUNCTIONS, *self.tables]
        variables = [*self.parameters, *self.inputs, *self.states, *self._named_formulas, *self._known_numbers, TIME]
        if unknown := syntax.calls(tree) - set(functions):
            name = min(unknown)
            remedy = f"For a product, write {name}*(...)." if name in variables else suggestion(name, functions)
            raise ValueError(f"'{name}' is not a function. {remedy}")
        if unknown := syntax.names(tree) - set(variables):
            raise ValueError(f"unknown name '{min(unknown)}'. {suggestion(min(unknown), variables)}")
        size, depth = syntax.extent(tree, extents)
        if size > MAX_EXPANDED_TERMS or depth > syntax.MAX_DEPTH:
            raise ValueError(
                f"with its sub-formulas written out it exceeds {MAX_EXPANDED_TERMS} terms "
                f"or {syntax.MAX_DEPTH} levels. Simplify it"
            )
        return size, depth

    def _formulas(self) -> Iterator[tuple[Keys, str]]:
        for section, members in (("states", self.states), ("outputs", self.outputs)):
            for name, member in members.items():
                yield from (((section, name, key), text) for key, text in member if isinstance(text, str))
        for name, entry in self.inputs.items():
            texts = {key: getattr(entry, key) for key in ("duration", "fraction", "delay")}
            yield from ((("inputs", name, key), text) for key, text in texts.items() if text is not None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_names()
        self._check_time()
        self._check_formulas()
        self._check_inputs()
        self._check_variation()
        for name, text in self.derived.items():
            try:
                self.check_quantity(text)
            except ValueError as error:
                raise Misplaced(str(error), "derived", name) from None
        return self

    def check_quantity(self, text: str) -> None:
        if isinstance(self.expand(text, self.parameters), float):
            raise ValueError("the formula has no parameter in it. Write the quantity to estimate")

    def _check_names(self) -> None:
        seen: dict[str, str] = {}
        for section in ("parameters", "constants", "define", "tables", "inputs", "states", "derived"):
            for name in getattr(self, section):
                if name in seen:
                    raise Misplaced(f"this name is already in '{seen[name]}'. Rename one", section, name)
                seen[name] = section
        if shadowed := self.tables.keys() & syntax.FUNCTIONS.keys():
            raise Misplaced("this is a built-in function. Rename the table", "tables", min(shadowed))
        if shared := self.outputs.keys() & set(self.inputs):
            raise Misplaced("an input has this name, and each needs a column. Rename one", "outputs", min(shared))
        if self.is_continuous and TIME in (*self.inputs, *self.outputs):
            raise ValueError("'time' names the time column of a continuous-time design. Rename that signal")

    def _check_time(self) -> None:
        continuous = [name for name, state in self.states.items() if state.rate is not None]
        if continuous and len(continuous) < len(self.states):
            raise Misplaced("give every state a 'rate', or every state a 'next'", "states")
        if not continuous and self.sample_time is not None:
            raise Misplaced("only states with a 'rate' use it. Remove it", "sample_time")

    def _check_formulas(self) -> None:
        used: set[str] = set()
        for keys, text in self._formulas():
            section, _, key = keys
            try:
                at_start = [*self.parameters, *self.inputs, *{TIME} - self._own_names]
                allowed = self.parameters if section == "inputs" else at_start if key.startswith("initial") else None
                tree = self.expand(text, allowed)
                if doses := [name for name, entry in self.inputs.items() if entry.dose and name in syntax.names(tree)]:
                    raise ValueError(f"'{doses[0]}' is a dose, which acts only on its state. Use that state")
                if key == "trials":
                    self._check_trials(tree)
                if key in _SPREADS:
                    self._check_spread(tree, may_be_zero=section == "states")
            except Misplaced:
                raise
            except ValueError as error:
                raise Misplaced(str(error), *keys) from None
            used |= syntax.names(tree)
        if unused := [name for name in self.parameters if name not in used]:
            raise Misplaced("no formula uses it, so no data can tell it. Remove it", "parameters", unused[0])

    def _check_inputs(self) -> None:
        for name, entry in self.inputs.items():
            if not self.states and (unused := entry.model_fields_set - {"levels"}):
                raise Misplaced("it applies only to a model with states. Remove it", "inputs", name, min(unused))
            if entry.dose is not None and entry.dose not in self.states:
                raise Misplaced(
                    f"there is no such state. {suggestion(entry.dose, self.states)}", "inputs", name, "dose"
                )
            delay, duration = (
                self._at_nominal(self.expand(text)) for text in (entry.delay or "0", entry.duration or "1")
            )
            if isinstance(delay, float) and delay < 0:
                raise Misplaced(f"it is {delay:g}. Make it 0 or more", "inputs", name, "delay")
            if isinstance(duration, float) and duration <= 0:
                raise Misplaced(f"it is {duration:g}. Make it positive", "inputs", name, "duration")
            if self.is_continuous:
                continue
            if entry.duration or entry.between == "linear":
                key = "duration" if entry.duration else "between"
                raise Misplaced("it needs states with a 'rate'. Remove it", "inputs", name, key)
            if not (isinstance(samples := self.delay(name), float) and samples.is_integer()):
                raise Misplaced(
                    "in discrete time it is a whole number of samples. To estimate it, write the states as rates",
                    *("inputs", name, "delay"),
                )

    def _check_variation(self) -> None:
        varying = list(variation.varying(self.parameters))
        if not varying:
            for name in (name for name, output in self.outputs.items() if output.loq is not None):
                remedy = "Remove it, and write a measurement below it as in <0.8"
                raise Misplaced(f"only a model with 'variation' uses it. {remedy}", "outputs", name, "loq")
            return
        keys = "parameters", varying[0], "variation"
        if not self.is_deterministic:
            raise Misplaced(
                "it cannot be combined with noise on the states. Remove one, or use 'per: experiment'", *keys
            )
        if len(varying) > variation.MAX_VARYING:
            raise Misplaced(f"up to {variation.MAX_VARYING} parameters may vary, and {len(varying)} do", *keys)
        for name, entry in self.parameters.items():
            if entry.per:
                raise Misplaced(
                    "it cannot be combined with 'variation'. Give this one a variation too", "parameters", name, "per"
                )
        variation.check_correlations(self.parameters)

    def _at_nominal(self, tree: Tree) -> Tree:
        return syntax.substitute(tree, {name: entry.value for name, entry in self.parameters.items()})

    def _check_trials(self, tree: Tree) -> None:
        if others := syntax.names(tree) - {name for name, entry in self.inputs.items() if not entry.delay}:
            raise ValueError(f"'{min(others)}' cannot be used here. Use only constants, and inputs without a delay")
        if isinstance(tree, float) and not (tree >= 1 and tree.is_integer()):
            raise ValueError(f"it is {tree:g}. Give a whole number of 1 or more")

    def _check_spread(self, tree: Tree, may_be_zero: bool) -> None:
        nominal = self._at_nominal(tree)
        if isinstance(nominal, float) and nominal <= 0 and not (may_be_zero and tree == 0.0):
            raise ValueError(f"this standard deviation is {nominal:g}. Make it positive")
