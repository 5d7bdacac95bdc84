import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from models import listed, spec_of
from oedflow.errors import UserError
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Likelihoods
from oedflow.inference.fit import fit as fit_problem
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.restarts import Effort, maximise
from oedflow.model.model import Model
from oedflow.results import as_mapping
from regression_models import case_on, curve, enzyme, public_file, puromycin, with_data

X = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
TRUTH = 210 * X / (0.07 + X)
Y = TRUTH + 8 * np.random.default_rng(0).standard_normal(12)


def fit(model, x, y, more="", **options):
    return as_mapping(fit_problem(with_data(model, case_on(0, 1, more=more), x, y, **options)).summary())


@pytest.mark.parametrize("name", ["Misra1a.dat", "BoxBOD.dat"])
@pytest.mark.parametrize("start", [0, 1])
def test_certified_values_of_nist(name, start):
    text = public_file(name).read_text()
    b1, b2 = np.array([line.split() for line in re.findall(r"^ +b\d = (.*)", text, re.M)], dtype=float)
    y, x = np.loadtxt(public_file(name), skiprows=60).T
    summary = fit(curve(f"b1: {b1[start]}, b2: {b2[start]}", "b1*(1 - exp(-b2*x))"), x, y)
    assert listed(summary) == pytest.approx([b1[2], b2[2]], rel=1e-7)
    assert listed(summary["plain"], "standard_errors") == pytest.approx([b1[3], b2[3]], rel=1e-7)
    assert summary["noise"]["y"] == pytest.approx(float(re.search(r"Deviation: +(\S+)", text)[1]), rel=1e-9)
    assert summary["trusted"]
    assert [text[:19] for text in summary["warnings"]] == ["The model lacks fit"] * (name == "Misra1a.dat")


def test_puromycin():
    summary = fit(enzyme(), *puromycin())
    assert listed(summary) == pytest.approx([212.684, 0.064121], rel=1e-5)
    assert listed(summary, "standard_errors") == pytest.approx([6.947, 0.008281], rel=1e-4)
    assert summary["noise"]["y"] == pytest.approx(10.934, abs=5e-4)


@settings(derandomize=True, max_examples=10, deadline=None)
@given(x_unit=st.sampled_from([1e-10, 1, 1e9]), y_unit=st.sampled_from([1e-10, 1, 1e9]), off=st.floats(0.02, 50))
def test_agrees_with_scipy_in_any_units_and_from_any_start(x_unit, y_unit, off):
    theta, covariance = optimize.curve_fit(lambda x, v, k: v * x / (k + x), X, Y, [210, 0.07], ftol=1e-14)
    summary = fit(enzyme(f"V: {200 * y_unit * off}, K: {0.1 * x_unit / off}"), X * x_unit, Y * y_unit)
    errors = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(listed(summary), theta * [y_unit, x_unit], rtol=1e-6)
    np.testing.assert_allclose(listed(summary, "standard_errors"), errors * [y_unit, x_unit], rtol=1e-5)
    assert summary["correlations"][0][1] == pytest.approx(covariance[0, 1] / errors.prod(), abs=1e-5)


@pytest.mark.parametrize(
    ("model", "log_density", "start"),
    [
        (
            enzyme("V: 200, K: 0.1, s: 0.3", noise="s*V*x/(K + x)"),
            lambda y, mean, s: stats.norm.logpdf(y, mean, s * mean),
            [200, 0.07, 0.1],
        ),
        (enzyme().replace("mean", "counts"), stats.poisson.logpmf, [200, 0.07]),
    ],
)
def test_maximum_likelihood_against_a_general_optimiser(model, log_density, start):
    y = Y.round()
    best = optimize.minimize(
        lambda t: -log_density(y, t[0] * X / (t[1] + X), *t[2:]).sum(),
        start,
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-12},
    )
    summary = fit(model, X, y)
    np.testing.assert_allclose(listed(summary)[:2], best.x[:2], rtol=1e-6)
    np.testing.assert_allclose(listed(summary)[2:], best.x[2:] * np.sqrt(12 / 10), rtol=1e-3)
    assert summary["log_likelihood"] == pytest.approx(-best.fun, abs=1e-8)


def test_each_output_gets_its_own_noise():
    model = "{parameters: {a: 1, b: 1}, inputs: [x], outputs: {p: {mean: a*x}, q: {mean: b*x}}}"
    y = np.column_stack([2 * X, 5 * X]) + np.random.default_rng(1).standard_normal((12, 2)) * [0.01, 3]
    y[:3, 1] = np.nan
    summary = fit(model, X, y)
    for j, (parameter, output) in enumerate(("ap", "bq")):
        x, values = X[3 * j :], y[3 * j :, j]
        sd = np.sqrt(np.linalg.lstsq(x[:, None], values)[1][0] / (len(x) - 1))
        assert summary["noise"][output] == pytest.approx(sd)
        assert summary["standard_errors"][parameter] == pytest.approx(sd / np.linalg.norm(x))
    assert (summary["measurements"], summary["missing"]) == (21, 3)


def test_restarts_find_a_frequency():
    x = np.sort(np.random.default_rng(2).uniform(0, 6, 40))
    summary = fit(curve("a: 1, w: {value: 1, bounds: [0.1, 12]}", "a*sin(w*x)"), x, 2 * np.sin(9.3 * x))
    assert listed(summary) == pytest.approx([2, 9.3])


def test_flags():
    assert fit(enzyme("V: 200, K: {value: 0.2, bounds: [0.15, 1]}"), X, Y)["on_bound"] == ["K"]
    assert fit(enzyme("V: 200, K: {value: 0.1, bounds: [0, inf]}"), X, 3 * X + 0.1 * X**2)["undetermined"] == ["V", "K"]
    assert "a and b cannot be told apart" in fit(curve("a: 1, b: 2", "a*b*x"), X, Y)["warnings"][0]
    assert "times its stated noise" in fit(enzyme(noise=1), X, Y)["warnings"][0]
    assert np.isnan(listed(fit(enzyme(), X[::6], Y[::6]), "standard_errors")).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_response_that_never_bends_leaves_its_parameters_undetermined(seed):
    """Rounding error far out on the ridge must not win the restarts."""
    x = np.repeat([0, 0.01, 0.03, 0.1, 0.3, 1, 3, 10], 3)
    y = 100 - 0.5 * x - 0.08 * x**2 + np.random.default_rng(seed).normal(0, 3, len(x))
    summary = fit(curve("bottom: 0, half: 1", "bottom + (100 - bottom)/(1 + x/half)"), x, y)
    bottom, half = listed(summary)
    if half > 0:  # Otherwise a pole beyond the data gives the bend.
        assert summary["undetermined"] == ["bottom", "half"]
    residuals = y - 100 - (bottom - 100) * x / (half + x)
    exact = stats.norm(0, np.sqrt(np.mean(residuals**2))).logpdf(residuals).sum()
    assert summary["log_likelihood"] == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("guess", [0.1, 2], ids=["floats suffice at the guess", "they do not"])
def test_a_fit_reaches_values_at_which_plain_floats_overflow(guess):
    x = np.r_[np.linspace(0, 600, 7), np.linspace(298, 302, 21)]
    y = special.expit(3 * (x - 300)) + np.random.default_rng(0).normal(0, 0.01, len(x))
    summary = fit(curve(f"b: {guess}, m: 299", "exp(b*x)/(exp(b*x) + exp(b*m))"), x, y)
    expected = optimize.curve_fit(lambda x, b, m: special.expit(b * (x - m)), x, y, [3, 300])[0]
    assert listed(summary) == pytest.approx(expected, rel=1e-5)


def test_of_mirror_optima_the_nearer_is_given_and_the_other_named():
    summary = fit(curve("a: -1", "a^2*x"), X, 4 * X + 0.01 * (Y - TRUTH))
    assert listed(summary) == pytest.approx([-2], abs=0.1)
    assert "Other values fit just as well" in summary["warnings"][0]


@pytest.mark.parametrize(("step", "wild"), [(1, [0]), (1, [5]), (1, [11]), (1, [2, 9]), (3, [1]), (4, [2])])
def test_wild_measurements_are_named(step, wild):
    y = Y[::step].copy()
    y[wild] = 1e6
    summary = fit(enzyme(), X[::step], y)
    assert np.isfinite(listed(summary)).all()
    assert re.findall(r"row (\d+): y = 1e\+06", " ".join(summary["warnings"])) == [str(row + 2) for row in wild]


def test_honest_data_raise_no_alarm_and_intervals_cover():
    rng, count = np.random.default_rng(3), 60
    summaries = [fit(enzyme(), X, TRUTH + 8 * rng.standard_normal(12)) for _ in range(count)]
    assert not any(summary["warnings"] for summary in summaries)
    misses = [abs(s["parameters"]["V"] - 210) / s["standard_errors"]["V"] for s in summaries]
    assert np.mean(np.array(misses) < stats.t.ppf(0.9, 10)) == pytest.approx(0.8, abs=3 * np.sqrt(0.16 / count))


def test_previous_measurements_are_pooled_once(tmp_path):
    np.savetxt(tmp_path / "old.csv", np.column_stack([X, Y])[:6], header="x y")
    whole = fit(enzyme(), X, Y)
    for first in (0, 6):
        pooled = fit(enzyme(), X[first:], Y[first:], "previous: old.csv", folder=tmp_path)
        assert listed(pooled, "standard_errors") == pytest.approx(listed(whole, "standard_errors"))


@pytest.mark.parametrize(
    ("model", "x", "y", "message"),
    [
        (enzyme(), [1], [2], "1 measurements cannot determine 2"),
        (enzyme().replace("mean", "counts"), [1, 2], [2, 2.5], "row 3, column 'y': 2.5 is not a count"),
        (curve("a: 1", "a*log(x)"), [1, 0, 2], [1, 2, 3], "row 3: at x = 0, .* is undefined"),
    ],
)
def test_refusals(model, x, y, message):
    with pytest.raises(UserError, match=message):
        fit(model, x, y)


def test_the_core_takes_any_likelihood_and_survives_failures():
    def likelihood(thetas, data):
        offsets = thetas - [300, 0.5]
        values = np.where(thetas[:, 0, 0] < 150, np.nan, -(offsets @ information * offsets).sum(axis=(1, 2)) / 2)
        return Likelihoods(values, -offsets @ information, np.tile(information, (len(thetas), 1, 1, 1)))

    information = np.array([[1e-2, 0.5], [0.5, 100]])
    surface = LogLikelihood(likelihood, Layout(Model(spec_of(enzyme()))), np.empty((1, 0, 1)))
    found = maximise(surface, np.random.default_rng(0), Effort())
    assert found.vector == pytest.approx([300, 0.5], rel=1e-3)
    assert found.confirmations >= 3
