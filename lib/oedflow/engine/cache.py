"""The disk cache of compiled code, which parallel jobs share.

Each entry is a folder named after the source it was compiled from. One job fills it while the others wait.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

import numba
from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from oedflow.progress import compiling

MOST_BYTES = 500_000_000
"""Beyond this, the entries that were last used longest ago are removed."""
_ENTRY = re.compile(r"\w+-[0-9a-f]{16}|model_[0-9a-f]{20}_\w+")


def cached[Built](name: str, build: Callable[[Path | None], Built]) -> Built:
    """Run `build` with numba caching into the entry's folder, or with `None` if that cannot be written or vanishes."""
    root = Path(os.environ.get("OEDFLOW_CACHE") or user_cache_path("oedflow")).absolute()
    folder, seal = root / name, root / f"{name}.sha256"
    previous_folder = numba.config.CACHE_DIR
    try:
        root.mkdir(parents=True, exist_ok=True)
        with nullcontext() if seal.exists() else compiling(), FileLock(root / f"{name}.lock"):
            # Damaged machine code would crash the process, so it is never loaded.
            checksum = _checksum(folder)
            if not seal.exists() or seal.read_bytes() != checksum:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            numba.config.CACHE_DIR = str(folder)
            built = build(folder)
            with suppress(OSError):
                if (latest := _checksum(folder)) != checksum:
                    seal.write_bytes(latest)
                    _prune(root)
                os.utime(seal)
            return built
    except OSError, RuntimeError:  # numba raises the second when a generated source file is gone.
        with compiling():
            return build(None)
    finally:
        numba.config.CACHE_DIR = previous_folder


@cache
def _prune(root: Path) -> None:
    """Once in a process. An entry that a job holds stays, and so does whatever else is in the folder."""
    total = 0
    for seal in sorted(root.glob("*.sha256"), key=lambda each: -each.stat().st_mtime):
        folder, lock = seal.with_suffix(""), seal.with_suffix(".lock")
        total += sum(path.stat().st_size for path in folder.rglob("*"))
        if total > MOST_BYTES and _ENTRY.fullmatch(folder.name):
            with suppress(Timeout), FileLock(lock, blocking=False):
                shutil.rmtree(folder, ignore_errors=True)
                seal.unlink()
                lock.unlink()


def _checksum(folder: Path) -> bytes:
    contents = (path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
    return hashlib.sha256(b"".join(contents)).digest()
