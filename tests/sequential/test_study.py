from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

from models import spec_of
from oedflow.io.config.load import load_config
from oedflow.schema import Misplaced
from oedflow.sequential.comparison import Comparison
from oedflow.sequential.study import Simulation, run_study
from oedflow.sequential.study_settings import StudyJob
from regression_models import bump, curve, paper_study

# Mean IQE × 1000 and its standard error after 10 added runs, from an independent implementation.
REFERENCE = {
    (0.05**0.5, 0.005): [(23.2, 1.4), (21.1, 1.1), (17.2, 0.3), (16.2, 0.2), (20.8, 0.3)],
    (0.05**0.5, 0.02): [(49.6, 4.6), (45.1, 3.8), (28.9, 0.7), (27.6, 0.6), (32.1, 0.6)],
    (0.05, 0.005): [(8.4, 1.5), (6.5, 0.9), (5.2, 0.1), (4.4, 0.1), (4.5, 0.1)],
    (0.05, 0.1): [(182, 22), (153, 17), (87.0, 3.2), (76.5, 2.1), (78.8, 2.5)],
}


@pytest.mark.parametrize(("noise", "size"), REFERENCE)
def test_ensemble_means(noise, size):
    comparison = run_study(paper_study(noise=noise, polynomial={"size": size, "draws": 100}, replications=20))
    for rule, (mean, error) in zip(comparison.losses, REFERENCE[noise, size], strict=True):
        ours = comparison.loss(rule, 10)
        assert 1000 * ours.value == pytest.approx(mean, abs=3 * np.hypot(error, 1000 * ours.se)), rule
        assert (comparison.losses[rule] >= comparison.floors[:, None, None] * (1 - 1e-6)).all()


def on_fresh_seed(name, **changes):
    config = load_config(Path(__file__).parents[2] / "config/config.yaml")
    study = config.studies[name]
    changes["polynomial"] = study.polynomial.model_copy(update={"draws": changes.pop("draws")})
    study = study.model_copy(update=changes)
    return run_study(StudyJob(name=name, seed=2027, model=config.models[study.model], study=study))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "added", "most"), [("bayes_noisy", 3, 0.8), ("bayes_wrong_model", 10, 0.5)])
def test_bayes_beats_conditional(name, added, most):
    assert on_fresh_seed(name, draws=2000, added=added).excess_ratio("bayes", "conditional", added).value <= most


@pytest.mark.parametrize("name", ["bayes_dose_response", "bayes_decay"])
def test_bayes_is_never_significantly_worse_on_other_models(name):
    comparison = on_fresh_seed(name, draws=100)
    for added in range(11):
        handicap = comparison.difference("bayes", "conditional", added)
        assert handicap.value < 3 * handicap.se


def test_fits_and_losses_against_scipy():
    simulation = Simulation(paper_study(polynomial={"size": 0.02}, replications=10))
    paths, grid = simulation.run("conditional"), np.linspace(-1, 1, 20_001)

    def model(theta, x):
        return 1 / (1 + np.exp(-theta[0] - theta[1] * x)) + 1 / (1 + np.exp(-theta[0] + theta[1] * x))

    target = simulation.targets(grid[:, None])[0]
    assert np.trapezoid((target - model([1, 6], grid)) ** 2, grid) == pytest.approx(0.02, rel=1e-6)
    for x, y, thetas, losses in zip(paths.points[..., 0], paths.values, paths.thetas, paths.losses, strict=True):
        fit = least_squares(lambda t, x=x, y=y: model(t, x) - y, [1, 6], bounds=([-4, 0.5], [4, 20]))
        assert ((model(thetas[-1], x) - y) ** 2).sum() <= 2 * fit.cost * (1 + 1e-5)
        assert losses[-1] == pytest.approx(np.trapezoid((target - model(thetas[-1], grid)) ** 2, grid), rel=1e-4)


def test_a_users_model_and_target(tmp_path):
    job = paper_study(
        model=curve("a: 1, b: 1", "a*x + b*z", "x, z"),
        inputs={"x": {"range": [-1, 1]}, "z": {"levels": [0, 1]}},
        start=[[1, 0], [0, 1], [1, 1]],
        target="a*x + b*z + x^2",
        rules=["L", "bayes", "conditional"],
        variance=None,
        noise_known=False,
        added=3,
        replications=4,
    )
    run_study(job).write(tmp_path / "losses.npz")
    comparison = Comparison.read(tmp_path / "losses.npz")
    assert comparison.floors == pytest.approx([2 / 5 + (2 / 5 - 2 / 9)])  # b takes up the mean of x² at z = 1.
    assert list(comparison.summary()["rules"]) == ["L", "bayes", "conditional", "space-filling"]
    assert comparison.difference("L", "conditional", 0).value == 0  # The same noise for every rule.


def test_statistics_are_paired():
    shared = np.random.default_rng(0).uniform(1, 9, (50, 2, 1))
    comparison = Comparison(np.ones(50), {"a": 1 + 2 * shared, "b": 1 + shared, "c": 2 + shared}, {})
    assert comparison.difference("c", "b", 0).value == pytest.approx(1)
    assert comparison.difference("c", "b", 0).se < 1e-12
    assert comparison.excess_ratio("b", "a", 0).value == pytest.approx(0.5)
    assert [comparison.ranking_share(list(order), 0).value for order in ("acb", "abc")] == [1, 0]


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"noise": None}, "noise"),
        ({"start": [0]}, "start"),
        ({"start": [[0, 1], [1, 1]]}, "start"),
        ({"target": "y + 1"}, "target"),
        ({"length": {"z": 1}}, "length"),
        ({"inputs": {"z": {"range": [0, 1]}}}, "inputs"),
    ],
)
def test_a_study_that_the_model_cannot_serve_is_refused(changes, key):
    with pytest.raises(Misplaced) as refusal:
        paper_study(**changes).study.check_against(spec_of(bump()))
    assert refusal.value.keys[0] == key
