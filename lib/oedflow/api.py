"""oedflow from Python. Each function does what the command of its name does, and gives the same numbers.

A config is a YAML file, a mapping with the same keys, or what `load` returns. A table is a file or a
DataFrame, and several are a list. Mistakes raise `UserError`.
"""

import html
import json
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

lazy import pandas as pd

from oedflow.errors import UserError
from oedflow.files import refuse_existing, to_json, write_text
from oedflow.formulas.definition import ModelSpec
from oedflow.io.config.load import load_config, parse_config
from oedflow.io.config.mapping import plain_values
from oedflow.io.config.root import Config, Job
from oedflow.io.examples import example_path

# The numerical libraries load only once the config and the tables have been read, so that a mistake is refused at once.
lazy from oedflow import operations
lazy from oedflow.inference.simulation import censor, simulate_records
lazy from oedflow.io.build import build_problem
lazy from oedflow.io.config.saving import as_yaml, relative_to, with_estimates
lazy from oedflow.io.records import as_columns, prediction_columns, read_experiments
lazy from oedflow.pipeline.jobs import MISTAKE
lazy from oedflow.pipeline.keeping.moves import WARNING
lazy from oedflow.pipeline.launch import snakemake_command
lazy from oedflow.progress import LOG
lazy from oedflow.report import page_case
lazy from oedflow.report.page import render
lazy from oedflow.results import FitSummary, as_mapping

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from oedflow.experiment.experiment import Experiment
    from oedflow.io.records import Role
    from oedflow.io.tables.table import TableLike
    from oedflow.operations import Answer
    from oedflow.problem import Problem
    from oedflow.report.page_case import CaseView

__all__ = ["Result", "UserError", "design", "example", "fit", "load", "next", "run", "score", "simulate", "validate"]

type ConfigLike = Config | Mapping[str, Any] | str | Path
type Tables = "TableLike | Sequence[TableLike]"


@dataclass(frozen=True)
class Result:
    model: ModelSpec
    answer: Answer
    _view: Callable[[], CaseView] | None = None
    _source: tuple[Config, str] | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """As in summary.json, or as --json prints it. None stands for a number that is not finite."""
        return _plain(self.answer.summary)

    @cached_property
    def design(self) -> pd.DataFrame | None:
        """The experiments to make, from `design` and `next`."""
        return None if self.design_columns is None else _frame(self.design_columns)

    @cached_property
    def design_columns(self) -> dict[str, list[Any]] | None:
        return as_columns(self.model, self.answer.design) if self.answer.design else None

    @property
    def parameters(self) -> pd.DataFrame:
        """Each parameter's and derived quantity's value, nominal or fitted, and its standard error."""
        values = self.summary["parameters"] | self.summary.get("derived", {})
        return _frame({"value": values, "standard_error": self.summary["standard_errors"]}, dtype=float)

    @property
    def intervals(self) -> pd.DataFrame:
        """The `low` and `high` end of each 95% interval of a fit. An open end is infinite."""
        ends = getattr(self.answer.summary, "intervals", None) or {}
        return _frame({side: {name: own[k] for name, own in ends.items()} for k, side in enumerate(("low", "high"))})

    @cached_property
    def predictions(self) -> pd.DataFrame | None:
        """From `validate`: the test records, with each output's prediction beside it."""
        return None if self.prediction_columns is None else _frame(self.prediction_columns)

    @cached_property
    def prediction_columns(self) -> dict[str, list[Any]] | None:
        return prediction_columns(self.model, self.answer.predictions) if self.answer.predictions else None

    def config(self) -> dict[str, Any]:
        """The config of a fit, with the estimates as its values and their errors as its `sd`."""
        if not (self._source and self.answer.fit and isinstance(self.answer.summary, FitSummary)):
            raise UserError("There are no estimates to put in a config. Fit some measurements.")
        return with_estimates(*self._source, self.answer.fit, self.answer.summary)

    def save(self, path: str | Path) -> None:
        """Write that config to a new YAML file."""
        refuse_existing(path := Path(path))
        try:
            write_text(path, as_yaml(self.config(), relative_to(path.parent)))
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}. Name a place that you can write to.") from None

    def figure(self) -> Figure:
        """The plot of a fit, from `fit` and `next`, or of the predictions from `validate`."""
        if self.answer.figure is None:
            raise UserError("There is no fit to plot. Fit some measurements, or see a design with .page().")
        return self.answer.figure()

    def page(self) -> str:
        """The HTML report of a design. A notebook shows it by itself."""
        if self._view is None:
            raise UserError("Only a result of design() has a page. See a fit with .figure().")
        view = self._view()
        return render(view.job.seed, [view])

    def __repr__(self) -> str:
        return "\n".join([str(self.parameters), *(f"Warning: {text}" for text in self.summary["warnings"])])

    def _repr_html_(self) -> str | None:
        frame = '<iframe srcdoc="{}" style="width: 100%; height: 45rem; border: 0"></iframe>'
        return frame.format(html.escape(self.page())) if self._view else None


def load(config: ConfigLike) -> Config:
    """Check a config. File names in a mapping are relative to the current folder."""
    if isinstance(config, Config):
        return config
    return parse_config(config) if isinstance(config, Mapping) else load_config(config)


def example(name: str) -> Config:
    """One of the configs that `oedflow init` offers."""
    return load(example_path(name))


def design(config: ConfigLike, case: str, *, evidence: bool = False) -> Result:
    """Design one case, writing no file. With `evidence`, check it by simulated fits."""
    job = load(config).job(case)
    problem = _problem(job)
    found = operations.design(problem)
    found = operations.with_evidence(problem, found) if evidence else found

    @cache
    def view() -> CaseView:
        details = (found if evidence else operations.with_evidence(problem, found, fits=False)).details
        return page_case.CaseView(job, found.experiments, _plain(found.summary), _plain(details))

    return Result(job.model, operations.Answer(found.summary, found.experiments), view)


def score(config: ConfigLike, case: str, design: Tables) -> Result:
    """How informative these experiments are, whoever chose them."""
    job = load(config).job(case)
    experiments = _read(job, design, "design")
    return Result(job.model, operations.Answer(operations.score(_problem(job), experiments)))


def fit(config: ConfigLike, case: str, data: Tables) -> Result:
    """Estimate the parameters from `data` and the case's `previous` files, and compare the model with its `rivals`."""
    job = (checked := load(config)).job(case)
    experiments = _read(job, data, "data")
    others = {name: (each, _read(each, data, "data")) for name, each in checked.rival_jobs(case).items()}
    answer = operations.fit(_problem(job), experiments, _name(data))
    if rivals := {name: _problem(each).after(records) for name, (each, records) in others.items()}:
        answer = operations.with_rivals(answer, job.case.model, rivals)
    return Result(job.model, answer, _source=(checked, case))


def validate(config: ConfigLike, case: str, data: Tables, test: Tables) -> Result:
    """Fit `data`, and predict `test` with only its start and its own parameters estimated again."""
    job = (checked := load(config)).job(case)
    experiments, tests = _read(job, data, "data"), [each for each in _read(job, test, "data") if each.measured.any()]
    if not tests:
        raise UserError(f"{_name(test)}: 0 measurements of {', '.join(job.model.outputs)} were found. Fill them in.")
    answer = operations.validate(_problem(job), experiments, _name(data), tests)
    return Result(job.model, answer, _source=(checked, case))


def next(config: ConfigLike, case: str, data: Tables) -> Result:
    """Fit, then design the next experiment, or the next runs of a regression model."""
    job = (checked := load(config)).job(case)
    experiments = _read(job, data, "data")
    return Result(job.model, operations.propose(_problem(job), experiments), _source=(checked, case))


def simulate(
    config: ConfigLike,
    case: str,
    design: TableLike,
    *,
    true: Mapping[str, float | None] | None = None,
    seed: int | None = None,
    below: Mapping[str, float] | None = None,
    above: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """The design with noisy measurements beside it. Parameters that `true` leaves out are nominal.

    A measurement `below` or `above` its output's value there is censored, and written as in <0.8.
    """
    job = load(config).job(case)
    plans = _read(job, [design], "design")
    problem = _problem(job.model_copy(update={"case": job.case.model_copy(update={"previous": []})}))
    problem = problem if seed is None else replace(problem, seed=plain_values(seed))
    records, limits = simulate_records(problem, plans, plain_values(true) or {}), (below or {}, above or {})
    return _frame(as_columns(job.model, [censor(problem.model, each, *limits) for each in records]))


def run(config: ConfigLike, *options: str, folder: str | Path = ".") -> Path:
    """Run the whole workflow in `folder`, with any Snakemake `options`. Returns the path of the report."""
    checked = load(config)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        # Jobs on a cluster read the config again, and see the user's file but not our scratch folder.
        path = Path(config).absolute() if isinstance(config, str | Path) else Path(scratch, "config.yaml")
        if path.is_relative_to(scratch):
            path.write_text(checked.model_dump_json(exclude_unset=True), encoding="utf-8")
        command, environment = snakemake_command(path, options)
        process = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", errors="replace"
        )
    for line in process.stderr.splitlines():
        if line.startswith(WARNING):
            LOG.warning(line.removeprefix(WARNING))
    if process.returncode:
        ending = "\n".join(process.stderr.splitlines()[-20:])
        raise (UserError if process.returncode == MISTAKE else RuntimeError)(f"The workflow failed:\n{ending}")
    return Path(folder, "results/report.html")


def _read(job: Job, tables: Tables, role: Role) -> list[Experiment]:
    sources = _listed(tables)
    paths = [Path(source).resolve() for source in sources if isinstance(source, str | Path)]
    if role == "data" and len(set(paths)) < len(paths):
        raise UserError(
            f"{_name(tables)}: a file is named twice, and its measurements would count twice. Name it once."
        )
    experiments = read_experiments(sources, job.model, job.case, role)
    if not sources or (role == "design" and not experiments):
        raise UserError(
            f"{_name(tables)}: there are no {'samples' if job.model.states else 'runs'} below the header. Add some."
        )
    return experiments


def _listed(tables: Tables) -> Sequence[TableLike]:
    return tables if isinstance(tables, list | tuple) else [tables]


def _name(tables: Tables) -> str:
    return (
        ", ".join(str(each) if isinstance(each, str | Path) else "DataFrame" for each in _listed(tables)) or "No table"
    )


def _problem(job: Job) -> Problem:
    return build_problem(job)


def _frame(columns: Mapping[str, Any], **options: Any) -> pd.DataFrame:
    return pd.DataFrame(columns, **options)


def _plain(result: object) -> Any:
    return json.loads(to_json(as_mapping(result)))
