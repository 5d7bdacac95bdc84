"""`oedflow simulate`: measurements without a rig."""

from pathlib import Path

import click

from oedflow.errors import UserError


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("case")
@click.argument("design", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--true", "pairs", multiple=True, metavar="NAME=VALUE", help="A true value. [default: nominal]")
@click.option("--seed", type=click.IntRange(0), help="Of the noise. [default: the config's]")
def simulate(config: Path, case: str, design: Path, data: Path, pairs: tuple[str, ...], seed: int | None) -> None:
    """Play DESIGN into the model, and write its noisy measurements to the new CSV file DATA."""
    truth = _true_values(pairs)
    if data.suffix.lower() != ".csv":
        raise UserError(f"{data}: the measurements are written as CSV. End the name in .csv.")
    if data.exists() or data.is_symlink():
        raise UserError(f"{data}: it exists, and is never overwritten. Name a new file.")
    from oedflow import api
    from oedflow.io.tables.table import write_table

    records = api.simulate(config, case, design, true=truth, seed=seed)
    try:
        write_table(data, records.to_dict("list"))
    except OSError as error:
        raise UserError(f"{data}: {error.strerror}. Name a place that you can write to.") from None
    click.echo(f"Wrote {len(records)} rows of simulated measurements to {data}")


def _true_values(pairs: tuple[str, ...]) -> dict[str, float]:
    from oedflow.formulas.syntax import number

    truth: dict[str, float] = {}
    for pair in pairs:
        name, _, text = (part.strip() for part in pair.rpartition("="))
        if name in truth:
            raise UserError(f"--true gives '{name}' twice. Keep one.")
        try:
            truth[name] = number(text)
        except ValueError:
            raise UserError(f"--true {pair}: write NAME=VALUE, with one number.") from None
    return truth
