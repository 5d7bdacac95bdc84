"""The convergence test of a fit by particles, on likelihoods whose maximum and noise are known."""

import numpy as np
import pytest

from models import LINEAR, model_of
from oedflow.errors import ModelFailure
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Likelihoods
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.refinement import polished
from oedflow.inference.restarts import Maximum


def surface(noise, slope=0.0, curvature=1.0):
    """Its standard errors are 1, and its score has noise of this sd."""
    rng = np.random.default_rng(0)

    def likelihood(thetas, _):
        information = np.tile(np.eye(2), (len(thetas), 1, 1, 1))
        values = (slope * thetas - curvature * thetas**2 / 2).sum(axis=(1, 2))
        return Likelihoods(values, rng.normal(slope - curvature * thetas, noise), information)

    return LogLikelihood(likelihood, Layout(model_of(LINEAR)), np.empty((1, 0, 1)), is_monte_carlo=True)


@pytest.mark.parametrize("noise", [0.05, 0.3, 1.0])
def test_a_climb_that_reaches_the_top_has_converged(noise):
    likelihood = surface(noise)
    climbs = [likelihood.climb(np.full((2, 2), 10.0), 0, 40) for _ in range(10)]
    assert all(each.converged.all() for each in climbs)
    assert np.sqrt(np.mean([each.thetas**2 for each in climbs])) < 0.3


@pytest.mark.parametrize("shape", [(10.0, 0.0, 1.0), (0.3, 1.0, 0.0)], ids=["too noisy", "still rising"])
def test_a_fit_fails_if_its_climb_has_not_converged(shape):
    start = Maximum(np.zeros(2), 0.0, Arrow(np.eye(2)), 1, 1, None, np.zeros(2, bool))
    with pytest.raises(ModelFailure, match="did not converge"):
        polished(surface(*shape), start)
