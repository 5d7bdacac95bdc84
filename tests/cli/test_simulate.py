from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from oedflow.cli.main import main

CONFIG = """
models:
  line: {parameters: {a: {value: 1, bounds: [0, 5]}}, inputs: [x], outputs: {y: {mean: a*x, noise: 1e-6}}}
  silent: {parameters: {a: 1}, inputs: [x], outputs: {y: {mean: a*x}}}
cases:
  line: {model: line, samples: 2, inputs: {x: {range: [0, 2]}}}
  silent: {model: silent, samples: 2, inputs: {x: {range: [0, 2]}}}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text(CONFIG)
    Path("design.csv").write_text("x\n1\n2\n")


def simulate(case, *arguments):
    return CliRunner().invoke(main, ["simulate", "config.yaml", case, "design.csv", *arguments])


def test_measurements_follow_the_true_values():
    assert simulate("line", "data.csv", "--true", "a = 3/2").exit_code == 0
    assert pd.read_csv("data.csv").y.tolist() == pytest.approx([1.5, 3], abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["line", "design.csv"], "never overwritten"),
        (["line", "data.xlsx"], "written as CSV"),
        (["line", "data.csv", "--true", "b=1"], "no parameter 'b'"),
        (["line", "data.csv", "--true", "a=6"], "bounds"),
        (["line", "data.csv", "--true", "a"], "NAME=VALUE"),
        (["line", "data.csv", "--true", "a=1,5"], "NAME=VALUE"),
        (["line", "data.csv", "--true", "a=1", "--true", "a=2"], "twice"),
        (["silent", "data.csv"], "states no noise"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(arguments, message):
    result = simulate(*arguments)
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert {path.name for path in Path().iterdir()} == {"config.yaml", "design.csv"}
    assert Path("design.csv").read_text() == "x\n1\n2\n"
