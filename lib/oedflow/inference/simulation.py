"""Simulated measurements, to try an analysis before the experiment is made."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure, UserError, suggestion
from oedflow.estimators import regression
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import plan
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import Model
from oedflow.problem import Problem


def simulate_records(problem: Problem, plans: Sequence[Experiment], truth: Mapping[str, float]) -> list[Experiment]:
    """What `truth` leaves out is nominal. It may name a parameter for all the experiments, or as `name[label]`."""
    model, layout = problem.model, Layout(problem.model, plans)
    for name in model.spec.unknown_noises:
        raise UserError(f"The output '{name}' states no noise to simulate. Give it one in the config.")
    # Another design is another experiment, which must not repeat this one's noise.
    is_regular = all(np.array_equal(each.times, Experiment.regular(model.spec, each.inputs).times) for each in plans)
    content = b"".join(
        part.tobytes() for each in plans for part in (each.inputs, each.times[: 0 if is_regular else None])
    )
    rng = problem.rng("measurements", hashlib.sha256(content).hexdigest())
    thetas = _true_values(layout, truth)[layout.entries]
    draws = (_measure(model, thetas[k % len(thetas)], each, rng) for k, each in enumerate(plans))
    records = (
        replace(each, outputs=model.laws.from_working_scale(own)) for each, own in zip(plans, draws, strict=True)
    )
    return [below_quantification(model, each) for each in records]


def below_quantification(model: Model, record: Experiment) -> Experiment:
    """With whatever does not exceed its output's `loq` censored there, as the zeros that often stand for that."""
    if not model.variations or np.isinf(floors := model.variations.floors).all():
        return record
    assert record.outputs is not None
    is_below = record.measured & (record.outputs <= floors + 1e-12 * np.abs(floors.clip(min=-1e300)))
    return replace(
        record, outputs=np.where(is_below, floors, record.outputs), censored=np.where(is_below, -1, record.sides)
    )


def censor(model: Model, record: Experiment, below: Mapping[str, float], above: Mapping[str, float]) -> Experiment:
    """As an instrument gives it that measures nothing `below` or `above` these values."""
    for name in sorted({*below, *above}):
        if name not in model.outputs:
            raise UserError(f"The model has no output '{name}'. {suggestion(name, model.outputs)}")
        if model.spec.outputs[name].is_count:
            raise UserError(f"'{name}' is a count, which cannot be censored. Give it no limit.")
        if not below.get(name, -math.inf) < above.get(name, math.inf):
            raise UserError(f"The limits of '{name}' leave nothing to measure. Put the lower one below the upper.")
    assert record.outputs is not None
    low, high = ([ends.get(name, end) for name in model.outputs] for ends, end in ((below, -np.inf), (above, np.inf)))
    sides = np.where(record.measured, 1 * (record.outputs > high) - (record.outputs < low), 0)
    sides = np.where(sides == 0, record.sides, sides)
    return replace(record, outputs=np.clip(record.outputs, low, high), censored=sides)


def _true_values(layout: Layout, truth: Mapping[str, float]) -> Floats:
    vector, parameters = layout.nominal.copy(), np.array(layout.model.parameters)[layout.parameter]
    for name, value in sorted(truth.items(), key=lambda entry: "[" in entry[0]):
        if not (chosen := (parameters == name) | (np.array(layout.names) == name)).any():
            raise UserError(f"The model has no parameter '{name}'. {suggestion(name, layout.names[:50])}")
        low, high = layout.bounds[chosen][0]
        if not (math.isfinite(value) and low <= value <= high):
            raise UserError(f"{name} = {value:g} is not within its bounds, {low:g} to {high:g}. Change it.")
        vector[chosen] = value
    return vector


def _measure(model: Model, theta: Floats, experiment: Experiment, rng: np.random.Generator) -> Floats:
    if not (model.states or model.variations):
        regression.total_information(model, theta, experiment)  # Refuses undefined runs.
    try:
        data = plan(model, experiment, theta).draw_data(rng, 1)[0]
    except ModelFailure as failure:
        raise UserError(f"{experiment.name}: {failure}") from None
    if model.variations and not np.isfinite(data[experiment.measured]).all():
        raise UserError(f"{experiment.name}: the model fails for the individual drawn. Lower the variation.")
    return data
