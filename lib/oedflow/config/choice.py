"""Which config the workflow runs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from oedflow.config.load import load_config
from oedflow.config.root import Config
from oedflow.errors import UserError

VARIABLE = "OEDFLOW_CONFIG"
"""`oedflow run` names its config here, because Snakemake's own loader can execute templates in a file."""


def chosen_config(default: Path, configfiles: Sequence[Path], overrides: Mapping[str, Any]) -> Config:
    """The one config that the command names, or else `default`. `overrides` replaces top-level keys."""
    named = [*filter(None, [os.environ.get(VARIABLE)]), *map(str, configfiles)]
    if len(named) > 1:
        raise UserError(f"A run has one config, and this names {' and '.join(named)}. Keep one.")
    return load_config(named[0] if named else default, overrides)
