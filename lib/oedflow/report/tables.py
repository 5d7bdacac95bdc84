"""Tables of text as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from oedflow.files import write_text

Rows = Sequence[Sequence[str]]
"""The header, then the body."""

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "\n": " ",
}


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&])", r"\\\1", " ".join(text.split()))


def latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(sign, sign) for sign in text)
    # A row that starts with [ or * would be read as an argument of the \\ before it.
    return re.sub(r"(?<!\S)-(?=\d)", "$-$", re.sub(r"^([\[*])", r"{\1}", escaped))


def as_markdown(rows: Rows) -> str:
    header, *body = ([markdown_text(cell) for cell in row] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *body])


def as_csv(rows: Rows) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_latex(rows: Rows, labels: int = 1) -> str:
    """A tabular for the booktabs package, whose first `labels` columns are set flush left."""
    header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    columns = "l" * labels + "r" * (len(rows[0]) - labels)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def save_table(rows: Rows, paths: Iterable[str | Path], labels: int = 1, numbers: Rows | None = None) -> None:
    """Write each path in the format of its suffix. `numbers` replaces `rows` in the CSV."""
    texts = {".md": as_markdown(rows), ".csv": as_csv(numbers or rows), ".tex": as_latex(rows, labels)}
    for path in paths:
        write_text(path, texts[Path(path).suffix])
