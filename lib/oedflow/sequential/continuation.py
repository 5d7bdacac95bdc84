"""The problem of the next experiment, for a model with states or with parameters for each experiment."""

import math
from dataclasses import replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.extended.prediction import Predictor
from oedflow.estimators.planning import plan
from oedflow.estimators.setup import Setup
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.experiment import Experiment
from oedflow.formulas.definition import ModelSpec
from oedflow.formulas.parts import Input
from oedflow.inference.fit import data_of
from oedflow.inference.fitted import Fit
from oedflow.model.disturbance import SIZE
from oedflow.model.model import Model
from oedflow.optimise.sequence.problem import previous_information
from oedflow.problem import Problem
from oedflow.results import Start

_DRAWS = 200


def next_problem(problem: Problem, fit: Fit, last: int) -> tuple[Problem, Start | None]:
    """At the estimates, with their doubt and with all that was learnt of the errors. Record `last` is the latest.

    With the start, if it continues that record.
    """
    errors, model = fit.errors, fit.estimated_model
    stated = replace(problem, model=model, belief=fit.belief())
    if problem.rivals and not model.states:
        runs = Experiment.regular(model.spec, np.zeros((problem.next.runs, len(model.inputs))))
        stated = replace(stated, template=lambda: runs)
    if not (problem.rivals or (errors.is_plain and problem.next.start == "initial" and not model.variations)):
        # The records count for what the fit's errors say, and no longer for what a right model would.
        disturbances = np.array([each.disturbance for each in errors.diagnoses])
        if not model.states:
            model = model.at(fit.theta, model.noise_levels * disturbances[:, SIZE])
        elif not errors.is_plain:
            model = model.disturbed(disturbances)
        known = shared_part(fit.layout.joint(errors.information)[0], model.is_per_experiment)
        plans = [each for each in problem.previous if each.outputs is None]
        stated = replace(stated, model=model, previous=plans, known=known)
    return _from_the_end(stated, fit, last) if problem.next.start == "end" else (stated, None)


def initial_start(problem: Problem, experiment: Experiment) -> Start:
    model = problem.model
    law = model.initial(model.nominal, Setup(model, model.nominal, experiment).schedule.drive[0])
    return _start(problem, "initial", experiment.start, law.mean, law.mean_by_parameter, law.sd**2)


def _from_the_end(problem: Problem, fit: Fit, last: int) -> tuple[Problem, Start]:
    """The start is a function of the parameters, so their doubt moves it, and the experiment learns from that too."""
    record, group, old = fit.records[last], last % fit.layout.groups, problem.model
    theta, joint = fit.vector[fit.layout.entries[group]], fit.layout.joint(fit.errors.information)[group]
    template = problem.template()
    period, belief = record.period or template.period, fit.belief(group)
    ended = _one_row_on(record, old.spec, _wait(old, belief.draws(_DRAWS, problem.rng("wait")), record, period))
    data = None if old.is_deterministic else data_of(old, [ended])
    setup = plan(old.disturbed(None), ended, theta)
    states, slopes, variances = Predictor([setup], setup.fine_tolerance).last_states(theta, data)
    if not np.isfinite([*states, *slopes.ravel(), *variances]).all():
        raise UserError(f"{record.name}: the states at its end cannot be computed. Remove 'next: {{from: end}}'.")
    spec = _starting_at(old.spec, theta, states, slopes.T, variances)
    model = Model(spec).at(theta, old.noise_levels if old.noise_is_estimated else None).disturbed(old.disturbances)
    start = float(ended.times[-1])
    shift, known = start - template.start, joint + previous_information(replace(problem, known=0.0))
    constraints = {
        name: _continued(entry, old.spec.inputs[name], shift, float(record.inputs[-1, old.inputs.index(name)]))
        for name, entry in problem.constraints.items()
    }
    continued = replace(
        problem,
        model=model,
        belief=belief,
        previous=[],
        known=known,
        template=lambda: replace(template, times=template.times + shift, start=start),
        constraints=constraints,
    )
    if problem.protocols:
        continued = continued.with_protocols(
            replace(problem.protocols().shifted(shift), spec=spec, constraints=constraints)
        )
    return continued, _start(continued, "end", start, states, slopes.T, variances)


def _wait(model: Model, thetas: Floats, record: Experiment, period: float) -> float:
    """Whole periods after the record's last row, until no dose or change of input is still on its way to the states."""
    spec, due = model.spec, 0.0
    for j, (name, entry) in enumerate(spec.inputs.items()):
        values = record.inputs[:, j]
        if len(rows := np.flatnonzero(values if entry.dose else np.diff(values, prepend=values[0]))):
            lag = spec.end_of_infusion(name) if entry.duration else spec.delay(name)
            longest = model.shifts(thetas)[:, spec.shifts.index(lag)].max() if lag in spec.shifts else lag
            due = max(due, record.times[rows[-1]] + longest - record.times[-1])
    return period * (1 + math.floor(due / period))


def _continued(entry: InputSpec, shape: Input, shift: float, last: float) -> InputSpec:
    """On the later clock, and going on from the record's `last` value if that matters."""
    first = last if (entry.max_step or (shape.delay and not shape.dose)) and not entry.power else None
    return entry.model_copy(update={"at": entry.at and [time + shift for time in entry.at], "first": first})


def _one_row_on(record: Experiment, spec: ModelSpec, period: float) -> Experiment:
    """With an unmeasured row at the time until which its last inputs are held."""
    assert record.outputs is not None
    more = ((0, 1), (0, 0))
    return replace(
        record,
        times=np.append(record.times, record.times[-1] + period),
        inputs=np.vstack([record.inputs, record.inputs[-1] * spec.is_held]),
        measured=np.pad(record.measured, more),
        outputs=np.pad(record.outputs, more, constant_values=np.nan),
        censored=np.pad(record.sides, more),
        source=None,
    )


def _starting_at(spec: ModelSpec, theta: Floats, states: Floats, slopes: Floats, variances: Floats) -> ModelSpec:
    def initial(value: float, own: Floats) -> str:
        terms = zip(own.tolist(), spec.parameters, theta.tolist(), strict=True)
        return " + ".join([repr(value), *(f"({slope!r})*({name} - ({at!r}))" for slope, name, at in terms if slope)])

    starts = zip(spec.states.items(), states.tolist(), slopes, np.sqrt(variances.clip(min=0)).tolist(), strict=True)
    return spec.changed(
        parameters={name: entry.model_copy(update={"per": None}) for name, entry in spec.parameters.items()},
        states={
            name: entry.model_copy(update={"initial": initial(value, own), "initial_sd": repr(sd)})
            for (name, entry), value, own, sd in starts
        },
    )


def _start(problem: Problem, source: str, time: float, states: Floats, slopes: Floats, variances: Floats) -> Start:
    sds = np.sqrt(variances + ((slopes @ problem.belief.root) ** 2).sum(axis=1))
    return Start(source, time, *(dict(zip(problem.model.states, part.tolist(), strict=True)) for part in (states, sds)))
