"""The configs that `oedflow init` offers."""

import re
from pathlib import Path

from oedflow.errors import UserError, suggestion
from oedflow.sources import workflow_folder

EXAMPLES = workflow_folder() / "config/examples"


def example_names() -> list[str]:
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def example_summary(name: str) -> str:
    """The first sentence or clause of its opening comment."""
    return re.split(r"[.:\n]|(?<=\?)", example_path(name).read_text(encoding="utf-8"), maxsplit=1)[0].removeprefix("# ")


def example_path(name: str) -> Path:
    if name not in example_names():
        raise UserError(f"There is no example '{name}'. {suggestion(name, example_names())}")
    return EXAMPLES / f"{name}.yaml"
