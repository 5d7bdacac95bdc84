"""The work behind `score`, `fit` and `next`. An answer's summary is the object that `--json` prints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from oedflow.config.root import Job
from oedflow.config.tables import Table
from oedflow.errors import UserError
from oedflow.inference.data import gather
from oedflow.inference.regression import fit_regression
from oedflow.model.model import Model
from oedflow.search.regression import score_regression
from oedflow.sequential.advice import advise
from oedflow.sequential.sections import fit_view, next_view

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Answer:
    summary: dict[str, Any]
    figure: Callable[[], "Figure"] | None = None
    """Draws the plot. Plotting libraries load only then."""


def score(job: Job, design: Table) -> Answer:
    return Answer(score_regression(job, _regression_model(job), design))


def fit(job: Job, table: Table) -> Answer:
    model = _regression_model(job)
    fitted = fit_regression(job, model, gather(job, model, table))

    def figure() -> "Figure":
        from oedflow.report.regression_plots import fit_figure

        return fit_figure(fit_view(fitted))

    return Answer(fitted.summary(), figure)


def propose(job: Job, table: Table) -> Answer:
    model = _regression_model(job)
    advice = advise(job, model, gather(job, model, table))

    def figure() -> "Figure":
        from oedflow.report.regression_plots import next_figure

        return next_figure(next_view(advice))

    return Answer(advice.summary, figure if advice.fit else None)


def _regression_model(job: Job) -> Model:
    if job.model.states:
        raise UserError(f"cases.{job.name}: this command takes a model without states. Choose another case.")
    return Model(job.model)
