"""A model from the config, ready to be evaluated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from oedflow.arrays import Floats
from oedflow.config.model import ModelSpec, Output
from oedflow.model import integrator
from oedflow.model.compiler import compile_generic, compile_model
from oedflow.model.jit import kernel
from oedflow.model.lanes import LANES, MEAN, SD, VALUE, Functions, call

TOLERANCE = 1e-8
"""The integrator's relative error in one step, unless a caller asks for less."""
FILTER_TOLERANCE = 2e-4
"""Enough for a filter, whose steps lie between kicks of noise."""


@dataclass(frozen=True)
class Law:
    """Means and standard deviations (..., quantities), with their derivatives along one more axis."""

    mean: Floats
    sd: Floats
    mean_by_state: Floats
    sd_by_state: Floats
    mean_by_parameter: Floats
    sd_by_parameter: Floats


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
        self._compiled = compile_model(spec)
        self._contexts: dict[float, Floats] = {}

    @cached_property
    def has_process_noise(self) -> bool:
        return any(map(self.spec.has_noise, self.states))

    @cached_property
    def is_deterministic(self) -> bool:
        """Whether the input and the parameters fix the states."""
        return not self.has_process_noise and not any(map(self.spec.has_random_start, self.states))

    def observe(self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike = ()) -> Law:
        """The outputs' law. Noise left out of the config has sd 1, and a count has sd √mean with no derivative."""
        return self._evaluate(self._compiled.address("output_derivatives"), len(self.outputs), theta, inputs, states)

    def dynamics(self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike) -> Law:
        """The states' `next` or `rate`, and their `noise`, as written."""
        return self._evaluate(self._compiled.address("dynamics_derivatives"), len(self.states), theta, inputs, states)

    def initial(self, theta: ArrayLike) -> Law:
        unused = np.zeros(len(self.inputs)), np.zeros(len(self.states))
        return self._evaluate(self._compiled.address("initial"), len(self.states), theta, *unused)

    def transition(
        self, theta: ArrayLike, inputs: ArrayLike, states: ArrayLike, duration: float, tolerance: float = TOLERANCE
    ) -> Law:
        """Where the states go without noise; `duration` counts only in continuous time."""
        functions = self.functions(tolerance)
        return self._evaluate(
            functions.transition_derivatives, len(self.states), theta, inputs, states, duration, functions.context
        )

    def gradient_of(self, text: str, theta: ArrayLike) -> Floats:
        """The gradient of a formula of parameters."""
        quantity = Model(self.spec.model_copy(update={"states": {}, "outputs": {"value": Output(mean=text)}}))
        return quantity.observe(theta, np.zeros(len(self.inputs))).mean_by_parameter[..., 0, :]

    def functions(self, tolerance: float = TOLERANCE) -> Functions:
        """The model as compiled algorithms take it. It is valid as long as this object lives."""
        address = self._compiled.address
        sizes = len(self.states), len(self.inputs), len(self.parameters)
        initial, transitions, context = 0, (0, 0), 0
        if self.states:
            initial, transitions = address("initial"), (address("dynamics"), address("dynamics_derivatives"))
        if self.spec.sample_time is not None:
            if tolerance not in self._contexts:
                self._contexts[tolerance] = integrator.new_context(*transitions, sizes, tolerance)
            context = self._contexts[tolerance].ctypes.data
            transitions = (
                compile_generic(integrator.flow).address,
                compile_generic(integrator.flow_derivatives).address,
            )
        counts = sum(1 << index for index in np.flatnonzero(self.is_count).tolist())
        outputs = address("output"), address("output_derivatives")
        return Functions(*sizes, len(self.outputs), counts, initial, *transitions, *outputs, context)

    @property
    def integrator_work(self) -> float:
        """About how many slopes the integrator has evaluated, which is the same on every machine."""
        return float(sum(context[0, integrator.WORK] for context in self._contexts.values()))

    def _evaluate(
        self,
        address: int,
        quantities: int,
        theta: ArrayLike,
        inputs: ArrayLike,
        states: ArrayLike,
        duration: float = 0.0,
        context: int = 0,
    ) -> Law:
        parts = [np.asarray(part, dtype=float) for part in (states, inputs, theta)]
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        n, m, p = len(self.states), len(self.inputs), len(self.parameters)
        points = np.empty((*shape, n + m + p))
        points[..., :n], points[..., n : n + m], points[..., n + m :] = parts
        results = np.empty((2, *shape, quantities, 1 + n + p))
        _evaluate_points(
            address,
            points.reshape(-1, n + m + p),
            float(duration),
            context,
            results.reshape(2, -1, quantities, 1 + n + p),
        )
        mean, sd = results[MEAN], results[SD]
        by_state, by_parameter = np.s_[..., 1 : 1 + n], np.s_[..., 1 + n :]
        return Law(mean[..., VALUE], sd[..., VALUE], mean[by_state], sd[by_state], mean[by_parameter], sd[by_parameter])


@kernel
def _evaluate_points(address: int, points: Floats, duration: float, context: int, results: Floats) -> None:
    quantities, columns = results.shape[2:]
    frame, result = np.zeros((points.shape[1], LANES)), np.zeros((columns, 2, quantities, LANES))
    for first in range(0, len(points), LANES):
        lanes = min(LANES, len(points) - first)
        for lane in range(lanes):
            for row in range(len(frame)):
                frame[row, lane] = points[first + lane, row]
        call(address, frame, result, lanes, duration, context)
        for moment in range(2):
            for lane in range(lanes):
                for quantity in range(quantities):
                    for column in range(columns):
                        results[moment, first + lane, quantity, column] = result[column, moment, quantity, lane]
