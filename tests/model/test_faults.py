"""A run that fails says why, and the reason is the true one."""

import numpy as np
import pytest

from models import estimate, model_of, repeated, sensitivities
from oedflow import api
from oedflow.errors import Discontinuity, ModelFailure


def plant(state, mean="x", noise="1", more="sample_time: 1"):
    outputs = f"outputs: {{y: {{mean: '{mean}', noise: '{noise}'}}}}"
    return f"{{parameters: {{a: 0.5, b: 1}}, inputs: u, states: {{x: {{{state}}}}}, {outputs}, {more}}}"


def information(text, inputs=(1, 1, 0, 0, -1, -1, -1, 0, 1, 1), **options):
    return estimate(text, repeated(inputs, len(inputs)), **options)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (plant("rate: b*u - a*sqrt(x), initial: 1"), r"rate of state 'x' fails: sqrt\(x\) is undefined.*max\(x, 0\)"),
        (plant("rate: b*u + a*x^2, initial: 1"), "state 'x' blows up"),
        (plant("rate: b*u - a/x, initial: 0.1"), "state 'x' blows up"),
        (plant("rate: b*sqrt(2*a - u) - x^3"), r"the slope of sqrt\(2\*a - u\) is infinite"),
        (plant("next: b*sqrt(2*a - u) - x/2, noise: 0.1", more=""), r"the slope of sqrt\(2\*a - u\) is infinite"),
        (plant("next: a*x + b*u", "log(x)", more=""), r"At sample 0 .* log\(x\) is undefined"),
        (plant("next: a*x + b*u, initial: log(a - b)", more=""), "initial value of state 'x'"),
        (plant("next: a*x + b*u", noise="0.1*abs(x)", more=""), "noise of 'y' vanishes. Add a constant"),
        (plant("next: x/2 + u*(exp(-a) - exp(-b/2))/(b/2 - a)", more=""), "divides by b/2 - a, .* 0/0"),
        (plant("next: x/2 + u*(exp(-a) - exp(-b/2 - 1e-13))/(b/2 + 1e-13 - a)", more=""), "its last digits, .* 0/0"),
    ],
    ids=lambda value: "" if value.startswith("{") else value[:24],
)
def test_the_cause_is_named(text, cause):
    with pytest.raises(ModelFailure, match=cause):
        information(text)


def test_giving_up_is_not_called_a_blow_up():
    text = """{parameters: {w: 1e7}, inputs: u, sample_time: 1, outputs: {y: {mean: x, noise: 1}},
        states: {x: {rate: w*v}, v: {rate: w*(u - sin(x))/2}}}"""
    with pytest.raises(ModelFailure, match="the integrator gave up") as failure:
        information(text, (0.5, 0.5))
    assert "blows up" not in str(failure.value)


def test_a_chaotic_run_that_cannot_be_followed_is_refused():
    text = """{parameters: {r: 28}, inputs: u, sample_time: 1, outputs: {y: {mean: x, noise: 1}},
        states: {x: {rate: 10*(v - x), initial: 1}, v: {rate: x*(r - z) - v + u}, z: {rate: x*v - 8*z/3}}}"""
    assert np.isfinite(information(text, [0] * 8).log_det)
    with pytest.raises(ModelFailure, match=r"cannot reach the accuracy needed.*chaotic"):
        information(text, [0] * 70)


def test_an_output_may_be_undefined_where_it_is_not_measured():
    """x is b, and then b(1 + a)."""
    measured = np.array([[False], [True], [True]])
    found = information(plant("next: a*x + b*u", "log(x)", more=""), (1, 1, 1), measured=measured)
    slopes = np.array([[0, 1], [1 / 1.5, 1]])
    np.testing.assert_allclose(3 * found.matrix, slopes.T @ slopes)


def test_an_infinite_slope_at_a_fixed_start_does_no_harm():
    """x is b, and then b + a√b."""
    found = information(plant("next: a*sqrt(x) + b*u", "sqrt(x)", more=""), (1, 1, 1))
    slopes = np.array([[0, 0.5], np.array([1, 1.25]) / (2 * np.sqrt(1.5))])
    np.testing.assert_allclose(3 * found.matrix, slopes.T @ slopes)


JUMPS = ["sign(x)*(a + 0.1*abs(x))", "a*x/abs(x)", "a*x/sqrt(x^2)", "a*max(x - 0.2, 0)/(x - 0.2)", "a*atan(1/x)/2"]


@pytest.mark.parametrize("friction", JUMPS)
def test_a_jump_is_refused_however_it_is_spelt(friction):
    with pytest.raises(Discontinuity, match=r"jumps where x( - 0.2)? passes through 0"):
        information(plant(f"rate: 'b*u - {friction}', initial: 0.5"))


@pytest.mark.parametrize(("state", "mean"), [("next: b*u - a*x/abs(x)", "x"), ("next: b*u + a*x", "x + sign(x)")])
def test_a_jump_in_discrete_time_or_in_an_output_is_refused(state, mean):
    with pytest.raises(Discontinuity):
        information(plant(f"{state}, initial: 0.5", mean, more=""))


def test_a_design_does_not_steer_round_a_jump_in_silence():
    model = {
        "parameters": {"a": 0.5, "b": 1},
        "inputs": "u",
        "sample_time": 1,
        "states": {"x": {"rate": "b*u - a*x/abs(x)", "initial": 0.5}},
        "outputs": {"y": {"mean": "x", "noise": 1}},
    }
    config = {
        "models": {"m": model},
        "cases": {"c": {"model": "m", "samples": 20, "inputs": {"u": {"range": [-1, 1]}}}},
    }
    with pytest.raises(api.UserError, match="jumps where x passes through 0"):
        api.design(config, "c")


@pytest.mark.parametrize(
    ("spelt", "smooth", "inputs"),
    [
        ("a*sign(x)*x^2", "a*x*abs(x)", [1, 1, -1, -1, -1, 1]),
        ("a*sign(x)", "a", [1] * 6),
        ("a*(x^2 - 0.04)/(x - 0.2)", "a*(x + 0.2)", [1, 1, -1, -1, -1, 1]),
    ],
    ids=["continuous", "never met", "removable"],
)
def test_what_only_looks_like_a_jump_is_integrated(spelt, smooth, inputs):
    models = [model_of(plant(f"rate: b*u - {friction}, initial: 0.5")) for friction in (spelt, smooth)]
    found, expected = (sensitivities(model, repeated(inputs, 6)) for model in models)
    np.testing.assert_allclose(found, expected, atol=1e-6)
