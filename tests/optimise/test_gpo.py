import george
import numpy as np
import pytest
from george import kernels
from scipy.integrate import quad
from scipy.stats import norm

from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.family import Family
from oedflow.optimise.gpo.posterior import SurrogatePosterior
from oedflow.optimise.gpo.prior import SurrogatePrior, fit_prior
from oedflow.optimise.gpo.search import expected_improvement, maximise, search_family
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.gpo.surrogate import Surrogate
from oedflow.seeds import generator

THREE_LEVELS = {"u": InputSpec(levels=[-1, 0, 1])}
SIMPLEX = Family("markov", 1, THREE_LEVELS, 1)
BEST = np.array([0.6, 0.3, 0.1])


def settings(iterations=60, **others):
    return GpoSearch(method="gpo", iterations=iterations, **others)


def bowl(point, rng):
    return -10 * np.sum((point - BEST) ** 2) + 0.05 * rng.standard_normal()


@pytest.mark.parametrize(("mean", "sd"), [(0.0, 1.0), (2.0, 0.3), (-1.0, 0.5)])
def test_expected_improvement_is_the_mean_of_the_improvement(mean, sd):
    integral, _ = quad(lambda h: (h - 0.2) * norm.pdf(h, mean, sd), 0.2, 12)
    assert expected_improvement(np.array(mean), np.array(sd), 0.2) == pytest.approx(integral)


def test_the_updated_posterior_is_georges_on_all_the_data():
    rng = generator(1, "posterior")
    points, scores, watched = rng.random((40, 3)), 5 + rng.standard_normal(40), rng.random((9, 3))
    counts = np.r_[rng.integers(1, 5, 10), np.ones(30, int)]
    prior = SurrogatePrior(3, np.array([0.5, *np.log([0.1, 2.0, 0.4, 0.3])]), 3, centre=4.0, scale=2.0)
    posterior = SurrogatePosterior(prior, points[:10], scores[:10], counts[:10], rng.random((9, 3)), 50)
    for at in range(10, 40):
        posterior.observe(points[at], scores[at])
        posterior.watch(np.array([at % 9]), watched[[at % 9]])

    kernel = 8.0 * kernels.Matern32Kernel(0.4, ndim=3) + kernels.ConstantKernel(np.log(1.2 / 3), ndim=3)
    reference = george.GP(kernel, mean=5.0)
    reference.compute(points, np.sqrt(0.4 / counts))
    expected = reference.predict(scores, watched, return_var=True)
    np.testing.assert_allclose([posterior.mean, posterior.variance], expected, rtol=1e-8)
    assert posterior.peak()[1] == pytest.approx(reference.predict(scores, points, return_cov=False).max())


def test_empirical_bayes_finds_the_noise_and_tells_rough_from_smooth():
    rng, points = generator(1, "prior"), np.linspace(0, 1, 200)[:, None]
    smooth = fit_prior(points, 1e6 + 100 * np.sin(9 * points[:, 0]) + 3 * rng.standard_normal(200))
    assert smooth.smoothness == 5
    assert np.sqrt(smooth.noise_variance) == pytest.approx(3, rel=4 / np.sqrt(2 * 200))
    assert fit_prior(points, rng.standard_normal(200).cumsum()).smoothness == 1


def test_pooling_bounds_the_size_and_keeps_the_posterior(monkeypatch):
    def posterior_after_many(capacity):
        monkeypatch.setattr("oedflow.optimise.gpo.surrogate.CAPACITY", capacity)
        rng, surrogate = generator(1, "pool"), Surrogate(np.linspace(0.1, 0.9, 9)[:, None])
        for point in rng.random((150, 1)):
            surrogate.observe(point, np.sin(4 * point[0]) + 0.1 * rng.standard_normal())
            assert surrogate.posterior.size <= capacity
        return surrogate.posterior

    pooled, whole = posterior_after_many(50), posterior_after_many(200)
    assert (np.abs(pooled.mean - whole.mean) < 0.25 * np.sqrt(whole.variance)).all()
    np.testing.assert_allclose(pooled.variance, whole.variance, rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_the_answer_is_the_peak_of_the_mean_and_not_the_luckiest_draw(seed):
    optimum = maximise(bowl, SIMPLEX, settings(), generator(seed))
    assert 10 * np.sum((optimum.point - BEST) ** 2) < 0.025  # Half the noise of one score.
    assert np.isnan(optimum.peaks[:19]).all()
    assert optimum.peaks[-1] < optimum.scores.max()
    assert np.median(optimum.scores[20:]) > np.median(optimum.scores[:20])


@pytest.mark.parametrize("option", [{"xi": 0.5}, {"jitter": 0.2}, {"starts": 5}])
def test_each_option_changes_the_search(option):
    default, changed = (maximise(bowl, SIMPLEX, settings(30, **keys), generator(1)) for keys in ({}, option))
    assert (default.scores != changed.scores).any()


@pytest.mark.parametrize("value", [0.0, 3.7, -1e9, -np.inf])
@pytest.mark.parametrize("levels", [[1], [-1, 1]])
def test_it_finishes_on_a_constant_score_and_on_repeated_points(value, levels):
    inputs = {"u": InputSpec(levels=levels)}
    found = search_family(settings(30, jitter=0), inputs, 10, lambda *_: value, generator(1))
    assert set(found.inputs[:, 0]) <= set(levels)


def test_it_turns_away_from_where_the_score_fails():
    optimum = maximise(
        lambda point, rng: bowl(point, rng) if point[0] > 0.4 else -np.inf, SIMPLEX, settings(80), generator(1)
    )
    assert np.abs(optimum.point - BEST).max() < 0.1
    assert np.isfinite(optimum.scores[20:]).mean() > np.isfinite(optimum.scores[:20]).mean()


@pytest.mark.parametrize(
    ("family", "limits"), [("markov", {"levels": [-1, 1]}), ("ar", {"power": 1})], ids=["markov", "ar"]
)
def test_each_family_learns_to_alternate_when_that_pays(family, limits):
    def alternation(inputs, _):
        return -np.mean(inputs[1:] * inputs[:-1])

    found = search_family(settings(family=family, order=2), {"u": InputSpec(**limits)}, 300, alternation, generator(1))
    assert alternation(found.inputs, None) > 0.9
