"""`oedflow init`: a config to start from."""

import shutil
from pathlib import Path

import click

from oedflow.errors import UserError
from oedflow.io.examples import example_path, example_summaries
lazy from oedflow.io.config.load import load_config

DEFAULT = "starter"
TARGET = Path("config.yaml")


@click.command(
    epilog="\b\nExamples:\n" + "\n".join(f"  {name:11} {text}" for name, text in example_summaries().items())
)
@click.argument("example", default=DEFAULT)
def init(example: str) -> None:
    """Write a commented, working config.yaml to start from. It never overwrites a file."""
    source = example_path(example)
    copies = {TARGET: source} | {path.relative_to(source.parent.absolute()): path for path in _files_of(source)}
    if taken := [target for target in copies if target.exists() or target.is_symlink()]:
        raise UserError(f"{taken[0]} already exists. Move it, or run this in another folder.")
    _copy_all(copies)
    click.echo(f"Wrote {', '.join(map(str, copies))}. Edit it, then: oedflow run {TARGET}")


def _files_of(source: Path) -> list[Path]:
    """The tables that the config names, and the example's others, such as simulated data: `NAME_*.csv`."""
    config = load_config(source)
    named = [*config.job(name).files() for name in config.cases]
    return [*named, *sorted(source.parent.absolute().glob(f"{source.stem}_*.csv"))]


def _copy_all(copies: dict[Path, Path]) -> None:
    """All or none."""
    written = []
    try:
        for target, source in copies.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with source.open("rb") as original, target.open("xb") as copy:
                written.append(target)
                shutil.copyfileobj(original, copy)
    except OSError as error:
        for path in written:
            path.unlink()
        raise UserError(f"{target}: {error.strerror}. Run this in a folder that you can write to.") from None
