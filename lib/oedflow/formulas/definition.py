"""The `models` section: parameters, states and outputs, written as formulas."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from oedflow.errors import suggestion
from oedflow.formulas import syntax
from oedflow.formulas.syntax import Tree
from oedflow.schema import Bounds, Formula, Misplaced, Name, Number, Positive, Section, as_list

MAX_STATES = 30
MAX_PARAMETERS = 50
MAX_SIGNALS = 20
MAX_EXPANDED_TERMS = 20_000

Keys = tuple[str, ...]


class Parameter(Section):
    value: Number
    bounds: Bounds = (-math.inf, math.inf)
    sd: Annotated[Number, Field(ge=0)] | None = None
    """Without it the value is a guess, which may be a little off. With 0 it is exact for the purposes of design."""

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, content: Any) -> Any:
        return content if isinstance(content, dict | cls) else {"value": content}

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if not self.bounds[0] <= self.value <= self.bounds[1]:
            raise Misplaced(f"{self.value:g} is outside the bounds. Change it, or widen them", "value")
        return self


class Lookup(Section):
    """A function of one argument: linear between the points, and constant beyond them."""

    x: list[Number] = Field(min_length=2, max_length=1000)
    y: list[Number]

    @model_validator(mode="after")
    def _check_points(self) -> Self:
        if len(self.x) != len(self.y):
            raise ValueError(f"x has {len(self.x)} values and y has {len(self.y)}. Give one y for each x")
        if any(left >= right for left, right in pairwise(self.x)):
            raise Misplaced("the values must increase. Sort the points by x", "x")
        return self


class State(Section):
    next: Formula | None = None
    rate: Formula | None = None
    noise: Formula = "0"
    initial: Formula = "0"
    initial_sd: Formula = "0"

    @model_validator(mode="after")
    def _check_dynamics(self) -> Self:
        if (self.next is None) == (self.rate is None):
            raise ValueError("give either 'next' (discrete time) or 'rate' (continuous time)")
        return self


class Output(Section):
    mean: Formula | None = None
    noise: Formula | None = None
    counts: Formula | None = None

    @model_validator(mode="after")
    def _check_law(self) -> Self:
        if (self.mean is None) == (self.counts is None):
            raise ValueError("give either 'mean' (Gaussian noise) or 'counts' (Poisson)")
        if self.counts is not None and self.noise is not None:
            raise Misplaced("counts have Poisson noise already. Remove this key", "noise")
        return self


class ModelSpec(Section):
    parameters: dict[Name, Parameter] = Field(min_length=1, max_length=MAX_PARAMETERS)
    constants: dict[Name, Number] = {}
    define: dict[Name, Formula] = Field({}, max_length=500)
    tables: dict[Name, Lookup] = {}
    inputs: Annotated[list[Name], BeforeValidator(as_list)] = Field(min_length=1, max_length=MAX_SIGNALS)
    states: dict[Name, State] = Field({}, max_length=MAX_STATES)
    outputs: dict[Name, Output] = Field(min_length=1, max_length=MAX_SIGNALS)
    sample_time: Positive | None = None

    def expand(self, text: str, allowed: Collection[str] | None = None) -> Tree:
        """A formula in states, inputs and parameters alone; `allowed` narrows that choice."""
        tree = syntax.parse(text)
        self._check_formula(tree, self._extents)
        expanded = syntax.substitute(tree, self._definitions)
        if allowed is not None and (extra := syntax.names(expanded) - set(allowed)):
            raise ValueError(f"'{min(extra)}' cannot be used here. Use only parameters and constants")
        return expanded

    def has_noise(self, state: str) -> bool:
        return self.expand(self.states[state].noise) != 0.0

    def has_random_start(self, state: str) -> bool:
        return self.expand(self.states[state].initial_sd) != 0.0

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
            else key != "counts" and syntax.is_affine(tree, self.states)
            for key, tree in trees
        )

    @cached_property
    def output_noise_varies(self) -> bool:
        """With the parameters, directly or through the states."""
        noises = [self.expand(output.noise) for output in self.outputs.values() if output.noise]
        return any(syntax.names(noise) - set(self.inputs) for noise in noises)

    @cached_property
    def size(self) -> int:
        """The number of terms in the formulas."""
        texts = [*self.define.values(), *(text for _, text in self._formulas())]
        return sum(syntax.extent(syntax.parse(text), {})[0] for text in texts)

    @cached_property
    def _known_numbers(self) -> dict[str, Tree]:
        variables = {*self.parameters, *self.inputs, *self.states, *self.define}
        return {**({} if "pi" in variables else {"pi": math.pi}), **self.constants}

    @cached_property
    def _extents(self) -> dict[str, tuple[int, int]]:
        """The expanded size of each sub-formula, in an order where each follows those it uses."""
        trees = {name: syntax.parse(text) for name, text in self.define.items()}
        uses = {name: sorted(syntax.names(tree) & trees.keys()) for name, tree in trees.items()}
        try:
            order = list(TopologicalSorter(uses).static_order())
        except CycleError as error:
            cycle = error.args[1]
            raise Misplaced(f"it is circular: {' -> '.join(cycle)}. Break the loop", "define", cycle[0]) from None
        extents: dict[str, tuple[int, int]] = {}
        for name in order:
            try:
                extents[name] = self._check_formula(trees[name], extents)
            except ValueError as error:
                raise Misplaced(str(error), "define", name) from None
        return extents

    @cached_property
    def _definitions(self) -> dict[str, Tree]:
        values = dict(self._known_numbers)
        for name in self._extents:
            values[name] = syntax.substitute(syntax.parse(self.define[name]), values)
        return values

    def _check_formula(self, tree: Tree, extents: dict[str, tuple[int, int]]) -> tuple[int, int]:
        functions = [*syntax.FUNCTIONS, *self.tables]
        variables = [*self.parameters, *self.inputs, *self.states, *self.define, *self._known_numbers]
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
                yield from (((section, name, key), text) for key, text in member if text is not None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_names()
        self._check_time()
        self._check_formulas()
        return self

    def _check_names(self) -> None:
        seen: dict[str, str] = {}
        for section in ("parameters", "constants", "define", "tables", "inputs", "states"):
            for name in getattr(self, section):
                if name in seen:
                    raise Misplaced(f"this name is already in '{seen[name]}'. Rename one", section, name)
                seen[name] = section
        if shadowed := self.tables.keys() & syntax.FUNCTIONS.keys():
            raise Misplaced("this is a built-in function. Rename the table", "tables", min(shadowed))
        if shared := self.outputs.keys() & set(self.inputs):
            raise Misplaced("an input has this name, and each needs a column. Rename one", "outputs", min(shared))
        if self.sample_time is not None and "time" in (*self.inputs, *self.outputs):
            raise ValueError("'time' names the time column of a continuous-time design. Rename that signal")

    def _check_time(self) -> None:
        continuous = [name for name, state in self.states.items() if state.rate is not None]
        if continuous and len(continuous) < len(self.states):
            raise Misplaced("give every state a 'rate', or every state a 'next'", "states")
        if continuous and self.sample_time is None:
            raise Misplaced("a model with rates needs it. Add the time between samples", "sample_time")
        if not continuous and self.sample_time is not None:
            raise Misplaced("only states with a 'rate' use it. Remove it", "sample_time")

    def _check_formulas(self) -> None:
        used: set[str] = set()
        for keys, text in self._formulas():
            section, _, key = keys
            try:
                tree = self.expand(text, self.parameters if key.startswith("initial") else None)
                if key in ("noise", "initial_sd"):
                    self._check_spread(tree, may_be_zero=section == "states")
            except Misplaced:
                raise
            except ValueError as error:
                raise Misplaced(str(error), *keys) from None
            used |= syntax.names(tree)
        if unused := [name for name in self.parameters if name not in used]:
            raise Misplaced("no formula uses it, so no data can tell it. Remove it", "parameters", unused[0])
        for name, output in self.outputs.items():
            if self.states and output.mean is not None and output.noise is None:
                raise Misplaced(
                    "a model with states needs it. Give a standard deviation, or a parameter to estimate one",
                    *("outputs", name, "noise"),
                )

    def _check_spread(self, tree: Tree, may_be_zero: bool) -> None:
        nominal = syntax.substitute(tree, {name: entry.value for name, entry in self.parameters.items()})
        if isinstance(nominal, float) and nominal <= 0 and not (may_be_zero and tree == 0.0):
            raise ValueError(f"this standard deviation is {nominal:g}. Make it positive")
