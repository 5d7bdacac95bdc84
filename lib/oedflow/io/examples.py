"""The configs that `oedflow init` offers."""

import re
from pathlib import Path

from oedflow.errors import UserError, suggestion
from oedflow.sources import workflow_folder

EXAMPLES = workflow_folder() / "config/examples"


def example_names() -> list[str]:
    return sorted(path.stem for path in EXAMPLES.glob("*.yaml"))


def example_summaries() -> dict[str, str]:
    """The first sentence or clause of each one's opening comment."""
    texts = {path.stem: path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.glob("*.yaml"))}
    return {name: re.split(r"[.:\n]|(?<=\?)", text, maxsplit=1)[0].removeprefix("# ") for name, text in texts.items()}


def example_path(name: str) -> Path:
    if name not in example_names():
        raise UserError(f"There is no example '{name}'. {suggestion(name, example_names())}")
    return EXAMPLES / f"{name}.yaml"
