"""The report: one HTML file with no script and no link outside itself. The templates escape all text."""

import base64
import math
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from oedflow.estimates import Estimate
from oedflow.files import write_text
from oedflow.io.config.root import Job
from oedflow.report.claims import RULE, Findings
from oedflow.report.page_case import CaseView
from oedflow.report.page_charts import GRID
from oedflow.report.tables import Rows
from oedflow.report.verdict import claim_rows, tally

TEMPLATES = Path(__file__).parent / "templates"
MOST_ROWS = 30
"""Of a protocol's table."""
PACKAGES = ("oedflow", "numpy", "scipy", "numba", "george", "snakemake")


@dataclass(frozen=True)
class Exhibit:
    """A figure or a table that the workflow has written."""

    caption: str
    image: str = ""
    rows: Rows = ()

    @classmethod
    def read(cls, caption: str, path: str | Path) -> Self:
        """From a .png, or a .md that `as_markdown` wrote."""
        path = Path(path)
        if path.suffix == ".png":
            return cls(caption, image=base64.b64encode(path.read_bytes()).decode())
        header, _, *body = path.read_text(encoding="utf-8").splitlines()
        # A bar inside a cell has a backslash before it, never a space.
        rows = [re.split(r"(?<= )\|(?= )", line[1:-1]) for line in (header, *body)]
        return cls(caption, rows=[[re.sub(r"\\(.)", r"\1", cell.strip()) for cell in row] for row in rows])


@dataclass(frozen=True)
class Paper:
    findings: Findings
    exhibits: list[Exhibit]


def write_report(path: str | Path, contents: Mapping[str, Any], unfinished: Sequence[str] = ()) -> None:
    """`contents` names the result files of each case, paper and study, as rules/report.smk lists them."""
    cases = [CaseView.read(Job.model_validate_json(case["job"]), *case["files"]) for case in contents["cases"]]
    papers = [Paper(Findings.read(paper["files"][0]), _exhibits(paper)) for paper in contents["papers"]]
    studies = {study["name"]: _exhibits(study) for study in contents["studies"]}
    write_text(path, render(contents["seed"], cases, papers, studies, unfinished))


def render(
    seed: int,
    cases: Sequence[CaseView],
    papers: Sequence[Paper] = (),
    studies: Mapping[str, list[Exhibit]] | None = None,
    unfinished: Sequence[str] = (),
) -> str:
    versions = {"Python": platform.python_version()} | {name: version(name) for name in PACKAGES}
    template = _environment().get_template("page.html")
    return template.render(
        seed=seed, cases=cases, papers=papers, studies=studies or {}, unfinished=unfinished, versions=versions
    )


def _exhibits(part: Mapping[str, Any]) -> list[Exhibit]:
    return [Exhibit.read(caption, path) for path, caption in part["captions"].items()]


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "times": _times,
        "named": _named,
        "window": _window,
        "estimate": Estimate.from_json,
    }
    environment.globals |= {
        "GRID": GRID,
        "MOST_ROWS": MOST_ROWS,
        "claim_rows": claim_rows,
        "tally": tally,
        "rules": _plain_rules(),
    }
    return environment


def _number(value: float | str | None, form: str = ".3g") -> str:
    if isinstance(value, str):
        return value
    if value is None or not math.isfinite(value):
        return "undetermined"
    text = format(value, f"z{form}")
    # 1230 reads better than 1.23e+03.
    return (f"{float(text):.0f}" if re.search(r"e\+0[0-5]$", text) else text).replace("-", "−")


def _times(ratio: float | None) -> str:
    return "n/a" if ratio is None else _number(ratio, ".2f" if ratio < 100 else ".3g") + "×"


def _window(ends: Sequence[float]) -> str:
    """Rounded inward, to about a hundredth of its width."""
    low, high = ends
    if high - low <= 1e-9 * abs(high):
        return "none"
    unit = 10.0 ** math.floor(math.log10((high - low) / 20))
    return f"{math.ceil(low / unit - 1e-9) * unit:.12g} to {math.floor(high / unit + 1e-9) * unit:.12g}"


def _named(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {_number(value, '.4g')}" for name, value in values.items())


def _plain_rules() -> Iterable[str]:
    return [line.removeprefix("- ").replace("**", "") for line in RULE.splitlines()]
