"""Progress of long work, as lines in the log, which parallel jobs can share with one terminal.

Work is done in a `stage`, which stays silent for a few seconds. Its clock stops while code is being compiled.
"""

import logging
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

LOG = logging.getLogger("oedflow")
SILENT_SECONDS, SECONDS_BETWEEN_LINES = 3.0, 10.0


@dataclass
class _Stage:
    what: str
    total: float
    """0 if it is not known."""
    is_most: bool
    """Whether it may well end before the total."""
    outer: _Stage | None
    started: float
    done: float = 0.0

    def line(self, now: float) -> str:
        """An outer stage with a total knows better what is left."""
        if (outer := self.outer) and outer.total and outer.done and not outer.is_most:
            return outer.line(now)
        if not 0 < self.done < self.total:
            return f"{self.what}: {_duration(now - self.started)} so far"
        left = _duration((now - self.started) * (self.total / self.done - 1))
        return f"{self.what}: {'at most' if self.is_most else f'{self.done / self.total:.0%},'} {left} left"


_STAGE: ContextVar[_Stage | None] = ContextVar("stage", default=None)
_NEXT_LINE: ContextVar[float] = ContextVar("next line", default=0.0)


@contextmanager
def stage(what: str, total: float = 0.0, is_most: bool = False) -> Iterator[_Stage]:
    own = _Stage(what, total, is_most, _STAGE.get(), time.monotonic())
    if not own.outer:
        _NEXT_LINE.set(own.started + SILENT_SECONDS)
    _STAGE.set(own)
    try:
        yield own
    finally:
        _STAGE.set(own.outer)


def progress[Item](items: Collection[Item], what: str, may_stop: bool = False) -> Iterator[Item]:
    with stage(what, len(items), may_stop) as own:
        for item in items:
            yield item
            own.done += 1
            advance()


def advance(what: str = "", amount: float = 0.0) -> None:
    """Count so much as done if the present stage has this name. In any case, write a line if one is due."""
    if own := _STAGE.get():
        own.done += amount * (own.what == what)
        if (now := time.monotonic()) > _NEXT_LINE.get():
            _NEXT_LINE.set(now + SECONDS_BETWEEN_LINES)
            _show(own.line(now))


@contextmanager
def compiling() -> Iterator[None]:
    if (started := time.monotonic()) > _NEXT_LINE.get() and _STAGE.get():
        _NEXT_LINE.set(started + SECONDS_BETWEEN_LINES)
        _show("compiling, which is done only once")
    try:
        yield
    finally:
        own, taken = _STAGE.get(), time.monotonic() - started
        while own:
            own.started, own = own.started + taken, own.outer


def _show(line: str) -> None:
    """Someone who has set up no logging sees it too, at a terminal or in a notebook."""
    LOG.info(line)
    if not LOG.hasHandlers() and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print(line, file=sys.stderr)


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
