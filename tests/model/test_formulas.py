"""Formulas compute what was written, over any range and up to the edge of their domain."""

import ctypes

import numpy as np
import pytest
from scipy.special import expit

from models import model_of
from oedflow.engine import tape
from oedflow.formulas import syntax


def at(means, points, parameters="{a: 0.7, b: 1.3}"):
    """Shape (points, 1 + parameters, means)."""
    outputs = ", ".join(f"y{k}: {{mean: '{mean}'}}" for k, mean in enumerate(means))
    model = model_of(f"{{parameters: {parameters}, inputs: [x], outputs: {{{outputs}}}}}")
    return model.observe(model.nominal, np.array(points, dtype=float)[:, None]).dual_mean


SIZES = np.r_[np.geomspace(1e-300, 1e300, 31), 0.5, 20, 40, 100, 400, 708.5, 709.5, 720, 800, 5000]
Z = np.r_[-SIZES, 0, SIZES]


def test_every_usual_sigmoid_and_its_slope():
    careful = ["1/(1 + exp(-z))", "exp(z)/(1 + exp(z))", "exp(z)/(exp(z) + 1)", "3*exp(z)/(1 + exp(z))/3"]
    others = [
        *("1 - 1/(1 + exp(z))", "(1 + tanh(z/2))/2", "(1 + exp(-z))^-1", "exp(z/2)/(exp(z/2) + exp(-z/2))"),
        *("((exp(z) - 1)/(exp(z) + 1) + 1)/2", "(1 + sinh(z/2)/cosh(z/2))/2", "exp(-log(1 + exp(-z)))"),
        *("1/(1 + 10^(-z/log(10)))", "2*exp(z)/(2 + 2*exp(z))", "exp(z)/(2 + (exp(z) - 1))"),
    ]
    found = at([text.replace("z", "(x + a)") for text in careful + others], Z, "{a: 0}")
    expected = np.array([expit(Z), expit(Z) * expit(-Z)]).T[..., None] + 0 * found
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(found[..., : len(careful)], expected[..., : len(careful)], rtol=1e-12, atol=1e-300)


def test_every_usual_softplus_and_its_slope():
    spellings = ["log(1 + exp(z))", "log(exp(z) + 1)", "log(exp(z) + exp(0*z))", "-log(1/(1 + exp(z)))"]
    spellings += ["max(z, 0) + log(1 + exp(-abs(z)))", "log(2 + 2*exp(z)) - log(2)", "log10(1 + exp(z))*log(10)"]
    points = Z[Z != 0]
    found = at([text.replace("z", "(x + a)") for text in spellings], points, "{a: 0}")
    expected = np.array([np.logaddexp(0, points), expit(points)]).T[..., None] + 0 * found
    np.testing.assert_allclose(found, expected, rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(found[..., 0], expected[..., 0], rtol=1e-12, atol=1e-300)


def test_an_offset_stays_inside_its_exponential():
    found = at(["a*exp(-(x - 2020)/2)", "exp(b*(x - 2020))"], [2020, 2030])
    np.testing.assert_allclose(found[:, 0], [[0.7, 1], [0.7 * np.exp(-5), np.exp(13)]], rtol=1e-14)


def test_the_edge_of_a_domain_stays_where_it_was_written():
    means = ["b + a*sqrt(1 - x/10)", "b + a*sqrt(1 - 0.1*x)", "b + a*acos(x/10)", "b + (1 - x/10)^a"]
    np.testing.assert_array_equal(at(means, [10])[0].T, [[1.3, 0, 1]] * 4)


def test_limits_at_zero_are_taken():
    means = [
        "a*x*log(x)",
        "sin(a*x)/x",
        "(1 - exp(-b*x))/x",
        "sqrt(a*x + 0*b)^2",
        "a*x^b*log(x)",
        "b*exp(-a/max(x, 0))",
    ]
    np.testing.assert_allclose(
        at(means, [0])[0].T, [[0, 0, 0], [0.7, 1, 0], [1.3, 0, 1], [0, 0, 0], [0, 0, 0], [0, 0, 0]], rtol=1e-9
    )


@pytest.mark.parametrize(
    ("mean", "x", "expected"),
    [
        ("b*sqrt(x - a)", 0.7, [0, -np.inf, 0]),
        ("(x - a)^b + asin(a/x)", 0.7, [np.pi / 2, np.inf, 0]),
        ("b*(x - a)/abs(x - a)", 0.7, [np.nan] * 3),
        ("(exp(-a) - exp(-x))/(x - a) + 0*b", 0.7, [np.nan, np.nan, 0]),
        ("a*b*sqrt(x)", -1, [np.nan] * 3),
    ],
)
def test_what_is_infinite_or_undefined_stays_so(mean, x, expected):
    np.testing.assert_allclose(at([mean, "a*b"], [x])[0, :, 0], expected)


def test_a_derivative_that_cancels_at_a_removable_singularity_is_not_made_up():
    value, slope = at(["(1 - exp(-a*x))/a"], [2], "{a: 0}")[0, :, 0]
    assert value == pytest.approx(2)
    assert np.isnan(slope) or slope == pytest.approx(-2)


@pytest.mark.parametrize(
    "text", ["a - (b - x)", "-a*x^2/(b + x)", "a/(b*x)", "(a^b)^x - 2", "(-x)^2", "max(a, -b)*(-3)"]
)
def test_a_formula_is_quoted_as_it_was_meant(text):
    assert syntax.parse(syntax.as_text(syntax.parse(text))) == syntax.parse(text)


def test_an_interruption_while_the_replay_compiles_is_not_taken_for_a_failed_formula(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tape._CELL, "value", ctypes.cast(tape._compile_and_replay, ctypes.c_void_p).value)
    monkeypatch.setattr(tape, "compile_generic", interrupt)
    with pytest.raises(KeyboardInterrupt):
        at(["a*b*x*log(x)"], [0] * 200)
