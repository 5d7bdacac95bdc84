"""oedflow from Python. Each function does what the command of its name does, and gives the same numbers.

A config is a YAML file, a mapping with the same keys, or what `load` returns. A table is a file or a
DataFrame. Mistakes in either raise `UserError`.
"""

import html
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from oedflow.arrays import Floats
from oedflow.cli import answers
from oedflow.cli.init import example_path
from oedflow.errors import UserError
from oedflow.files import to_json
from oedflow.inference.evidence import gather_evidence
from oedflow.inference.simulation import simulate_measurements
from oedflow.io.config.load import load_config, parse_config
from oedflow.io.config.mapping import plain_values
from oedflow.io.config.root import Config, Job
from oedflow.io.tables.table import TIME, Table, read_table
from oedflow.model.model import Model
from oedflow.optimise.runs.design import design_regression
from oedflow.optimise.sequence.design import design_dynamic
from oedflow.optimise.sequence.envelopes import response
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.pipeline.jobs import MISTAKE
from oedflow.pipeline.keeping.moves import WARNING
from oedflow.progress import LOG
from oedflow.report.page import render
from oedflow.report.page_case import CaseView

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Result", "UserError", "design", "example", "fit", "load", "next", "run", "score", "simulate"]

ConfigLike: TypeAlias = Config | Mapping[str, Any] | str | Path
TableLike: TypeAlias = pd.DataFrame | str | Path


@dataclass(frozen=True)
class Result:
    summary: dict[str, Any] = field(repr=False)
    """As in summary.json, or as --json prints it. None stands for a number that is not finite."""
    design: pd.DataFrame | None = field(default=None, repr=False)
    """The experiment to make, from `design` and `next`."""
    _draw: Callable[[], "Figure"] | None = field(default=None, repr=False)
    _view: CaseView | None = field(default=None, repr=False)

    @property
    def parameters(self) -> pd.DataFrame:
        """Each parameter's value, nominal or fitted, and its standard error."""
        columns = {"value": self.summary["parameters"], "standard_error": self.summary["standard_errors"]}
        return pd.DataFrame(columns, dtype=float)

    def figure(self) -> "Figure":
        """The plot of a fit, from `fit` and `next`."""
        if self._draw is None:
            raise UserError("There is no fit to plot. Fit some measurements, or see a design with .page().")
        return self._draw()

    def page(self) -> str:
        """The HTML report of a design. A notebook shows it by itself."""
        if self._view is None:
            raise UserError("Only a result of design() has a page. See a fit with .figure().")
        return render(self._view.job.seed, [self._view])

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
    """Design one case, writing no file. With `evidence`, check a dynamic design by simulated fits."""
    job = load(config).job(case)
    details: dict[str, Any] = {}
    if job.model.states:
        problem = SequenceProblem.of(job)
        found = design_dynamic(problem)
        inputs, summary = found.inputs, found.summary
        if evidence:
            summary, details = gather_evidence(problem, _plain(summary), inputs, found.baseline)
        else:
            details = {"response": response(problem, inputs)}
    elif evidence:
        raise UserError(f"Simulated fits check only models with states, and '{case}' has none. Drop evidence.")
    else:
        inputs, summary = design_regression(job, Model(job.model))
    view = CaseView(job, inputs, _plain(summary), _plain(details))
    return Result(view.summary, _frame(job, inputs, job.model.inputs), _view=view)


def score(config: ConfigLike, case: str, design: TableLike) -> Result:
    """How informative these inputs are, whoever chose them."""
    job = load(config).job(case)
    return _result(job, answers.score(job, _table(job, design, with_outputs=False)))


def fit(config: ConfigLike, case: str, data: TableLike) -> Result:
    """Estimate the parameters from `data` and the case's `previous` files."""
    job = load(config).job(case)
    return _result(job, answers.fit(job, _table(job, data, with_outputs=True)))


def next(config: ConfigLike, case: str, data: TableLike) -> Result:
    """Fit, then design the next experiment, or the next runs of a regression model."""
    job = load(config).job(case)
    return _result(job, answers.propose(job, _table(job, data, with_outputs=True)))


def simulate(
    config: ConfigLike,
    case: str,
    design: TableLike,
    *,
    true: Mapping[str, float | None] | None = None,
    seed: int | None = None,
) -> pd.DataFrame:
    """The design with noisy measurements beside it. Parameters that `true` leaves out are nominal."""
    job = load(config).job(case)
    table = _table(job, design, with_outputs=False)
    outputs = simulate_measurements(job, table, plain_values(true) or {}, plain_values(seed))
    return _frame(job, np.hstack([table.inputs, outputs]), [*job.model.inputs, *job.model.outputs])


def run(config: ConfigLike, *options: str, folder: str | Path = ".") -> Path:
    """Run the whole workflow in `folder`, with any Snakemake `options`. Returns the path of the report."""
    checked = load(config)
    Path(folder).mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        # Jobs on a cluster read the config again, and see the user's file but not our scratch folder.
        path = Path(config).absolute() if isinstance(config, str | Path) else Path(scratch, "config.yaml")
        if path.is_relative_to(scratch):
            path.write_text(checked.model_dump_json(exclude_unset=True), encoding="utf-8")
        command = [sys.executable, "-P", "-c", "from oedflow.cli.main import main; main()", "run", str(path)]
        process = subprocess.run(
            [*command, *options], cwd=folder, capture_output=True, encoding="utf-8", errors="replace"
        )
    for line in process.stderr.splitlines():
        if line.startswith(WARNING):
            LOG.warning(line.removeprefix(WARNING))
    if process.returncode:
        ending = "\n".join(process.stderr.splitlines()[-20:])
        raise (UserError if process.returncode == MISTAKE else RuntimeError)(f"The workflow failed:\n{ending}")
    return Path(folder, "results/report.html")


def _table(job: Job, source: TableLike, with_outputs: bool) -> Table:
    """A DataFrame is read as its CSV would be, so that one reader checks every table."""
    model = job.model
    if not isinstance(source, pd.DataFrame):
        outputs = list(model.outputs) if with_outputs else []
        return read_table(source, model.inputs, outputs, sample_time=model.sample_time)
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "DataFrame")
        # "NA" keeps a row without any value from being skipped as blank.
        source.to_csv(path, na_rep="NA", index=source.index.name not in (None, *source.columns))
        try:
            return replace(_table(job, path, with_outputs), path=Path(path.name))
        except UserError as error:
            raise UserError(str(error).replace(str(path), path.name)) from None


def _frame(job: Job, values: Floats, columns: list[str]) -> pd.DataFrame:
    frame = pd.DataFrame(values, columns=columns, copy=True)
    if job.model.sample_time is not None:
        frame.insert(0, TIME, job.model.sample_time * np.arange(len(frame)))
    return frame


def _result(job: Job, answer: answers.Answer) -> Result:
    proposed = None if answer.inputs is None else _frame(job, answer.inputs, job.model.inputs)
    if "next" in answer.summary:
        proposed = pd.DataFrame(answer.summary["next"])
    return Result(_plain(answer.summary), proposed, answer.figure)


def _plain(content: dict[str, Any]) -> Any:
    return json.loads(to_json(content))
