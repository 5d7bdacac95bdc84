import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from oedflow.cli.main import main
from oedflow.io import examples
from oedflow.io.config.load import load_config
from oedflow.io.examples import example_names
from projects import contents

WITH_TABLE = """
models:
  m: {parameters: {a: 1}, inputs: [x], outputs: {y: {mean: a*x}}}
cases:
  c: {model: m, samples: 2, inputs: {x: {range: [0, 1]}}, previous: data/runs.csv}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    return Path()


@pytest.fixture
def example_with_table(tmp_path, monkeypatch):
    (tmp_path / "examples/data").mkdir(parents=True)
    (tmp_path / "examples/line.yaml").write_text(WITH_TABLE)
    (tmp_path / "examples/data/runs.csv").write_text("x\n1\n")
    monkeypatch.setattr(examples, "EXAMPLES", tmp_path / "examples")


def invoke(*arguments):
    return CliRunner().invoke(main, ["init", *arguments])


@pytest.mark.parametrize("arguments", [[], *([name] for name in example_names())])
def test_every_example_is_a_valid_config_where_it_lands(folder, arguments):
    assert invoke(*arguments).exit_code == 0
    assert load_config("config.yaml").cases


def test_an_unknown_example_is_refused_with_the_likely_one(folder):
    result = invoke("startr")
    assert (result.exit_code, contents(folder, ".")) == (2, {})
    assert "Did you mean 'starter'?" in result.output


def test_the_tables_of_an_example_come_along(folder, example_with_table):
    assert invoke("line").exit_code == 0
    assert contents(folder, ".").keys() == {"config.yaml", "data/runs.csv"}


@pytest.mark.parametrize("name", ["config.yaml", "data/runs.csv"])
def test_nothing_is_written_if_any_file_exists(folder, example_with_table, name):
    Path("data").mkdir()
    Path(name).write_text("mine")
    result = invoke("line")
    assert (result.exit_code, contents(folder, ".")) == (2, {name: b"mine"})
    assert f"{name} already exists" in result.output


def test_a_failed_write_leaves_nothing_behind(folder, example_with_table, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", full_disk)
    result = invoke("line")
    assert (result.exit_code, contents(folder, ".")) == (2, {})
    assert "No space left" in result.output
