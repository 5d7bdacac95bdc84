"""One look for every figure: journal column widths, a colour-blind palette and embedded fonts."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from oedflow.files import atomic

COLUMN = 3.5
"""The width of one column of a two-column journal, in inches."""
PAGE = 7.16
PALETTE = ["#0173b2", "#de8f05", "#029e73", "#d55e00", "#cc78bc", "#ca9161", "#949494", "#56b4e9"]
"""From seaborn's "colorblind". Importing seaborn for it would double the time that a command takes."""
BLUE, ORANGE, GREEN, RED, PURPLE = PALETTE[:5]
GREY = "0.35"

_SETTINGS = {
    # Only fonts that ship with matplotlib, so that a figure is the same on every machine.
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    **dict.fromkeys(["font.size", "axes.labelsize", "axes.titlesize"], 9),
    **dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], 8),
    **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width"], 0.6),
    **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 3),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.axisbelow": True,
    "lines.linewidth": 1.1,
    "lines.markersize": 4.8,
    "patch.linewidth": 0.8,
    "savefig.dpi": 300,
}
_FILE_FORMATS = ("pdf.", "ps.", "svg.")
_UNDATED = {".pdf": {"CreationDate": None}, ".svg": {"Date": None}}


@contextmanager
def styled(*, whole_file: bool = False) -> Iterator[None]:
    """Our settings in place of the user's, for the length of a block. It decorates each function that makes a figure.

    A file format's settings must not change between drawing a page and closing the file, so they are
    ours only if the block writes the `whole_file`.
    """
    formats = {key: matplotlib.rcParams[key] for key in matplotlib.rcParams if key.startswith(_FILE_FORMATS)}
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_SETTINGS | ({"pdf.fonttype": 42} if whole_file else formats))  # type: ignore[arg-type]
        yield


class _StyledFigure(Figure):
    """matplotlib reads its settings again whenever it draws, which may be long after the figure was made."""

    def draw(self, renderer: RendererBase) -> None:
        with styled():
            super().draw(renderer)

    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        with styled():
            return super().get_tightbbox(*arguments, **options)

    def savefig(self, fname: Any, **options: Any) -> None:
        with styled(whole_file=isinstance(fname, str | PathLike)):
            super().savefig(fname, **options)


@styled()
def new_figure(width: float, height: float, rows: int = 1, columns: int = 1, **grid: Any) -> tuple[Figure, Any]:
    """A figure of that size in inches, and its axes as `Figure.subplots` returns them."""
    figure = _StyledFigure((width, height), layout="constrained")
    axes = figure.subplots(rows, columns, **grid)
    for panel in figure.axes:
        # Ticks are made on first use, with the settings of that moment, and later ones copy the first.
        panel.xaxis.get_major_ticks(1)
        panel.yaxis.get_major_ticks(1)
    return figure, axes


def plain(text: str) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return text.replace("$", r"\$")


def save(figure: Figure, paths: Iterable[str | Path]) -> None:
    """Write the figure to each path, in the format of its suffix. The same figure gives the same bytes."""
    for path in paths:
        with atomic(path) as scratch:
            figure.savefig(scratch, metadata=_UNDATED.get(scratch.suffix))
