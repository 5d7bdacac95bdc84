import numba
import numpy as np
import pytest
from scipy import stats

from oedflow.engine import elementary
from oedflow.engine.random_numbers import fill_normal, fill_uniform, new_stream

RNG = np.random.default_rng(0)
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-300, 1e300, -1e300]
POINTS = np.r_[SPECIAL, RNG.uniform(-700, 700, 3000), RNG.standard_normal(3000) * 10.0 ** RNG.integers(-20, 2, 3000)]


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh"])
def test_agrees_with_numpy(name):
    function = getattr(elementary, name)
    ours = numba.njit(lambda points: [function(x) for x in points])(POINTS)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ours, getattr(np, name)(POINTS), rtol=1e-15)


def test_power_agrees_with_numpy():
    bases, exponents = (axis.ravel() for axis in np.meshgrid([0, 0.3, 1, 7, -2, np.nan], [0, 0.4, 2, 3, -1, -2.5]))
    ours = numba.njit(lambda bases, exponents: [elementary.power(bases[i], exponents[i]) for i in range(len(bases))])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ours(bases, exponents), bases**exponents + 0 * bases, rtol=4e-15)


@pytest.mark.parametrize(("fill", "law"), [(fill_normal, "norm"), (fill_uniform, "uniform")])
def test_draws_follow_their_law_independently(fill, law):
    @numba.njit
    def draw(stream, out):
        for row in out:
            fill(stream, row)

    draws = np.empty((20_000, 64))
    draw(new_stream(np.random.default_rng(1)), draws)
    assert stats.kstest(draws.ravel(), law).pvalue > 0.001
    for values in (draws, draws**2):
        correlations = np.corrcoef(np.hstack([values[1:], values[:-1]]).T) - np.eye(128)
        assert np.abs(correlations).max() < 5 / np.sqrt(len(draws))
