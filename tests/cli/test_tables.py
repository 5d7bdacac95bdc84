import json

import pytest
from click.testing import CliRunner

from oedflow.cli.main import main
from regression_models import enzyme

CONFIG = f"""
models:
  enzyme: {enzyme()}
cases:
  assay: {{model: enzyme, samples: 6, inputs: {{x: {{range: [0, 1.1]}}}}, next: {{runs: 2}}}}
"""
SHARED_KEYS = {"parameters", "standard_errors", "information", "log_det", "log_det_se", "warnings"}


@pytest.fixture
def oedflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(CONFIG)
    (tmp_path / "data.csv").write_text("x;y\n0,01;\n0,02;45\n0,1;125\n0,3;170\n0,5;181\n1,1;201\n")
    (tmp_path / "empty.csv").write_text("x,y\n")
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("command", ["score", "fit", "next"])
def test_json_is_one_object_that_the_text_agrees_with(oedflow, command):
    line = f"{command} config.yaml assay data.csv {'' if command == 'score' else '--no-plot'}"
    summary, text = json.loads(oedflow(f"{line} --json").stdout), oedflow(line).stdout
    assert summary.keys() >= SHARED_KEYS
    assert f"{summary['standard_errors']['K']:.4g}" in text
    assert ("1 missing" in text) == (command != "score")
    assert [f"{run['x']:.6g}" in text for run in summary.get("next", [])] == [True, True] * (command == "next")


@pytest.mark.parametrize("command", ["fit", "next"])
def test_plots_never_overwrite(oedflow, tmp_path, command):
    mine = tmp_path / f"assay-{command}.png"
    mine.write_text("mine")
    summary = json.loads(oedflow(f"{command} config.yaml assay data.csv --json").stdout)
    assert (tmp_path / summary["plot"]).read_bytes().startswith(b"\x89PNG")
    assert oedflow(f"{command} config.yaml assay data.csv --plot {mine.name}").exit_code == 2
    assert mine.read_text() == "mine"


def test_next_without_data(oedflow):
    assert len(json.loads(oedflow("next config.yaml assay empty.csv --json").stdout)["next"]) == 2
    assert "nominal values" in oedflow("next config.yaml assay empty.csv").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit config.yaml asay data.csv", "Did you mean 'assay'"),
        ("fit config.yaml assay absent.csv", "absent.csv: No such file"),
        ("fit config.yaml assay empty.csv", "empty.csv: 0 measurements"),
        ("score config.yaml assay empty.csv", "no runs"),
        ("next config.yaml assay data.csv --plot a.txt", "Change the ending"),
    ],
)
def test_mistakes_exit_with_2(oedflow, line, message):
    result = oedflow(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
