"""Criterion T, against published designs and refits by scipy."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.optimize import least_squares, minimize
from scipy.signal import lfilter
from scipy.stats import norm

import sampled_plants as plants
from models import config_of
from oedflow import api
from protocol_cases import BATCH, BATCH_INPUTS, EXPONENTIALS, QUADRATIC

ON_A_RANGE = "{samples: 100, criterion: T, rivals: rival, inputs: {x: {range: [%s, %s]}}}"


def contest(model, rival, case, seed=1):
    config = config_of(model, case) | {"seed": seed}
    config["models"]["rival"] = yaml.load(rival, yaml.BaseLoader)
    return config


def curve(parameters, law):
    return f"{{parameters: {{{parameters}}}, inputs: [x], outputs: {{y: {{{law}}}}}}}"


def support_of(summary):
    return [point["x"] for point in summary["optimum"]["support"]], summary["optimum"]["weights"]


def squares_of(summary):
    return summary["discrimination"]["rival"]["sum_of_squares"]


@pytest.mark.parametrize("seed", range(1, 6))
def test_exponentials_against_a_quadratic_take_the_design_of_atkinson_and_fedorov(seed):
    result = api.design(contest(EXPONENTIALS, QUADRATIC, ON_A_RANGE % (-1, 1), seed), "c")
    (points, weights), x = support_of(result.summary), result.design.x
    assert points == pytest.approx([-1, -0.66929, 0.14384, 0.95698], abs=2e-5)
    assert weights == pytest.approx([0.25268, 0.42772, 0.24732, 0.07228], abs=2e-5)
    left = np.polyfit(x, 4.5 - 1.5 * np.exp(x) - 2 * np.exp(-x), 2, full=True)[1][0]
    assert squares_of(result.summary) == pytest.approx(left, rel=1e-6)
    assert 0.999 < result.summary["efficiency_bound"] <= left / 100 / 1.086725e-3 + 1e-6


@pytest.mark.parametrize("seed", range(1, 6))
def test_log_normal_rivals_take_the_design_of_lopez_fidalgo(seed):
    model = curve("V: 1, K: 1, F: 1", "median: V*x/(K + x) + F*x, log_noise: 1")
    rival = curve("V: 1, K: 1", "median: V*x/(K + x), log_noise: 1")
    points, weights = support_of(api.design(contest(model, rival, ON_A_RANGE % (0.1, 5), seed), "c").summary)
    assert points == pytest.approx([0.1, 1.569, 5], abs=1e-3) and weights == pytest.approx(
        [0.294, 0.5, 0.206], abs=1e-3
    )


def test_a_rival_stays_within_its_bounds_and_wins_as_often_as_theory_says():
    model = curve("a: 1", "mean: a*x, noise: 5")
    rival = curve("a: {value: 0, bounds: [-1, 0.5]}", "mean: a*x, noise: 5")
    result = api.design(contest(model, rival, ON_A_RANGE % (0, 2)), "c")
    assert (result.design.x == 2).all() and result.summary["discrimination"]["rival"]["on_bound"] == ["a"]
    assert squares_of(result.summary) == pytest.approx(4)
    model = curve("a: {value: 1, bounds: [1, 2]}", "mean: a*x, noise: 5")
    result = api.design(contest(model, rival, ON_A_RANGE % (0, 2)), "c", evidence=True)
    # The estimate has an sd of 1/4, and the nearer of the bounds 1/2 and 1 wins.
    chance, wins = norm.cdf(1), result.summary["selections"]["design"]
    assert list(wins.values()) == pytest.approx([chance] * 2, abs=3 * np.sqrt(chance * (1 - chance) / 200))
    assert "Telling the models apart" in result.page()


def test_next_runs_go_where_the_earlier_ones_left_the_models_alike():
    model = EXPONENTIALS.replace("noise: 1", "noise: 0.01")
    config = contest(model, QUADRATIC, "{criterion: T, rivals: rival, inputs: {x: {range: [-1, 1]}}, next: {runs: 2}}")
    data = api.simulate(config, "c", pd.DataFrame({"x": np.repeat([-1, 0.14, 0.96], 10)}))
    config["models"]["m"]["outputs"]["y"].pop("noise")
    result = api.next(config, "c", data)
    assert result.design.x.to_numpy() == pytest.approx([-0.65] * 2, abs=0.06)
    slopes = np.exp(np.outer([*data.x, *result.design.x], [0, 1, -1]))
    errors = result.summary["noise"]["y"] * np.sqrt(np.diag(np.linalg.inv(slopes.T @ slopes)))
    assert list(result.summary["next_experiment"]["standard_errors"].values()) == pytest.approx(errors)


@pytest.mark.slow
def test_batches_leave_the_gaps_that_scipy_finds_and_beat_the_usual_designs():
    case = "{experiments: 2, criterion: T, rivals: rival, times: {count: 3, range: [0, 10]}, search: {effort: 0.1}, %s}"
    result = api.design(contest(BATCH, BATCH.replace("*A^2", "*A"), case % BATCH_INPUTS), "c")
    means = plants.batch_means(plants.BATCH_THETA, result.design)

    def gaps(shares):
        return (plants.batch_means(shares * plants.BATCH_THETA, result.design, order=1) - means) / 0.02

    assert squares_of(result.summary) == pytest.approx(2 * least_squares(gaps, np.ones(4)).cost, rel=1e-4)
    assert min(each["efficiency"] for each in result.summary["baselines"]) > 1.3


FIRST_ORDER = (
    "{parameters: {a: 0.8, b: 1}, inputs: [u], states: {x: {next: a*x + b*u}}, outputs: {y: {mean: x, noise: 0.1}}}"
)
SEQUENCE = "{samples: 40, criterion: T, rivals: rival, inputs: {u: {levels: [-1, 1]}}, search: {effort: 0.1}}"


def test_an_input_sequence_separates_a_second_state_better_than_random_ones():
    result = api.design(contest(FIRST_ORDER.replace("b*u}", "b*u - 0.2*z}, z: {next: x}"), FIRST_ORDER, SEQUENCE), "c")

    def squares(u):
        means = lfilter([0, 1], [1, -0.8, 0.2], u)
        return 2 * least_squares(lambda own: (lfilter([0, own[1]], [1, -own[0]], u) - means) / 0.1, [0.7, 1]).cost

    assert squares_of(result.summary) == pytest.approx(squares(result.design.u), rel=1e-5)
    assert squares_of(result.summary) > max(map(squares, np.random.default_rng(0).choice([-1, 1], (30, 40))))


def test_noise_on_the_states_weighs_the_gaps_by_the_measurements_covariance():
    rival = FIRST_ORDER.replace("b*u}", "b*u, noise: 0.3}")
    model = rival.replace("b*u, noise: 0.3}", "b*u - 0.2*z, noise: 0.3}, z: {next: x}")
    result = api.design(contest(model, rival, SEQUENCE), "c")
    effects = lfilter([0, 0.3], [1, -0.8, 0.2], np.eye(40), axis=0)
    whitening = np.linalg.inv(np.linalg.cholesky(effects @ effects.T + 0.01 * np.eye(40)))

    def squares(u):
        means = lfilter([0, 1], [1, -0.8, 0.2], u)
        return 2 * least_squares(lambda own: whitening @ (lfilter([0, own[1]], [1, -own[0]], u) - means), [0.7, 1]).cost

    assert squares_of(result.summary) == pytest.approx(squares(result.design.u), rel=1e-5)
    assert squares_of(result.summary) > max(map(squares, np.random.default_rng(0).choice([-1, 1], (30, 40))))


def test_times_are_chosen_for_noise_on_the_states():
    model = (
        "{parameters: {k: 1}, states: {x: {rate: -k*x, initial: 1, noise: 0.2}}, outputs: {y: {mean: x, noise: 0.05}}}"
    )
    rival = model.replace("-k*x, initial: 1, noise: 0.2", "-k*x^2, initial: 1")
    summary = api.design(
        contest(model, rival, "{criterion: T, rivals: rival, times: {count: 2, range: [0, 5]}}"), "c"
    ).summary

    def squares(times):
        covariance = 0.02 * (np.exp(-abs(times - times[:, None])) - np.exp(-times - times[:, None])) + 0.0025 * np.eye(
            2
        )
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        return 2 * least_squares(lambda k: whitening @ (1 / (1 + k * times) - np.exp(-times)), [1], bounds=(0, 99)).cost

    best = minimize(lambda times: -squares(times), [0.3, 3], method="Nelder-Mead", bounds=[(0, 5)] * 2)
    assert squares_of(summary) == pytest.approx(-best.fun, rel=1e-3) and "efficiency_bound" not in summary


@pytest.mark.parametrize(
    ("rival", "message"),
    [
        (FIRST_ORDER.replace("0.8", "0.5"), "'rival' can match the model exactly"),
        (FIRST_ORDER.replace("next: a*x", "rate: -a*x"), "the same kind of states"),
    ],
)
def test_rivals_that_cannot_be_separated_are_refused(rival, message):
    with pytest.raises(api.UserError, match=message):
        api.design(contest(FIRST_ORDER, rival, SEQUENCE), "c")
