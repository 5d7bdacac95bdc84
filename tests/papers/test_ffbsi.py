import numba
import numpy as np
import pytest
from scipy import stats

import gaussian
from models import LINEAR, QUADRATIC, SHARP_QUADRATIC, TWO_STATES, experiment_of, model_of, repeated, setup_of, white
from oedflow.engine.random_numbers import new_stream
from oedflow.estimates import Estimate
from oedflow.estimators import kalman
from oedflow.estimators.matrices import log_det
from oedflow.estimators.particle import resampling
from oedflow.estimators.settings import FfbsiEstimator
from oedflow.papers.valenzuela.algorithm1 import bootstrap_filter, new_system
from oedflow.papers.valenzuela.algorithm2 import backward_trajectories
from oedflow.papers.valenzuela.estimator6 import estimator6, score_increments

SAMPLES, REPEATS = 12, 40
INPUTS = white(SAMPLES)


def assert_within_errors(draws, expected):
    """No mean is over 4.5 standard errors off: for some 50 of them, chance does that once in 300 times."""
    errors = np.std(draws, axis=0, ddof=1) / np.sqrt(len(draws))
    np.testing.assert_array_less(np.abs(np.mean(draws, axis=0) - expected), 4.5 * errors + 1e-7)


@pytest.fixture(scope="module")
def problem():
    experiment = setup_of(TWO_STATES, INPUTS)
    return experiment, experiment.draw_data(np.random.default_rng(0), 1)[0]


def filtered(problem, rng):
    experiment, outputs = problem
    return bootstrap_filter(
        experiment.model, experiment.theta, experiment.schedule.drive, outputs, new_system(SAMPLES, 2, 4001), rng
    )


def test_the_filter_agrees_with_kalmans(problem):
    system, rng, moments = gaussian.two_states(problem[0].theta), np.random.default_rng(1), []
    for _ in range(REPEATS):
        particles, cumulative, _ = filtered(problem, rng)
        weights = np.diff(cumulative, prepend=0)[:, None] / cumulative[:, -1, None, None]
        moments.append([(weights * particles**power).sum(axis=2) for power in (1, 2)])
    mean, sd = np.array(
        [[part[t] for part in gaussian.states_given(system, INPUTS, problem[1], t + 1)] for t in range(SAMPLES)]
    ).swapaxes(0, 1)
    assert_within_errors(moments, [mean, mean**2 + sd**2])


@pytest.mark.parametrize("rejection_limit", [1, 50, 101], ids=["adaptive", "as in the paper", "exhaustive"])
def test_the_smoother_agrees_with_kalmans_whenever_it_stops_rejecting(problem, rejection_limit):
    (experiment, outputs), rng, moments = problem, np.random.default_rng(2), []
    for _ in range(REPEATS):
        paths = backward_trajectories(
            experiment.model,
            experiment.theta,
            experiment.schedule.drive,
            filtered(problem, rng),
            100,
            rng,
            rejection_limit,
        )
        moments.append([paths.mean(axis=1), (paths**2).mean(axis=1)])
    mean, sd = gaussian.states_given(gaussian.two_states(experiment.theta), INPUTS, outputs, SAMPLES)
    assert_within_errors(moments, [mean, mean**2 + sd**2])


@pytest.mark.parametrize("pairing", ["printed", "shifted"])
@pytest.mark.parametrize("text", [TWO_STATES, TWO_STATES.replace(", initial_sd: 0.5", "")], ids=["random", "fixed"])
def test_the_increments_sum_to_the_exact_score_from_either_kind_of_start(problem, text, pairing):
    model, rng, settings = (model_of(text), np.random.default_rng(3), FfbsiEstimator(method="ffbsi", pairing=pairing))
    setup = setup_of(text, INPUTS)
    scores = [
        score_increments(model, setup.schedule.drive, problem[1], settings, rng).sum(axis=0) for _ in range(REPEATS)
    ]
    assert_within_errors(scores, kalman.likelihoods(setup, model.nominal[None], problem[1][None]).scores[0])


def test_resampling_is_multinomial():
    """Systematic resampling has the same means, so the counts' spread is checked too."""
    weights = np.r_[0, np.random.default_rng(0).exponential(size=198) ** 2 + 0.05, 0]
    draw = numba.njit(lambda *arguments: resampling.multinomial(*arguments))
    ancestors = np.empty(400_000, np.int64)
    draw(
        np.cumsum(weights), new_stream(np.random.default_rng(1)), np.empty(400_000), np.empty(101, np.int64), ancestors
    )
    counts = np.bincount(ancestors, minlength=200)
    assert counts[0] == counts[-1] == 0
    assert 0.001 < stats.chisquare(counts[1:-1], 400_000 * weights[1:-1] / weights.sum()).pvalue < 0.999


def autoregressive(rng):
    from scipy.signal import lfilter

    return lfilter([np.sqrt(0.19)], [1, -0.9], rng.standard_normal(1100))[100:, None]


SOURCES = {
    "constant": lambda _: repeated([1]),
    "binary": lambda rng: rng.choice([-1.0, 1.0], (1000, 1)),
    "AR": autoregressive,
    "offset": lambda rng: rng.choice([1, -1 / 3], (1000, 1), p=[0.7, 0.3]),
}


@pytest.mark.parametrize("pairing", ["printed", "shifted"])
@pytest.mark.parametrize(
    ("text", "source", "printed", "shifted"),
    [
        (LINEAR, "constant", 13.68, 14.09),
        (LINEAR, "binary", 9.6, 9.75),
        (QUADRATIC, "binary", -2.7, -2.2),
        (QUADRATIC, "AR", -1.9, -1.8),
        (SHARP_QUADRATIC, "binary", 3.47, 3.70),
        (SHARP_QUADRATIC, "AR", 3.6, 3.65),
        (SHARP_QUADRATIC, "offset", 2.9, 4.05),
    ],
    ids=lambda value: "" if "\n" in str(value) else None,
)
def test_means_agree_with_an_independent_implementation(text, source, printed, shifted, pairing):
    """Its figures are means of 8 runs, each with a standard deviation near 0.1, or 0.2 for the AR input."""
    model, rng, settings = (model_of(text), np.random.default_rng(4), FfbsiEstimator(method="ffbsi", pairing=pairing))
    experiments = (experiment_of(model, SOURCES[source](rng)) for _ in range(12))
    ours = Estimate.of([log_det(estimator6(model, experiment, settings, rng)) for experiment in experiments])
    error = np.hypot(ours.se, (0.2 if source == "AR" else 0.1) / np.sqrt(8))
    assert ours.value == pytest.approx(printed if pairing == "printed" else shifted, abs=3 * error)
