"""A model that is linear in its states is discretised exactly, with its noise, whatever its outputs are."""

import numpy as np
import pytest
from scipy.linalg import expm, solve_continuous_lyapunov

from models import CONTINUOUS_LINEAR, estimate, model_of, repeated, sensitivities, setup_of, white
from oedflow.errors import ModelFailure
from oedflow.estimators.settings import AutoEstimator, ParticleEstimator

LAG = """{parameters: {k: %s}, inputs: u, sample_time: 1, states: {x: {rate: k*(u - x)%s, noise: 1}},
    outputs: {y: {mean: x^2, noise: 0.01}}}"""


def last_states(text, runs, samples=4):
    return setup_of(text, repeated([0], samples)).simulate(np.random.default_rng(0), runs).states[:, -1]


@pytest.mark.parametrize(("k", "bend"), [(30, ""), (1e6, ""), (30, " - x^9")], ids=["fast", "stiff", "nonlinear"])
def test_a_fast_noisy_state_has_its_stationary_spread(k, bend):
    runs = 10_000
    assert last_states(LAG % (k, bend), runs).std() == pytest.approx((2 * k) ** -0.5, rel=4 / np.sqrt(2 * runs))


def test_a_nonlinear_noisy_state_too_fast_to_resolve_is_refused():
    with pytest.raises(ModelFailure, match="settles too fast"):
        last_states(LAG % (1e4, " - x^9"), 1, samples=2)


def test_correlated_noise_has_the_covariance_of_lyapunovs_equation():
    text, runs = CONTINUOUS_LINEAR.replace("k: 1.5, c: 0.6", "k: 40, c: 30").replace("mean: x", "mean: x^3"), 20_000
    rate, move = np.array([[0, 1], [-40, -30]]), expm(0.5 * np.array([[0, 1], [-40, -30]]))
    stationary = solve_continuous_lyapunov(rate, -np.diag([0, 0.09]))
    root = np.linalg.cholesky(stationary - move @ stationary @ move.T)
    whitened = np.linalg.solve(root, last_states(text, runs, samples=2).T)
    np.testing.assert_allclose(whitened @ whitened.T / runs, np.eye(2), atol=4 * np.sqrt(2 / runs))


def test_particles_follow_correlated_noise():
    inputs = white(60, hold=3)
    exact, sampled = (
        estimate(CONTINUOUS_LINEAR, inputs, settings)
        for settings in (AutoEstimator(), ParticleEstimator(method="particle", error=0.01))
    )
    assert sampled.log_det == pytest.approx(exact.log_det, abs=4 * sampled.log_det_se)


def test_a_million_oscillations_cost_no_steps_and_keep_their_phase():
    text = """{parameters: {w: 6283000}, inputs: u, sample_time: 1, outputs: {y: {mean: x, noise: 1}},
        states: {x: {rate: v, initial: 1}, v: {rate: u - w^2*x}}}"""
    model, t = model_of(text), np.arange(4)
    found = sensitivities(model, repeated([0], 4))[:, 0]
    np.testing.assert_allclose(found.T, [np.cos(6283000 * t), -t * np.sin(6283000 * t)], atol=1e-7)


def test_a_decay_keeps_its_digits_far_below_its_start():
    text = """{parameters: {k: 60, slow: 1e-9}, inputs: u, sample_time: 1,
        states: {x: {rate: -k*x*u, initial: 1}, z: {rate: -slow*z, initial: 1}},
        outputs: {y: {mean: log(x), noise: 1}, w: {mean: 1 - z, noise: 1}}}"""
    model = model_of(text)
    found = sensitivities(model, repeated([1, 2, 1], 3))
    np.testing.assert_allclose(found[:, 0, :2], [[0, 0], [-60, -1], [-180, -3]], rtol=1e-12)
    np.testing.assert_allclose(found[:, 1, 0], [0, 1e-9, 2e-9], rtol=1e-6)
