"""Predicting other records, comparing rivals, and saving a fit."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from scipy.signal import lfilter

from disturbed_plants import PLANTS, record
from models import config_of, listed
from oedflow import api
from oedflow.cli.main import main

LAG = PLANTS["lag"]
STARTED = """{parameters: {a: 0.85, b: 0.25, x0: 0}, inputs: [u], states: {x: {next: a*x + b*u, initial: x0}},
    outputs: {y: {mean: x}}}"""


def oedflow(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config_of(STARTED, "{previous: old.csv}"), sort_keys=False))
    for seed, name in enumerate(["old.csv", "data.csv"]):
        record(LAG, "none", seed).to_csv(name, index=False)
    record(LAG, "none", 2).eval("y = y + 3*0.9**index").to_csv("test.csv", index=False)
    return tmp_path


def test_validate_predicts_with_only_the_start_estimated_again(project):
    summary = json.loads(oedflow("validate", "config.yaml", "c", "data.csv", "test.csv", "--json"))
    (a, b, _), test = listed(summary), pd.read_csv("test.csv")
    forced, free = lfilter([0, b], [1, -a], test.u), a ** np.arange(len(test))
    start = free @ (test.y - forced) / (free @ free)
    assert summary["validation"]["reestimated"] == {"x0": pytest.approx(start)}
    assert summary["rmse"] == {"y": pytest.approx(np.sqrt(np.mean((test.y - forced - start * free) ** 2)))}
    np.testing.assert_allclose(pd.read_csv(summary["predictions"])["y predicted"], forced + start * free, atol=1e-6)
    assert (project / summary["plot"]).stat().st_size > 10_000
    assert "would test nothing" in oedflow("validate", "config.yaml", "c", "data.csv", "old.csv", status=2)


def test_a_saved_config_has_the_estimates_and_works_from_its_own_folder(project):
    summary = json.loads(
        oedflow("fit", "config.yaml", "c", "data.csv", "--json", "--no-plot", "--save", "new/fit.yaml")
    )
    saved = api.load(project / "new/fit.yaml")
    parameters = saved.models["m"].parameters.values()
    assert [each.value for each in parameters] == pytest.approx(listed(summary), rel=1e-7)
    assert [each.sd for each in parameters] == pytest.approx(listed(summary, "standard_errors"), rel=1e-3)
    assert float(saved.models["m"].outputs["y"].noise) == pytest.approx(summary["noise"]["y"], rel=1e-3)
    assert saved.cases["c"].previous[0].samefile("old.csv")
    before = (project / "config.yaml").read_bytes()
    assert "never overwritten" in oedflow("fit", "config.yaml", "c", "data.csv", "--save", "config.yaml", status=2)
    assert (project / "config.yaml").read_bytes() == before


def with_rival(own, rival):
    config = config_of(own, "{rivals: other}")
    config["models"]["other"] = config_of(rival)["models"]["m"]
    return config


def test_rivals_of_white_residuals_have_the_textbook_criterion():
    x = np.linspace(0, 1, 12)
    y, model = (
        1 + x + 0.1 * np.random.default_rng(0).normal(size=12),
        "{parameters: {%s}, inputs: [x], outputs: {y: %s}}",
    )
    config = with_rival(
        model % ("a: 1, b: 1, c: 1", "{mean: a + b*x + c*x^2}"), model % ("a: 1, b: 1", "{mean: a + b*x}")
    )
    rivals = api.fit(config, "c", pd.DataFrame({"x": x, "y": y})).summary["rivals"]
    expected = []
    for degree in (1, 2):
        squares, size = np.polyfit(x, y, degree, full=True)[1][0], degree + 2
        expected.append(12 * np.log(2 * np.pi * np.e * squares / 12) + 2 * size * 12 / (12 - size - 1))
    assert [(each["model"], each["aicc"]) for each in rivals] == [
        *zip(["other", "m"], map(pytest.approx, expected), strict=True)
    ]
    assert rivals[0]["weight"] == pytest.approx(1 / (1 + np.exp(-np.ptp(expected) / 2)))


def test_a_drift_does_not_make_a_needless_parameter_win():
    """Taken as white, the drift favours an offset by tens of units of log likelihood."""
    needless = LAG.model.replace("b: 0.25", "b: 0.25, offset: 0.1").replace("mean: x", "mean: x + offset")
    config = api.load(with_rival(LAG.model, needless))
    tables = [api.fit(config, "c", record(LAG, "AR(1) drift", seed)).summary["rivals"] for seed in range(12)]
    gains = np.array(
        [np.diff([each["log_likelihood"] for each in sorted(own, key=lambda r: r["model"])]) for own in tables]
    )
    assert 0 < 2 * gains.mean() < 1 + 3 * np.sqrt(2 / len(gains)) + 0.5
    assert all(each["disturbed"] == ["y"] for own in tables for each in own)


@pytest.mark.parametrize(
    ("rivals", "message"), [("m", "compared with itself"), ("othr", "Did you mean 'other'"), ("other", "same outputs")]
)
def test_a_rival_is_another_model_of_the_same_outputs(rivals, message):
    config = with_rival(LAG.model, LAG.model.replace("{y:", "{z:"))
    config["cases"]["c"]["rivals"] = rivals
    with pytest.raises(api.UserError, match=f"cases.c.rivals: .*{message}"):
        api.load(config)
