import numpy as np
import pytest

from oedflow.estimates import Estimate
from oedflow.papers.valenzuela.beyond import FittedDesign, beyond_figure, observed_gain, predicted_gain
from oedflow.seeds import generator

COVARIANCE = np.array([[4.0, 1.5], [1.5, 1.0]])


def outcome(log_det, spread_ratio):
    estimates = generator(1).multivariate_normal([1, 2], COVARIANCE, 4000)
    return FittedDesign({"a": 1, "b": 2}, Estimate(log_det), COVARIANCE, estimates, Estimate(spread_ratio, 0.01), True)


def test_three_times_the_samples_is_a_gain_of_three_and_twice_the_scatter_costs_four():
    paper, ours = outcome(0.0, 1.0), outcome(np.linalg.slogdet(3 * np.eye(2))[1], 2.0)
    assert predicted_gain(paper, ours).value == pytest.approx(3)
    assert observed_gain(paper, ours).value == pytest.approx(3 / 4)


def test_the_ellipse_holds_95_percent_of_the_fits():
    fits = outcome(0.0, 1.0)
    ellipse = beyond_figure({"$title^^$": (fits, fits)}).axes[0].lines[0].get_path()
    assert ellipse.contains_points(fits.estimates).mean() == pytest.approx(0.95, abs=4 * (0.95 * 0.05 / 4000) ** 0.5)
