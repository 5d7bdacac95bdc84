"""The command that runs the workflow on one config, from any folder."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from oedflow.errors import UserError
from oedflow.pipeline.choice import VARIABLE
from oedflow.sources import workflow_folder

_CHOOSE_CORES = ("-c", "--cores", "-j", "--jobs", "--profile", "-e", "--executor")


def snakemake_command(config: Path, options: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """With its environment."""
    if any(option.startswith("--configf") for option in options):
        raise UserError(f"A run has one config, which here is {config}. Remove --configfile.")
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
    return command, os.environ | {VARIABLE: str(config.absolute())}
