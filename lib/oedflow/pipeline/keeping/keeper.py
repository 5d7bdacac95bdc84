"""What must leave the results folder before a run starts its jobs.

Snakemake deletes a job's outputs before the job runs, edited or not, and it never touches the outputs of a job
that does not run. So each file that is about to be replaced, or that no longer follows from the config, is moved
away first.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from oedflow.files import read_json, remove, write_json
from oedflow.pipeline.keeping import originals
from oedflow.pipeline.keeping.moves import RESULTS, WARNING, Moves

_INDEX = originals.FOLDER / "index.json"
_BESIDE_A_SUMMARY = "design.csv", "baseline.csv", "evidence.json", "losses.npz", "comparison.png", "comparison.md"


class Origin(NamedTuple):
    config: str
    recipe: str


class Keeper:
    def __init__(self, config: Path, tables: Iterable[Path], recipes: Callable[[], Mapping[Path, str]]) -> None:
        """`tables` are those that the config names. `recipes` covers every file that it makes."""
        self._config, self._recipes = config, recipes
        self._moves = Moves(tables)

    def clear_for(self, planned: Iterable[Any], pending: Iterable[Any]) -> None:
        """`planned` are the Snakemake jobs that lead to the targets, and `pending` those of them that will run."""
        pending = list(pending)
        config = os.path.relpath(self._config.resolve())
        made = {path: Origin(config, recipe) for path, recipe in self._recipes().items()}
        index = _read_index()
        leftovers = self._leftovers(index, made, config)
        judged = {Path(path) for job in planned for path in (*job.input, *job.output)}
        replaced = {Path(path) for job in pending for path in job.output}
        changed = {path for path in made.keys() - judged if _has_changed(path, made[path], index)}
        for path in sorted(leftovers | replaced | changed):
            if path.is_file():
                self._moves.set_aside(path)
        for path in sorted({Path(path) for job in pending for path in job.input} & made.keys()):
            if originals.is_edited(path):
                self._moves.undo_edits(path)
        others = {path: origin for path, origin in index.items() if path.is_file()}
        write_json(_INDEX, {str(path): origin for path, origin in sorted((others | made).items())})

    def discard(self, path: Path) -> None:
        """Delete a file that no rule makes, unless it may hold edits."""
        if originals.is_untouched(path):
            remove(path)
        elif path.is_file():
            self._moves.set_aside(path)
        originals.forget(path)

    def keep_all_edits(self) -> None:
        for path in self._recipes():
            self._moves.undo_edits(path)

    def finish(self) -> None:
        """Drop the copies that new results have made needless, and say where the others are."""
        with suppress(OSError):  # A copy too many must not cost the run its messages.
            self._moves.drop_needless_copies()
            for path in self._recipes():
                if path.is_file():
                    self._moves.drop_outdated(path)
        for message in self._moves.messages():
            print(WARNING + message, file=sys.stderr)

    def _leftovers(self, index: Mapping[Path, Origin], made: Mapping[Path, Origin], config: str) -> set[Path]:
        """Results that the config no longer makes. Another config's stay, in folders that this one does not use."""
        folders = {path.parent for path in made}
        found = [
            path
            for path, origin in index.items()
            if origin.config == config or not Path(origin.config).exists() or path.parent in folders
        ]
        unmade = set(found if index else _unindexed_results()) - made.keys()
        return {path for path in unmade if path.resolve() not in self._moves.tables}


def _has_changed(path: Path, now: Origin, index: Mapping[Path, Origin]) -> bool:
    """A figure that was not made here came with the checkout."""
    return index[path].recipe != now.recipe if path in index else path.is_relative_to(RESULTS)


def _read_index() -> dict[Path, Origin]:
    try:
        return {Path(path): Origin(*origin) for path, origin in read_json(_INDEX).items()}
    except FileNotFoundError, ValueError:
        return {}


def _unindexed_results() -> Iterator[Path]:
    """Without an index, results are known by their names."""
    for pattern in ("*/summary.json", "*/search.json", "studies/*/summary.json"):
        for summary in RESULTS.glob(pattern):
            yield from (summary, *map(summary.with_name, _BESIDE_A_SUMMARY))
    yield from RESULTS.glob("papers/*_paper/**/*.json")
