"""Profile-likelihood intervals and derived quantities, against profiles by scipy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq, least_squares, minimize_scalar

from models import QUADRATIC, config_of, designed, fitted, listed, white
from oedflow import api

X = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
ENZYME = """{parameters: {V: 200, K: 0.1%s}, inputs: [x], outputs: {y: {mean: V*x/(K + x)%s}},
    derived: {efficiency: V/K}}"""
LINE = "{parameters: {a: %s, b: 1}, inputs: [x], outputs: {y: {mean: a + b*x}}, derived: {at_two: a + 2*b}}"


def rates(x, noise, seed=0):
    return pd.DataFrame({"x": x, "y": 210 * x / (0.07 + x) + noise * np.random.default_rng(seed).normal(size=len(x))})


def profiled(data, curve, start, allowed):
    """Where the least sum of squares, with the curve's first argument held, has risen to `allowed` of its least."""
    options = {"ftol": 1e-14, "xtol": 1e-14, "x_scale": "jac"}
    best = least_squares(lambda theta: curve(*theta) - data.y, start, **options)

    def excess(value):
        rest = least_squares(lambda other: curve(value, *other) - data.y, best.x[1:], **options)
        return 2 * rest.cost - allowed(2 * best.cost)

    return [brentq(excess, best.x[0], best.x[0] * far) for far in (0.02, 20)]


@pytest.mark.parametrize("declared", [("", ""), (", s: 5", ", noise: s"), ("", ", noise: 30")])
def test_a_skewed_fit_has_the_intervals_of_the_f_or_the_chi_square_test(declared):
    data = rates(X, 30)
    summary = fitted(ENZYME % declared, data)

    def allowed(least):
        return least + (900 * stats.chi2.ppf(0.95, 1) if "30" in declared[1] else least * stats.f.ppf(0.95, 1, 10) / 10)

    expected = {
        "V": profiled(data, lambda top, half: top * X / (half + X), [200, 0.1], allowed),
        "K": profiled(data, lambda half, top: top * X / (half + X), [0.1, 200], allowed),
        "efficiency": profiled(data, lambda ratio, half: ratio * half * X / (half + X), [2000, 0.1], allowed),
    }
    for name, ends in expected.items():
        assert summary["intervals"][name] == pytest.approx(ends, abs=2e-3 * np.ptp(ends))
    low, high = np.abs(np.array(expected["efficiency"]) - summary["derived"]["efficiency"])
    assert high > 1.3 * low


def test_the_quantities_of_many_experiments_have_their_profiles():
    tables = [rates(X, 30, seed) for seed in range(7)]
    summary = fitted(ENZYME.replace("K: 0.1", "K: {value: 0.1, per: experiment}") % ("", ""), tables)
    data = pd.concat(tables)

    def curve(half, top, *others):
        return (top * X / (np.array([half, *others])[:, None] + X)).ravel()

    def allowed(least):
        return least * (1 + stats.f.ppf(0.95, 1, len(data) - 8) / (len(data) - 8))

    found = [ends for name, ends in summary["intervals"].items() if name != "V"]
    half = profiled(data, curve, [0.1, 200, *[0.1] * 6], allowed)
    ratio = profiled(data, lambda ratio, top, *rest: curve(top / ratio, top, *rest), [2000, 200, *[0.1] * 6], allowed)
    assert found[0] == pytest.approx(half, abs=2e-3 * np.ptp(half))
    assert found[7] == pytest.approx(ratio, abs=2e-3 * np.ptp(ratio))


def test_many_experiments_with_process_noise_have_the_profiles_of_their_gaussian_law():
    model = """{parameters: {a: {value: 0.9, per: experiment}, b: 1}, inputs: [u],
        states: {x: {next: a*x + b*u, noise: 0.5}}, outputs: {y: {mean: x, noise: 0.3}}}"""
    u, lags = white(15)[:, 0], np.subtract.outer(np.arange(15), np.arange(15)) - 1
    tables = [api.simulate(config_of(model), "c", pd.DataFrame({"u": u}), seed=seed) for seed in range(13)]
    summary = fitted(model, tables)

    def misfit(a, b, y):
        response = np.where(lags >= 0, a ** lags.clip(min=0), 0)
        return -stats.multivariate_normal.logpdf(y, b * response @ u, response @ response.T / 4 + 0.09 * np.eye(15))

    def least(first):
        def at(b):
            others = (minimize_scalar(misfit, (0.8, 0.9), args=(b, each.y), tol=1e-4) for each in tables[1:])
            return misfit(first, b, tables[0].y) + sum(each.fun for each in others)

        nearby = summary["parameters"]["b"] + np.array([-0.03, 0, 0.03])
        square, slope, level = np.polyfit(nearby, [at(b) for b in nearby], 2)
        return level - slope**2 / (4 * square)

    name = next(name for name in summary["parameters"] if name != "b")
    (low, high), estimate = summary["intervals"][name], summary["parameters"][name]
    assert np.array([least(low), least(high)]) - least(estimate) == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, rel=0.01)


def test_a_fit_by_particles_has_the_skewed_intervals_of_the_exact_likelihood():
    data = api.simulate(config_of(QUADRATIC), "c", pd.DataFrame({"u": white(100, hold=2)[:, 0]}))
    on_grid, by_particles = (
        (np.array(own["intervals"]["gamma"]) - own["parameters"]["gamma"]) / own["standard_errors"]["gamma"]
        for own in (fitted(QUADRATIC, data), fitted(QUADRATIC, data, "{estimator: particle}"))
    )
    assert on_grid[1] > -2 * on_grid[0]
    assert by_particles == pytest.approx(on_grid, rel=0.1)


def test_an_end_that_the_data_do_not_set_is_open():
    """Far below saturation, only V/K shows."""
    summary = fitted(ENZYME % ("", ""), rates(np.linspace(0.002, 0.02, 10), 3, seed=5))
    assert summary["intervals"]["V"][1] is None
    assert summary["intervals"]["K"][1] is None
    assert summary["intervals"]["K"][0] == pytest.approx(0.0430, abs=2e-4)  # From the sums of squares on a grid.
    assert summary["intervals"]["efficiency"][0] < 3000 < summary["intervals"]["efficiency"][1] < 5000


def test_an_end_beyond_a_bound_is_open():
    summary = fitted(LINE % "{value: 1, bounds: [0, 9]}", pd.DataFrame({"x": range(5), "y": [0.4, 0.8, 2.3, 2.9, 4.2]}))
    assert summary["intervals"]["a"][0] is None
    assert summary["intervals"]["a"][1] > summary["parameters"]["a"] > 0


def test_a_quantity_is_determined_where_its_parameters_are_not():
    model = "{parameters: {a: 1, b: 2}, inputs: [x], outputs: {y: {mean: a*b*x}}, derived: {slope: a*b, sum: a + b}}"
    data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [3.1, 5.8, 9.3, 11.9]})
    summary, slope = fitted(model, data), data.x @ data.y / 30
    error = np.sqrt(((data.y - slope * data.x) ** 2).sum() / 3 / 30)
    assert summary["standard_errors"] == {"a": None, "b": None, "slope": pytest.approx(error), "sum": None}
    assert summary["intervals"]["slope"] == pytest.approx(slope + stats.t.ppf([0.025, 0.975], 3) * error, rel=1e-4)
    assert summary["intervals"]["sum"] == [None, None]


@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), groups=st.sampled_from([1, 3, 14]), unit=st.sampled_from([1e-6, 1.0, 1e6]))
def test_a_linear_model_has_the_t_intervals(seed, groups, unit):
    rng, labels = np.random.default_rng(seed), np.repeat(np.arange(groups), 4)
    x = rng.normal(size=len(labels))
    design = np.column_stack([x, np.eye(groups)[labels]])
    y = unit * (design @ rng.normal(size=groups + 1) + 0.1 * rng.normal(size=len(x)))
    summary = fitted(LINE % "{value: 1, per: experiment}", pd.DataFrame({"experiment": labels, "x": x, "y": y}))
    theta, (squares,), *_ = np.linalg.lstsq(design, y)
    freedom, name = len(x) - groups - 1, "at_two" + "[0]" * (groups > 1)
    for key, weights in (("b", np.eye(groups + 1)[0]), (name, np.r_[2, np.eye(groups)[0]])):
        error = np.sqrt(weights @ np.linalg.solve(design.T @ design, weights) * squares / freedom)
        assert summary["plain"]["standard_errors"][key] == pytest.approx(error, rel=1e-6)
        if not summary["warnings"]:
            ends = weights @ theta + stats.t.ppf([0.025, 0.975], freedom) * error
            assert summary["intervals"][key] == pytest.approx(ends, abs=2e-3 * error)


@pytest.mark.parametrize("target", ["at_two", "a + 2*b"])
def test_a_c_design_reports_the_error_of_its_target(target):
    """Extrapolating to 2 from [-1, 1] takes weights 1/4 and 3/4, and has variance 4/n."""
    case = f"{{samples: 16, inputs: {{x: {{range: [-1, 1]}}}}, criterion: {{c: {target}}}}}"
    summary = designed(LINE % 1, case).summary
    assert (summary["derived"][target], summary["standard_errors"][target]) == pytest.approx((3, 0.5))


@pytest.mark.parametrize(
    ("derived", "message"),
    [("{q: a*x}", "derived.q: 'x' cannot be used"), ("{q: 2}", "no parameter in it"), ("{a: b}", "already in")],
)
def test_a_derived_quantity_is_a_formula_of_parameters(derived, message):
    with pytest.raises(api.UserError, match=message):
        api.load(config_of((LINE % 1).replace("{at_two: a + 2*b}", derived)))


def test_exact_data_have_closed_intervals():
    summary = fitted(ENZYME % ("", ", noise: 30"), rates(X, 0))
    np.testing.assert_allclose(np.array([*summary["intervals"].values()], float).T, [[210, 0.07, 3000]] * 2, rtol=1e-6)


@pytest.mark.parametrize("is_count", [False, True], ids=["weighed again", "counts"])
def test_two_contradicted_noises_give_the_interval_of_welch_and_satterthwaite(is_count):
    """Two outputs measure one flat line. Only Gaussian ones are weighed again, so counts keep equal weights."""
    law = "{counts: a + b*x}" if is_count else "{mean: a + b*x, noise: 1000}"
    xs = np.array([1, 3, 5]), np.arange(-4, 5) / 4
    scatters = 2e5 * np.array([1, -2, 1]), 4e4 * np.array([1, -1, 1, -1, 0, -1, 1, -1, 1])
    tables = [pd.DataFrame({"x": x, name: 1e8 + own}) for x, name, own in zip(xs, "yw", scatters, strict=True)]
    summary = fitted(f"{{parameters: {{a: 9e7, b: 1}}, inputs: [x], outputs: {{y: {law}, w: {law}}}}}", tables)
    grams = np.array([np.array([x**0, x]) @ np.array([x**0, x]).T for x in xs])
    freedoms = [3, 9] - np.trace(np.linalg.solve(grams.sum(axis=0), grams), axis1=1, axis2=2)
    variances = np.array([own @ own for own in scatters]) / freedoms
    weights = np.ones(2) if is_count else 1 / variances
    inverse = np.linalg.inv(np.tensordot(weights, grams, 1))
    parts = np.diagonal(inverse @ grams @ inverse, axis1=1, axis2=2).T * weights**2 * variances
    errors = np.sqrt(parts.sum(axis=1))
    reaches = stats.t.ppf(0.975, errors**4 / (parts**2 / freedoms).sum(axis=1)) * errors
    assert listed(summary, "standard_errors") == pytest.approx(errors, rel=1e-4)
    assert np.ptp(listed(summary, "intervals"), axis=1) / 2 == pytest.approx(reaches, rel=2e-3)
