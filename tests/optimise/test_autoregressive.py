import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from oedflow.optimise.gpo.autoregressive import predictors, stationary_noise
from oedflow.seeds import generator


@given(st.lists(st.floats(-0.95, 0.95), min_size=1, max_size=6))
def test_reflection_coefficients_inside_the_unit_interval_give_a_stable_filter(reflections):
    assert (np.abs(np.roots(predictors(reflections)[-1])) < 1).all()


def test_noise_has_the_covariance_of_its_filter_from_the_first_value_on():
    reflections, rng, runs = [-0.9, 0.6, -0.3], generator(1, "noise"), 5000
    response = lfilter([1], predictors(reflections)[-1], np.eye(1, 2000)[0])
    covariances = np.correlate(response, response, "full")[1999:2005]
    expected = toeplitz(covariances / covariances[0])
    draws = np.array([stationary_noise(reflections, 6, rng) for _ in range(runs)])
    assert (np.abs(draws.T @ draws / runs - expected) < 4 * np.sqrt((1 + expected**2) / runs)).all()
