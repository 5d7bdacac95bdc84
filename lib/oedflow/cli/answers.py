"""The work behind `score`, `fit` and `next`. An answer's summary is the object that `--json` prints.

Each branch imports its own machinery, so that a command loads only what its case needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.io.config.root import Job
from oedflow.io.tables.table import Table
from oedflow.model.model import Model

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oedflow.inference.dynamic import DynamicFit


@dataclass(frozen=True)
class Answer:
    summary: dict[str, Any]
    figure: Callable[[], "Figure"] | None = None
    """Draws the plot. Plotting libraries load only then."""
    inputs: Floats | None = None
    """The next experiment of a dynamic case, with shape (samples, inputs)."""


def score(job: Job, design: Table) -> Answer:
    if job.model.states:
        from oedflow.optimise.sequence.design import score_dynamic

        return Answer(score_dynamic(job, design))
    from oedflow.optimise.runs.design import score_regression

    return Answer(score_regression(job, Model(job.model), design))


def fit(job: Job, table: Table) -> Answer:
    return (_fit_experiments if job.model.states else _fit_runs)(job, Model(job.model), table)


def propose(job: Job, table: Table) -> Answer:
    return (_propose_experiment if job.model.states else _propose_runs)(job, Model(job.model), table)


def _fit_runs(job: Job, model: Model, table: Table) -> Answer:
    from oedflow.inference.data import gather
    from oedflow.inference.regression import fit_regression

    fitted = fit_regression(job, model, gather(job, model, table))

    def figure() -> "Figure":
        from oedflow.report.regression_plots import fit_figure
        from oedflow.sequential.sections import fit_view

        return fit_figure(fit_view(fitted))

    return Answer(fitted.summary(), figure)


def _propose_runs(job: Job, model: Model, table: Table) -> Answer:
    from oedflow.inference.data import gather
    from oedflow.sequential.advice import advise

    advice = advise(job, model, gather(job, model, table))

    def figure() -> "Figure":
        from oedflow.report.regression_plots import next_figure
        from oedflow.sequential.sections import next_view

        return next_figure(next_view(advice))

    return Answer(advice.summary, figure if advice.fit else None)


def _fit_experiments(job: Job, model: Model, table: Table) -> Answer:
    from oedflow.inference.dynamic import experiments_with, fit_dynamic, with_measurements

    measured = with_measurements(experiments_with(job, table))
    if not measured:
        raise UserError(f"{table.path}: it has no measurement of {', '.join(model.outputs)}. Fill them in.")
    return _dynamic_answer(fit_dynamic(job, model, measured))


def _propose_experiment(job: Job, model: Model, table: Table) -> Answer:
    from oedflow.inference.dynamic import experiments_with, fit_dynamic, with_measurements
    from oedflow.sequential.next_experiment import next_experiment

    # The user's own table has been run, so if it has no measurement it has told nothing.
    tables = [entry for entry in experiments_with(job, table) if entry is not table or with_measurements([table])]
    fitted = fit_dynamic(job, model, measured) if (measured := with_measurements(tables)) else None
    design = next_experiment(job, model, tables, fitted.fit if fitted else None)
    if fitted is None:
        warnings = ["There are no measurements yet, so this is the design at the nominal values."]
        return Answer(design.summary | {"warnings": warnings + design.summary["warnings"]}, None, design.inputs)
    answer = _dynamic_answer(fitted)
    warnings = answer.summary["warnings"] + design.summary["warnings"]
    return Answer(
        answer.summary | {"warnings": warnings, "next_experiment": design.summary}, answer.figure, design.inputs
    )


def _dynamic_answer(fitted: "DynamicFit") -> Answer:
    def figure() -> "Figure":
        from oedflow.report.dynamic_plots import fit_figure

        mean, sd = fitted.predictions[0]
        return fit_figure(fitted.model.outputs, fitted.tables[0].outputs, mean, sd, fitted.model.spec.sample_time)

    return Answer(fitted.summary(), figure)
