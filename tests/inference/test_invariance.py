"""What a fit must not depend on, and the exact Gaussian likelihood on any clock."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import curve_fit

from models import config_of, fitted, listed, model_of, setup_of
from oedflow import api
from oedflow.estimators import kalman

LAG = """{parameters: {k: 0.5, gain: 2, x0: {value: 1%s}}, inputs: u, outputs: {y: {mean: x, noise: 0.1}},
    states: {x: {rate: k*(gain*u - x)%s, initial: x0%s}}}"""
MODELS = {
    "exact": LAG % ("", "", ""),
    "integrated": LAG % ("", " - 0.1*x^3", ""),
    "own starts": LAG % (", per: experiment", "", ""),
    "filtered": LAG % ("", "", ", noise: 0.1"),
    "dead time": (LAG % ("", "", "")).replace("inputs: u", "inputs: {u: {delay: 0.3/k}}"),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
SEEDS = st.integers(0, 999)


def records(model, seed):
    """Two experiments, with replicates and missing measurements."""
    rng = np.random.default_rng(seed)
    times = np.sort(rng.uniform(0, 20, (2, 30)).round(1)) * np.sign(np.arange(30))
    plan = pd.DataFrame({"experiment": np.repeat(["a", "b"], 30), "time": times.ravel()})
    data = api.simulate(config_of(model), "c", plan.assign(u=plan.time // 4 % 2), seed=seed)
    return data.assign(y=data.y.mask(rng.random(60) < 0.1))


def assert_same(one, other):
    errors = np.array(listed(one, "standard_errors"))
    np.testing.assert_array_less(np.abs(np.subtract(listed(one), listed(other))), 1e-3 * errors)
    np.testing.assert_allclose(listed(other, "standard_errors"), errors, rtol=1e-4)
    assert other["log_likelihood"] == pytest.approx(one["log_likelihood"], abs=1e-4)


@each_model
@settings(max_examples=3)
@given(seed=SEEDS)
def test_unmeasured_rows_change_nothing(model, seed):
    data = records(model, seed)
    is_gap = data.groupby("experiment").time.diff(-1) < 0
    extra = data[is_gap].assign(time=data.time + 0.03, y=np.nan)
    assert_same(fitted(model, data), fitted(model, pd.concat([data, extra]).sort_index(kind="stable")))


@each_model
@settings(max_examples=3)
@given(seed=SEEDS)
def test_splitting_a_file_by_experiment_changes_nothing(model, seed):
    data = records(model, seed)
    assert_same(
        fitted(model, data), fitted(model, [rows[["time", "u", "y"]] for _, rows in data.groupby("experiment")])
    )


@each_model
@settings(max_examples=3)
@given(seed=SEEDS, shift=st.sampled_from([-7.25, 3, 2020]))
def test_shifting_the_clock_with_its_start_changes_nothing(model, seed, shift):
    data = records(model, seed).query("time > 0")
    assert_same(fitted(model, data), fitted(model, data.assign(time=data.time + shift), f"{{start: {shift}}}"))


def test_dates_are_seconds():
    data = records(MODELS["exact"], 0)
    dated = data.assign(time=pd.Timestamp("2026-12-31 23:59:50") + pd.to_timedelta(data.time, "s"))
    assert_same(fitted(MODELS["exact"], data), fitted(MODELS["exact"], dated))


@pytest.mark.parametrize(("parameter", "noise"), [("", ""), (", s: 1", ", noise: s"), ("", ", noise: 0.5")])
@settings(max_examples=4)
@given(seed=SEEDS)
def test_a_closed_form_and_its_rates_give_one_fit(parameter, noise, seed):
    def logistic(t, r, top, x0):
        return top / (1 + (top / x0 - 1) * np.exp(-r * t))

    rng = np.random.default_rng(seed)
    t = np.sort(rng.uniform(0, 20, 25))
    data = pd.DataFrame({"time": t, "y": logistic(t, 0.5, 30, 2) + rng.normal(0, 0.5, 25)})
    start = f"{{parameters: {{r: 0.4, K: 25, x0: 1{parameter}}}, outputs: {{y: {{mean: "
    closed = fitted(f"{start}K/(1 + (K/x0 - 1)*exp(-r*time)){noise}}}}}}}", data)
    rates = fitted(f"{start}x{noise}}}}}, states: {{x: {{rate: r*x*(1 - x/K), initial: x0}}}}}}", data)
    assert_same(closed, rates)
    expected, covariance = curve_fit(logistic, t, data.y, [0.5, 30, 2], np.full(25, 0.5), absolute_sigma="0.5" in noise)
    np.testing.assert_allclose(listed(rates)[:3], expected, rtol=1e-4)
    np.testing.assert_allclose(listed(rates, "standard_errors")[:3], np.diag(covariance) ** 0.5, rtol=1e-3)


WANDERING = """{parameters: {k: 0.7, q: 0.4, lag: 0.3337}, inputs: {u: {delay: lag}},
    states: {x: {rate: u - k*x, noise: q, initial: 1, initial_sd: 0.3}},
    outputs: {y: {mean: x, noise: 0.1}, z: {mean: 2*x, noise: 0.3}}}"""


def wandering_law(theta, t, u, measured):
    """The Ornstein-Uhlenbeck process's mean and covariance, from time 0."""
    k, q, lag = theta
    steps = -np.expm1(-k * np.maximum(t[:, None] - t - lag, 0)) @ np.diff(u, prepend=u[0])
    mean = np.exp(-k * t) + (steps - u[0] * np.expm1(-k * t)) / k
    both = np.exp(-k * (t[:, None] + t))
    covariance = 0.09 * both + q**2 / (2 * k) * (np.exp(-k * np.abs(t[:, None] - t)) - both)
    joint = np.kron(covariance, [[1, 2], [2, 4]]) + np.kron(np.eye(len(t)), np.diag([0.01, 0.09]))
    return np.kron(mean, [1, 2])[measured.ravel()], joint[np.ix_(measured.ravel(), measured.ravel())]


@settings(max_examples=20)
@given(seed=SEEDS)
def test_with_process_noise_on_an_irregular_clock_the_likelihood_is_the_gaussian_one(seed):
    rng, theta = np.random.default_rng(seed), model_of(WANDERING).nominal
    t, u = np.cumsum(rng.exponential(1, 25).round(1) ** 2), rng.normal(size=25)
    measured = rng.random((25, 2)) < 0.6
    setup = setup_of(WANDERING, u[:, None], times=t, measured=measured, period=1.0)
    data = setup.draw_data(rng, 1)

    def exact(theta):
        return stats.multivariate_normal(*wandering_law(theta, t, u, measured)).logpdf(data[0][measured])

    found = kalman.likelihoods(setup, theta[None], data)
    assert found.values[0] == pytest.approx(exact(theta), rel=1e-9)
    slopes = [(exact(theta + step) - exact(theta - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(found.scores[0], slopes, rtol=1e-5, atol=1e-6)
