"""Whole experiments: known optima, constraints, bounds and windows, judged by scipy."""

from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

import sampled_plants as plants
from models import config_of
from oedflow import api
from oedflow.experiment.protocols import ChosenTimes
from protocol_cases import (
    BATCH,
    BATCH_INPUTS,
    COMPARTMENTS,
    FISHING,
    FISHING_CASE,
    ONE_DOSE,
    ORAL,
    REACTOR,
    REACTOR_CASE,
    SERIES_REACTION,
    VARIED,
)
from sampled_plants import efficiency, sampled, total_of

SEEDS = range(1, 6)
THREE_TIMES = "times: {count: 3, range: [0, 10]}"
DOSE = "inputs: {pill: {levels: [100], constant: true}}"


def design(model, case, seed=1, **options):
    return api.design(config_of(model, case) | {"seed": seed}, "c", **options)


def samples_of(result):
    return result.summary["groups"][0]["samples"]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_two_times_of_a_series_reaction_are_those_of_box_and_lucas(seed):
    result = design(SERIES_REACTION, "times: {count: 2, range: [0, 30]}", seed)
    assert sampled(result.design) == pytest.approx([1.22947, 6.85769], abs=1e-4)
    assert total_of(result.summary) == pytest.approx(plants.series_reaction(sampled(result.design)), rel=1e-6)
    assert result.summary["efficiency_bound"] > 0.9999 and not result.summary["bound_is_for_these_inputs"]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_three_times_after_a_dose_are_atkinsons(seed):
    result = design(COMPARTMENTS, f"{{times: {{count: 3, range: [0, 48]}}, {ONE_DOSE}}}", seed)
    assert sampled(result.design) == pytest.approx([0.2288, 1.3886, 18.417], rel=2e-4)


@pytest.mark.parametrize(("quantity", "variance"), [("area", 2193.9), ("peak_time", 0.028138)])
def test_singular_optima_reach_atkinsons_variances(quantity, variance):
    case = f"{{times: {{count: 150, range: [0, 48]}}, criterion: {{c: {quantity}}}, {ONE_DOSE}}}"
    summary = design(COMPARTMENTS, case).summary
    achieved = variance / (150 * summary["standard_errors"][quantity] ** 2)
    assert 0.999 < achieved < 1.0001 and 0.998 < summary["efficiency_bound"] < achieved + 1e-4


@pytest.mark.parametrize("seed", SEEDS)
def test_the_reactor_beats_the_design_that_starts_hot(seed):
    result = design(REACTOR, REACTOR_CASE, seed)
    charge, temperatures = result.design.charge[0], result.design["T"][:8]
    assert np.linalg.slogdet(plants.reactor(5, [472.9, *[300] * 7]))[1] / np.log(10) == pytest.approx(19.291, abs=0.01)
    assert np.linalg.slogdet(plants.reactor(charge, temperatures))[1] / np.log(10) > 19.431


def test_fishing_is_as_precise_as_sagers():
    result = design(FISHING, FISHING_CASE + "search: {effort: 0.1}")
    assert [len(set(sampled(result.design, name))) for name in ("prey", "predators")] == [40, 40]
    assert np.trace(np.linalg.inv(plants.fishing(result.design))) < 0.037075


def test_times_on_a_clock_are_the_best_of_all_choices_and_the_bound_is_below_the_truth():
    for gap, choices in ((0, combinations_with_replacement), (3, combinations)):
        result = design(SERIES_REACTION, f"times: {{count: 3, range: [0, 14], every: 1, gap: {gap}}}")
        allowed = [each for each in choices(range(15), 3) if min(np.diff(each)) >= gap]
        best = max(allowed, key=lambda each: np.linalg.det(plants.series_reaction(each)))
        assert sampled(result.design).tolist() == list(best)
        assert 0.9 < result.summary["efficiency_bound"] <= 1


def test_the_bound_is_the_efficiency_against_the_best_weights():
    summary = design(SERIES_REACTION, "times: {count: 3, range: [0, 30]}").summary
    true = efficiency(total_of(summary), 1.5 * plants.series_reaction([1.22947, 6.85769]))
    assert true - 0.005 < summary["efficiency_bound"] <= true + 1e-6 < 0.95


def test_windows_and_gaps_are_kept_and_nothing_nearby_is_better():
    result = design(ORAL, f"{{times: [0.25, {{count: 5, range: [[1, 5], [24, 32]], gap: 1.5}}], {DOSE}}}")
    first, *times = sampled(result.design)
    assert first == 0.25 and min(np.diff(times)) >= 1.5 - 1e-9
    assert all(1 <= time <= 5 or 24 <= time <= 32 for time in times)
    own = plants.oral([first, *times], {0: 100})
    assert total_of(result.summary) == pytest.approx(own, rel=1e-6)
    for early in (2, 3):
        found = minimize(
            lambda t: -np.linalg.slogdet(plants.oral([0.25, *t], {0: 100}))[1],
            np.r_[np.linspace(1, 5, early), np.linspace(24, 32, 5 - early)],
            bounds=[(1, 5)] * early + [(24, 32)] * (5 - early),
            constraints={"type": "ineq", "fun": lambda t: np.diff(t) - 1.5},
            options={"eps": 1e-4},
        )
        assert (
            result.summary["efficiency_bound"] - 1e-4
            < 0.9999
            < efficiency(own, plants.oral([0.25, *found.x], {0: 100}))
        )


def test_a_window_ends_where_five_percent_are_lost_and_joint_windows_hold_at_every_corner():
    result = design(ORAL, f"{{times: {{count: 3, range: [0, 400]}}, {DOSE}}}")
    times, samples = sampled(result.design), samples_of(result)
    best = plants.oral(times, {0: 100})
    for k, side in product(range(3), range(2)):
        moved = np.where(np.arange(3) == k, samples[k]["window"][side], times)
        assert 0.95 - 1e-6 < efficiency(plants.oral(moved, {0: 100}), best) < 0.951
    corners = [efficiency(plants.oral(each, {0: 100}), best) for each in product(*(s["joint_window"] for s in samples))]
    assert 0.95 - 1e-6 < min(corners) < 0.96


@pytest.fixture(scope="module")
def batches():
    config = config_of(BATCH, f"{{experiments: 4, {THREE_TIMES}, {BATCH_INPUTS}, simulations: 100}}")
    return config, api.design(config, "c", evidence=True)


def test_several_experiments_are_nearly_optimal_and_their_errors_hold(batches):
    _, result = batches
    summary, table = result.summary, result.design
    assert list(table.experiment.unique()) == ["1", "2", "3", "4"] and summary["samples"] == 12
    assert total_of(summary) == pytest.approx(plants.batch(table), rel=1e-4)
    assert summary["efficiency_bound"] > 0.998 and not summary["bound_is_for_these_inputs"]
    assert summary["evidence"]["design"]["holds"]
    assert all(heading in result.page() for heading in ("Experiment 1", "Experiments 3 to 4"))


def test_the_usual_designs_are_what_their_names_say(batches):
    _, result = batches
    gains = {each["name"]: each["efficiency"] for each in result.summary["baselines"]}
    assert gains.keys() == {"even spacing", "logarithmic spacing", "factorial"} and min(gains.values()) > 1
    even = result.design.assign(time=np.tile([0, 10 / 3, 20 / 3, 10], 4))
    assert gains["even spacing"] == pytest.approx(efficiency(plants.batch(result.design), plants.batch(even)), rel=1e-3)


def test_a_score_compares_with_the_cases_design_and_names_what_it_does_not_allow(batches):
    config, result = batches
    rows = product([(1, 310, 1), (2, 370, 2)], [0, 1, 5, 9])
    table = pd.DataFrame([(*run, time) for run, time in rows], columns=["experiment", "T", "charge", "time"])
    summary = api.score(config, "c", table).summary
    expected = efficiency(plants.batch(table), plants.batch(result.design))
    assert summary["baselines"][0]["efficiency"] == pytest.approx(expected, rel=1e-3)
    assert all(part in summary["warnings"][-1] for part in ("8 measurements", "; T;", "2 for 4"))


def test_the_next_experiments_make_up_for_what_the_data_lack():
    config = config_of(BATCH, f"{{{THREE_TIMES}, {BATCH_INPUTS}, search: {{effort: 0.1}}}}")
    cold = pd.DataFrame({"time": np.linspace(0, 10, 21), "T": 310 + 3 * (np.arange(21) > 10), "charge": 2})
    assert api.next(config, "c", api.simulate(config, "c", cold)).design["T"][0] > 345


def test_groups_outputs_and_requirements_are_kept():
    case = "experiments: 6\ngroups: 2\ntimes: {count: 4, range: [0, 10], outputs: 1}\nrequire: T + 20*charge <= 375\n"
    result = design(BATCH, case + BATCH_INPUTS + "\nsearch: {effort: 0.1}")
    table = result.design
    assert len(table.drop(columns="experiment").drop_duplicates()[["T", "charge"]].drop_duplicates()) == 2
    assert sum(len(cell.split()) for cell in table.measure) == 24
    assert 374.99 < (table["T"] + 20 * table.charge).max() <= 375 + 1e-6
    assert total_of(result.summary) == pytest.approx(plants.batch(table), rel=1e-4)


def test_limits_bind_at_all_times_over_the_doubt_and_at_the_end():
    model = ORAL.replace("V: 8", "V: {value: 8, sd: 1}").replace("CL: 0.15", "CL: {value: 0.15, sd: 0}")
    case = """
    times: {count: 4, range: [0, 72]}
    inputs: {pill: {range: [0, 200], at: [0, 24]}}
    limits: {body: [-inf, 120]}
    final: {body: [-inf, 55]}
    search: {effort: 0.1}
    """
    result = design(model.replace("ka: 1", "ka: {value: 1, sd: 0}"), case)
    doses = result.design.groupby("time").pill.sum()[[0, 24]].to_dict()
    volumes = np.random.default_rng(0).normal(8, 1, 20_000)
    theta = [np.full(20_000, 0.15), volumes, np.ones(20_000)]
    amounts = plants.oral_concentrations(theta, np.linspace(0, 72, 289), doses) * volumes[:, None]
    broken = np.mean((amounts.max(axis=1) > 120) | (amounts[:, -1] > 55))
    assert result.design.time.iloc[-1] == 72 and 0.0005 < broken < 0.01
    assert result.summary["limits"]["kept"] == pytest.approx(1 - broken, abs=0.004)
    assert result.summary["bound_is_for_these_inputs"]


@pytest.mark.slow
def test_seeds_agree_on_a_feed_and_times_that_have_many_joint_optima():
    config = config_of(*VARIED["Fed batch, with a limit"])
    found = [api.design(config | {"seed": seed}, "c").summary["log_det"] for seed in (1, 2, 3)]
    assert np.exp(-np.ptp(found) / 4) > 0.99


def test_a_lower_limit_holds_from_the_first_dose_on():
    model = (
        "{parameters: {k: 0.1}, inputs: {d: {dose: x}}, states: {x: {rate: -k*x}}, outputs: {y: {mean: x, noise: 1}}}"
    )
    case = "{times: {count: 1, range: [0, 24]}, inputs: {d: {range: [0, 100], every: 12}}, limits: {x: [20, 80]}}"
    doses = design(model, case).design.groupby("time").d.sum()
    assert doses[0] == pytest.approx(80, abs=0.2) and doses[12] == pytest.approx(
        80 * (1 - np.exp(-1.2 * 0.98)), abs=0.3
    )


def test_a_sample_just_after_a_lag_is_kept_clear_of_the_doubt_in_it():
    model = ORAL.replace("ka: 1", "ka: 1, lag: 0.5").replace("dose: gut", "dose: gut, delay: lag")
    result = design(model, f"{{times: {{count: 4, range: [0, 120]}}, {DOSE}, search: {{effort: 0.1}}}}")
    assert "lag" in result.summary["assumed_sd"] and 0.51 < sampled(result.design)[0] < 0.6


DRIFTING = """
parameters: {a: 0.5, q: 1, start: 3}
states:
  x: {rate: -a*x, noise: q, initial: start}
outputs:
  y: {mean: x, noise: 0.3}
"""


def drifting(times):
    def law(theta):
        (a, q, start), t = theta, np.asarray(times)
        shared = np.exp(-a * np.abs(t[:, None] - t)) - np.exp(-a * (t[:, None] + t))
        return start * np.exp(-a * t), q**2 / (2 * a) * shared + 0.09 * np.eye(len(t))

    return plants.gaussian_information(law, [0.5, 1, 3])


def test_with_process_noise_times_are_best_for_the_exact_joint_law():
    result = design(DRIFTING, "times: {count: 4, range: [0, 20]}")
    own, rng = drifting(sampled(result.design)), np.random.default_rng(0)
    assert (
        total_of(result.summary) == pytest.approx(own, rel=1e-5, abs=1e-7) and "efficiency_bound" not in result.summary
    )
    for start in np.sort(6 * rng.random((4, 4))):
        found = minimize(
            lambda t: -np.linalg.slogdet(drifting(t))[1], start, bounds=[(0, 20)] * 4, options={"eps": 1e-5}
        )
        assert efficiency(own, drifting(found.x)) > 0.999


LAG = "{parameters: {a: 0.8, b: 1}, inputs: [u], states: {x: {next: a*x + b*u}}, outputs: {y: {mean: x, noise: 0.1}}}"


def test_a_discrete_design_has_a_row_for_each_sample_and_reads_back():
    case = (
        "{times: {count: 3, range: [0, 15], gap: 2}, inputs: {u: {levels: [-1, 0, 1], max_step: 1, first: 1, last: 0}}}"
    )
    result = design(LAG, case)
    inputs, rows = result.design.u.to_numpy(), np.flatnonzero(result.design.measure)
    assert len(inputs) == 16 and inputs[-1] == 0 and np.abs(np.diff([1, *inputs])).max() == 1
    assert len(rows) == 3 and np.diff(rows).min() >= 2
    score = api.score(config_of(LAG, case), "c", result.design).summary
    assert score["log_det"] == pytest.approx(result.summary["log_det"]) and not score["warnings"]


def test_a_long_sequence_leaves_first_and_arrives_at_last():
    case = "{samples: 50, inputs: {u: {range: [-1, 1], max_step: 0.25, first: -1, last: 0.5}}, search: {effort: 0.05}}"
    inputs = design(LAG, case).design.u.to_numpy()
    assert inputs[-1] == 0.5 and np.abs(np.diff([-1, *inputs])).max() <= 0.25 + 1e-9 and np.ptp(inputs) > 1.5


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1, 12), min_size=1, max_size=6), st.sampled_from([0, 0.3, 1.5]), st.booleans())
def test_any_times_are_brought_into_their_windows_and_apart(times, gap, is_on_clock):
    windows = np.repeat(np.arange(0, 11, 0.5), 2).reshape(-1, 2) if is_on_clock else np.array([[0, 3.2], [6, 10]])
    series = ChosenTimes(len(times), windows, gap, np.ones((1, 1), bool))
    found = series.nearest(np.sort(times))
    assert series.admits(found).all() and (np.diff(found) >= gap - 1e-8).all()
    assert np.array_equal(series.nearest(found), found)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("times: {count: 12, range: [0, 10], gap: 1}", r"times\.gap: only 11 times fit"),
        ("times: {count: 3, range: [0, 10], every: 1e-4}", "over 10,000 ticks"),
        ("times: {count: 1001, range: [0, 10]}", "limit of 1000"),
        ("times: {count: 3, range: [[0, 5], [4, 10]]}", "windows must follow"),
        ("times: {cuont: 3, range: [0, 10]}", "Did you mean 'count'"),
        ("times: {c: [1, 2]}", r"times\.c: the model has no such output"),
        ("times: {range: [0, 10]}", "give 'count'"),
        (f"{THREE_TIMES}\nexperiments: 10001", "limit of 10000"),
        (f"{THREE_TIMES}\ngroups: 2", "several 'experiments'"),
        (f"{THREE_TIMES}\nsearch: gpo", "random input"),
        (f"{THREE_TIMES}\nrequire: T < 300", "require: 'T < 300': no inputs meet it"),
        (f"{THREE_TIMES}\nrequire: A < 1", "'A' is no input"),
        (f"{THREE_TIMES}\nrequire: T + charge", "with <=, >= or ="),
        (f"{THREE_TIMES}\nexperiments: 2\nfinal: {{A: [-inf, 1e-4]}}", r"final\.A: .* 'A' ends above 0.0001"),
        (THREE_TIMES, "k1, E1, k2 and E2 cannot be told apart"),
    ],
)
def test_what_cannot_be_designed_is_refused_by_name(case, message):
    with pytest.raises(api.UserError, match=message):
        design(BATCH, f"{case}\n{BATCH_INPUTS}")


def test_an_end_out_of_reach_and_an_input_without_a_clock_are_refused():
    with pytest.raises(api.UserError, match=r"u\.last: 1 cannot be reached from -1"):
        design(LAG, "{samples: 5, inputs: {u: {range: [-1, 1], max_step: 0.25, first: -1, last: 1}}}")
    with pytest.raises(api.UserError, match="say when it may change"):
        design(ORAL, "{times: {count: 3, range: [0, 9]}, inputs: {pill: {range: [0, 1]}}}")
