import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.optimize import curve_fit, minimize

import gaussian
import models
from models import (
    LINEAR,
    QUADRATIC,
    TWO_STATES,
    experiment_of,
    job_of,
    model_of,
    problem_of,
    read_frame,
    repeated,
    simulated,
    white,
)
from oedflow import operations
from oedflow.cli.main import main
from oedflow.inference.evidence import Scatter, gather_evidence
from oedflow.io.build import build_problem
from oedflow.results import Design, as_mapping

CASE = "samples: 100, inputs: {u: {levels: [-1, 1]}}, search: {effort: 0.03}"


class Record(NamedTuple):
    inputs: np.ndarray
    outputs: np.ndarray


def measure(text, theta, inputs, seed=0):
    outputs = simulated(model_of(text), np.array(theta), inputs, np.random.default_rng(seed)).outputs[0]
    outputs[:2] = outputs[10::7] = np.nan
    return Record(inputs, outputs)


def fit(text, table, estimator="auto"):
    job = job_of(text, f"{{{CASE}, estimator: {estimator}}}")
    records = read_frame(job, {"u": table.inputs[:, 0], "y": table.outputs[:, 0]})
    return as_mapping(operations.fit(build_problem(job), records, "").summary)


def estimates(summary, key="parameters"):
    return np.array(list(summary[key].values()))


def test_a_linear_fit_is_the_maximum_of_the_joint_law():
    table = measure(TWO_STATES, [0.5, -0.4, 0.4, 0.3, 2], white(80))
    measured = ~np.isnan(table.outputs)

    def deviance(theta):
        law = gaussian.output_law(gaussian.two_states(theta), table.inputs, measured)
        return -stats.multivariate_normal(*law).logpdf(table.outputs[measured])

    summary, reference = fit(TWO_STATES, table), minimize(deviance, [0.5, -0.4, 0.4, 0.3, 2]).x
    np.testing.assert_array_less(np.abs(estimates(summary) - reference), 0.05 * estimates(summary, "standard_errors"))
    assert (summary["missing"], summary["warnings"]) == (12, [])


def test_an_unstable_plant_is_fitted_from_a_record_under_feedback():
    rng, x, rows = np.random.default_rng(0), 0.0, []
    for reference in white(700, hold=5)[:, 0]:
        y = x + rng.normal(0, 0.1)
        rows.append([reference - 1.2 * y, y])
        x = 1.5 * x + rows[-1][0] + rng.normal(0, 0.1)
    inputs, outputs = np.hsplit(np.array(rows), 2)
    summary = fit(LINEAR, Record(inputs, outputs))
    np.testing.assert_array_less(np.abs(estimates(summary) - [1.5, 1]), 4 * estimates(summary, "standard_errors"))


def test_a_fit_counts_short_infusions_between_daily_samples():
    starts, width, t = 8 + 24.0 * np.arange(10), 1 / 12, 24.0 * np.arange(11)
    knots = (starts[:, None] + [-1e-3, 1e-3, width - 1e-3, width + 1e-3]).ravel().tolist()
    text = f"""{{parameters: {{CL: 0.4, V: 25}}, inputs: u, sample_time: 24, outputs: {{y: {{mean: A/V, noise: 0.2}}}},
        tables: {{pump: {{x: {knots}, y: {[0, 1200, 1200, 0] * 10}}}}},
        states: {{t: {{rate: 1}}, A: {{rate: u*pump(t) - CL/V*A, initial: 100}}}}}}"""

    def level(t, clearance, volume):
        k, since = clearance / volume, t[:, None] - starts
        infused = 1200 / k * np.expm1(k * width) * np.exp(-k * since) * (since > 0)
        return (100 * np.exp(-k * t) + infused.sum(axis=1)) / volume

    y = level(t, 0.5, 20) + np.random.default_rng(0).normal(0, 0.2, 11)
    summary = fit(text, Record(np.ones((11, 1)), y[:, None]))
    expected, covariance = curve_fit(level, t, y, [0.5, 20], np.full(11, 0.2), absolute_sigma=True)
    np.testing.assert_array_less(np.abs(estimates(summary) - expected), 0.02 * np.diag(covariance) ** 0.5)
    np.testing.assert_allclose(estimates(summary, "standard_errors"), np.diag(covariance) ** 0.5, rtol=1e-3)


@pytest.mark.parametrize(
    ("text", "truth"),
    [(models.SHARP_QUADRATIC, [2.6, 0.6]), (models.COUNTS, [0.6, 0.7, 1.2])],
    ids=["squared output", "counts"],
)
def test_grid_and_particle_fits_agree_and_find_the_truth(text, truth):
    table = measure(text, truth, white(300))
    on_grid, by_particles = fit(text, table), fit(text, table, "particle")
    errors = estimates(on_grid, "standard_errors")
    assert (on_grid["estimator"], by_particles["estimator"]) == ("grid", "particle")
    np.testing.assert_array_less(np.abs(estimates(on_grid) - truth), 3.5 * errors)
    np.testing.assert_array_less(np.abs(estimates(on_grid) - estimates(by_particles)), 0.5 * errors)
    np.testing.assert_allclose(estimates(by_particles, "standard_errors"), errors, rtol=0.1)


@pytest.mark.parametrize("text", [LINEAR, QUADRATIC], ids=["linear", "nonlinear"])
def test_a_wild_measurement_is_named(text):
    from oedflow.errors import UserError

    table = measure(text, model_of(text).nominal, white(100))
    table.outputs[40] = 1e6
    try:
        message = " ".join(fit(text, table)["warnings"])
    except UserError as refusal:
        message = str(refusal)
    assert "DataFrame, row 42: y = 1e+06" in message


def evidence(text, inputs, simulations=400):
    problem = problem_of(text, f"{{{CASE}, simulations: {simulations}}}")
    experiment = experiment_of(problem.model, inputs)
    design = Design([experiment], operations.score(problem, [experiment]), [])
    return as_mapping(gather_evidence(problem, design, fits=True).summary)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (LINEAR, [1] * 20 + [-1] * 20),
        (models.SHARP_QUADRATIC, [1, 1, -1, -1]),
        (models.CONTINUOUS_LINEAR, [1] * 5 + [-1] * 5),
    ],
    ids=["linear", "nonlinear", "continuous"],
)
def test_simulated_fits_scatter_as_predicted(text, pattern):
    summary = evidence(text, repeated(pattern, 500))
    check = summary["evidence"]["design"]
    assert check["holds"] and not summary["warnings"]
    assert check["spread_ratio"]["value"] == pytest.approx(1, abs=3 * check["spread_ratio"]["se"])


def test_a_prediction_that_fails_on_a_short_experiment_is_reported():
    summary = evidence(QUADRATIC, white(12))
    assert not summary["evidence"]["design"]["holds"]
    assert "do not hold" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("spread", "bias", "holds"), [(1, 0, True), (1.25, 0, False), (0.8, 0, False), (1, 0.7, False)]
)
def test_the_check_sees_a_wrong_spread_or_a_bias(spread, bias, holds):
    draws = bias + spread * np.random.default_rng(0).standard_normal((200, 3))
    assert Scatter(list("abc"), np.zeros(3), np.eye(3), draws, 0).check().holds == holds


@pytest.fixture
def oedflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = "".join(f"    {line}\n" for line in LINEAR.splitlines())
    (tmp_path / "config.yaml").write_text(f"models:\n  m:\n{model}cases:\n  rig: {{model: m, {CASE}}}\n")
    table = measure(LINEAR, [0.6, 1.5], repeated([1], 60))
    pd.DataFrame({"u": table.inputs[:, 0], "y": table.outputs[:, 0]}).to_csv("data.csv", index=False)
    return lambda line: json.loads(CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False).stdout)


def test_score_takes_any_length_and_says_what_is_not_allowed(oedflow):
    pd.DataFrame({"u": np.ones(1000)}).to_csv("ones.csv", index=False)
    pd.DataFrame({"u": np.linspace(0, 2, 50)}).to_csv("ramp.csv", index=False)
    constant = oedflow("score config.yaml rig ones.csv")
    assert (constant["log_det"], constant["warnings"]) == (pytest.approx(7.40071, abs=1e-5), [])
    assert constant["baselines"][0]["efficiency"] == pytest.approx(1 / 6, rel=0.02)
    assert "do not allow this input's u" in oedflow("score config.yaml rig ramp.csv")["warnings"][0]


def test_next_designs_around_the_fit_and_overwrites_nothing(oedflow, tmp_path):
    (tmp_path / "rig-next.csv").write_text("mine")
    fitted, answer = (oedflow("fit config.yaml rig data.csv --no-plot"), oedflow("next config.yaml rig data.csv"))
    following = answer["next_experiment"]
    assert following["parameters"] == answer["parameters"] == fitted["parameters"]
    assert following["standard_errors"]["phi"] < fitted["standard_errors"]["phi"] / 2
    assert set(pd.read_csv(answer["design"])["u"]) == {-1, 1}
    assert (tmp_path / "rig-next.csv").read_text() == "mine"
    assert (tmp_path / answer["plot"]).read_bytes().startswith(b"\x89PNG")
