"""Comparing a run of the workflow with the committed figures, and the results that `make references` stores."""

import io
import json
import math
import os
import shutil
import subprocess
import time

import numpy as np
from matplotlib.image import imread

from oedflow.estimates import Estimate
from oedflow.pipeline.jobs import records_start
from oedflow.pipeline.keeping import originals
from projects import ROOT, snakemake, succeeded

REFERENCE = ROOT / "tests/reference"
ERRORS = 4
"""With about a hundred numbers, three standard errors would fail a sound run too often."""
ROUNDING = 1e-6
SEARCH_SCATTER = 0.005
"""How much the log det of a default search's design varies between runs."""
VISIBLE_CONTRAST = 0.25
STRAY_PIXELS = 20


def copy_stored_results(folder):
    """With one time on every file, so that Snakemake takes none for stale."""
    shutil.copytree(REFERENCE / "results", folder / "results")
    (folder / originals.FOLDER).mkdir()
    records_start(folder)
    now = time.time()
    for path in (folder / "results").rglob("*"):
        os.utime(path, (now, now))


def draw_figures(folder):
    arguments = "figures", "--cores=1", "--rerun-triggers=mtime"
    plan = succeeded(snakemake(folder, *arguments, "--dry-run")).stdout
    assert "records_start" not in plan, "a figure needs a result that is not stored. Run `make references`"
    succeeded(snakemake(folder, *arguments))


def changed_figures(folder):
    """The names of the images and tables that differ from the committed ones, or lack one."""
    ours = {path.name: path.read_bytes() for path in (folder / "figures").iterdir() if path.suffix != ".pdf"}
    stored = {name: content for name, content in _committed_figures().items() if not name.endswith(".pdf")}
    same = {name for name in ours.keys() & stored.keys() if _look_alike(name, ours[name], stored[name])}
    return (ours.keys() | stored.keys()) - same


def _committed_figures():
    """A run of the workflow replaces the files in figures/, but not git's copies."""
    if not (ROOT / ".git").exists():
        return {path.name: path.read_bytes() for path in (ROOT / "figures").iterdir()}

    def git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=ROOT / "figures")

    return {name: git("show", f":./{name}") for name in git("ls-files").decode().splitlines()}


def _look_alike(name, left, right):
    if not name.endswith(".png"):
        return left == right
    one, other = imread(io.BytesIO(left)), imread(io.BytesIO(right))
    return one.shape == other.shape and (np.abs(one - other) > VISIBLE_CONTRAST).any(axis=2).sum() <= STRAY_PIXELS


def changed_numbers(folder):
    """A line for each stored number from which the run in `folder` differs by more than its error."""
    lines, paths = [], sorted(REFERENCE.glob("results/**/*.json"))
    assert paths, "there are no stored results. Run `make references`"
    for path in paths:
        name = path.relative_to(REFERENCE)
        fresh = _numbers_in(folder / name)
        for key, stored in _numbers_in(path).items():
            if key not in fresh or not agree(fresh[key], stored):
                lines.append(f"{name}: {key} is {fresh.get(key, 'missing')}, and was {stored}")
    return lines


def agree(fresh, stored):
    gap = fresh - stored
    if math.isnan(stored.value):
        return math.isnan(fresh.value)
    return abs(gap.value) <= ERRORS * gap.se + ROUNDING * abs(stored.value)


def _numbers_in(path):
    content = json.loads(path.read_text(encoding="utf-8"))
    if path.name != "summary.json":
        return dict(_estimates(content, ""))
    # On another processor a search takes another path to another input. Only its objective is pinned
    # down, and GPO resolves that no better than the scatter of one score.
    if "estimator6" in content:
        objective = Estimate.from_json(content["estimator6"])
        return {"estimator6": Estimate(objective.value, math.hypot(objective.se, objective.spread))}
    return {"log_det": Estimate(content["log_det"], math.hypot(content["log_det_se"], SEARCH_SCATTER))}


def _estimates(content, place):
    """Every mapping with a `value` and an `se`, and every key that has a twin ending in `_se`."""
    if isinstance(content, list):
        content = dict(enumerate(content))
    if not isinstance(content, dict):
        return
    if content.keys() >= {"value", "se"}:
        yield place, Estimate.from_json({key: content[key] for key in ("value", "se")})
    for key, inner in content.items():
        if f"{key}_se" in content:
            yield f"{place}/{key}", Estimate.from_json({"value": inner, "se": content[f"{key}_se"]})
        yield from _estimates(inner, f"{place}/{key}")
