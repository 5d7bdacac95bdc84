"""Progress of long loops, as lines in the log, which parallel jobs can share with one terminal."""

import logging
from collections.abc import Iterable

from tqdm import tqdm

LOG = logging.getLogger("oedflow")
_SECONDS_BETWEEN_LINES = 10


class _Lines:
    def write(self, text: str) -> None:
        if text.strip():
            LOG.info(text.strip())


def progress[Item](items: Iterable[Item], what: str) -> Iterable[Item]:
    return tqdm(
        items,
        what,
        file=_Lines(),
        delay=_SECONDS_BETWEEN_LINES,
        mininterval=_SECONDS_BETWEEN_LINES,
        maxinterval=10 * _SECONDS_BETWEEN_LINES,
        bar_format="{desc}: {n}/{total}, {remaining} left",
    )
