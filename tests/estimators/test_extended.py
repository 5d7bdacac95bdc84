"""Noisy nonlinear plants with a sharp sensor."""

import numpy as np
import pandas as pd
import pytest

from disturbed_plants import covered
from models import config_of, estimate, listed, white
from oedflow import api
from oedflow.errors import Unreliable
from oedflow.estimators.settings import ExtendedEstimator
from oedflow.inference import refinement
from oedflow.inference.restarts import Effort
from regression_models import public_file

RIG = """{parameters: {a: 0.8, b: 0.5, q: 0.1}, inputs: [u], outputs: {y: {mean: %s, noise: 0.001}},
    states: {x: {next: a*x - 0.1*x^3 + b*u, noise: q}, z: {next: 0.5*z + x}}}"""
EXTENDED = ExtendedEstimator(method="extended")


def test_a_state_that_is_seen_exactly_has_the_information_of_a_regression():
    u, rng, x, squares = white(80, hold=4), np.random.default_rng(0), np.zeros(4000), np.zeros((2, 2))
    for value in u[:-1, 0]:
        regressors = np.array([x, np.full_like(x, value)])
        squares, x = (
            squares + regressors @ regressors.T / len(x),
            0.8 * x - 0.1 * x**3 + 0.5 * value + 0.1 * rng.normal(size=len(x)),
        )
    expected = np.linalg.slogdet(squares / 80 / 0.01)[1] + np.log(2 * 79 / 80 / 0.01)
    found = estimate(RIG % "x", u)
    assert found.method == "extended"
    assert found.log_det == pytest.approx(expected, abs=4 * np.hypot(found.log_det_se, 0.001))


def test_its_fits_have_intervals_that_hold():
    config, design = api.load(config_of(RIG % "x")), pd.DataFrame({"u": white(100, hold=4)[:, 0]})
    summaries = [api.fit(config, "c", api.simulate(config, "c", design, seed=seed)).summary for seed in range(20)]
    assert {summary["estimator"] for summary in summaries} == {"extended"}
    hits = [covered(summary, {"a": 0.8, "b": 0.5, "q": 0.1}) for summary in summaries]
    assert np.mean(hits) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / np.size(hits))


def test_it_refuses_where_its_linearisation_fails():
    with pytest.raises(Unreliable, match="extended Kalman filter"):
        estimate(RIG % "x^2", 0.1 * white(80), EXTENDED)


def test_a_fit_that_is_still_climbing_is_a_failure(monkeypatch):
    data = pd.DataFrame({"u": white(100, hold=4)[:, 0]})
    data = api.simulate(config_of(RIG % "x"), "c", data, true={"q": 0.001})
    one_step = Effort(starts=1, rounds=1, iterations=1)
    for module in ("fit", "refinement"):
        monkeypatch.setattr(f"oedflow.inference.{module}.WITH_STATES", one_step)
    monkeypatch.setattr("oedflow.inference.fit._CHECKING_STEPS", 1)
    monkeypatch.setattr(refinement, "_LAST_CLIMBS", 2)
    with pytest.raises(api.UserError, match="did not converge: the likelihood was still rising at a = "):
        api.fit(config_of(RIG % "x"), "c", data)


@pytest.mark.slow
def test_the_cascaded_tanks_with_noise_on_their_levels():
    files = (public_file(name, "cases/benchmark-tanks") for name in ("noisy.yaml", "data.csv"))
    summary = api.fit(next(files), "c", next(files)).summary
    assert summary["log_likelihood"] > 1932
    assert np.isfinite(np.array(listed(summary, "standard_errors"), dtype=float)).all()
