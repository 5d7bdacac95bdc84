import os
import shutil
import subprocess
import sys
import time

import pytest

from oedflow import sources
from oedflow.engine import cache

PROGRAM = """
from numba.core import event
from oedflow.formulas.definition import ModelSpec
from oedflow.model.model import Model
model = Model(ModelSpec.model_validate({"parameters": {"a": 2}, "inputs": "u", "outputs": {"y": {"mean": "a*u"}}}))
with event.install_recorder("numba:run_pass") as passes:
    mean = model.observe(model.nominal, [3.0]).mean[0]
print(mean, "compiled" if passes.buffer else "loaded")
"""


def start(folder):
    environment = os.environ | {"OEDFLOW_CACHE": str(folder)}
    return subprocess.Popen([sys.executable, "-c", PROGRAM], env=environment, stdout=subprocess.PIPE, text=True)


def run(folder):
    return start(folder).communicate()[0].strip()


def test_parallel_jobs_share_it_and_damage_is_repaired(tmp_path):
    assert [job.communicate()[0].split()[0] for job in [start(tmp_path) for _ in range(3)]] == ["6.0"] * 3
    assert run(tmp_path) == "6.0 loaded"
    for path in [*tmp_path.rglob("*.nbc"), *tmp_path.rglob("*.py")]:
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2] + bytes(40) + content[len(content) // 2 + 40 :])
    assert run(tmp_path) == "6.0 compiled"
    assert run(tmp_path) == "6.0 loaded"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()  # Unlike a read-only folder, this also stops root.
    assert run(tmp_path / "file" / "cache") == "6.0 compiled"


@pytest.mark.parametrize(("module", "depends"), [("engine/elementary.py", True), ("optimise/gpo/search.py", False)])
def test_an_entry_is_named_after_the_helpers_in_other_files_too(module, depends):
    found = sources.dependencies(sources.LIBRARY / "papers/valenzuela/algorithm1.py")
    assert (sources.LIBRARY / module in found) == depends


def test_the_entries_used_longest_ago_go_when_it_is_full(tmp_path, monkeypatch):
    def filled(folder):
        (folder / "code").write_bytes(bytes(1000))

    monkeypatch.setenv("OEDFLOW_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis.sha256").touch()
    os.utime(tmp_path / "thesis.sha256", (0, 0))
    for name in "abac":
        cache._prune.cache_clear()
        cache.cached(f"{name}-{'0' * 16}", filled)
        time.sleep(0.02)
    assert sorted(each.name[0] for each in tmp_path.iterdir() if each.is_dir()) == ["a", "c", "t"]


@pytest.mark.parametrize("pause", [0.001, 0.05])
def test_it_may_be_deleted_while_in_use(tmp_path, pause):
    job = start(tmp_path / "cache")
    while job.poll() is None:
        shutil.rmtree(tmp_path / "cache", ignore_errors=True)
        time.sleep(pause)
    assert job.communicate()[0].split() == ["6.0", "compiled"]
