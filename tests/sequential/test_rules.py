"""The rules against values computed independently, and against their definitions by brute force."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import null_space

from models import spec_of
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.region import Region
from oedflow.model.model import Model
from oedflow.sequential.evidence import Evidence
from oedflow.sequential.linearisation import Assumptions, LinearisedFit
from oedflow.sequential.posterior import posterior
from oedflow.sequential.rules import RULES, first_best
from oedflow.sequential.setting import Kernel, Observations, Setting, least_squares
from oedflow.sequential.settings import ModelError
from regression_models import bump

X, Y = np.array([-1, -0.3, 0, 0.4, 1]), np.array([0.95, 1.35, 1.50, 1.10, 1.10])
OBSERVED = Observations(X[None, :, None], np.zeros(5, int), Y[None])
TWO_OUTPUTS = """
parameters: {a: 1, b: 0.7}
inputs: [x]
outputs: {p: {mean: a*exp(b*x), noise: 0.3 + 0.1*x}, q: {mean: a*x + b*x^2, noise: 0.5}}
"""


def setting_of(text, nodes=48, **changes):
    model, region = Model(spec_of(text)), Region([InputSpec(range=(-1, 1))])
    points, weights = region.quadrature(nodes)
    shares = np.arange(1, len(model.outputs) + 1)[:, None]
    return replace(
        Setting(model, region, points, shares * weights, np.ones(len(shares)), True, ModelError()), **changes
    )


def paper_line():
    setting = setting_of(bump("sqrt(0.05)"))
    theta = least_squares(setting.model, OBSERVED.points, Y[None, None], 1.0, setting.model.nominal[None], 1e-16)
    return LinearisedFit(
        setting, OBSERVED, Assumptions(theta, np.ones(1), Kernel(np.array([[0.6]]), np.ones((1, 1, 1))))
    )


def general_line():
    """Two outputs with unequal noise, a missing measurement, a planned run and a kernel with two terms."""
    setting = setting_of(TWO_OUTPUTS, 24)
    points = np.array([-1, -1, 0.2, 0.6, 0.6])[None, :, None]
    observed = Observations(points, np.array([0, 1, 0, 0, 1]), np.array([[0.2, 0.4, 1.9, 1.1, 0.3]]))
    kernel = Kernel(np.array([[0.4], [1.0]]), np.array([[[0.3, 0.1], [0.2, 0.6]]]))
    belief = Assumptions(setting.model.nominal[None], np.array([1.5]), kernel, np.array([[2.0, 0.5]]))
    return LinearisedFit(setting, observed.planning(np.array([[[-0.4]]]), 2), belief)


def joint_law(line, x):
    """Gradients, the model error's covariance and the noise variances, on the runs with x, then the nodes."""
    setting, outputs, kernel = line.setting, len(line.setting.model.outputs), line.belief.kernel
    runs = line.observed.planning(np.array([[[x]]]), outputs)
    points = np.concatenate([runs.points[0, :, 0], np.tile(setting.nodes[:, 0], outputs)])
    own = np.concatenate([runs.outputs, np.repeat(np.arange(outputs), len(setting.nodes))])
    law, rows = setting.model.observe(line.belief.theta[0], points[:, None]), np.arange(len(points))
    covariance = sum(
        variances[own] * (own[:, None] == own) * np.exp(-(((points[:, None] - points) / length) ** 2))
        for length, variances in zip(kernel.lengths, kernel.variances[0], strict=True)
    )
    noise = law.sd[rows, own][: len(runs.outputs)] ** 2 * line.belief.noise_factor
    return law.mean_by_parameter[rows, own], covariance, noise


@pytest.mark.parametrize(
    ("rule", "expected", "best"),
    [
        ("D", [900.2089, 727.0847, 1138.124], 0),
        ("L", [0.02943841, 0.02784944, 0.03292838], 0),
        ("robust", [1.075646, 1.075190, 1.085894], -0.69),
        ("conditional", [0.1736171, 0.1842822, 0.1837699], -0.57),
    ],
)
def test_reference_values(rule, expected, best):
    line, grid = paper_line(), np.linspace(-1, 1, 201)[:, None]
    scores = RULES[rule].scores(line)
    values = scores(np.array([[-0.5], [0.1], [0.7]]))[0]
    np.testing.assert_allclose(line.belief.theta[0], [1.142061, 6.308979], rtol=5e-7)
    np.testing.assert_allclose(np.exp(values) / 0.05**2 if rule == "D" else values, expected, rtol=5e-7)
    assert grid[first_best(scores(grid))].item() == pytest.approx(best, abs=1e-12)


@pytest.mark.parametrize("make_line", [paper_line, general_line])
@pytest.mark.parametrize("rule", ["robust", "conditional"])
def test_risks_against_monte_carlo(make_line, rule):
    line, rng, count = make_line(), np.random.default_rng(0), 100_000
    gradients, covariance, noise = joint_law(line, -0.5)
    n, measured = len(noise), line.residuals.shape[1]
    covariance[:n, :n] += np.diag(noise)
    draws = rng.multivariate_normal(np.zeros(len(covariance)), covariance, count)
    if rule == "conditional":
        contrasts = null_space(gradients[:measured].T)
        gain = (
            covariance[:, :measured]
            @ contrasts
            @ np.linalg.inv(contrasts.T @ covariance[:measured, :measured] @ contrasts)
        )
        draws += (line.residuals - draws[:, :measured]) @ contrasts @ gain.T
    errors = np.linalg.lstsq(gradients[:n] / np.sqrt(noise)[:, None], (draws[:, :n] / np.sqrt(noise)).T)[0]
    losses = (draws[:, n:] - errors.T @ gradients[n:].T) ** 2 @ line.setting.weights.ravel()
    risk = RULES[rule].scores(line)(np.array([[-0.5]])).item()
    assert risk == pytest.approx(losses.mean(), abs=4 * losses.std() / np.sqrt(count))


def test_d_l_and_bayes_against_dense_algebra():
    line = general_line()
    gradients, covariance, noise = joint_law(line, 0.9)
    n, weights = len(noise), line.setting.weights.ravel()
    inverse = np.linalg.inv(gradients[:n].T @ (gradients[:n] / noise[:, None]))
    moment = gradients[n:].T @ (gradients[n:] * weights[:, None])
    covariance += gradients * line.belief.prior_sds**2 @ gradients.T
    covariance[:n, :n] += np.diag(noise)

    def explained(count):
        with_b = (gradients[n:].T * weights) @ covariance[n:, :count]
        return np.trace(np.linalg.solve(moment, with_b @ np.linalg.solve(covariance[:count, :count], with_b.T)))

    expected = {
        "D": np.linalg.slogdet(inverse)[1],
        "L": np.trace(moment @ inverse),
        "bayes": explained(n - 2) - explained(n),
    }
    for rule, value in expected.items():
        assert RULES[rule].scores(line)(np.array([[0.9]])).item() == pytest.approx(value, rel=1e-7)


@pytest.mark.parametrize("noise_is_known", [True, False])
def test_posterior_mean_against_a_grid(noise_is_known):
    """θ on a dense grid, and an unknown scale on another, with each covariance inverted outright."""
    setting = setting_of(bump(0.1), noise_is_known=noise_is_known)
    fitted, nodes = paper_line().belief.theta, setting.nodes[:, 0]
    a, b = np.meshgrid(np.linspace(-3.96, 3.96, 100), np.geomspace(0.5, 20, 201)[1::2])
    means = setting.model.observe(np.stack([a, b], -1).reshape(-1, 1, 2), np.append(X, nodes)[:, None]).mean[..., 0]
    residuals, evidence = Y - means[:, :5], Evidence(setting, OBSERVED, fitted)
    nominal = setting.model.observe(setting.model.nominal, setting.nodes).mean[:, 0]
    size = np.mean(Y**2) + 0.01 + nominal**2 @ setting.weights[0] / 2
    plausibility = (1 + means[:, 5:] ** 2 @ setting.weights[0] / 2 / size / 9) ** -2
    total, expected = 0, 0
    for length in evidence.lengths[:, 0]:
        for ratio in evidence.ratios.ravel():
            k = 0.01 * ratio * np.exp(-(((X[:, None] - np.append(X, nodes)) / length) ** 2))
            inverse = np.linalg.inv(k[:, :5] + 0.01 * np.eye(5))
            squares = np.einsum("si,ij,sj->s", residuals, inverse, residuals)
            scales = np.ones(1) if noise_is_known else np.geomspace(1e-2, 1e4, 60) / (1 + ratio)
            prior = 1 if noise_is_known else (scales * (1 + ratio)) ** -0.5 * np.exp(-0.5 / (scales * (1 + ratio)))
            weights = (
                np.exp(-squares[:, None] / scales / 2)
                @ (prior * scales**-2.5)
                * np.linalg.det(inverse) ** 0.5
                * plausibility
            )
            total, expected = (
                total + weights.sum(),
                expected + weights @ (means[:, 5:] + residuals @ inverse @ k[:, 5:]),
            )
    runs = [
        posterior(setting, OBSERVED, fitted, np.random.default_rng(seed)).mean(setting.nodes)[0, 0]
        for seed in range(20)
    ]
    # Each run has the same points of the prior, so the error is a run's spread, not that of their mean.
    assert (np.abs(np.mean(runs, axis=0) - expected / total) < 3 * np.std(runs, axis=0)).all()
    assert np.std(runs, axis=0).max() < 0.01
