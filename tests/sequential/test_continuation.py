"""`next` after a fit: under a learnt disturbance, from the end of the data, and for a stated criterion."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from disturbed_plants import PLANTS, record
from models import config_of, listed, model_of, white
from oedflow import api
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.experiment.experiment import Experiment
from oedflow.model import disturbance

LAG = PLANTS["lag"]


def slopes(u, a=0.9, b=0.2):
    x = lfilter([0, b], [1, -a], u)
    return np.column_stack([lfilter([0, 1], [1, -a], x), x / b])


def under_drift(u):
    covariance = 0.05**2 * np.eye(len(u)) + 0.16**2 * toeplitz(0.95 ** np.arange(len(u)))
    return slopes(u).T @ np.linalg.solve(covariance, slopes(u))


def test_the_search_sees_the_information_of_generalised_least_squares():
    errors, u, measured = np.array([2, 0.9, 0.3, 0.4]), white(50), np.random.default_rng(0).random((50, 1)) < 0.7
    model = model_of(LAG.model).disturbed(errors[None])
    experiment = Experiment(np.arange(50.0), u, measured, 0.0, 1.0)
    found = LinearisedFilter(model, np.array([[0.9, 0.2]]), experiment).run()[0][0, 0]
    gaps = np.diff(np.flatnonzero(measured), prepend=-np.inf)
    expected = disturbance.whitened(gaps, errors, slopes(u[:, 0])[measured[:, 0]] / 0.05)
    np.testing.assert_allclose(found, expected.T @ expected, rtol=1e-9)


def test_the_next_input_is_better_for_knowing_the_drift_and_its_errors_hold():
    config, data = config_of(LAG.model, "{samples: 300, inputs: {u: {levels: [-1, 1]}}}"), record(LAG, "AR(1) drift", 1)
    knowing, unaware = api.next(config, "c", data), api.next(config, "c", record(LAG, "none", 1))
    informations = [under_drift(each.design.u) for each in (knowing, unaware)]
    assert np.sqrt(np.divide(*np.linalg.det(informations))) > 1.3
    expected = np.sqrt(np.diag(np.linalg.inv(informations[0] + under_drift(data.u))))
    # 300 samples tell the size of this disturbance to about a tenth.
    assert listed(knowing.summary["next_experiment"], "standard_errors") == pytest.approx(expected, rel=0.3)
    assert knowing.summary["next_start"] == {"source": "initial", "time": 0, "states": {"x": 0}, "sd": {"x": 0}}


def test_from_the_end_continues_the_record_within_the_limits():
    case = "{samples: 30, inputs: {u: {range: [-1, 1]}}, limits: {x: [-0.5, 1.9]}, next: {from: end}}"
    data = record(LAG, "none", 0, inputs=np.r_[-np.ones(10), np.ones(25)])
    result = api.next(config_of(LAG.model, case), "c", data)
    (a, b), start, u = listed(result.summary), result.summary["next_start"], np.r_[data.u, result.design.u]
    whole, covariance = slopes(u, a, b), np.linalg.inv(result.summary["information"]) / 35
    states, sds = b * whole[:, 1], np.sqrt(np.einsum("ti,ij,tj->t", whole, covariance, whole))
    assert (start["time"], start["states"]["x"], start["sd"]["x"]) == pytest.approx((35, states[35], sds[35]), rel=1e-2)
    assert list(result.design.time) == list(range(35, 65))
    assert (states[35:] + 2 * sds[35:] < 1.9).all()
    assert (states[35:] - 2 * sds[35:] > -0.5).all()
    expected = 0.05 * np.sqrt(np.diag(np.linalg.inv(whole.T @ whole)))
    assert listed(result.summary["next_experiment"], "standard_errors") == pytest.approx(expected, rel=1e-6)


def test_from_the_end_of_a_noisy_state_starts_from_the_filters_prediction():
    model = """{parameters: {a: 0.8, b: 1}, inputs: [u], states: {x: {next: a*x + b*u, noise: 0.3}},
        outputs: {y: {mean: x, noise: 0.2}}}"""
    config = config_of(model, "{samples: 20, inputs: {u: {levels: [-1, 1]}}, next: {from: end}}")
    data = api.simulate(config, "c", pd.DataFrame({"u": white(200)[:, 0]}))
    summary = api.next(config, "c", data).summary
    (a, b), mean, variance = listed(summary), 0.0, 0.0
    for u, y in zip(data.u, data.y, strict=True):
        gain = variance / (variance + 0.04)
        mean, variance = a * (mean + gain * (y - mean)) + b * u, a * a * (1 - gain) * variance + 0.09
    assert summary["next_start"]["states"]["x"] == pytest.approx(mean)
    assert variance < summary["next_start"]["sd"]["x"] ** 2 < 1.1 * variance


QUADRATIC = "{parameters: {a: 1, b: 1, c: 1}, inputs: [x], outputs: {y: {mean: a + b*x + c*x^2, noise: 0.1}}}"


def next_run(more):
    x = np.linspace(-1, 1, 9)
    config = config_of(QUADRATIC, f"{{samples: 9, inputs: {{x: {{range: [-1, 1]}}}}, {more}}}")
    return api.next(config, "c", pd.DataFrame({"x": x, "y": 1 + x + x**2 + 0.05 * np.cos(40 * x)})).design.x[0]


def test_the_next_run_of_a_curve_follows_a_stated_criterion():
    assert abs(next_run("criterion: {c: a}")) < 0.3
    assert next_run("criterion: {c: a + b + c}") == pytest.approx(1)
    assert abs(next_run("criterion: {Ds: [b]}")) == pytest.approx(1)
    with pytest.raises(api.UserError, match="the L rule has its own aim, and cannot follow the criterion A"):
        next_run("criterion: A, next: L")


def test_from_the_end_needs_states_and_an_input_that_can_go_on():
    with pytest.raises(api.UserError, match=r"next\.from: .*only to a model with states"):
        api.load(config_of(QUADRATIC, "{next: {from: end}}"))
    with pytest.raises(api.UserError, match=r"next\.from: 'u' has a delay"):
        api.load(config_of(LAG.model.replace("[u]", "{u: {delay: 2}}"), "{inputs: {u: {power: 1}}, next: {from: end}}"))


@pytest.mark.parametrize(
    ("shape", "case"),
    [("{delay: lag}", "{range: [0, 1], every: 2}"), ("{dose: x, duration: lag}", "{range: [0, 1], at: [0, 4]}")],
)
def test_from_the_end_waits_for_what_is_on_its_way_and_predicts_the_errors_of_the_whole_record(shape, case):
    model = f"""{{parameters: {{k: 0.3, g: 2, lag: 2.4}}, inputs: {{u: {shape}}}, sample_time: 1,
        states: {{x: {{rate: -k*x{" + u" * ("dose" not in shape)}}}}}, outputs: {{y: {{mean: g*x, noise: 0.02}}}}}}"""
    config = config_of(model, f"{{samples: 12, inputs: {{u: {case}}}, next: {{from: end}}, search: {{effort: 0.1}}}}")
    data = api.simulate(config, "c", pd.DataFrame({"time": np.arange(20), "u": 1.0 * (np.arange(20) % 9 == 1)}))
    result = api.next(config, "c", data)
    assert result.summary["next_start"]["time"] == result.design.time[0] == 22
    config["models"]["m"]["parameters"] = result.summary["parameters"]
    whole = api.score(config | {"cases": {"c": {"model": "m"}}}, "c", pd.concat([data[["time", "u"]], result.design]))
    expected = listed(whole.summary, "standard_errors")
    assert listed(result.summary["next_experiment"], "standard_errors") == pytest.approx(expected, rel=1e-4)


def test_from_the_end_the_times_of_doses_count_from_there():
    model = """{parameters: {k: 0.3, V: 2}, inputs: {pill: {dose: x}}, states: {x: {rate: -k*x}},
        outputs: {y: {mean: x/V, noise: 0.02}}}"""
    case = "{times: [1, 3, 6], inputs: {pill: {range: [0, 50], at: [0.5]}}, limits: {x: [-1, 10]}, next: {from: end}}"
    config = config_of(model, case)
    result = api.next(
        config, "c", api.simulate(config, "c", pd.DataFrame({"time": [0, 1, 2, 3], "pill": [10, 0, 0, 0]}))
    )
    doses = result.design[result.design.pill > 0]
    assert list(doses.time) == [4.5]
    assert 9.5 < doses.pill.sum() + 10 * np.exp(-0.3 * 4.5) < 10
