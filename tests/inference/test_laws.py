"""Binomial, log-normal and censored measurements, against scipy's densities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize

from models import config_of, designed, estimate, fitted, listed, setup_of
from oedflow import api
from oedflow.estimators import densities
from oedflow.estimators.grid import grid
from oedflow.estimators.settings import GridEstimator, ParticleEstimator
from regression_models import public_file

T = np.repeat([0.5, 1, 2, 4, 6, 8, 12], 3)
CURVE = "{parameters: {a: 0.8, k: 0.3}, outputs: {y: {%s}}, define: {x: a*exp(-k*time)}}"
STATE = "{parameters: {a: 0.8, k: 0.3}, outputs: {y: {%s}}, states: {x: {rate: -k*x, initial: a}}}"
LAWS = {
    "binomial": ("probability: x, trials: 20", lambda y, x: stats.binom.logpmf(y, 20, x)),
    "log-normal": ("median: x, log_noise: 0.2", lambda y, x: stats.lognorm.logpdf(y, 0.2, scale=x)),
    "Poisson": ("counts: 50*x", lambda y, x: stats.poisson.logpmf(y, 50 * x)),
}


def most_likely(log_likelihood, start):
    best = minimize(lambda theta: -log_likelihood(*theta), start, method="Nelder-Mead", tol=1e-10)
    return best.x, -best.fun


@pytest.mark.parametrize("model", [CURVE, STATE])
@pytest.mark.parametrize("law", LAWS)
def test_a_fit_maximises_the_laws_own_likelihood(law, model):
    keys, density = LAWS[law]
    data = api.simulate(config_of(model % keys), "c", pd.DataFrame({"time": T}))
    summary = fitted(model % keys, data)
    theta, height = most_likely(lambda a, k: density(data.y, a * np.exp(-k * T)).sum(), [0.8, 0.3])
    assert [*listed(summary), summary["log_likelihood"]] == pytest.approx([*theta, height], rel=1e-5)


@pytest.mark.parametrize(
    ("law", "expected"), [("binomial", stats.binom(20, 0.8)), ("log-normal", stats.lognorm(0.2, 0, 0.8))]
)
def test_simulated_measurements_follow_their_law(law, expected):
    y = api.simulate(config_of(CURVE % LAWS[law][0]), "c", pd.DataFrame({"time": np.zeros(4000)})).y
    for limit in expected.ppf([0.1, 0.5, 0.9]):
        share = expected.cdf(limit)
        assert np.mean(y <= limit) == pytest.approx(share, abs=3.5 * np.sqrt(share * (1 - share) / len(y)))


@pytest.mark.parametrize("model", [CURVE, STATE])
@pytest.mark.parametrize("keys", [("mean", "noise"), ("median", "log_noise")])
def test_censored_measurements_count_by_their_chance(keys, model, tmp_path):
    config, scale = config_of(model % "{}: x, {}: 0.05".format(*keys)), np.log if "median" in keys else np.array
    data = api.simulate(config, "c", pd.DataFrame({"time": T}), below={"y": 0.1}, above={"y": 0.6})
    data.to_csv(tmp_path / "data.csv", sep=";", index=False)
    is_low, is_high = data.y == "<0.1", data.y == ">0.6"
    y = scale(data.y.astype(str).str.lstrip("<>").astype(float))
    assert is_low.sum() > 3 <= is_high.sum()

    def log_likelihood(a, k, sd):
        law = stats.norm(scale(a * np.exp(-k * T)), sd)
        exact = law.logpdf(y) - y * ("median" in keys)
        return np.select([is_low, is_high], [law.logcdf(y), law.logsf(y)], exact).sum()

    summary = fitted(model % f"{keys[0]}: x", tmp_path / "data.csv")
    theta, height = most_likely(log_likelihood, [0.8, 0.3, 0.05])
    assert [*listed(summary), summary["log_likelihood"]] == pytest.approx([*theta, height], rel=1e-5)
    assert summary["noise"] == {"y": summary["parameters"]["noise_y"]}


def test_the_chance_of_a_limit_is_right_far_into_both_tails():
    margins, terms = np.r_[-np.geomspace(1e3, 0.01, 30), 0, 3, 30], np.empty((3, 33))
    densities.censored_terms(margins, terms)
    np.testing.assert_allclose(terms[0], stats.norm.logcdf(margins), rtol=1e-9, atol=1e-15)
    np.testing.assert_allclose(terms[1], np.exp(stats.norm.logpdf(margins) - stats.norm.logcdf(margins)), rtol=1e-9)
    assert ((terms[2] > 0) & (terms[2] < 1)).all()


def test_a_filter_takes_a_limit_as_its_chance_where_the_state_forgets():
    model = "{parameters: {m: 1, q: 1}, states: {x: {next: m, noise: q, initial: m, initial_sd: q}}, outputs: {y: %s}}"
    data = api.simulate(
        config_of(model % "{mean: x, noise: 0.5}"), "c", pd.DataFrame({"time": range(60)}), below={"y": 0.5}
    )
    is_low, y = data.y == "<0.5", data.y.astype(str).str.lstrip("<").astype(float)

    def log_likelihood(m, q):
        law = stats.norm(m, np.hypot(q, 0.5))
        return np.where(is_low, law.logcdf(y), law.logpdf(y)).sum()

    summary, (theta, height) = fitted(model % "{mean: x, noise: 0.5}", data), most_likely(log_likelihood, [1, 1])
    assert [*listed(summary), summary["log_likelihood"]] == pytest.approx([*theta, height], rel=1e-4)


def test_binomial_counts_of_a_noisy_state_have_the_likelihood_and_information_of_quadrature():
    model = """{parameters: {m: 0.7, q: 0.6}, inputs: [u], outputs: {y: {probability: 1/(1 + exp(-x)), trials: 6}},
        states: {x: {next: m, noise: q, initial: m, initial_sd: q}}}"""
    (nodes, weights), counts = np.polynomial.hermite_e.hermegauss(40), np.arange(7)

    def log_chances(theta):
        chances = stats.binom.pmf(counts[:, None], 6, stats.logistic.cdf(theta[0] + theta[1] * nodes))
        return np.log(chances @ weights / weights.sum())

    theta, inputs = np.array([0.7, 0.6]), np.zeros((7, 1))
    found = grid.likelihoods(setup_of(model, inputs), 0.5, theta[None], 1.0 * counts[None, :, None])
    assert found.values[0] == pytest.approx(log_chances(theta).sum(), abs=1e-4)
    scores = np.array([(log_chances(theta + step) - log_chances(theta - step)) / 2e-5 for step in 1e-5 * np.eye(2)])
    expected = np.linalg.slogdet(scores * np.exp(log_chances(theta)) @ scores.T)[1]
    for method in (GridEstimator(method="grid"), ParticleEstimator(method="particle")):
        found = estimate(model, np.zeros((100, 1)), method, error=0.02)
        assert found.log_det == pytest.approx(expected, abs=4 * found.log_det_se + 1e-3)


def test_the_logistic_design_is_at_the_known_doses():
    model = "{parameters: {a: 0, b: 1}, inputs: [x], outputs: {y: {probability: 1/(1 + exp(-a - b*x)), trials: 10}}}"
    found = designed(model, "{samples: 4, inputs: {x: {range: [-60, 60]}}}")
    assert sorted(found.inputs[:, 0]) == pytest.approx([-1.5434, -1.5434, 1.5434, 1.5434], abs=2e-3)


def test_a_log_normal_design_keeps_limits_in_the_outputs_own_unit():
    """Its logarithm is a straight line, so the runs lie at the ends of what is allowed."""
    model = "{parameters: {a: {value: 5, sd: 0}, k: {value: 0.5, sd: 0}}, inputs: [x], outputs: {y: %s}}"
    case = "{samples: 2, inputs: {x: {range: [0, 20]}}, limits: {y: [0.1, 4]}}"
    found = designed(model % "{median: a*exp(-k*x), log_noise: 0.1}", case)
    assert [run["means"]["y"] for run in found.summary["runs"]] == pytest.approx([4, 0.1], rel=1e-4)
    assert found.summary["standard_errors"]["k"] == pytest.approx(0.1 * 2**0.5 / (2 * np.log(40)), rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "cell", "message"),
    [
        ("probability: x, trials: 20", "21", "row 3, column 'y': 21 is more than the trials"),
        ("probability: x, trials: 20", "<2", "a count cannot be censored"),
        ("median: x", "0", "0 is not positive"),
        ("mean: x", "<LOQ", "'<LOQ' is not a finite number"),
        ("probability: x", "1", "trials: a binomial count needs it"),
        ("probability: x, trials: 20*a", "1", "'a' cannot be used here"),
        ("probability: x, trials: 2.5", "1", "Give a whole number"),
        ("median: x, noise: 1", "1", "'median' goes with 'log_noise'"),
        ("mean: x, log_noise: 1", "1", "write 'median' in place of 'mean'"),
    ],
)
def test_what_a_law_cannot_mean_is_refused(keys, cell, message):
    with pytest.raises(api.UserError, match=message):
        fitted(CURVE % keys, pd.DataFrame({"time": [1, 2, 3], "y": ["3", cell, "1"]}))


def test_published_dose_responses():
    model = """{parameters: {b: 2, e: 4}, inputs: [dose, total],
        outputs: {affected: {probability: 1/(1 + (e/dose)^b), trials: total}}}"""
    summary = fitted(model, public_file("finney71.csv"))
    assert listed(summary) + listed(summary, "standard_errors") == pytest.approx(
        [3.10355, 4.82892, 0.3877, 0.2496], rel=1e-4
    )
    model = (
        "{parameters: {b: 2, c: 1, d: 8, e: 3}, inputs: [conc], outputs: {rootl: {mean: c + (d - c)/(1 + (conc/e)^b)}}}"
    )
    summary = fitted(model, public_file("ryegrass.csv"))
    assert (summary["parameters"]["e"], summary["standard_errors"]["e"]) == pytest.approx((3.05796, 0.1858), rel=2e-4)
    summary = api.fit(
        public_file("config.yaml", "cases/censored"), "c", public_file("data.csv", "cases/censored")
    ).summary
    assert listed(summary) == pytest.approx([10.3564, 0.3218, 0.4276], abs=2e-4)


def test_a_log_normal_output_that_rises_from_zero_keeps_its_limit_between_samples():
    model = """{parameters: {k: {value: 1, sd: 0}}, inputs: {pill: {dose: gut}},
        states: {gut: {rate: -k*gut}, body: {rate: k*gut - k*body}}, outputs: {y: {median: body, log_noise: 0.001}}}"""
    experiment = "{times: [0.2, 4], inputs: {pill: {range: [1, 10], at: [0]}}, limits: {y: [0, 1]}}"
    config = config_of(model, experiment)
    scores = [
        api.score(config, "c", pd.DataFrame({"time": [0, 0.2, 4], "pill": [dose, 0, 0], "measure": ["", "y", "y"]}))
        for dose in (2.7, 2.73)
    ]
    assert [each.summary["limits"]["kept"] for each in scores] == [1, 0]  # The peak is the dose over e.
