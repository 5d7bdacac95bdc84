"""`oedflow simulate`: measurements without a rig."""

from pathlib import Path

import click

from oedflow.errors import UserError
from oedflow.files import refuse_existing
lazy from oedflow import api
lazy from oedflow.formulas.syntax import number
lazy from oedflow.io.tables.table import write_table


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("case")
@click.argument("design", type=click.Path(path_type=Path))
@click.argument("data", type=click.Path(path_type=Path))
@click.option("--true", multiple=True, metavar="NAME=VALUE", help="A true value. [default: nominal]")
@click.option("--seed", type=click.IntRange(0), help="Of the noise. [default: the config's]")
@click.option("--below", multiple=True, metavar="OUTPUT=LIMIT", help="Write lower measurements as <LIMIT.")
@click.option("--above", multiple=True, metavar="OUTPUT=LIMIT", help="Write higher measurements as >LIMIT.")
def simulate(config: Path, case: str, design: Path, data: Path, seed: int | None, **pairs: tuple[str, ...]) -> None:
    """Play DESIGN into the model, and write its noisy measurements to the new CSV file DATA."""
    values = {option: _named_values(option, given) for option, given in pairs.items()}
    if data.suffix.lower() != ".csv":
        raise UserError(f"{data}: the measurements are written as CSV. End the name in .csv.")
    refuse_existing(data)
    records = api.simulate(config, case, design, seed=seed, **values)
    try:
        write_table(data, records.to_dict("list"))
    except OSError as error:
        raise UserError(f"{data}: {error.strerror}. Name a place that you can write to.") from None
    click.echo(f"Wrote {len(records)} rows of simulated measurements to {data}")


def _named_values(option: str, pairs: tuple[str, ...]) -> dict[str, float]:
    values: dict[str, float] = {}
    for pair in pairs:
        name, _, text = (part.strip() for part in pair.rpartition("="))
        if name in values:
            raise UserError(f"--{option} gives '{name}' twice. Keep one.")
        try:
            values[name] = number(text)
        except ValueError:
            raise UserError(f"--{option} {pair}: write NAME=VALUE, with one number.") from None
    return values
