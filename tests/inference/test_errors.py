"""Errors under disturbances, lack of fit and a wrong noise. The `errors` benchmark has the same at full size."""

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import block_diag, expm

from disturbed_plants import DISTURBANCES, PLANTS, covered, record, two_steps
from models import config_of, fitted, listed
from oedflow import api
from oedflow.estimators.arrow import Arrow
from oedflow.inference.restricted import restricted_terms
from oedflow.model import disturbance
from regression_models import public_file

PLANE = "{parameters: {a: 1, b: 1, c: 1}, inputs: [x, z], outputs: {y: {mean: a + b*x + c*z%s}}}"


def holds(hits, rate):
    """Whether the share of hits is no more than three standard errors below the rate."""
    return np.all(np.mean(hits, axis=0) >= rate - 3 * np.sqrt(rate * (1 - rate) / len(hits)))


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), damping=st.sampled_from([0.02, 0.7, 1.0, 1.3, 20]))
def test_the_filter_whitens_as_the_dense_covariance_does(seed, damping):
    rng = np.random.default_rng(seed)
    size, share, frequency = rng.uniform([0.5, 0, 0.1], [2, 0.999, 3])
    times, drift = np.cumsum(rng.choice([0, 0.3, 1, 7], (2, 8)), axis=1), np.array([[0, 1], [-1, -2 * damping]])
    blocks = [[[expm(drift * frequency * abs(s - t))[0, 0] for s in own] for t in own] for own in times]
    correlations, columns = block_diag(*blocks), rng.normal(size=(16, 3))
    root = np.linalg.cholesky(size**2 * (share * correlations + (1 - share) * np.eye(16)))
    arguments = np.diff(times, prepend=-np.inf).ravel(), np.array([size, share, frequency, damping]), columns
    np.testing.assert_allclose(disturbance.whitened(*arguments), np.linalg.solve(root, columns), atol=1e-6)
    np.testing.assert_allclose(disturbance.carried(*arguments), np.tril(correlations, -1) @ columns, atol=1e-8)


@pytest.mark.parametrize("own", [0, 1])
def test_the_restricted_likelihood_is_the_dense_one(own):
    rng, out = np.random.default_rng(0), np.empty((37, 3))
    gaps, columns = rng.choice([0, 0.3, 1, 1], 80), rng.normal(size=(80, 3))
    gaps[[0, 50]], disturbances = np.inf, rng.uniform([1, 0, 0.1, 0.02], [1, 0.999, 3, 2], (37, 4))
    restricted_terms(gaps, columns, own, disturbances, out)
    design = np.hstack([block_diag(columns[:50, :own], columns[50:, :own]), columns[:, own:-1]])
    for each, terms in zip(disturbances, out, strict=True):
        whitener = disturbance.whitened(gaps, each, np.eye(80))
        white, (squares,) = whitener @ design, np.linalg.lstsq(whitener @ design, whitener @ columns[:, -1])[1]
        expected = -2 * np.log(np.diag(whitener)).sum(), np.linalg.slogdet(white.T @ white)[1], squares
        assert terms == pytest.approx(expected, rel=1e-9)


@given(seed=st.integers(0, 10**6))
def test_an_arrows_sandwich_is_the_dense_one(seed):
    roots = np.random.default_rng(seed).normal(size=(2, 3, 4, 9))
    places = [[0, 1, 2 + 2 * k, 3 + 2 * k] for k in range(3)]
    blocks, dense = roots @ roots.mT, np.zeros((2, 8, 8))
    for k, own in enumerate(places):
        dense[np.ix_([0, 1], own, own)] += blocks[:, k]
    arrow = Arrow(np.vstack([blocks[0, :, :2].sum(axis=0), *blocks[0, :, 2:]]), own=2)
    expected = np.linalg.solve(dense[0], np.linalg.solve(dense[0], dense[1]).T)
    covariances = np.array([expected[np.ix_(own, own)] for own in places])
    np.testing.assert_allclose(arrow.sandwich(blocks[1]), covariances, atol=1e-10)
    np.testing.assert_allclose(Arrow.of_joint(np.linalg.inv(covariances), 2).covariances, covariances, atol=1e-9)


@pytest.mark.parametrize("kind", ["AR(1) drift", "smooth drift", "at the input", "slow sine"])
def test_intervals_hold_under_a_disturbance_where_the_plain_ones_do_not(kind):
    plant = PLANTS["lag"]
    config, truth = api.load(config_of(plant.model)), np.array(list(plant.truth.values()))
    summaries = [api.fit(config, "c", record(plant, kind, seed)).summary for seed in range(40)]
    assert holds([covered(summary, plant.truth) for summary in summaries], 0.95)
    plain = [
        abs(listed(s["plain"]) - truth) < 1.96 * np.array(listed(s["plain"], "standard_errors")) for s in summaries
    ]
    assert not holds(plain, 0.8)
    ours, least_squares = (
        np.array([listed(pick(s)) - truth for s in summaries]) for pick in (dict, lambda s: s["plain"])
    )
    assert (ours**2).sum() < (least_squares**2).sum()


def test_the_disturbance_that_is_reported_is_the_one_that_was_added():
    plant = PLANTS["lag"]._replace(samples=6000)
    learnt = fitted(plant.model, record(plant, "AR(1) drift", 0))["residuals"]["y"]["disturbance"]
    # The record is 300 correlation times long, so that time has a relative standard error of √(2/300).
    assert learnt["correlation_time"] == pytest.approx(-1 / np.log(0.95), rel=3 * 0.082)
    assert (learnt["sd"], learnt["white_sd"]) == pytest.approx((0.16, 0.05), rel=3 * 0.041)
    sine = fitted(plant.model, record(plant, "none", 0).eval("y = y + 0.1*sin(index/8)"))["residuals"]["y"]
    assert sine["disturbance"]["period"] == pytest.approx(16 * np.pi, rel=0.01)


def test_white_noise_is_not_reported_and_leaves_most_errors_as_they_are():
    plant = PLANTS["lag"]
    config = api.load(config_of(plant.model))
    summaries = [api.fit(config, "c", record(plant, "none", seed)).summary for seed in range(80)]
    assert holds([not s["warnings"] for s in summaries], 0.97)
    assert np.mean([s["standard_errors"] == s["plain"]["standard_errors"] for s in summaries]) > 0.5


def test_a_drift_too_weak_to_report_still_widens_the_errors():
    plant = PLANTS["lag"]
    config = api.load(config_of(plant.model))
    summaries = [api.fit(config, "c", record(plant, "weak drift", k, two_steps(plant))).summary for k in range(40)]
    silent = [s for s in summaries if s["residuals"]["y"]["white"]]
    assert all(s["parameters"] == s["plain"]["parameters"] and not s["warnings"] for s in silent)
    # Against so slow an input, this drift makes the errors over twice the plain ones.
    assert np.median([s["standard_errors"]["b"] / s["plain"]["standard_errors"]["b"] for s in silent]) > 1.2


def test_intervals_allow_for_the_doubt_in_a_weak_drift_whatever_noise_is_stated():
    plant, reaches = PLANTS["lag"], []
    records = [record(plant, "weak drift", k, two_steps(plant)) for k in range(10)]
    for noise in ("0.005", "0.5"):
        config = api.load(config_of(plant.model.replace("0.05", noise)))
        summaries = [api.fit(config, "c", each).summary for each in records]
        reaches.append([np.ptp(s["intervals"]["b"]) / 2 / s["standard_errors"]["b"] for s in summaries])
    # The residuals alone have about 200 degrees of freedom, for which the t quantile is 1.97.
    assert np.median(reaches[0]) > 2.1
    assert reaches[0] == pytest.approx(reaches[1], rel=0.01)


def test_an_offsets_error_under_a_large_smooth_drift_is_that_of_the_drifts_mean():
    plant, kind = PLANTS["resonance"], "large smooth drift"
    config, rng = api.load(config_of(plant.model)), np.random.default_rng(0)
    expected = plant.noise * np.std([DISTURBANCES[kind](plant.samples, rng).mean() for _ in range(1000)])
    errors = [api.fit(config, "c", record(plant, kind, k)).summary["standard_errors"]["offset"] for k in range(40)]
    logs = np.log(np.divide(errors, expected))
    assert abs(logs.mean()) < 3 * logs.std() / np.sqrt(len(logs))


def test_time_constants_that_meet_do_not_narrow_the_other_intervals():
    plant = PLANTS["heater"]
    summary = fitted(plant.model, record(plant, "large smooth drift", 2188))
    assert summary["parameters"]["slow"] == pytest.approx(summary["parameters"]["fast"], rel=1e-3)
    for name in ("gain", "ambient"):
        offsets = np.subtract(summary["intervals"][name], summary["parameters"][name]) * [-1, 1]
        assert (offsets > 1.5 * summary["standard_errors"][name]).all()


def test_a_missing_response_is_told_from_a_disturbance():
    plant = PLANTS["lag"]
    summary = fitted(plant.model, record(plant, "none", 0).eval("y = y + 0.15*u"))
    assert summary["residuals"]["y"]["follows_inputs"]
    assert summary["parameters"] == summary["plain"]["parameters"]


def runs(count, seed, extra=lambda x, z, rng: 0):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-1, 1, (2, count))
    return pd.DataFrame({"x": x, "z": z, "y": 1 + 2 * x - z + extra(x, z, rng) + 0.1 * rng.normal(size=count)})


@pytest.mark.parametrize("stated", [0.01, 1])
def test_a_stated_noise_that_the_data_contradict_is_estimated(stated):
    wrong, estimated = (fitted(PLANE % noise, runs(40, 0)) for noise in (f", noise: {stated}", ""))
    assert listed(wrong, "standard_errors") == pytest.approx(listed(estimated, "standard_errors"), rel=1e-9)
    np.testing.assert_allclose(listed(wrong, "intervals"), listed(estimated, "intervals"), rtol=1e-5)
    assert wrong["residuals"]["y"]["noise_ratio"] == pytest.approx(estimated["noise"]["y"] / stated)


def test_outputs_are_weighed_by_the_noise_that_they_show():
    model = "{parameters: {a: 1}, inputs: [x], outputs: {y: {mean: a*x%s}, w: {mean: a*x%s}}}"
    x, noise = np.linspace(1, 2, 60), np.random.default_rng(0).normal(size=(2, 60))
    data = pd.DataFrame({"x": x, "y": 2 * x + 0.01 * noise[0], "w": 2 * x + 0.05 * noise[1]})
    swapped, right = fitted(model % (", noise: 0.05", ", noise: 0.01"), data), fitted(model % ("", ""), data)
    error = right["standard_errors"]["a"]
    assert swapped["parameters"]["a"] == pytest.approx(right["parameters"]["a"], abs=0.3 * error)
    assert swapped["standard_errors"]["a"] == pytest.approx(error, rel=0.2)


def test_intervals_hold_under_a_smooth_error_in_two_factors():
    def waves(x, z, rng):
        return 0.1 * np.cos(np.column_stack([x, z]) @ rng.normal(0, 2.5, (2, 20)) + rng.uniform(0, 7, 20)).sum(axis=1)

    config = api.load(config_of(PLANE % ""))
    summaries = [api.fit(config, "c", runs(120, seed, waves)).summary for seed in range(40)]
    assert holds([covered(summary, {"a": 1, "b": 2, "c": -1}) for summary in summaries], 0.95)
    assert all("lacks fit" in summary["warnings"][-1] for summary in summaries)


def test_overdispersed_counts_get_the_errors_of_quasi_likelihood():
    x = np.linspace(0, 1, 80)
    y = np.random.default_rng(1).negative_binomial(np.exp(3 + x) / 4, 0.2)
    model = "{parameters: {a: 1, b: 1}, inputs: [x], outputs: {y: {counts: exp(a + b*x)}}}"
    summary, design = fitted(model, pd.DataFrame({"x": x, "y": y})), np.column_stack([x**0, x])
    means = np.exp(design @ listed(summary))
    dispersion = np.sum((y - means) ** 2 / means) / 78
    expected = np.sqrt(dispersion * np.diag(np.linalg.inv(design.T * means @ design)))
    assert listed(summary, "standard_errors") == pytest.approx(expected, rel=1e-6)
    assert f"vary {dispersion:.3g} times" in summary["warnings"][0]


def test_experiments_that_differ_are_said_to_disagree():
    plant = PLANTS["lag"]
    for kind in ("none", "AR(1) drift"):
        first, second = record(plant, kind, 0), record(plant, kind, 1)
        assert fitted(plant.model, [first, second])["experiments_agree"]
        summary = fitted(plant.model, [first, second.assign(y=1.2 * second.y)])
        assert not summary["experiments_agree"]
        assert "most of all on b" in summary["warnings"][-1]
        assert summary["intervals"]["b"][0] < 0.2 < 0.24 < summary["intervals"]["b"][1]


def heater(*names):
    return api.fit(
        public_file("config.yaml", "cases/tclab"), "c", [public_file(f"tclab_{n}.csv") for n in names]
    ).summary


def test_repeats_of_a_heater_test_agree_unless_the_heater_has_changed():
    first, second = heater("sine_run2"), heater("sine_run3")
    errors = np.hypot(listed(first, "standard_errors"), listed(second, "standard_errors"))
    np.testing.assert_array_less(np.abs(np.subtract(listed(first), listed(second))), 3 * errors)
    assert "most of all on Ua, which differs by about 9%" in heater("step_run2", "step_run3")["warnings"][-1]


def test_the_cascaded_tanks_are_predicted_and_their_two_records_agree():
    config = yaml.load(public_file("discrete.yaml", "cases/benchmark-tanks").read_text(), yaml.BaseLoader)
    config["cases"]["c"]["columns"], test = {"u": "uVal", "y": "yVal"}, public_file("cascaded_tanks.csv")
    first = api.validate(config, "c", public_file("data.csv", "cases/benchmark-tanks"), test).summary
    assert first["residuals"]["y"]["autocorrelation"] == pytest.approx(0.987, abs=0.002)
    assert first["rmse"]["y"] < 0.355
    second = api.fit(config, "c", test).summary
    errors = np.hypot(listed(first, "standard_errors"), listed(second, "standard_errors"))
    np.testing.assert_array_less(np.abs(np.subtract(listed(first), listed(second))), 2 * errors)
    np.testing.assert_array_less(
        3 * np.array(listed(first["plain"], "standard_errors")), listed(first, "standard_errors")
    )


@pytest.mark.parametrize("output", ["x + 0.2*x^2", "x^2"])
def test_a_nonlinear_filters_errors_widen_if_its_noise_is_understated(output):
    model = "{parameters: {a: 0.7, b: 1}, inputs: [u], states: {x: {next: a*x + b*u, noise: %s}}, outputs: {y: %s}}"
    right, wrong = (model % (0.2 * size, f"{{mean: {output}, noise: {0.4 * size}}}") for size in (1, 0.25))
    data = api.simulate(config_of(right), "c", record(PLANTS["lag"], "none", 0)[["u"]])
    expected, found = (listed(fitted(each, data), "standard_errors") for each in (right, wrong))
    assert found == pytest.approx(expected, rel=0.2)


def test_saving_a_fit_does_not_halve_the_doubt_of_the_next_design():
    plant = PLANTS["lag"]
    first = api.fit(config_of(plant.model), "c", data := record(plant, "none", 0))
    again = api.fit(first.config(), "c", data).answer.fit.belief()
    assert np.linalg.norm(again.root, axis=1) == pytest.approx(listed(first.summary, "standard_errors"), rel=1e-3)


def test_intervals_hold_where_noise_grows_with_the_signal():
    config = api.load(config_of("{parameters: {a: 1, k: 1}, inputs: [x], outputs: {y: {mean: a*exp(k*x)}}}"))
    x, noise = np.linspace(0, 3, 200), np.random.default_rng(0).normal(size=(40, 200))
    summaries = [
        api.fit(config, "c", pd.DataFrame({"x": x, "y": np.exp(x) * (1 + 0.05 * own)})).summary for own in noise
    ]
    assert holds([covered(summary, {"a": 1, "k": 1}) for summary in summaries], 0.95)
    slopes = np.exp(x) * np.array([x**0, x])
    weights = np.linalg.solve(slopes @ slopes.T, slopes)
    expected = np.linalg.norm(weights * 0.05 * np.exp(x), axis=1)
    assert np.median([listed(summary, "standard_errors") for summary in summaries], axis=0) == pytest.approx(
        expected, rel=0.1
    )
