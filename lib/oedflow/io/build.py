"""From a case of the config to the problem that the library solves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.errors import UserError
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.controls import InputProfile
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.protocols import Arm, ChosenTimes, ProtocolSpace
from oedflow.experiment.requirements import Relation, relations
from oedflow.experiment.sampling import ticks
from oedflow.formulas.variation import is_correlation
from oedflow.io.clock import ROUNDED
from oedflow.io.config.groups import ArmSpec
from oedflow.io.config.outline import Outline
from oedflow.io.config.root import Job
from oedflow.io.records import read_experiments, read_input
from oedflow.model.belief import Belief
from oedflow.model.model import Model
from oedflow.problem import Problem


def build_problem(job: Job) -> Problem:
    spec, case, model = job.model, job.case, Model(job.model.reporting(job.case.criterion.c))
    constraints = {name: entry.in_numbers(spec, name) for name, entry in case.inputs.items()}
    outline = Outline(case, spec)
    required, precision = [*relations(text) for text in case.require], case.precision or {}
    protocols = cache(partial(_protocols, job, outline, constraints, required)) if outline.is_protocol else None
    if not isinstance(precision, dict):
        shared = [name for name, entry in model.spec.parameters.items() if not (entry.per or is_correlation(name))]
        precision = dict.fromkeys(shared or spec.parameters, precision)
    return Problem(
        name=job.name,
        seed=job.seed,
        model=model,
        model_name=case.model,
        belief=Belief.stated(model),
        constraints=constraints,
        template=cache(partial(_template, job, outline) if protocols is None else lambda: protocols().typical()),
        protocols=protocols,
        required=required,
        goal=case.criterion,
        rivals={name: Model(each) for name, each in job.rivals.items()},
        precision=precision,
        limits=case.limits,
        final=case.final,
        previous=read_experiments(case.previous, spec, case, "either"),
        estimator=case.estimator,
        search=case.search,
        next=case.next,
        simulations=case.simulations,
        known=0.0,
    )


def _template(job: Job, outline: Outline) -> Experiment:
    """The experiment to design, with its given inputs and zeros for the others."""
    spec, case, start = job.model, job.case, outline.start
    if reason := case.why_not_designed(spec):
        raise UserError(f"cases.{job.name}.{reason}.")
    if case.times is None:
        template = Experiment.regular(spec, np.zeros((case.samples or 0, len(spec.input_names))))
        sampled, period = start + template.times, template.period
    else:
        sampled = np.array([time for time, _ in outline.listed])
        gaps = np.diff(np.unique(sampled))
        period = spec.sample_time or (float(np.median(gaps)) if len(gaps) else 0.0)
    changes = np.unique([start, *[*(entry.changes(start, sampled[-1]) or ()) for entry in case.inputs.values()]])
    around = sampled[(np.searchsorted(sampled, changes)[:, None] - np.arange(2)).clip(0, len(sampled) - 1)]
    times = np.r_[sampled, changes[~np.isclose(changes[:, None], around, rtol=1e-12, atol=0).any(axis=1)]]
    order, inputs = np.argsort(times, kind="stable"), np.zeros((len(times), len(spec.input_names)))
    measured = np.repeat(order[:, None] < len(sampled), len(spec.outputs), axis=1)
    template = Experiment(times[order], inputs, measured, start, period)
    given = [_given(job, name, template) if case.inputs[name].given else inputs[:, 0] for name in spec.input_names]
    return replace(template, inputs=np.reshape(given, inputs.T.shape).T)


def _protocols(
    job: Job, outline: Outline, constraints: Mapping[str, InputSpec], required: list[Relation]
) -> ProtocolSpace:
    spec, case, series = job.model, job.case, []

    def masks(lists: Iterable[Sequence[str]]) -> Mask:
        rows = [[name in own for name in spec.outputs] for own in lists]
        return np.array(rows, dtype=bool).reshape(-1, len(spec.outputs))

    for outputs, entry in outline.chosen:
        options = masks(combinations(outputs, entry.outputs or len(outputs)))
        series.append(ChosenTimes(entry.size, np.array(entry.windows(spec.is_continuous)), entry.gap, options))
    profiles = {
        name: _given_profile(job, outline, name)
        if case.inputs[name].given
        else InputProfile(np.array(outline.knots(name)))
        for name in spec.inputs
    }
    listed = np.array([time for time, _ in outline.listed]), masks(outputs for _, outputs in outline.listed)
    sizes = case.experiments, 1 if isinstance(case.groups, list) else case.groups or case.experiments
    arms = [_arm(job, each) for each in case.arms]
    fixed = {name: {"levels": [value], "range": None} for name, value in (arms[0].values if arms else {}).items()}
    constraints = {name: entry.model_copy(update=fixed.get(name)) for name, entry in constraints.items()}
    return ProtocolSpace(
        spec,
        constraints,
        profiles,
        required,
        outline.start,
        outline.period,
        *listed,
        series,
        *sizes,
        arms,
        not all(each.experiments for each in case.arms),
    )


def _arm(job: Job, entry: ArmSpec) -> Arm:
    labels = {name: job.model.inputs[name].levels for name in entry.inputs}
    values = {
        name: float(own.index(str(value)) if (own := labels[name]) else value) for name, value in entry.inputs.items()
    }
    return Arm(values, np.array(entry.times, dtype=float), entry.experiments or 1)


def _given_profile(job: Job, outline: Outline, name: str) -> InputProfile:
    """On the table's clock, or else on that of the model or of the listed times."""
    path, entry = job.case.inputs[name].given or "", job.model.inputs[name]
    times, values = read_input(path, job.model, job.case, name)
    if times is not None:
        knots = np.array([float(f"{outline.start + time:.15g}") for time in times.tolist()])
    elif job.case.times and not outline.chosen and job.model.is_continuous:
        knots = np.unique([outline.start, *(time for time, _ in outline.listed)])[: len(values)]
    elif job.model.sample_time or not job.model.is_continuous:
        knots = np.array(ticks(outline.start, outline.start + (len(values) - 1) * outline.tick, outline.tick))
    else:
        raise UserError(f"{path}: it has no clock, and the model no sample_time. Add a column 'time'.")
    span = outline.end - outline.start
    if not len(knots) or not (entry.dose or knots[-1] >= outline.end - 1e-9 * span):
        covered = knots[-1] - outline.start if len(knots) else 0
        raise UserError(f"{path}: it covers {covered:g} of the case's {span:g} units of time. Add rows.")
    distinct, which = np.unique(knots, return_inverse=True)
    values = np.bincount(which, values[: len(knots)]) if entry.dose else values[np.cumsum(np.bincount(which)) - 1]
    if entry.between == "linear":
        knots = np.append(distinct[distinct < outline.end], outline.end)
        return InputProfile(knots, np.interp(knots, distinct, values))
    is_kept = (distinct <= outline.end) & (values != 0 if entry.dose else np.diff(values, prepend=np.nan) != 0)
    return InputProfile(distinct[is_kept], values[is_kept])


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
