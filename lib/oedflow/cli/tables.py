"""The commands that answer a question about one table: `score`, `fit` and `next`."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oedflow.errors import UserError

if TYPE_CHECKING:
    from oedflow.arrays import Floats
    from oedflow.cli.answers import Answer
    from oedflow.io.config.root import Job
    from oedflow.io.tables.table import Table

_PATH = click.Path(path_type=Path)
_FORMATS = (".png", ".pdf", ".svg")


def _on_a_table(table: str, plots: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    decorators = [
        click.argument("config", type=_PATH),
        click.argument("case"),
        click.argument(table, type=_PATH),
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    ]
    if plots:
        decorators += [
            click.option("--plot", type=_PATH, help="A new .png, .pdf or .svg file. [default: a new .png here]"),
            click.option("--no-plot", is_flag=True, help="Draw nothing, which is quicker."),
        ]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


@click.command()
@_on_a_table("design", plots=False)
def score(config: Path, case: str, design: Path, as_json: bool) -> None:
    """Say how informative the inputs in DESIGN are, whoever chose them."""
    job, table = _read(config, case, design, with_outputs=False)
    from oedflow.cli import answers

    _show(answers.score(job, table).summary, as_json)


@click.command()
@_on_a_table("data", plots=True)
def fit(config: Path, case: str, data: Path, as_json: bool, plot: Path | None, no_plot: bool) -> None:
    """Estimate the parameters from the measurements in DATA."""
    _check_plot(plot, no_plot)
    job, table = _read(config, case, data, with_outputs=True)
    from oedflow.cli import answers

    _show(_with_plot(answers.fit(job, table), None if no_plot else plot or f"{case}-fit"), as_json)


@click.command("next")
@_on_a_table("data", plots=True)
def propose(config: Path, case: str, data: Path, as_json: bool, plot: Path | None, no_plot: bool) -> None:
    """Fit the measurements in DATA, then propose what to measure next."""
    _check_plot(plot, no_plot)
    job, table = _read(config, case, data, with_outputs=True)
    from oedflow.cli import answers

    answer = answers.propose(job, table)
    saved = {} if answer.inputs is None else {"design": str(_save_experiment(job, answer.inputs))}
    _show(_with_plot(answer, None if no_plot else plot or f"{case}-next") | saved, as_json)


def _save_experiment(job: "Job", inputs: "Floats") -> Path:
    from oedflow.io.tables.table import write_design

    try:
        path = new_file(f"{job.name}-next", ".csv")
        write_design(path, job.model.inputs, inputs, job.model.sample_time)
    except OSError as error:
        raise UserError(f"The next experiment could not be saved here: {error.strerror}. Use another folder.") from None
    return path


def _read(config: Path, case: str, path: Path, with_outputs: bool) -> tuple["Job", "Table"]:
    from oedflow.io.config.load import load_config

    job = load_config(config).job(case)
    from oedflow.io.tables.table import read_table

    outputs = list(job.model.outputs) if with_outputs else []
    return job, read_table(path, job.model.inputs, outputs, sample_time=job.model.sample_time)


def _check_plot(plot: Path | None, no_plot: bool) -> None:
    if plot and no_plot:
        raise UserError("--plot and --no-plot contradict each other. Give one.")
    if plot and plot.suffix not in _FORMATS:
        raise UserError(f"{plot}: a plot is a {', '.join(_FORMATS)} file. Change the ending.")
    if plot and (plot.exists() or plot.is_symlink()):
        raise UserError(f"{plot}: it exists, and is never overwritten. Name a new file.")


def new_file(stem: str, suffix: str) -> Path:
    """Create the first free one of stem, stem-2, stem-3, ... Two commands then cannot both take it."""
    for number in count(1):
        path = Path(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def _with_plot(answer: "Answer", where: Path | str | None) -> dict[str, Any]:
    """`where` is the user's path, or the stem of a new file. A plot that cannot be saved costs no answer."""
    summary: dict[str, Any] = answer.summary | {"plot": None}
    if where is None:
        return summary
    if answer.figure is None:
        return summary | {"warnings": [*summary["warnings"], "There is no fit to plot yet."]}
    from oedflow.report.style import save

    figure = answer.figure()
    try:
        path = where if isinstance(where, Path) else new_file(where, ".png")
        save(figure, [path])
    except OSError as error:
        warning = f"The plot could not be saved: {error.strerror}. Choose a place with --plot."
        return summary | {"warnings": [*summary["warnings"], warning]}
    return summary | {"plot": str(path)}


def _show(summary: dict[str, Any], as_json: bool) -> None:
    from oedflow.files import to_json
    from oedflow.report.terminal import as_text

    click.echo(to_json(summary) if as_json else as_text(summary))
