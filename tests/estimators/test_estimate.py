import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import models
from models import LINEAR, QUADRATIC, SHARP_QUADRATIC, PerSample, estimate, model_of, repeated, setup_of, white
from oedflow.errors import Unreliable
from oedflow.estimators import kalman
from oedflow.estimators.grid import grid
from oedflow.estimators.particle import particle
from oedflow.estimators.settings import GridEstimator, ParticleEstimator

GRID, PARTICLE = GridEstimator(method="grid"), ParticleEstimator(method="particle")
NOISE_FREE = QUADRATIC.replace(", noise: 0.1", "")
SLOW = LINEAR.replace("0.8", "0.99").replace("x, noise: 0.1", "x, noise: 3")
UNKNOWN_START = LINEAR.replace("u, noise: 0.1", "u, noise: 0.1, initial: 5*phi")
TWO_OUTPUTS = LINEAR + "  z: {mean: phi*x + u, noise: 0.3*alpha}\n"
CONTINUOUS = LINEAR.replace("next: phi*x + u", "rate: u - phi*x") + "sample_time: 0.5\n"


def assert_agree(ours, reference, bias=1e-12):
    gap = abs(ours.log_det - reference.log_det)
    assert gap < min(4 * np.hypot(ours.log_det_se, reference.log_det_se) + bias, 0.03)


@pytest.mark.parametrize(
    ("text", "method"),
    [
        (LINEAR, "kalman"),
        (NOISE_FREE, "sensitivities"),
        (QUADRATIC, "grid"),
        (models.SILENT_STATE.replace("mean: z", "mean: tanh(z/9)"), "particle"),
    ],
    ids=["linear", "noise-free", "one state", "other"],
)
def test_auto_takes_the_most_exact_method(text, method):
    result = estimate(text, white(60), error=0.05)
    assert result.method == method
    assert (result.log_det_se == 0) == (method in ("kalman", "sensitivities"))


@pytest.mark.parametrize(
    ("text", "pattern", "expected", "stated_error"),
    [
        (QUADRATIC, [1], -7.590, 0.002),
        (QUADRATIC, [1, -1], -3.932, 0.002),
        (QUADRATIC, [1, 1, -1], -3.195, 0.002),
        (SHARP_QUADRATIC, [1], -0.22, 0.01),
        (SHARP_QUADRATIC, [1, -1], 2.759, 0.003),
        (SHARP_QUADRATIC, [1, 1, -1], 2.990, 0.003),
    ],
    ids=lambda value: "" if "\n" in str(value) else None,
)
def test_example_3(text, pattern, expected, stated_error):
    result = estimate(text, repeated(pattern), error=stated_error / 3)
    assert result.log_det == pytest.approx(expected, abs=stated_error + 2 * result.log_det_se)


@pytest.mark.parametrize("method", [GRID, PARTICLE], ids=["grid", "particle"])
@pytest.mark.parametrize(
    "text", [LINEAR, SLOW, UNKNOWN_START, TWO_OUTPUTS], ids=["plain", "slow", "unknown start", "two outputs"]
)
def test_agrees_with_kalman_when_measurements_are_missing(text, method):
    inputs, outputs = white(200, hold=4), len(model_of(text).outputs)
    measured = np.random.default_rng(1).random((200, outputs)) < 0.8
    assert_agree(
        estimate(text, inputs, method, measured=measured, error=0.007), estimate(text, inputs, measured=measured)
    )


@pytest.mark.parametrize("method", [GRID, PARTICLE], ids=["grid", "particle"])
def test_agrees_with_kalman_in_continuous_time(method):
    inputs = white(100, hold=4)
    assert_agree(estimate(CONTINUOUS, inputs, method), estimate(CONTINUOUS, inputs), bias=0.005)


@pytest.mark.parametrize(
    "text",
    [
        QUADRATIC,
        SHARP_QUADRATIC,
        models.COUNTS,
        models.STATE_DEPENDENT_NOISE.replace(", r: 0.3", "").replace("noise: r", "noise: 0.3"),
        models.SILENT_STATE,
        models.TWO_STATES,
        NOISE_FREE,
    ],
    ids=["weak", "sharp", "counts", "state-dependent noise", "silent state", "random start", "noise-free"],
)
def test_particles_agree_with_the_exact_and_grid_methods(text):
    inputs = white(60, hold=2)
    assert_agree(estimate(text, inputs, PARTICLE, error=0.008), estimate(text, inputs))


@pytest.mark.parametrize("method", [GRID, PARTICLE], ids=["grid", "particle"])
def test_intervals_cover_the_truth(method):
    inputs = white(100, hold=4)
    results = [estimate(LINEAR, inputs, method, seed, error=0.02) for seed in range(100)]
    truth = estimate(LINEAR, inputs).log_det
    assert np.mean([abs(result.log_det - truth) < 1.96 * result.log_det_se for result in results]) >= 0.9


def test_likelihoods_agree_with_kalmans():
    experiment, rng = setup_of(UNKNOWN_START, white(80)), np.random.default_rng(0)
    data, thetas = experiment.draw_data(rng, 3), experiment.theta * rng.uniform(0.99, 1.01, (3, 2))
    exact, on_grid = (kalman.likelihoods(experiment, thetas, data), grid.likelihoods(experiment, 0.9, thetas, data))
    np.testing.assert_allclose(on_grid.values, exact.values, atol=1e-4)
    np.testing.assert_allclose(on_grid.scores, exact.scores, rtol=1e-3)
    runs = [particle.Filters(experiment, 2048, 4).likelihoods(thetas, data, rng) for _ in range(20)]
    for field in ("values", "scores"):
        draws = np.array([getattr(run, field) for run in runs])
        np.testing.assert_array_less(
            np.abs(draws.mean(axis=0) - getattr(exact, field)), 4 * draws.std(axis=0) / np.sqrt(19)
        )


def test_a_coarse_grid_is_refined(monkeypatch):
    monkeypatch.setattr(grid, "SPACING", 3.0)
    assert_agree(estimate(LINEAR, white(200), GRID), estimate(LINEAR, white(200)))


def test_a_short_memory_is_lengthened(monkeypatch):
    monkeypatch.setattr(particle, "filter_memory", lambda *_: 1)
    text, inputs = SLOW.replace("0.99", "0.9").replace("noise: 3", "noise: 0.3"), white(100, hold=4)
    filters, result = particle.calibrate(setup_of(text, inputs), 0.005, np.random.default_rng(0))
    assert filters.memory > 1
    assert_agree(PerSample.of(result, 100), estimate(text, inputs), bias=0.01)


def test_collapsing_weights_get_more_particles():
    text = LINEAR.replace("x, noise: 0.1", "x, noise: 0.01")
    filters, result = particle.calibrate(setup_of(text, white(100)), 0.008, np.random.default_rng(0))
    assert filters.size > 256
    assert_agree(PerSample.of(result, 100), estimate(text, white(100)))


def test_a_measurement_too_sharp_for_any_filter_is_refused():
    with pytest.raises(Unreliable, match=r"grid is too coarse.*weights collapse"):
        estimate(QUADRATIC.replace("noise: 1}", "noise: 1e-6}"), white(200))


RENAMED = """
parameters: {b: 8e8, a: 2e-10}
inputs: [drive]
states:
  level: {next: 1000*(1/(1e10*a + (level/1000)^2) + drive), noise: 100}
outputs:
  reading: {mean: 1e-22*b*level^2, noise: 1e-7}
"""


@pytest.mark.parametrize("method", [GRID, PARTICLE], ids=["grid", "particle"])
def test_names_order_and_units_do_not_matter(method):
    units = np.array([1e-10, 1e9])
    renamed = estimate(RENAMED, white(50), method, error=0.05).matrix[::-1, ::-1] * np.outer(units, units)
    np.testing.assert_allclose(renamed, estimate(QUADRATIC, white(50), method, error=0.05).matrix, rtol=1e-6)


@settings(max_examples=30)
@given(
    st.sampled_from([models.TWO_STATES, NOISE_FREE, models.CONTINUOUS_LINEAR]),
    st.lists(st.floats(-2, 2), min_size=2, max_size=20),
)
def test_information_is_symmetric_and_one_more_sample_never_lowers_it(text, values):
    inputs = np.array(values)[:, None]
    longer, shorter = (len(part) * estimate(text, part).matrix for part in (inputs, inputs[:-1]))
    rounding = 1e-10 * np.abs(longer).max()
    np.testing.assert_allclose(longer, longer.T, atol=rounding)
    assert min(np.linalg.eigvalsh(shorter)[0], np.linalg.eigvalsh(longer - shorter)[0]) >= -rounding
