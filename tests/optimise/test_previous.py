"""Earlier experiments count for what they measured, and no design depends on an output's units."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq
from scipy.signal import lfilter

from models import designed
from regression_models import case_on, enzyme

SLOW_AND_FAST = """{parameters: {a1: 0.95, b1: 0.05, a2: -0.8, b2: 0.2}, inputs: u,
    states: {x1: {next: a1*x1 + b1*u}, x2: {next: a2*x2 + b2*u}},
    outputs: {y1: {mean: x1, noise: 0.1}, y2: {mean: %s*x2, noise: %s}}}"""


def lag_information(inputs, a, b):
    """On the relative values of x⁺ = ax + bu."""
    x = lfilter([0, b], [1, -a], inputs)
    slopes = np.array([lfilter([0, a], [1, -a], x), x]) / 0.1
    return slopes @ slopes.T


def test_the_search_knows_which_output_an_earlier_experiment_lacks(tmp_path):
    earlier = np.random.default_rng(0).choice([-1.0, 1], 1000)
    pd.DataFrame({"u": earlier, "y1": 0.0, "y2": np.nan}).to_csv(tmp_path / "first.csv", index=False)
    case = "{samples: 60, inputs: {u: {levels: [-1, 1]}}, previous: first.csv, criterion: A, search: {effort: 0.3}}"
    found = designed(SLOW_AND_FAST % (1, 0.1), case, folder=tmp_path)

    def variances(inputs):
        slow = lag_information(earlier, 0.95, 0.05) + lag_information(inputs, 0.95, 0.05)
        return np.concatenate([np.diag(np.linalg.inv(block)) for block in (slow, lag_information(inputs, -0.8, 0.2))])

    errors = np.array(list(found.summary["standard_errors"].values())) / [0.95, 0.05, 0.8, 0.2]
    np.testing.assert_allclose(errors**2, variances(found.inputs[:, 0]), rtol=1e-8)
    resonant = np.concatenate([np.resize([1, -1], length) for length in (15, 18, 17, 10)]) * np.repeat(
        [1, 1, 1, -1], [15, 18, 17, 10]
    )
    assert (errors**2).sum() < 1.01 * variances(resonant).sum()


def test_earlier_runs_count_only_for_the_output_that_they_measured(tmp_path):
    pd.DataFrame({"x": np.full(50, 1.0), "y1": 1.0, "y2": np.nan}).to_csv(tmp_path / "first.csv", index=False)
    model = "{parameters: {a: 1, b: 1}, inputs: x, outputs: {y1: {mean: a*x, noise: 1}, y2: {mean: b*x, noise: 1}}}"
    design, summary, _ = designed(model, case_on(0, 2, 2, "previous: first.csv"), folder=tmp_path)
    np.testing.assert_allclose(design, 2)
    assert summary["standard_errors"] == pytest.approx({"a": 58**-0.5, "b": 8**-0.5})


def test_a_gain_is_how_many_times_the_runs_the_rival_needs(tmp_path):
    earlier = np.linspace(0.02, 1.1, 60)
    pd.DataFrame({"x": earlier}).to_csv(tmp_path / "first.csv", index=False)
    design, summary, _ = designed(enzyme(noise=1), case_on(0, 1.1, 6, "previous: first.csv"), folder=tmp_path)

    def information(x):
        slopes = np.array([x / (0.1 + x), -200 * x / (0.1 + x) ** 2])
        return slopes @ slopes.T

    def shortfall(times):
        rival, ours = times * information(np.linspace(0, 1.1, 6)), information(design[:, 0])
        return np.linalg.det(information(earlier) + rival) - np.linalg.det(information(earlier) + ours)

    assert summary["baselines"][0]["efficiency"] == pytest.approx(brentq(shortfall, 1, 10), rel=1e-6)
    assert summary["baselines"][0]["efficiency"] == pytest.approx(3.23, abs=0.005)


def test_an_outputs_units_do_not_change_a_dynamic_design_for_prediction():
    case = "{samples: 40, inputs: {u: {levels: [-1, 1]}}, criterion: I, search: {effort: 0.1}}"
    plain, rescaled = (designed(SLOW_AND_FAST % units, case) for units in ((1, 0.1), (1000, 100)))
    assert rescaled.summary["standard_errors"] == pytest.approx(plain.summary["standard_errors"], rel=1e-6)


@pytest.mark.parametrize("criterion", ["D", "A", "I"])
@pytest.mark.parametrize("noise", ["", ", noise: 0.1"], ids=["none stated", "one stated"])
def test_an_outputs_units_do_not_change_runs_whose_noise_is_not_stated(criterion, noise):
    model = (
        "{parameters: {a: 1, b: 5}, inputs: x, outputs: {y1: {mean: exp(-a*x)%s}, y2: {mean: %s*(exp(-b*x) + a*x/9)}}}"
    )
    plain, rescaled = (
        designed(model % (noise, unit), case_on(0, 4, 6, f"criterion: {criterion}")) for unit in (1, 1000)
    )
    np.testing.assert_allclose(rescaled[0], plain[0], rtol=1e-4)
    assert any("State every noise" in warning for warning in rescaled[1]["warnings"])
