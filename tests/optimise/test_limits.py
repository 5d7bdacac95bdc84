"""Limits hold between samples, and with each guess 2% off, by simulations that share no code with the library."""

import re
from itertools import product

import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid
from scipy.signal import lsim
from scipy.stats import norm

from limited_plants import PLANTS, judged
from models import designed, scored, sequence_problem
from oedflow import api
from oedflow.optimise.sequence.limits import AIMED_RATE
from oedflow.optimise.sequence.restraints import MOST_DRAWS

SPRING = """{parameters: {w: 6, z: 0.05, g: 1}, inputs: u, sample_time: 1, outputs: {y: {mean: x, noise: 0.02}},
    states: {x: {rate: v}, v: {rate: w^2*(g*u - x) - 2*z*w*v}}}"""
SPRING_CASE = "{samples: 40, inputs: {u: {range: [-1, 1]}}, limits: {x: [-0.5, 0.5]}, search: {effort: 0.1}}"
TIMES, RATES = [0, 2.05, 2.06, 2.2, 2.21, 6, 6.01, 7, 7.01], [0, 0, 10, 10, 0, 0, 1, 1, 0]
DOSED = f"""{{parameters: {{k: 0.01, F: 2, g: 1}}, inputs: u, sample_time: 1,
    tables: {{dose: {{x: {TIMES}, y: {RATES}}}}},
    states: {{t: {{rate: 1}}, z: {{rate: F*dose(t) + g*u - k*z}}}}, outputs: {{y: {{mean: z, noise: 0.1}}}}}}"""


def corners(theta):
    return np.array(theta) * np.array(list(product([0.98, 1, 1.02], repeat=len(theta))))


def spring_peak(inputs, w, z, g):
    held = np.repeat(inputs, 100)
    return np.abs(lsim(([g * w**2], [1, 2 * z * w, w**2]), held, np.arange(len(held)) / 100, interp=False)[1]).max()


def test_a_spring_that_rings_within_a_sample_keeps_its_limits_at_all_times():
    found = designed(SPRING, SPRING_CASE)
    assert 0.45 < max(spring_peak(found.inputs[:, 0], *theta) for theta in corners([6, 0.05, 1])) <= 0.5
    assert found.summary["limits"]["kept"] > 0.99


def test_score_sees_a_peak_that_no_sample_shows():
    """The period is close to a sample, so at the samples a step has hardly moved the spring."""
    step = np.full(3, 0.3)
    summary = scored(SPRING, SPRING_CASE, u=step)
    assert summary["limits"]["kept"] == 0
    peak = float(re.search(r"up to ([\d.]+\d)", " ".join(summary["warnings"]))[1])
    assert peak == pytest.approx(max(spring_peak(step, *theta) for theta in corners([6, 0.05, 1])), rel=0.002)


def test_a_limit_counts_a_dose_that_falls_between_samples():
    inputs = designed(DOSED, "{samples: 12, inputs: {u: {levels: [0, 1]}}, limits: {z: [-inf, 8]}}").inputs[:, 0]
    t = np.arange(12_000) / 1000

    def peak(k, fraction, gain):
        supply = fraction * np.interp(t, TIMES, RATES) + gain * np.repeat(inputs, 1000)
        return (np.exp(-k * t) * cumulative_trapezoid(np.exp(k * t) * supply, t, initial=0)).max()

    assert 7 < max(peak(*theta) for theta in corners([0.01, 2, 1])) <= 8


def test_process_noise_is_watched_between_samples():
    model = """{parameters: {k: {value: 3, sd: 0}, g: {value: 1, sd: 0}}, inputs: u, sample_time: 1,
        states: {x: {rate: k*(g*u - x), noise: 0.2}}, outputs: {y: {mean: x, noise: 0.1}}}"""
    found = designed(
        model, "{samples: 12, inputs: {u: {range: [0, 2]}}, limits: {x: [-inf, 1]}, search: {effort: 0.05}}"
    )
    rng, runs, decay = np.random.default_rng(3), 5000, np.exp(-3 / 400)
    x, peaks = np.zeros((2, runs))
    for u in np.repeat(found.inputs[:, 0], 400):
        x = u + (x - u) * decay + 0.2 * np.sqrt((1 - decay**2) / 6) * rng.standard_normal(runs)
        peaks = np.maximum(peaks, x)
    assert 0.9 < np.quantile(peaks, 0.99) <= 1
    assert found.summary["limits"]["kept"] == pytest.approx(np.mean(peaks <= 1), abs=4 * np.sqrt(2 * 0.004 / runs))


def test_a_limit_that_only_exact_values_could_keep_names_the_way_out():
    model = "{parameters: {b: 1}, inputs: u, states: {x: {next: b*u}}, outputs: {y: {mean: x, noise: 1}}}"
    case = "{samples: 6, inputs: {u: {levels: [0.99, 1]}}, limits: {x: [-1, 1.005]}}"
    with pytest.raises(api.UserError, match="2% off; 'sd: 0' makes one exact"):
        designed(model, case)
    assert designed(model.replace("b: 1", "b: {value: 1, sd: 0}"), case).summary["limits"]["kept"] == 1


def test_a_skewed_response_goes_as_near_its_limit_as_the_promise_allows():
    """Linearised, the limit would seem kept by any input up to 0.38, which breaks it in 5% of runs."""
    model = """{parameters: {a: {value: 0, sd: 0.6}}, inputs: u, states: {x: {next: exp(a)*u}},
        outputs: {y: {mean: x, noise: 1}}}"""
    inputs = designed(model, "{samples: 10, inputs: {u: {range: [0, 1]}}, limits: {x: [-inf, 1]}}").inputs[:-1, 0]
    assert norm.sf(-np.log(inputs) / 0.6) == pytest.approx(AIMED_RATE, abs=3 * np.sqrt(AIMED_RATE / MOST_DRAWS))


def test_the_searched_model_differs_only_where_a_tank_is_nearly_dry():
    model = """{parameters: {k: 1}, inputs: u, sample_time: 1,
        states: {h: {rate: "u - k*sqrt(2*max(h, 0))", initial: 1}}, outputs: {y: {mean: h, noise: 1}}}"""
    problem = sequence_problem(model, "{samples: 20, inputs: {u: {range: [0, 2]}}}")
    levels, drive = np.array([[1e-9], [0.2], [2]]), problem.objective().information_filter.schedule.drive[0] * [0, 1]
    law = problem.searched_model.dynamics([1], drive, levels)
    assert law.mean[1:] == pytest.approx(-np.sqrt(2 * levels[1:]), rel=1e-3)
    assert (
        -20 < law.mean_by_state[0, 0, 0] < 0 and problem.model.dynamics([1], drive, levels).mean_by_state.min() < -2e4
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", PLANTS)
def test_an_example_reaches_the_best_known_input_without_chatter(name):
    inputs = api.design(api.example(name), name).design.iloc[:, -1].to_numpy()
    efficiency, kept = judged(name, inputs)
    assert efficiency > 0.99 and kept > 0.995
    swings = np.abs(np.diff(inputs > np.ptp(inputs) / 4 + inputs.min())).sum()
    assert np.abs(np.diff(inputs)).sum() < 1.15 * swings * np.ptp(inputs)
