"""`oedflow run`: the workflow on one config, from any folder."""

import os
import sys
from pathlib import Path

import click

from oedflow.cli.workflow import workflow_folder
from oedflow.errors import UserError

_CHOOSE_CORES = ("-c", "--cores", "-j", "--jobs", "--profile", "-e", "--executor")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("options", nargs=-1, type=click.UNPROCESSED, metavar="[SNAKEMAKE OPTIONS]")
def run(config: Path, options: tuple[str, ...]) -> None:
    """Design every case in CONFIG, and write results/ in the current folder.

    It uses all cores, and computes again only what has changed. Further options go to Snakemake, such as
    --cores 4, --dry-run, --config seed=2 or --profile slurm.
    """
    from oedflow.io.config.load import load_config
    from oedflow.pipeline.choice import VARIABLE

    if str(config).startswith("-"):
        raise UserError(f"The config comes first: oedflow run CONFIG {config} ...")
    if any(option.startswith("--configf") for option in options):
        raise UserError(f"A run has one config, which here is {config}. Remove --configfile.")
    load_config(config)
    folder = workflow_folder()
    # Snakemake looks for a profile's name in the current folder, which lacks the profiles that we ship.
    slurm = str(folder / "config/slurm")
    arguments = [
        option.replace("slurm", slurm) if "--profile=slurm" in (option, f"{before}={option}") else option
        for before, option in zip(("", *options), options, strict=False)
    ]
    if not any(option.startswith(_CHOOSE_CORES) for option in options):
        arguments.insert(0, "--cores=all")
    # Left to themselves, Snakemake prefers a `default` profile in the current folder, and Python a module there.
    workflow = f"--snakefile={folder / 'Snakefile'}", f"--workflow-profile={folder / 'profiles/default'}"
    command = [sys.executable, "-P", "-m", "snakemake", *workflow, *arguments]
    os.execve(sys.executable, command, os.environ | {VARIABLE: str(config.absolute())})
