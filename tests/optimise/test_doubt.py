"""A design keeps its worth when a guess is slightly wrong and its inputs are rounded."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

from models import LINEAR, designed
from regression_models import case_on, curve

TWO_WELLS = """{parameters: {a: 1, b: 1, g: 1}, inputs: u, sample_time: 0.5,
    states: {x: {rate: a*x - b*x^3 + g*u, initial: -1}}, outputs: {y: {mean: x, noise: 0.05}}}"""
RICKER = """{parameters: {r: 1.8, K: 1}, inputs: u, outputs: {y: {mean: x, noise: 0.05}},
    states: {x: {next: x*exp(r*(1 + u)*(1 - x/K)), initial: 0.5}}}"""
DELAYED = curve(
    "ka: 1, ke: 0.1, V: 10, lag: %s",
    "100*ka/(V*(ka - ke))*(exp(-ke*max(x - lag, 0)) - exp(-ka*max(x - lag, 0)))",
    noise=0.1,
)


def design(model, case):
    return designed(model, f"{{{case}}}")


def four_digits(inputs):
    return np.array([float(f"{value:.4g}") for value in inputs.ravel()])


def nearby(theta):
    return np.array(theta) * (1 + 0.02 * np.vstack([np.eye(len(theta)), -np.eye(len(theta))]))


def size(slopes):
    """The p-th root of the information's determinant, from the outputs' slopes (measurements, p)."""
    return abs(np.linalg.det(slopes.T @ slopes)) ** (1 / slopes.shape[1])


def two_wells(inputs, theta):
    (a, b, g), run = theta, [[-1, 0, 0, 0]]

    def rates(_, state, u):
        x = state[0]
        return [a * x - b * x**3 + g * u, *((a - 3 * b * x**2) * state[1:] + [x, -(x**3), u])]

    for u in inputs[:-1]:
        run.append(solve_ivp(rates, (0, 0.5), run[-1], args=(u,), rtol=1e-9, atol=1e-11).y[:, -1])
    return np.array(run)[:, 1:] / 0.05


def ricker(inputs, theta):
    (r, capacity), x = (np.array(theta) + 1e-30j * np.eye(2)).T, [np.full(2, 0.5)]
    for u in inputs[:-1]:
        x.append(x[-1] * np.exp(r * (1 + u) * (1 - x[-1] / capacity)))
    return np.imag(x) / 1e-30 / 0.05


def delayed(times, theta):
    ka, ke, volume, lag = (np.array(theta) + 1e-30j * np.eye(4)).T
    elapsed = np.where(times[:, None] > lag.real, times[:, None] - lag, 0)
    return (100 * ka / (volume * (ka - ke)) * (np.exp(-ke * elapsed) - np.exp(-ka * elapsed))).imag / 1e-30


def test_a_run_is_not_balanced_between_two_wells():
    found = design(TWO_WELLS, "samples: 50, inputs: {u: {range: [-1, 1]}}, search: {effort: 0.1}")
    promised = size(two_wells(found.inputs[:, 0], [1, 1, 1]))
    assert promised == pytest.approx(50 * np.exp(found.summary["log_det"] / 3), rel=1e-4)
    for theta in nearby([1, 1, 1]):
        assert size(two_wells(four_digits(found.inputs), theta)) > max(
            promised / 2, size(two_wells(found.baseline[:, 0], theta))
        )


def test_a_map_that_can_be_driven_into_chaos_gets_a_design_that_survives():
    found = design(RICKER, "samples: 50, inputs: {u: {range: [0, 0.6]}}, search: {effort: 0.3}")
    promised = size(ricker(found.inputs[:, 0], [1.8, 1]))
    assert promised == pytest.approx(50 * np.exp(found.summary["log_det"] / 2), rel=1e-6)
    assert promised > 10 * size(ricker(np.zeros(50), [1.8, 1]))
    assert min(size(ricker(four_digits(found.inputs), theta)) for theta in nearby([1.8, 1])) > promised / 2
    assert found.summary["baselines"][0]["average_efficiency"] > 1


@pytest.mark.parametrize(("lag", "survives"), [(0.6, True), ("{value: 0.6, sd: 0}", False)], ids=["guessed", "exact"])
def test_a_sample_stays_clear_of_a_lag_unless_that_is_exact(lag, survives):
    (runs, summary, _), nominal = designed(DELAYED % lag, case_on(0, 24, 8)), [1, 0.1, 10, 0.6]
    worst = min(size(delayed(four_digits(runs), theta)) for theta in nearby(nominal))
    assert (worst > 0.9 * size(delayed(runs[:, 0], nominal))) == survives == ("assumed_sd" in summary)
    assert any("judged on average" in warning for warning in summary["warnings"]) == survives


@pytest.mark.parametrize("phi", [0.8, "{value: 0.8, sd: 0.05}"], ids=["guessed", "uncertain"])
def test_the_headline_gain_is_the_middle_of_the_robustness_table(phi):
    case = "samples: 60, inputs: {u: {levels: [-1, 1]}}, search: {effort: 0.05}"
    runs = designed(curve(f"a: 1, phi: {phi}", "a*phi^x"), case_on(0, 20))
    for summary in (design(LINEAR.replace("0.8", str(phi)), case).summary, runs.summary):
        assert "assumed_sd" not in summary
        for row in summary["robustness"]["parameters"].values():
            assert row["efficiency"][2] == pytest.approx(summary["baselines"][0]["efficiency"], rel=1e-6)
