"""The commands that answer a question about tables: `score`, `fit`, `validate` and `next`."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oedflow.errors import UserError
from oedflow.files import refuse_existing, to_json
lazy from oedflow import api
lazy from oedflow.io.tables.table import write_table
lazy from oedflow.report.style import save
lazy from oedflow.report.terminal import as_text

if TYPE_CHECKING:
    from oedflow.api import Result

_PATH = click.Path(path_type=Path)
_FORMATS = (".png", ".pdf", ".svg")
_LABELS = {"plot": "Plot", "design": "Next experiment", "predictions": "Predictions", "config": "Config"}


def _on_a_table(table: str, plots: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    decorators = [
        click.argument("config", type=_PATH),
        click.argument("case"),
        click.argument(table, type=_PATH, nargs=-1, required=True),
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
def score(config: Path, case: str, design: tuple[Path, ...], as_json: bool) -> None:
    """Say how informative the experiments in DESIGN are, whoever chose them."""
    _show(api.score(config, case, design), {}, as_json)


@click.command()
@_on_a_table("data", plots=True)
@click.option("--save", type=_PATH, help="A new config, with the estimates as its values and their errors as its sd.")
def fit(
    config: Path, case: str, data: tuple[Path, ...], as_json: bool, plot: Path | None, no_plot: bool, save: Path | None
) -> None:
    """Estimate the parameters from the measurements in DATA, which is one file or several."""
    _check_plot(plot, no_plot)
    if save:
        refuse_existing(save)
    result = api.fit(config, case, data)
    if save:
        result.save(save)
    saved = {"config": str(save)} if save else {}
    _show(result, {"plot": _save_plot(result, None if no_plot else plot or f"{case}-fit"), **saved}, as_json)


@click.command()
@_on_a_table("data", plots=True)
@click.argument("test", type=_PATH)
def validate(
    config: Path, case: str, data: tuple[Path, ...], test: Path, as_json: bool, plot: Path | None, no_plot: bool
) -> None:
    """Fit the measurements in DATA, which is one file or several, then predict those in TEST."""
    _check_plot(plot, no_plot)
    result, stem = api.validate(config, case, data, test), f"{case}-validation"
    table = _save_table(result.prediction_columns, stem, "predictions")
    _show(result, {"plot": _save_plot(result, None if no_plot else plot or stem), "predictions": table}, as_json)


@click.command("next")
@_on_a_table("data", plots=True)
def propose(config: Path, case: str, data: tuple[Path, ...], as_json: bool, plot: Path | None, no_plot: bool) -> None:
    """Fit the measurements in DATA, which is one file or several, then propose what to measure next."""
    _check_plot(plot, no_plot)
    result = api.next(config, case, data)
    saved = (
        {"design": _save_table(result.design_columns, f"{case}-next", "next experiment")} if result.model.states else {}
    )
    _show(result, {"plot": _save_plot(result, None if no_plot else plot or f"{case}-next"), **saved}, as_json)


def _save_table(columns: dict[str, list[Any]] | None, stem: str, what: str) -> str | None:
    try:
        write_table(path := new_file(stem, ".csv"), columns or {})
    except OSError as error:
        raise UserError(f"The {what} could not be saved here: {error.strerror}. Use another folder.") from None
    return str(path)


def _check_plot(plot: Path | None, no_plot: bool) -> None:
    if plot and no_plot:
        raise UserError("--plot and --no-plot contradict each other. Give one.")
    if plot and plot.suffix not in _FORMATS:
        raise UserError(f"{plot}: a plot is a {', '.join(_FORMATS)} file. Change the ending.")
    if plot:
        refuse_existing(plot)


def new_file(stem: str, suffix: str) -> Path:
    """Create the first free one of stem, stem-2, stem-3, ... Two commands then cannot both take it."""
    for number in count(1):
        path = Path(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}")
        with suppress(FileExistsError):
            path.touch(exist_ok=False)
            break
    return path


def _save_plot(result: Result, where: Path | str | None) -> str | None:
    """`where` is the user's path, or the stem of a new file. A plot that cannot be saved costs no answer."""
    warnings = result.answer.summary.warnings
    if where is None or result.answer.figure is None:
        warnings += ["There is no fit to plot yet."] * (where is not None)
        return None
    figure = result.figure()
    try:
        save(figure, [path := where if isinstance(where, Path) else new_file(where, ".png")])
    except OSError as error:
        warnings.append(f"The plot could not be saved: {error.strerror}. Choose a place with --plot.")
        return None
    return str(path)


def _show(result: Result, written: dict[str, str | None], as_json: bool) -> None:
    labelled = {_LABELS[key]: path for key, path in written.items() if path}
    click.echo(to_json(result.summary | written) if as_json else as_text(result.answer.summary, labelled))
