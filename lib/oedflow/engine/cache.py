"""The disk cache of compiled code, which parallel jobs share.

Each entry is a folder named after the source it was compiled from. One job fills it while the others wait.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numba
from filelock import FileLock
from platformdirs import user_cache_path


def cached[Built](name: str, build: Callable[[Path | None], Built]) -> Built:
    """Run `build` with numba caching into the entry's folder, or with `None` if that cannot be written."""
    root = Path(os.environ.get("OEDFLOW_CACHE") or user_cache_path("oedflow")).absolute()
    folder, seal = root / name, root / f"{name}.sha256"
    previous_folder = numba.config.CACHE_DIR
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f"{name}.lock"):
            # Damaged machine code would crash the process, so it is never loaded.
            checksum = _checksum(folder)
            if not seal.exists() or seal.read_bytes() != checksum:
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            numba.config.CACHE_DIR = str(folder)
            built = build(folder)
            if (latest := _checksum(folder)) != checksum:
                seal.write_bytes(latest)
            return built
    except OSError:
        return build(None)
    finally:
        numba.config.CACHE_DIR = previous_folder


def _checksum(folder: Path) -> bytes:
    contents = (path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
    return hashlib.sha256(b"".join(contents)).digest()
