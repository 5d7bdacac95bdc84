"""Writing result files so that a reader sees a whole file or none."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from oedflow.errors import UserError


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path with the same suffix, which replaces `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def refuse_existing(path: Path) -> None:
    if path.exists() or path.is_symlink():
        raise UserError(f"{path}: it exists, and is never overwritten. Name a new file.")


def remove(path: Path) -> None:
    """The file if it exists, and the folders that this leaves empty."""
    path.unlink(missing_ok=True)
    remove_if_empty(path.parent)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        os.removedirs(folder)


def to_json(content: Any) -> str:
    """Strict JSON: arrays become lists, and NaN and infinities become null."""
    lenient = json.dumps(content, default=lambda array: array.tolist())
    return json.dumps(json.loads(lenient, parse_constant=lambda _: None), indent=1, ensure_ascii=False)


def write_json(path: str | Path, content: Any) -> None:
    write_text(path, to_json(content) + "\n")


def read_json(path: str | Path) -> Any:
    return json.loads(Path(path).read_text(encoding="utf-8"))
