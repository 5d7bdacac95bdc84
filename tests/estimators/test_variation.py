"""Designs for individuals who vary: PopED's figures, and the true information against quadrature by scipy."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from models import config_of, listed
from oedflow import api
from population_cases import (
    DAILY,
    DAILY_CASE,
    DECAY,
    EIGHT_TIMES,
    LINE,
    ONE_PILL,
    TWO_SCHEDULES,
    WARFARIN,
    WARFARIN_ADDITIVE,
)
from sampled_plants import oral_concentrations, sampled, total_of

SEEDS = range(1, 6)


def designed(model, case):
    return api.design(config_of(model, case), "c")


def for_variances(summary):
    """PopED's ln det and relative errors, in percent. It estimates the squares of our sds."""
    values = listed(summary)
    is_sd = np.array([name.endswith(")") or name in ("share", "floor") for name in summary["parameters"]])
    log_det = np.linalg.slogdet(total_of(summary))[1] - 2 * np.log(2 * np.array(values)[is_sd]).sum()
    return log_det, 100 * (1 + is_sd) * np.array(listed(summary, "standard_errors")) / values


def test_the_first_order_matrix_is_popeds():
    case = f"{{experiments: 32, times: [0.5, 1, 2, 6, 24, 36, 72, 120], {ONE_PILL}, estimator: linearised}}"
    log_det, errors = for_variances(designed(WARFARIN, case).summary)
    assert log_det == pytest.approx(52.44799, abs=1e-5)
    assert errors == pytest.approx([4.738, 2.756, 13.926, 11.171, 25.627, 30.344, 25.777], abs=1e-3)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("model", "case", "times", "best"),
    [
        (WARFARIN_ADDITIVE, EIGHT_TIMES, [0.659, *[5.771] * 4, *[101.9] * 3], 56.71721),
        (DAILY, DAILY_CASE, [0.4573, 10, 10, 240, 240.9], 40.5277),
    ],
    ids=["warfarin", "daily"],
)
def test_popeds_best_times(model, case, times, best, seed):
    result = api.design(config_of(model, case) | {"seed": seed}, "c")
    for _, table in result.design.groupby("experiment"):
        assert sampled(table) == pytest.approx(times, rel=2e-3)
    assert for_variances(result.summary)[0] == pytest.approx(best, abs=5e-5)


def test_popeds_group_sizes_and_fewest_subjects():
    summary = designed(WARFARIN_ADDITIVE, f"{{experiments: 100, {TWO_SCHEDULES % ('', '')}}}").summary
    assert [group["experiments"] for group in summary["groups"]] == [30, 70]
    assert for_variances(summary)[0] == pytest.approx(57.74718, abs=1e-5)
    even = designed(WARFARIN_ADDITIVE, f"{{precision: {{CL: 10%}}, {TWO_SCHEDULES % ((', experiments: 50',) * 2)}}}")
    assert even.summary["effort"]["needed"] == even.design.experiment.nunique() == 24


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.lists(st.floats(-3, 3), min_size=3, max_size=6), st.floats(-0.9, 0.9))
def test_a_linear_model_has_the_information_of_its_gaussian_law(x, correlation):
    def covariance(theta):
        noise, first, second, rho = theta
        effects = np.array([[first**2, rho * first * second], [rho * first * second, second**2]])
        return design @ effects @ design.T + noise**2 * np.eye(len(x))

    design, theta = np.column_stack([np.ones(len(x)), x]), np.array([0.4, 0.5, 0.3, correlation])
    slopes = [np.linalg.solve(covariance(theta), covariance(theta + 1e-9j * h).imag * 1e9) for h in np.eye(4)]
    config = config_of(LINE.replace("b: 0.4", f"b: {correlation}"), "{estimator: linearised}")
    found = total_of(api.score(config, "c", pd.DataFrame({"x": x})).summary)
    assert found[:2, :2] == pytest.approx(design.T @ np.linalg.solve(covariance(theta), design), rel=1e-7, abs=1e-9)
    assert found[2:, 2:] == pytest.approx(np.einsum("aij,bji->ab", slopes, slopes) / 2, rel=1e-6, abs=1e-9)
    assert not found[:2, 2:].any()


def decay_information(times, loq):
    """On a grid of both measurements, whose lowest cell is all that falls below the limit."""
    z, edges = np.linspace(-7, 7, 281), np.r_[-np.inf, np.arange(loq, 16, 0.1), np.inf]

    def chances(k, variation):
        means = 10 * np.exp(-np.multiply.outer(times, k * np.exp(variation * z)))
        first, second = np.diff(stats.norm.cdf(edges - means[..., None]), axis=2)
        return (first.T * np.exp(stats.norm.logpdf(z) - logsumexp(stats.norm.logpdf(z)))) @ second

    slopes = np.array([chances(0.5 + h, 0.9 + g) - chances(0.5 - h, 0.9 - g) for h, g in 1e-5 * np.eye(2)]) / 2e-5
    return np.einsum("aij,bij->ab", slopes, slopes / chances(0.5, 0.9).clip(min=1e-12))


@pytest.mark.parametrize("loq", [None, 3])
def test_the_true_information_agrees_with_quadrature(loq):
    model, expected = DECAY % (f", loq: {loq}" if loq else ""), decay_information([2, 5], loq or -6)
    true, linear = (
        api.score(config_of(model, f"{{estimator: {name}}}"), "c", pd.DataFrame({"time": [2, 5]})).summary
        for name in ("auto", "linearised")
    )
    gap = np.linalg.slogdet(total_of(true))[1] - np.linalg.slogdet(expected)[1]
    assert abs(gap) < 4 * true["log_det_se"] < 0.05
    assert np.diag(total_of(true)) == pytest.approx(np.diag(expected), rel=0.02)
    assert abs(np.linalg.slogdet(total_of(linear))[1] - np.linalg.slogdet(expected)[1]) > 0.1


@pytest.mark.parametrize(("estimator", "tolerance"), [("auto", 0.02), ("linearised", 0.15)])
def test_a_noise_that_varies_has_the_information_of_a_scale_mixture(estimator, tolerance):
    """The sum of squares about the known mean is sufficient. The first-order matrix is an approximation."""
    model = "{parameters: {s: {value: 2, variation: 0.4}}, inputs: [x], outputs: {y: {mean: x, noise: s}}}"
    z, squares = np.linspace(-7, 7, 141)[:, None], np.geomspace(1e-2, 1e5, 2000)

    def chances(s, variation):
        return np.diff(stats.norm.pdf(z).T @ stats.chi2.cdf(squares / (s * np.exp(variation * z)) ** 2, 12))[0] / 10

    slopes = np.array([chances(2 + h, 0.4 + g) - chances(2 - h, 0.4 - g) for h, g in 1e-5 * np.eye(2)]) / 2e-5
    expected = np.sum(slopes**2 / chances(2, 0.4).clip(min=1e-12), axis=1)
    found = api.score(config_of(model, f"{{estimator: {estimator}}}"), "c", pd.DataFrame({"x": np.arange(12)})).summary
    assert np.diag(total_of(found)) == pytest.approx(expected, rel=tolerance)


@pytest.mark.slow
def test_the_true_information_predicts_the_scatter_where_the_first_order_does_not():
    case = "{experiments: 100, times: [4, 8], simulations: 200, estimator: %s}"
    true, linear = (
        api.design(config_of(DECAY % "", case % name), "c", evidence=True).summary["evidence"]["design"]
        for name in ("auto", "linearised")
    )
    assert true["holds"] and abs(true["spread_ratio"]["value"] - 1) < 3 * true["spread_ratio"]["se"]
    assert not linear["holds"] and linear["spread_ratio"]["value"] > 1 + 4 * linear["spread_ratio"]["se"]


def test_samples_keep_above_a_limit_of_quantification():
    model = DECAY.replace("mean: 10*exp(-k*time), noise: 1", "median: 10*exp(-k*time), log_noise: 0.3")
    case = "{experiments: 20, groups: 1, times: {count: 2, range: [0, 24]}, estimator: linearised}"
    unlimited, limited = (sampled(designed(model % loq, case).design) for loq in ("", ", loq: 1"))
    assert unlimited.min() == 24 and limited.max() < math.log(10) / 0.5


def test_limits_hold_over_the_individuals():
    case = """{experiments: 20, groups: 1, times: [1, 6, 48], inputs: {pill: {range: [1, 500], at: [0]}},
        limits: {body: [-inf, 40]}, estimator: linearised}"""
    dose = designed(WARFARIN_ADDITIVE, case).design.pill.max()
    thetas = [0.15, 8, 1] * np.exp(np.sqrt([0.07, 0.02, 0.6]) * np.random.default_rng(0).normal(size=(20_000, 3)))
    amounts = thetas[:, 1:2] * oral_concentrations(thetas.T, np.linspace(0, 24, 200), {0: dose})
    assert 0.0005 < np.mean(amounts.max(axis=1) > 40) < 0.01


@pytest.mark.parametrize(
    ("old", "new", "case", "message"),
    [
        ("-ka*gut}", "-ka*gut, noise: 1}", "{}", "CL.variation: it cannot be combined with noise on the states"),
        ("share: 0.1", "share: {value: 0.1, per: experiment}", "{}", "share.per: it cannot be combined"),
        ("sqrt(0.07)", "26", "{}", "For 30%, write 0.3"),
        ("value: 8", "value: 0", "{}", "law: normal"),
        ("sqrt(0.07)", "{value: 0.3, correlation: {share: 0.5}}", "{}", "another parameter with a variation"),
        ("sqrt(0.07)", "{value: 0.3, correlation: {V: 0.9, ka: 0.9}}", "{}", "contradict"),
        ("", "", "{estimator: kalman}", "takes 'auto' or 'linearised'"),
        (", noise: share*body/V", ", noise: share, loq: x", "{}", "loq"),
    ],
)
def test_what_cannot_vary_is_refused_by_name(old, new, case, message):
    with pytest.raises(api.UserError, match=message):
        api.load(config_of(WARFARIN.replace(old, new), case))
