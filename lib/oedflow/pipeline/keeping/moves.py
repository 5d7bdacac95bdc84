"""Moving files out of the results folder, and telling the user where they went."""

import filecmp
import shutil
import sys
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from oedflow.files import remove, remove_if_empty
from oedflow.pipeline.keeping import originals

RESULTS = Path("results")
KEPT = Path("results-kept")
"""For files that may hold the user's work."""
OUTDATED = Path("results-outdated")
"""For untouched results. Each stays until the next one of its name is made."""
WARNING = "Warning: "


class Moves:
    """The moves of one run, each from a result's path to its new place."""

    def __init__(self, tables: Iterable[Path]) -> None:
        """`tables` are those that the config names, which stay where they are."""
        self.tables = {table.resolve() for table in tables}
        self.edited: dict[Path, Path] = {}
        self.unknown: dict[Path, Path] = {}
        self.outdated: dict[Path, Path] = {}

    def set_aside(self, path: Path) -> None:
        if originals.is_untouched(path):
            self.drop_outdated(path)
            self.outdated[path] = _move(path, OUTDATED)
            originals.save(self.outdated[path])
        else:
            self._keep(path)
        originals.forget(path)

    def undo_edits(self, path: Path) -> None:
        """Keep the user's version, and put ours back."""
        if path.is_file() and not originals.is_untouched(path):
            self._keep(path)
            originals.restore(path)

    def drop_outdated(self, path: Path) -> None:
        earlier = _place_in(OUTDATED, path)
        if originals.is_untouched(earlier) and earlier.resolve() not in self.tables:
            remove(earlier)
            originals.forget(earlier)

    def drop_needless_copies(self) -> None:
        """A file of unknown origin had no edits if the run has made the same again."""
        for path, copy in self.unknown.items():
            if path.is_file() and copy.is_file() and filecmp.cmp(path, copy, shallow=False):
                remove(copy)

    def messages(self) -> list[str]:
        lines = [f"{path} was edited. Your version is now {copy}" for path, copy in self.edited.items()]
        if unknown := [str(copy) for copy in self.unknown.values() if copy.exists()]:
            lines.append(f"Earlier results that may hold your edits are now {', '.join(unknown)}")
        if outdated := {f"{copy.parent}/" for copy in self.outdated.values() if copy.exists()}:
            lines.append(f"Results that are no longer current are now in {', '.join(sorted(outdated))}")
        return lines

    def _keep(self, path: Path) -> None:
        moves = self.edited if originals.is_edited(path) else self.unknown
        moves[path] = _move(path, KEPT)
        # Said at once, since the run may be killed before its closing messages.
        print(f"Moved {path} to {moves[path]}", file=sys.stderr)


def _place_in(folder: Path, path: Path) -> Path:
    return folder / (path.relative_to(RESULTS) if path.is_relative_to(RESULTS) else path)


def _move(path: Path, folder: Path) -> Path:
    """To the first free one of name, name-2, name-3, ..."""
    first = _place_in(folder, path)
    names = (first.with_stem(f"{first.stem}-{number}") if number > 1 else first for number in count(1))
    target = next(name for name in names if not name.exists() and not name.is_symlink())
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(path, target)
    remove_if_empty(path.parent)
    return target
