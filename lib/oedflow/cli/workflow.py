"""Where the workflow's own files are."""

from pathlib import Path

from oedflow.sources import LIBRARY


def workflow_folder() -> Path:
    """A wheel carries a copy inside the package; an editable install uses the checkout."""
    shipped = LIBRARY / "workflow"
    return shipped if shipped.is_dir() else LIBRARY.parents[1]
