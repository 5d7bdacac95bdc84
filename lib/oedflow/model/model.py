"""A model from the config, ready to be evaluated."""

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
from oedflow.formulas.definition import ModelSpec, Output
from oedflow.formulas.equations import Equations

if TYPE_CHECKING:
    from oedflow.engine.integration.flows import Flows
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
    def dual_mean(self) -> Floats:
        """(..., 1 + parameters, quantities): the value, and then its derivative by each parameter."""
        return self._dual(MEAN)

    @property
    def dual_covariance(self) -> Floats:
        """(..., 1 + parameters, quantities, quantities)"""
        count = self.moments.shape[-2]
        root = sum(self._dual(SD + k)[..., None] * np.eye(count, k=-k) for k in range(len(self.moments) - SD))
        half = root @ root[..., :1, :, :].mT  # type: ignore[index]
        return np.concatenate([half[..., :1, :, :], (half + half.mT)[..., 1:, :, :]], axis=-3)

    def _dual(self, moment: int) -> Floats:
        return np.delete(self.moments[moment], np.s_[1 : 1 + self.states], axis=-1).mT


class Model:
    """Arguments have one entry per parameter, input or state on their last axis, and broadcast on the others."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.parameters = list(spec.parameters)
        self.inputs = list(spec.inputs)
        self.states = list(spec.states)
        self.outputs = list(spec.outputs)
        self.nominal = np.array([parameter.value for parameter in spec.parameters.values()])
        self.bounds = np.array([parameter.bounds for parameter in spec.parameters.values()])
        noises = [state.noise for state in spec.states.values()] + [out.noise for out in spec.outputs.values()]
        spreads = {spec.expand(noise) for noise in noises if noise}
        is_spread = np.array([name in spreads for name in self.parameters])
        self.bounds[is_spread, 0] = self.bounds[is_spread, 0].clip(min=0)  # Its mirror image would fit as well.
        self.is_count = np.array([output.counts is not None for output in spec.outputs.values()])
        self._compiled, self._is_plain = compile_model(spec), False
        self.is_integrated = spec.sample_time is not None and not spec.has_linear_states
        """Whether its transition takes adaptive steps."""

    @property
    def equations(self) -> Equations:
        return self._compiled.equations

    @cached_property
    def in_plain_floats(self) -> "Model":
        """For wild parameter values, which are not worth a replay. It may overflow, so check whatever it finds."""
        plain = copy(self)
        plain._is_plain = True
        return plain

    @cached_property
    def has_process_noise(self) -> bool:
        return any(map(self.spec.has_noise, self.states))

    @cached_property
    def is_deterministic(self) -> bool:
        """Whether the input and the parameters fix the states."""
        return not self.has_process_noise and not any(map(self.spec.has_random_start, self.states))

    def observe(self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike = ()) -> Law:
        """The outputs' law. Noise left out of the config has sd 1, and a count has sd √mean with no derivative."""
        return self._evaluate(self.routine("output_derivatives"), len(self.outputs), theta, inputs, states)

    def dynamics(self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike) -> Law:
        """The states' `next` or `rate`, and their `noise`, as written."""
        return self._evaluate(self.routine("dynamics_derivatives"), len(self.states), theta, inputs, states)

    def initial(self, theta: ArrayLike) -> Law:
        unused = np.zeros(len(self.inputs)), np.zeros(len(self.states))
        return self._evaluate(self.routine("initial"), len(self.states), theta, *unused)

    def transition(
        self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike, duration: float, tolerance: float = TOLERANCE
    ) -> Law:
        """Where the states go without noise; `duration` counts only in continuous time."""
        functions = self.functions(tolerance)
        routine, bands = functions.transition_derivatives, functions.bands
        return self._evaluate(routine, len(self.states), theta, inputs, states, duration, bands)

    def failed_integration(self, columns: int, tolerance: float) -> "Workspace | None":
        """The integrator's memory, if the first lane of its last call with these settings failed."""
        return self._flows.failure(columns, tolerance) if self.is_integrated else None

    def retrace(self, theta: Floats, inputs: Floats, states: Floats, tolerance: float) -> "Workspace | None":
        """`failed_integration` for one interval of the states alone."""
        functions, interval = self.functions(tolerance), self.spec.sample_time or 1.0
        self._evaluate(functions.transition, len(states), theta, inputs, states, interval, functions.bands)
        return self.failed_integration(1, tolerance)

    def points(self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike = ()) -> Floats:
        """The arguments joined along a first axis, in the order of a frame."""
        parts = [np.asarray(part, dtype=float) for part in (states, inputs, theta)]
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.moveaxis(np.broadcast_to(part, shape + part.shape[-1:]), -1, 0) for part in parts])

    def gradient_of(self, text: str, theta: ArrayLike) -> Floats:
        """The gradient of a formula of parameters."""
        quantity = Model(self.spec.model_copy(update={"states": {}, "outputs": {"value": Output(mean=text)}}))
        return quantity.observe(theta, np.zeros(len(self.inputs))).mean_by_parameter[..., 0, :]

    def routine(self, function: str) -> Routine:
        return self._compiled.routine(function, self._is_plain)

    def functions(
        self, tolerance: float = TOLERANCE, stepwise: bool = False, watched: tuple[int, ...] = ()
    ) -> Functions:
        """The model as compiled algorithms take it. It is valid as long as this object lives.

        With `stepwise`, even a linear model is integrated, and its noise is left to the stages. The transition then
        also gives the extremes of the `watched` states and outputs.
        """
        routine, unused, bands = self.routine, (0, 0), 1
        n, p = len(self.states), len(self.parameters)
        if self.spec.sample_time is None:
            moves = [routine("dynamics"), routine("dynamics_derivatives"), unused] if n else [unused] * 3
        elif self.is_integrated or stepwise:
            moves = [self._flows.adaptive(1, tolerance, watched)]
            moves += [self._flows.adaptive(columns, tolerance) for columns in (1 + n + p, 1 + p)]
        else:
            moves = [self._flows.exact(columns) for columns in (1, 1 + n + p, 1 + p)]
            bands = n if self.has_process_noise else 1
        counts = sum(1 << index for index in np.flatnonzero(self.is_count).tolist())
        initial, outputs = routine("initial") if n else unused, (routine("output"), routine("output_derivatives"))
        return Functions(n, len(self.inputs), p, len(self.outputs), counts, bands, initial, *moves, *outputs)  # type: ignore[call-arg]

    @property
    def integrator_work(self) -> float:
        """About how many slopes the integrator has evaluated, which is the same on every machine."""
        return 0.0 if self.spec.sample_time is None else self._flows.work

    @cached_property
    def _flows(self) -> "Flows":
        from oedflow.engine.integration.flows import Flows  # Only continuous time pays for loading it.

        sizes = len(self.states), len(self.inputs), len(self.parameters), len(self.outputs)
        return Flows(self._compiled, sizes, self.has_process_noise)

    def _evaluate(
        self,
        routine: Routine,
        quantities: int,
        theta: ArrayLike,
        inputs: ArrayLike,
        states: ArrayLike,
        duration: float = 0.0,
        bands: int = 1,
    ) -> Law:
        points, columns = self.points(theta, inputs, states), 1 + len(self.states) + len(self.parameters)
        results = np.empty((1 + bands, *points.shape[1:], quantities, columns))
        flat = results.reshape(1 + bands, -1, quantities, columns)
        _evaluate_points(routine, points.reshape(len(points), -1), float(duration), flat)
        return Law(results, len(self.states))


@kernel
def _evaluate_points(routine: Routine, points: Floats, duration: float, results: Floats) -> None:
    moments, count, quantities, columns = results.shape
    frame, result = np.zeros((len(points), LANES)), np.zeros((columns, moments, quantities, LANES))
    for first in range(0, count, LANES):
        lanes = load_states(frame, points, first)
        call(routine, frame, result, lanes, duration)
        for moment in range(moments):
            for lane in range(lanes):
                for quantity in range(quantities):
                    for column in range(columns):
                        results[moment, first + lane, quantity, column] = result[column, moment, quantity, lane]
