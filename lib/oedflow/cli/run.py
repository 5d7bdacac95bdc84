"""`oedflow run`: the workflow on one config, from any folder."""

import os
import sys
from pathlib import Path

import click

from oedflow.errors import UserError
lazy from oedflow.io.config.load import load_config
lazy from oedflow.pipeline.launch import snakemake_command


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[SNAKEMAKE OPTIONS]")
def run(config: Path, options: tuple[str, ...]) -> None:
    """Design every case in CONFIG, and write results/ in the current folder.

    It uses all cores, and computes again only what has changed. Further options go to Snakemake, such as
    --cores 4, --dry-run, --config seed=2 or --profile slurm.
    """
    if str(config).startswith("-"):
        raise UserError(f"The config comes first: oedflow run CONFIG {config} ...")
    command, environment = snakemake_command(config, options)
    load_config(config)
    os.execve(sys.executable, command, environment)
