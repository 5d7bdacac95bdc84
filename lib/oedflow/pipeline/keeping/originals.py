"""A compressed copy of each result as its job wrote it.

It tells an edited result from an untouched one, and puts ours back without computing it again. The copies lie
with the results, so they outlast Snakemake's own records and follow a folder that is moved.
"""

import gzip
import zlib
from pathlib import Path

from oedflow.files import atomic, remove

FOLDER = Path("results/.originals")


def save(path: Path) -> None:
    with atomic(_copy_of(path)) as scratch:
        scratch.write_bytes(gzip.compress(path.read_bytes(), compresslevel=1, mtime=0))


def forget(path: Path) -> None:
    remove(_copy_of(path))


def is_untouched(path: Path) -> bool:
    return path.is_file() and _original(path) == path.read_bytes()


def is_edited(path: Path) -> bool:
    """A file without an original is neither edited nor untouched: nothing is known of it."""
    return (original := _original(path)) is not None and path.is_file() and original != path.read_bytes()


def restore(path: Path) -> None:
    if (original := _original(path)) is not None:
        with atomic(path) as scratch:
            scratch.write_bytes(original)


def _original(path: Path) -> bytes | None:
    try:
        return gzip.decompress(_copy_of(path).read_bytes())
    except FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error:
        return None


def _copy_of(path: Path) -> Path:
    return FOLDER / f"{path}.gz"
