import numpy as np
import pytest

from oedflow import api


def summary_of(criterion):
    model = {
        "parameters": {"V": 200, "K": {"value": 0.1, "sd": 0.04, "bounds": [0.03, 1]}},
        "inputs": ["x"],
        "outputs": {"y": {"mean": "V*x/(K + x)", "noise": 2}},
    }
    case = {"model": "m", "samples": 6, "inputs": {"x": {"range": [0, 1]}}, "criterion": criterion}
    result = api.design({"models": {"m": model}, "cases": {"c": case}}, "c")
    return result.design.x.to_numpy(), result.summary


def covariance(x, K):
    slopes = np.array([x / (K + x), -200 * x / (K + x) ** 2])
    return np.linalg.inv(slopes @ slopes.T)


@pytest.mark.parametrize(
    ("criterion", "loss"),
    [
        ("D", lambda C, _: np.linalg.det(C) ** 0.5),
        ("A", lambda C, _: C[0, 0] / 200**2 + C[1, 1] / 0.1**2),
        ({"c": "V/K"}, lambda C, K: np.array([1, -200 / K]) @ C @ np.array([1, -200 / K])),
    ],
)
def test_the_gain_at_wrong_values_is_that_of_the_formulas(criterion, loss):
    runs, summary = summary_of(criterion)
    rows = summary["robustness"]["parameters"]
    assert rows["V"]["values"] == pytest.approx([160, 180, 200, 220, 240])
    assert rows["K"]["values"] == pytest.approx([0.03, 0.06, 0.1, 0.14, 0.18])
    even = np.linspace(0, 1, 6)
    expected = [loss(covariance(even, K), K) / loss(covariance(runs, K), K) for K in rows["K"]["values"]]
    assert rows["K"]["efficiency"] == pytest.approx(expected)


def test_the_runs_lie_on_their_own_curves():
    summary = api.design(api.example("enzyme"), "enzyme").summary
    curves = summary["curves"]
    assert sum(run["repeats"] for run in summary["runs"]) == 24
    for run in summary["runs"]:
        s, i = run["inputs"].values()
        line = curves["means"][curves["held"].index({"inhibitor": i})]["rate"]
        expected = pytest.approx(200 * s / (0.1 * (1 + i / 0.02) + s))
        assert run["means"]["rate"] == expected and line[curves["values"].index(s)] == expected
