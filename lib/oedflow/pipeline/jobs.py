"""Running a script as a job of the workflow: its log, and how its failure reaches the user."""

import logging
import shutil
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from oedflow.errors import UserError
from oedflow.pipeline.keeping import originals

MISTAKE = 2
"""The exit status for a user's mistake."""
_LOGS = Path("logs")
_FAILURES = _LOGS / "failures"
"""A note from each job that failed in the current run. Jobs on a cluster have no terminal to write to."""
_DISK_REMEDY = "Free some space or check the permissions, then run again."


@contextmanager
def logged(snakemake: Any) -> Iterator[None]:
    """Send progress and warnings to the job's log and to the terminal, and leave a note if the job fails.

    The job never reads a result that the user has edited, and the originals of its own results are saved.
    """
    path = Path(snakemake.log[0])
    name = " ".join(path.relative_to(_LOGS).with_suffix("").parts)
    log = logging.getLogger("oedflow")
    # A log line that finds the disk full must not bury the job's own message.
    logging.raiseExceptions = False
    started = time.perf_counter()
    try:
        _start_log(path, name)
        for result in filter(originals.is_edited, map(Path, snakemake.input)):
            raise UserError(f"{result} was edited during the run. Run again, which keeps your version aside.")
        yield
        for result in map(Path, snakemake.output):
            originals.save(result)
    except UserError as error:
        _fail(name, str(error), MISTAKE)
    except OSError as error:
        _fail(name, f"{error}. {_DISK_REMEDY}", MISTAKE)
    except Exception:
        _fail(name, traceback.format_exc(), 1)
    log.info("done in %.1f s", time.perf_counter() - started)


def _start_log(path: Path, name: str) -> None:
    handlers: list[logging.Handler] = [logging.StreamHandler(), logging.FileHandler(path, "w", "utf-8")]
    logging.basicConfig(format=f"{name}: %(message)s", handlers=handlers, force=True)
    logging.captureWarnings(True)
    logging.getLogger("oedflow").setLevel(logging.INFO)


def _fail(name: str, message: str, status: int) -> None:
    logging.getLogger("oedflow").error(message)
    with suppress(OSError):
        _FAILURES.mkdir(exist_ok=True)
        (_FAILURES / f"{name}.{status}").write_text(message, encoding="utf-8")
    sys.exit(status)


@contextmanager
def ending_on_mistakes() -> Iterator[None]:
    """For the workflow's own code, outside any job: end the run with a message and no traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        print(f"Error: {error}" + (f". {_DISK_REMEDY}" if isinstance(error, OSError) else ""), file=sys.stderr)
        sys.exit(MISTAKE)


def records_start(folder: Path = Path()) -> Path:
    """A file as old as Snakemake's records and the results' originals in `folder`.

    Snakemake takes a result that it has no record of, such as a copied one, as current whatever the config
    says, and one without an original may have been edited. A rule with this file among its inputs computes
    such a result again.
    """
    marker = folder / ".snakemake/records_start"
    if not marker.exists() or not (folder / originals.FOLDER).exists():
        marker.parent.mkdir(exist_ok=True)
        marker.write_text(str(time.time_ns()))  # Snakemake overlooks a newer file whose content is the same.
    return marker


def forget_failures() -> None:
    shutil.rmtree(_FAILURES, ignore_errors=True)


def report_failures() -> None:
    """End the run with each failed job's message, which would otherwise be lost among later lines."""
    notes = sorted(_FAILURES.glob("*"))
    for note in notes:
        print(f"Error in {note.stem}: {note.read_text(encoding='utf-8')}", file=sys.stderr)
    if notes and all(note.suffix == f".{MISTAKE}" for note in notes):
        sys.exit(MISTAKE)
