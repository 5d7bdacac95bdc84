"""The true cause of a run that fails, as a message."""

from typing import TYPE_CHECKING

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.integration.status import Status
from oedflow.errors import Discontinuity, ModelFailure
from oedflow.formulas.diagnosis import quote, why_undefined
from oedflow.formulas.evaluation import evaluate
from oedflow.formulas.switches import Kind
from oedflow.model.model import Model

if TYPE_CHECKING:
    from oedflow.engine.integration.workspace import Workspace

LARGEST_VALUE = 1e100
_ADD_A_FLOOR = "Add a constant to it, as in 0.01 + 0.05*abs(x), since no instrument is exact near 0"
_UNSTABLE = "Narrow the inputs, or check that the model is stable"
_AT_ONCE = 1e-20
_UNBOUNDED = 1e9
"""A rate this many times a state's size in an interval, where the steps stall, has no bound."""


def describe_states(model: Model, states: Floats) -> str:
    return ", ".join(f"{name} = {value:.4g}" for name, value in zip(model.states, states, strict=True))


def describe_point(model: Model, inputs: Floats) -> str:
    named = model.spec.named_inputs(inputs.tolist()).items()
    return ", ".join(f"{name} = {value if isinstance(value, str) else format(value, 'g')}" for name, value in named)


def refuse_jumps(model: Model, points: Floats) -> None:
    """`points` (variables, ...) are those that some runs visit."""
    for node in model.equations.jumps:
        values = evaluate(model.equations.graph, [node], points)[node]
        if (values <= 0).any() and (values >= 0).any():
            raise _discontinuity(model, node)


def start_failure(model: Model, state: int, theta: Floats, drive: Floats) -> ModelFailure:
    point = model.points(theta, drive, np.zeros(len(model.states)))
    cause = _cause(model, model.equations.initial, state, point) or "it is infinite"
    return ModelFailure(f"The initial value of state '{model.states[state]}' fails: {cause}.")


def output_failure(model: Model, output: int, sample: int, point: Floats) -> ModelFailure:
    states = describe_states(model, point[: len(model.states)])
    return ModelFailure(f"At sample {sample} ({states}), {describe_output_fault(model, output, point)}.")


def describe_output_fault(model: Model, output: int, point: Floats) -> str:
    """A clause on an output whose law, or whose derivatives, are not valid at `point`."""
    states, inputs, theta = np.split(point, np.cumsum([len(model.states), len(model.channels.names)]))
    law, name = model.observe(theta, inputs, states), model.outputs[output]
    mean, sd, cause = law.mean[output], law.sd[output], _cause(model, model.equations.output, output, point)
    if model.laws.is_binomial[output] and np.isfinite(mean) and np.isnan(sd):
        return f"the probability of '{name}' is {'below 0' if mean < 0 else 'above 1'}"
    if model.is_count[output] and mean < 0:
        return f"the mean count of '{name}' is {mean:.3g}"
    if abs(mean) < LARGEST_VALUE and sd <= 0:
        return f"the noise of '{name}' {'vanishes' if sd == 0 else f'is negative, {sd:.3g}'}. {_ADD_A_FLOOR}"
    if cause:
        return f"output '{name}' fails: {cause}"
    return f"output '{name}' blows up. {_UNSTABLE}" if model.states else f"output '{name}' overflows"


def move_failure(
    model: Model, state: int, sample: int, point: Floats, space: Workspace | None, slopes: bool
) -> ModelFailure:
    """Of the move from `point` at `sample`, after which this state, or if `slopes` its derivative, was not valid.

    `space` is the integrator's memory, if it was the integrator that failed.
    """
    when, name = f"After sample {sample} ({describe_states(model, point[: len(model.states)])})", model.states[state]
    if space:
        return _integration_failure(model, space, when, point)
    if cause := _cause(model, model.equations.dynamics, state, point):
        return ModelFailure(f"{when}, state '{name}' fails: {cause}.")
    if slopes:
        return ModelFailure(
            f"{when}, the derivatives of state '{name}' overflow: it is chaotic or unstable. {_UNSTABLE}."
        )
    return ModelFailure(f"{when}, state '{name}' blows up. {_UNSTABLE}.")


def _integration_failure(model: Model, space: Workspace, when: str, start: Floats) -> ModelFailure:
    n, status = len(model.states), Status(space.course.status[0])
    last, rates = space.trial[:n, 0], space.slopes[0, :n, 0]
    if status == Status.JUMP:
        switches, arguments = model.equations.rate_switches, np.abs(space.switches.before[0, :, 0])
        jumps = [k for k, switch in enumerate(switches) if switch.kind == Kind.JUMP]
        return _discontinuity(model, switches[min(jumps, key=arguments.__getitem__)].argument)
    with np.errstate(all="ignore"):
        speeds = np.abs(rates) / np.maximum(np.abs(start[:n]), np.abs(last)).clip(min=1e-300)
    # Steps that stall at once have met a state that rises from nearly nothing, beside which any rate is large.
    is_unbounded = speeds.max() > _UNBOUNDED and space.course.elapsed[0] > _AT_ONCE
    if status == Status.STALLED and (np.abs(last).max() > LARGEST_VALUE or is_unbounded):
        return ModelFailure(f"{when}, state '{model.states[speeds.argmax()]}' blows up. {_UNSTABLE}.")
    # The steps stop just short of the edge of a formula's domain, so the fault lies a little ahead.
    aheads = {Status.STALLED: [0.0, *np.geomspace(1e-15, 1e-3, 5)], Status.UNDEFINED: [0.0]}.get(status, [])
    for ahead in aheads:
        point = np.r_[last + ahead * rates if ahead else last, start[n:]]
        if space.clock >= 0:
            point[space.clock] = space.course.elapsed[0] + ahead
        for state in range(n):
            if cause := _cause(model, model.equations.dynamics, state, point):
                return ModelFailure(f"{when}, the rate of state '{model.states[state]}' fails: {cause}.")
    if status == Status.UNDEFINED:
        return ModelFailure(f"{when}, the states' rates or derivatives overflow. {_UNSTABLE}.")
    return ModelFailure(
        f"{when}, the integrator gave up after {space.course.attempts[0]:,.0f} steps, which covered "
        f"{space.course.elapsed[0]:.2%} of the interval. The model need not be at fault. Shorten "
        "the interval, or simplify its fastest oscillation or sharpest switch."
    )


def _cause(model: Model, law: list[int], quantity: int, point: Floats) -> str | None:
    return why_undefined(model.equations.graph, law[quantity :: len(law) // 2], point)


def _discontinuity(model: Model, node: int) -> Discontinuity:
    text = quote(model.equations.graph, node)
    return Discontinuity(
        f"A formula of the model jumps where {text} passes through 0, as it does here, and derivatives would miss "
        "that jump. Smooth it, as tanh(x/0.01) does for sign(x), with a width that is small for your model."
    )
