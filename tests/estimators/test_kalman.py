import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad_vec
from scipy.linalg import expm

import gaussian
from models import CONTINUOUS_LINEAR, LINEAR, TWO_STATES, estimate, model_of, repeated, setup_of, white
from oedflow.estimators import kalman
from oedflow.estimators.settings import KalmanEstimator


def exact(text, inputs, **options):
    return estimate(text, inputs, KalmanEstimator(method="kalman"), **options)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [([1], 7.40071), ([1, -1], 4.29319), ([1] * 5 + [-1] * 5, 9.43653), ([1] * 20 + [-1] * 20, 10.98152)],
)
def test_example_2(pattern, expected):
    assert exact(LINEAR, repeated(pattern)).log_det == pytest.approx(expected, abs=5e-6)


def test_example_2_matrix():
    np.testing.assert_allclose(
        exact(LINEAR, repeated([1])).matrix, [[2384.884, 478.183], [478.183, 96.5649]], rtol=1e-6
    )


@pytest.mark.parametrize(("pattern", "expected"), [([1], 80), ([1, -1], 30.77)])
def test_long_run_information_on_a_gain(pattern, expected):
    text = """{parameters: {b: 1}, inputs: u, states: {x: {next: 0.5*x + b*u, noise: 0.1}},
        outputs: {y: {mean: x, noise: 0.1}}}"""
    first, second = (samples * exact(text, repeated(pattern, samples)).matrix[0, 0] for samples in (600, 700))
    assert (second - first) / 100 == pytest.approx(expected, abs=0.005)


def test_agrees_with_the_joint_law_when_measurements_are_missing():
    inputs, measured = white(30), np.random.default_rng(0).random((30, 1)) < 0.7
    expected = gaussian.information(gaussian.two_states, model_of(TWO_STATES).nominal, inputs, measured)
    np.testing.assert_allclose(exact(TWO_STATES, inputs, measured=measured).matrix, expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("damping", [0.6, 3000.0], ids=["resonant", "stiff"])
def test_continuous_time_equals_its_exact_discretisation(damping):
    def system(theta):
        rate, noise = np.array([[0, 1], [-theta[0], -theta[1]]]), np.diag([0, theta[2] ** 2])
        move = expm(0.5 * rate)
        spread = quad_vec(lambda t: expm(t * rate) @ noise @ expm(t * rate).T, 0, 0.5, epsrel=1e-13, epsabs=0)[0]
        drive = expm(0.5 * np.block([[rate, np.array([[0], [1]])], [np.zeros(3)]]))[:2, 2:]
        return (
            move,
            drive,
            spread,
            np.array([[1.0, 0]]),
            np.zeros((1, 1)),
            np.array([[0.01]]),
            [0, 0],
            np.zeros((2, 2)),
        )

    text = CONTINUOUS_LINEAR.replace("c: 0.6", f"c: {damping}")
    expected = gaussian.information(system, model_of(text).nominal, white(20))
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    np.testing.assert_allclose(exact(text, white(20)).matrix / scale, expected / scale, atol=1e-4)


def test_likelihood_and_score_agree_with_the_joint_law():
    experiment = setup_of(TWO_STATES, white(25))
    data, theta = experiment.draw_data(np.random.default_rng(0), 1), experiment.theta * 1.1

    def reference(theta):
        return stats.multivariate_normal(*gaussian.output_law(gaussian.two_states(theta), white(25))).logpdf(
            data.ravel()
        )

    ours = kalman.likelihoods(experiment, theta[None], data)
    assert ours.values[0] == pytest.approx(reference(theta), rel=1e-10)
    slopes = [(reference(theta + step) - reference(theta - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
    np.testing.assert_allclose(ours.scores[0], slopes, rtol=1e-5)


def test_a_slow_pole_and_a_nearly_exact_measurement():
    """With the state in plain sight, the model is a regression of each state on the last."""
    text = """{parameters: {a: 0.999}, inputs: u, states: {x: {next: a*x + u, noise: 0.1}},
        outputs: {y: {mean: x, noise: 1e-6}}}"""
    t = np.arange(9999)
    squares = ((1 - 0.999**t) / 0.001) ** 2 + 0.01 * (1 - 0.999 ** (2 * t)) / (1 - 0.999**2)
    assert exact(text, repeated([1], 10_000)).matrix[0, 0] == pytest.approx(squares.sum() / 0.01 / 10_000, rel=1e-6)
