"""Fingerprints of source code and tables, which decide when a result or a compiled function is stale."""

import hashlib
import re
from functools import cache
from pathlib import Path

LIBRARY = Path(__file__).parent
_IMPORT = re.compile(r"^\s*(?:lazy )?(?:from|import) oedflow((?:\.\w+)*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def workflow_folder() -> Path:
    """A wheel carries a copy inside the package; an editable install uses the checkout."""
    shipped = LIBRARY / "workflow"
    return shipped if shipped.is_dir() else LIBRARY.parents[1]


@cache
def _imported_by(source: Path) -> frozenset[Path]:
    candidates: set[Path] = set()
    for module, names in _IMPORT.findall(source.read_text(encoding="utf-8")):
        base = LIBRARY.joinpath(*module.split("."))
        candidates.add(base.with_suffix(".py"))
        candidates.update(base / f"{name}.py" for name in re.findall(r"\w+", names))
    return frozenset(path for path in candidates if path.is_file())


def dependencies(source: Path) -> set[Path]:
    """`source` and every module of the library that it imports, directly or not."""
    found, pending = {source}, [source]
    while pending:
        new = _imported_by(pending.pop()) - found
        found |= new
        pending.extend(new)
    return found


@cache
def checksum(table: Path) -> str:
    """A hash of the content. For a file that cannot be read it is the reason, which the job then reports."""
    try:
        with table.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:16]
    except OSError as error:
        return str(error)


@cache
def fingerprint(source: Path) -> str:
    """A hash that changes whenever `source` or one of its dependencies does."""
    contents = sorted(path.read_bytes() for path in dependencies(source))
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]
