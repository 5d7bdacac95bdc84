"""Fits by the marginal likelihood."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq, minimize

from models import config_of, fitted, listed
from oedflow import api
from population_cases import DECAY, LINE, THEOPHYLLINE
from regression_models import public_file

X = np.array([-1.0, 0, 1, 2])


def lines(count, seed, model=LINE):
    plan = pd.DataFrame({"experiment": np.repeat(range(count), len(X)), "x": np.tile(X, count)})
    return api.simulate(config_of(model), "c", plan, seed=seed)


def test_theophylline():
    result = api.fit(config_of(THEOPHYLLINE, "{columns: {experiment: Subject}}"), "c", public_file("Theoph.csv"))
    assert listed(result.summary) == pytest.approx([0.08552, 1.6174, 0.039686, 0.6592, 0.1675, 0.7082], rel=3e-4)
    assert result.summary["log_likelihood"] == pytest.approx(-177.740, abs=2e-3)
    panels = result.figure().axes
    assert len(panels) == len(result.summary["individuals"]) == 12 and panels[0].get_ylim()[1] > 11.4


def test_a_linear_model_has_the_fit_of_its_gaussian_law():
    data, design = lines(30, 1), np.column_stack([np.ones(len(X)), X])
    summary, y = fitted(LINE, data), data.y.to_numpy().reshape(30, -1)

    def law(theta):
        a, b, noise, first, second, rho = theta
        effects = np.array([[first**2, rho * first * second], [rho * first * second, second**2]])
        return a + b * X, design @ effects @ design.T + noise**2 * np.eye(len(X)), effects

    def misfit(theta):
        return -stats.multivariate_normal.logpdf(y, *law(theta)[:2]).sum()

    def fall(first):
        rest = np.delete(best.x, 3)
        return minimize(lambda own: misfit(np.insert(own, 3, first)), rest, method="Nelder-Mead").fun - best.fun

    best = minimize(misfit, [2, 1, 0.4, 0.5, 0.3, 0.4], method="Nelder-Mead", options={"xatol": 1e-7, "maxfev": 9999})
    errors = np.array(listed(summary, "standard_errors"))
    np.testing.assert_array_less(np.abs(listed(summary) - best.x), 0.01 * errors)
    assert summary["log_likelihood"] == pytest.approx(-best.fun, abs=1e-3)
    end = brentq(lambda first: fall(first) - stats.t.ppf(0.975, 29) ** 2 / 2, best.x[3], 2, xtol=1e-3)
    assert summary["intervals"]["variation(a)"][1] == pytest.approx(end, abs=0.05 * errors[3])
    means, covariance, effects = law(best.x)
    gain = effects @ np.linalg.solve(covariance, design).T
    own = summary["individuals"][0]
    assert listed(own) == pytest.approx(best.x[:2] + gain @ (y[0] - means), abs=2e-3)
    assert listed(own, "standard_errors") == pytest.approx(np.diag(effects - gain @ design @ effects) ** 0.5, rel=0.01)


@pytest.mark.slow
def test_intervals_hold_with_few_individuals_and_censored_samples():
    config, count = api.load(config_of(DECAY % ", loq: 1")), 200
    plan = pd.DataFrame({"experiment": np.repeat(range(12), 3), "time": [1, 3, 6] * 12})
    ends = [api.fit(config, "c", api.simulate(config, "c", plan, seed=seed)).intervals for seed in range(count)]
    covered = np.mean([(each.low < [0.5, 0.9]) & (each.high > [0.5, 0.9]) for each in ends], axis=0)
    assert np.abs(covered - 0.95).max() < 3 * np.sqrt(0.95 * 0.05 / count)


def test_a_zero_below_the_limit_of_quantification_is_censored():
    config = config_of(DECAY % ", loq: 1")
    data = api.simulate(config, "c", pd.DataFrame({"experiment": np.repeat(range(20), 2), "time": [1, 6] * 20}))
    zeros = data.assign(y=[0 if str(cell).startswith("<") else cell for cell in data.y])
    assert (zeros.y == 0).sum() > 3
    assert listed(api.fit(config, "c", zeros).summary) == pytest.approx(listed(api.fit(config, "c", data).summary))


def test_a_correlation_at_its_end_is_named_for_what_it_is():
    rng = np.random.default_rng(0)
    effects, noise = rng.normal(size=(40, 1)) * (1 + X), 0.1 * rng.normal(size=(40, len(X)))
    noise -= noise @ np.linalg.pinv([X**0, X]) @ [X**0, X]
    data = lines(40, 0).assign(y=(effects + noise).ravel())
    assert any("do not tell the two variations apart" in each for each in fitted(LINE, data)["warnings"])


def test_a_stated_noise_that_the_data_contradict_is_estimated():
    data = lines(40, 2)
    right, wrong = fitted(LINE, data), fitted(LINE.replace("  s: 0.4\n", "").replace("noise: s", "noise: 0.1"), data)
    assert "contradict its stated noise" in wrong["warnings"][0]
    assert 0.1 * wrong["parameters"]["noise_y"] == pytest.approx(right["parameters"]["s"], rel=1e-3)
    assert wrong["parameters"]["variation(a)"] == pytest.approx(right["parameters"]["variation(a)"], rel=1e-3)


def test_errors_widen_if_individuals_vary_more_than_is_stated_as_known():
    data = lines(100, 3)
    known = LINE.replace("value: 0.5, law: normal", "value: 0.1, known: true, law: normal")
    right, wrong = fitted(LINE, data), fitted(known, data)
    assert "differ on a" in wrong["warnings"][0] and "variation(a)" not in wrong["parameters"]
    assert wrong["standard_errors"]["a"] == pytest.approx(right["standard_errors"]["a"], rel=0.15)


def test_a_saved_fit_and_the_next_study_start_from_the_estimates():
    case = "{experiments: 30, groups: 1, samples: 4, inputs: {x: {range: [-1, 2]}}, estimator: linearised}"
    result = api.next(config_of(LINE, case), "c", lines(30, 1))
    saved, summary = result.config()["models"]["m"]["parameters"]["a"]["variation"], result.summary
    assert saved["value"] == pytest.approx(summary["parameters"]["variation(a)"])
    assert saved["correlation"]["b"] == pytest.approx(summary["parameters"]["correlation(a, b)"])
    assert set(result.design.x) == {-1, 2} and result.design.experiment.nunique() == 30
    ratio = summary["next_experiment"]["standard_errors"]["a"] / summary["standard_errors"]["a"]
    assert ratio == pytest.approx(0.5**0.5, rel=0.03)


def test_one_individual_shows_no_variation():
    with pytest.raises(api.UserError, match="it is one experiment, which shows no variation"):
        fitted(LINE, lines(5, 1).drop(columns="experiment"))
