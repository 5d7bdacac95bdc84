"""From a case of the config to the problem that the library solves."""

from dataclasses import replace
from functools import cache, partial

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.experiment.experiment import Experiment
from oedflow.io.clock import ROUNDED
from oedflow.io.config.case import FIRST
from oedflow.io.config.root import Job
from oedflow.io.records import read_experiments, read_input
from oedflow.model.belief import Belief
from oedflow.model.model import Model
from oedflow.problem import Problem


def build_problem(job: Job) -> Problem:
    spec, case, model = job.model, job.case, Model(job.model.reporting(job.case.criterion.c))
    return Problem(
        name=job.name,
        seed=job.seed,
        model=model,
        belief=Belief.stated(model),
        constraints={name: entry.in_numbers(spec, name) for name, entry in case.inputs.items()},
        template=cache(partial(_template, job)),
        goal=case.criterion,
        limits=case.limits,
        previous=read_experiments(case.previous, spec, case, "either"),
        estimator=case.estimator,
        search=case.search,
        next=case.next,
        simulations=case.simulations,
        known=0.0,
    )


def _template(job: Job) -> Experiment:
    """The experiment to design, with its given inputs and zeros for the others."""
    spec, case, start = job.model, job.case, job.case.numeric_start * job.model.is_continuous
    if reason := case.why_not_designed(spec):
        raise UserError(f"cases.{job.name}.{reason}.")
    if case.times is None:
        template = Experiment.regular(spec, np.zeros((case.samples or 0, len(spec.input_names))))
        sampled, period = start + template.times, template.period
    else:
        sampled = np.sort(case.times)
        gaps, start = np.diff(np.unique(sampled)), sampled[0] if case.start == FIRST else start
        period = spec.sample_time or (float(np.median(gaps)) if len(gaps) else 0.0)
    changes = np.unique([start, *(time for entry in case.inputs.values() for time in entry.at or ())])
    is_new = ~np.isclose(changes[:, None], sampled, rtol=1e-12, atol=0).any(axis=1)
    times = np.r_[sampled, changes[is_new]]
    order, inputs = np.argsort(times, kind="stable"), np.zeros((len(times), len(spec.input_names)))
    measured = np.repeat(order[:, None] < len(sampled), len(spec.outputs), axis=1)
    template = Experiment(times[order], inputs, measured, start, period)
    given = [_given(job, name, template) if case.inputs[name].given else inputs[:, 0] for name in spec.input_names]
    return replace(template, inputs=np.reshape(given, inputs.T.shape).T)


def _given(job: Job, name: str, template: Experiment) -> Floats:
    """The table's first row is the experiment's start. Without a clock, it has a row for each of the experiment's."""
    entry, path = job.model.inputs[name], job.case.inputs[name].given or ""
    (times, values), wanted = read_input(path, job.model, job.case, name), template.times - template.start
    slack = ROUNDED * template.period
    if times is None or (len(times) >= len(wanted) and np.abs(times[: len(wanted)] - wanted).max() <= slack):
        if len(values) < len(template):
            raise UserError(
                f"{path}: it has {len(values)} rows of '{name}', and the case has {len(template)} "
                "samples. Add rows, or lower 'samples'."
            )
        return values[: len(template)]
    if entry.dose or times[-1] + slack < wanted[-1]:
        fault = (
            "its doses need one row for each of the case's"
            if entry.dose
            else f"it covers {times[-1]:g} of the case's {wanted[-1]:g} units of time"
        )
        raise UserError(f"{path}: {fault}. Add rows, or change the case's samples.")
    if entry.between == "linear":
        return np.interp(wanted, times, values)
    return values[np.searchsorted(times, wanted + 1e-9 * template.period, side="right") - 1]
