"""A model from the config, ready to be evaluated."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from oedflow.arrays import Floats
from oedflow.engine.compiler import compile_model
from oedflow.engine.jit import kernel
from oedflow.engine.lanes import LANES, MEAN, SD, VALUE, Functions, Routine, call, load_states
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.equations import Equations
from oedflow.formulas.evaluation import Formulas, evaluate
from oedflow.formulas.syntax import Tree
from oedflow.model.disturbance import SIZE
from oedflow.model.laws import ObservationLaws
from oedflow.model.variation import Variations
lazy from oedflow.engine.integration.flows import Flows

if TYPE_CHECKING:
    from oedflow.engine.integration.workspace import Workspace

TOLERANCE = 1e-9
"""The integrator's relative error in one step, unless a caller asks for another."""
FILTER_TOLERANCE = 2e-4
"""Enough for a filter, whose steps lie between kicks of noise."""


@dataclass(frozen=True)
class Law:
    """Means and standard deviations (..., quantities), with their derivatives along one more axis."""

    moments: Floats
    """(1 + bands, ..., quantities, 1 + states + parameters), as `oedflow.engine.lanes` describes them."""
    states: int

    @property
    def mean(self) -> Floats:
        return self.moments[MEAN, ..., VALUE]

    @property
    def sd(self) -> Floats:
        return self.moments[SD, ..., VALUE]

    @property
    def mean_by_state(self) -> Floats:
        return self.moments[MEAN, ..., 1 : 1 + self.states]

    @property
    def mean_by_parameter(self) -> Floats:
        return self.moments[MEAN, ..., 1 + self.states :]

    @property
    def covariance(self) -> Floats:
        root = self._root(self.moments[SD:, ..., VALUE])
        return root @ root.mT

    @property
    def dual_mean(self) -> Floats:
        """(..., 1 + parameters, quantities): the value, and then its derivative by each parameter."""
        return self._dual(MEAN)

    @property
    def dual_covariance(self) -> Floats:
        """(..., 1 + parameters, quantities, quantities)"""
        root = self._root(map(self._dual, range(SD, len(self.moments))))
        half = root @ root[..., :1, :, :].mT
        return np.concatenate([half[..., :1, :, :], (half + half.mT)[..., 1:, :, :]], axis=-3)

    def _root(self, bands: Iterable[Floats]) -> Floats:
        return np.asarray(sum(band[..., None] * np.eye(band.shape[-1], k=-k) for k, band in enumerate(bands)))

    def _dual(self, moment: int) -> Floats:
        return np.delete(self.moments[moment], np.s_[1 : 1 + self.states], axis=-1).mT


class Model:
    """Arguments have one entry per parameter, channel or state on their last axis, and broadcast on the others.

    A `drive` is a row of a schedule's channels. Without states, the channels are just the inputs.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec = spec.with_variation_parameters()
        self.variations = Variations(spec) if spec.varies else None
        self.parameters = list(spec.parameters)
        self.inputs = spec.input_names
        self.states = list(spec.states)
        self.outputs = list(spec.outputs)
        self.nominal = np.array([parameter.value for parameter in spec.parameters.values()])
        self.bounds = np.array([parameter.bounds for parameter in spec.parameters.values()])
        is_positive = np.isin(self.parameters, spec.positive_parameters)
        self.bounds[is_positive, 0] = self.bounds[is_positive, 0].clip(min=0)
        for k, entry in enumerate(spec.parameters.values()):
            if entry.variation and entry.variation.law == "log-normal":  # It keeps its sign.
                self.bounds[k] = self.bounds[k].clip(*((0, None) if entry.value > 0 else (None, 0)))
        self.is_per_experiment = np.array([parameter.per is not None for parameter in spec.parameters.values()])
        self.laws, self.derived = ObservationLaws.of(spec), Formulas(spec, list(spec.derived.values()), self.parameters)
        self.is_count, self.is_noise = self.laws.is_count, np.isin(self.parameters, spec.noise_parameters)
        self.has_unknown_noise = np.isin(self.outputs, spec.unknown_noises)
        self.noise_levels, self.noise_is_estimated = np.ones(len(self.outputs)), False
        """The sd that schedules give each output that states none."""
        self.disturbances: Floats | None = None
        """What a fit has learnt of each output's errors, as `oedflow.model.disturbance` describes it."""
        self.has_process_noise, self.is_deterministic = spec.has_process_noise, spec.is_deterministic
        self.is_continuous, self.is_integrated = spec.is_continuous, spec.is_integrated
        self._compiled, self._is_plain = compile_model(spec, {}), False
        self.channels = self._compiled.channels

    @cached_property
    def individual(self) -> Model:
        """Without the variation."""
        return Model(self.spec.as_individual())

    def at(self, theta: Floats, noise_levels: Floats | None = None) -> Model:
        """With other nominal values, and levels for the noise that it leaves out."""
        other = copy(self)
        other.nominal = theta
        if noise_levels is not None:
            other.noise_levels, other.noise_is_estimated = noise_levels, True
        return other

    def softened(self, root_widths: Mapping[Tree, float]) -> Model:
        """As `Graph.root_widths` describes."""
        other = copy(self)
        other._compiled = compile_model(self.spec, root_widths)
        vars(other).pop("_flows", None)
        return other

    def disturbed(self, disturbances: Floats | None) -> Model:
        other = copy(self)
        other.disturbances = disturbances
        return other

    @property
    def has_correlated_errors(self) -> bool:
        """Within one experiment."""
        return not self.is_deterministic or self.disturbances is not None or self.variations is not None

    @property
    def unexplained_noise(self) -> Floats | float:
        """Each output's factor on its sd, for all that a fit has found beside it."""
        return 1.0 if self.disturbances is None else self.disturbances[:, SIZE]

    @property
    def equations(self) -> Equations:
        return self._compiled.equations

    def plain_if_same(self, evaluate: Callable[[Model], Iterable[Floats]]) -> Model:
        """This model in plain floats, if that changes nothing in some finite results, and otherwise as it is.

        It is for wild parameter values, which are not worth a replay. It may overflow, so check whatever it finds.
        """
        plain = copy(self)
        plain._is_plain = True
        with np.errstate(all="ignore"):
            pairs = zip(evaluate(self), evaluate(plain), strict=True)
            return plain if all(np.isfinite(own).all() and np.array_equal(own, other) for own, other in pairs) else self

    def observe(self, theta: ArrayLike, drive: ArrayLike, states: ArrayLike = ()) -> Law:
        """The outputs' law. A count's sd has no derivative."""
        return self._evaluate(self.routine("output_derivatives"), len(self.outputs), theta, drive, states)

    def dynamics(self, theta: ArrayLike, drive: ArrayLike, states: ArrayLike) -> Law:
        """The next states, or the rates times the step's length, and the noise times its kick."""
        return self._evaluate(self.routine("dynamics_derivatives"), len(self.states), theta, drive, states)

    def initial(self, theta: ArrayLike, drive: ArrayLike) -> Law:
        return self._evaluate(self.routine("initial"), len(self.states), theta, drive, np.zeros(len(self.states)))

    def transition(self, theta: ArrayLike, drive: ArrayLike, states: ArrayLike, tolerance: float = TOLERANCE) -> Law:
        functions = self.functions(tolerance)
        return self._evaluate(functions.transition_derivatives, len(self.states), theta, drive, states, functions.bands)

    def shifts(self, thetas: Floats) -> Floats:
        """The values (..., shifts) of the spec's shifts."""
        if not self.spec.shifts:
            return thetas[..., :0]
        points = self.points(thetas, np.zeros(len(self.channels.names)), np.zeros(len(self.states)))
        values = evaluate(self.equations.graph, self.equations.shifts, points)
        return np.stack([values[node] for node in self.equations.shifts], axis=-1)

    def failed_integration(self, columns: int, tolerance: float) -> Workspace | None:
        """The integrator's memory, if the first lane of its last call with these settings failed."""
        return self._flows.failure(columns, tolerance) if self.is_integrated else None

    def retrace(self, theta: Floats, drive: Floats, states: Floats, tolerance: float) -> Floats:
        """Where one step takes the states alone, without noise."""
        functions = self.functions(tolerance)
        return self._evaluate(functions.transition, len(states), theta, drive, states, functions.bands).mean

    def points(self, theta: ArrayLike, drive: ArrayLike, states: ArrayLike = ()) -> Floats:
        """The arguments joined along a first axis, in the order of a frame."""
        parts = [np.asarray(part, dtype=float) for part in (states, drive, theta)]
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.moveaxis(np.broadcast_to(part, shape + part.shape[-1:]), -1, 0) for part in parts])

    def quantities(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The parameters and then the derived quantities, with their gradients along one more axis."""
        own = np.broadcast_to(np.eye(thetas.shape[-1]), (*thetas.shape, thetas.shape[-1]))
        values = np.concatenate([thetas, self.derived(thetas)], axis=-1)
        return values, np.concatenate([own, self.derived.gradients(thetas)], axis=-2)

    def routine(self, function: str) -> Routine:
        return self._compiled.routine(function, self._is_plain)

    def functions(
        self, tolerance: float = TOLERANCE, stepwise: bool = False, watched: tuple[int, ...] = ()
    ) -> Functions:
        """The model as compiled algorithms take it. It is valid as long as this object lives.

        With `stepwise`, even a linear model is integrated, and its noise needs a schedule with kicks. The transition
        then also gives the extremes of the `watched` states and outputs.
        """
        routine, unused, bands = self.routine, (0, 0), 1
        n, p = len(self.states), len(self.parameters)
        if not self.is_continuous:
            moves = [routine("dynamics"), routine("dynamics_derivatives"), unused] if n else [unused] * 3
        elif stepwise:
            moves = [self._flows.adaptive(1, tolerance, watched)]
            moves += [self._flows.adaptive(columns, tolerance) for columns in (1 + n + p, 1 + p)]
        else:
            moves = [self._flows.best(columns, tolerance) for columns in (1, 1 + n + p, 1 + p)]
            bands = n if self.has_process_noise and not self.spec.needs_substeps else 1
        counts = sum(1 << index for index in np.flatnonzero(self.is_count).tolist())
        initial, outputs = routine("initial") if n else unused, (routine("output"), routine("output_derivatives"))
        return Functions(n, len(self.channels.names), p, len(self.outputs), counts, bands, initial, *moves, *outputs)  # type: ignore[call-arg]

    @property
    def integrator_work(self) -> float:
        """About how many slopes the integrator has evaluated, which is the same on every machine."""
        return self._flows.work if self.is_continuous else 0.0

    @cached_property
    def _flows(self) -> Flows:
        return Flows(self._compiled)

    def _evaluate(
        self, routine: Routine, quantities: int, theta: ArrayLike, drive: ArrayLike, states: ArrayLike, bands: int = 1
    ) -> Law:
        points, columns = self.points(theta, drive, states), 1 + len(self.states) + len(self.parameters)
        results = np.empty((1 + bands, *points.shape[1:], quantities, columns))
        flat = results.reshape(1 + bands, -1, quantities, columns)
        _evaluate_points(routine, points.reshape(len(points), -1), flat)
        return Law(results, len(self.states))


@kernel
def _evaluate_points(routine: Routine, points: Floats, results: Floats) -> None:
    moments, count, quantities, columns = results.shape
    frame, result = np.zeros((len(points), LANES)), np.zeros((columns, moments, quantities, LANES))
    for first in range(0, count, LANES):
        lanes = load_states(frame, points, first)
        call(routine, frame, result, lanes)
        for moment in range(moments):
            for lane in range(lanes):
                for quantity in range(quantities):
                    for column in range(columns):
                        results[moment, first + lane, quantity, column] = result[column, moment, quantity, lane]
