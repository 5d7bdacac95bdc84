"""Which config the workflow runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oedflow.errors import UserError
from oedflow.io.config.load import load_config
from oedflow.io.config.root import Config

VARIABLE = "OEDFLOW_CONFIG"
"""`oedflow run` names its config here, because Snakemake's own loader can execute templates in a file."""
_TABLES = "design.csv", "baseline.csv"


def chosen_path(default: Path, configfiles: Sequence[Path]) -> Path:
    """The one config that the command names, or else `default`."""
    named = [*filter(None, [os.environ.get(VARIABLE)]), *map(str, configfiles)]
    if len(named) > 1:
        raise UserError(f"A run has one config, and this names {' and '.join(named)}. Keep one.")
    return Path(named[0]) if named else default


def runnable_config(path: Path, overrides: Mapping[str, Any]) -> Config:
    """`overrides` replaces top-level keys."""
    config = load_config(path, overrides)
    if not (config.designed or config.studies or config.drift_study):
        raise UserError(f"{path}: there is nothing to run. Add a case under 'cases:', with its 'samples' or 'times'.")
    for name in config.designed:
        if reason := config.cases[name].why_not_designed(config.job(name).model):
            raise UserError(f"{path}: cases.{name}.{reason}.")
    _refuse_tables_among_results(config, path)
    return config


def _refuse_tables_among_results(config: Config, path: Path) -> None:
    """The run would put a new design in place of the table that it is to read."""
    written = {Path("results", name, table).resolve() for name in config.cases for table in _TABLES}
    for name in config.cases:
        if at_risk := [table for table in config.job(name).files() if table.resolve() in written]:
            raise UserError(
                f"{path}: cases.{name}: the workflow overwrites {at_risk[0]}. "
                "Copy it out of results/, and name the copy."
            )
