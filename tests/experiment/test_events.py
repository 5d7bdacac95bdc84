"""Doses, infusions, dead times and ramps on irregular clocks, against scipy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from models import estimate, experiment_of, fitted, model_of, sensitivities, setup_of
from oedflow.errors import ModelFailure
from oedflow.estimators.settings import GridEstimator, ParticleEstimator
from oedflow.experiment.simulate import simulate

DOSED = """
parameters: {k: 0.6, F: 0.8, lag: 0.437, span: 1.291, dead: 0.713, x0: 0.5}
inputs:
  pill: {dose: gut, fraction: F, delay: lag}
  drip: {dose: body, duration: span, delay: lag/2}
  shot: {dose: body}
  heat: {delay: dead, between: %s}
states:
  gut: {rate: -2*gut}
  body: {rate: 2*gut - k*body - %s*body^3 + heat + 0.3*sin(time), initial: x0*heat}
outputs:
  y: {mean: body + heat, noise: 1}
"""


def dosed(theta, t, inputs, is_linear, bend):
    (k, fraction, lag, span, dead, x0), (pill, drip, shot, heat) = theta, inputs.T

    def delayed(time):
        return (
            np.interp(time - dead, t, heat) if is_linear else heat[max(np.searchsorted(t, time - dead, "right") - 1, 0)]
        )

    def rates(time, x, middle):
        infused = drip[(t + lag / 2 < middle) & (middle < t + lag / 2 + span)].sum() / span
        drive = infused + delayed(time if is_linear else middle) + 0.3 * np.sin(time)
        return [-2 * x[0], 2 * x[0] - k * x[1] - bend * x[1] ** 3 + drive]

    now, x, seen = 0.0, np.array([0, x0 * heat[0]]), []
    for stop in np.unique([t, t + lag, t + lag / 2, t + lag / 2 + span, t + dead]):
        if stop > now:
            x = solve_ivp(rates, (now, stop), x, "DOP853", args=((now + stop) / 2,), rtol=1e-12, atol=1e-13).y[:, -1]
        now, x = stop, x + np.array([fraction * pill[t + lag == stop].sum(), shot[t == stop].sum()])
        seen += [x[1] + delayed(stop)] * int((t == stop).sum())
    return np.array(seen)


def schedule_of(seed, rows=12):
    rng = np.random.default_rng(seed)
    doses = rng.uniform(0.5, 2, (rows, 3)) * (rng.random((rows, 3)) < 0.35)
    return np.cumsum(0.1 + rng.exponential(0.7, rows).round(1)), np.column_stack([doses, rng.uniform(0, 1, rows)])


@pytest.mark.parametrize("bend", [0, 0.2], ids=["linear", "nonlinear"])
@pytest.mark.parametrize("between", ["held", "linear"])
@settings(max_examples=3)
@given(seed=st.integers(0, 999))
def test_outputs_and_their_derivatives_agree_with_scipy(between, bend, seed):
    model, (t, inputs) = model_of(DOSED % (between, bend)), schedule_of(seed)

    def expected(theta):
        return dosed(theta, t, inputs, between == "linear", bend)

    found = sensitivities(model, inputs, 1e-10, times=t, period=0.5)[:, 0]
    slopes = [(expected(model.nominal + step) - expected(model.nominal - step)) / 2e-5 for step in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(found, np.column_stack([expected(model.nominal), *slopes]), atol=2e-7)


def test_lanes_may_differ_in_their_durations_and_in_the_order_of_their_events():
    model, (t, inputs) = model_of(DOSED % ("held", 0.2)), schedule_of(1)
    thetas = model.nominal * np.random.default_rng(0).uniform(0.2, 3, (70, 6))
    found = simulate(model, thetas, experiment_of(model, inputs, times=t, period=0.5), tolerance=1e-10).outputs[..., 0]
    for lane in (0, 17, 69):
        np.testing.assert_allclose(found[lane], dosed(thetas[lane], t, inputs, False, 0.2), atol=1e-7)


def test_in_discrete_time_a_gap_holds_the_inputs_and_a_delay_counts_samples():
    text = """{parameters: {a: 0.5}, inputs: {u: {delay: 2}, d: {dose: x, delay: 1}},
        states: {x: {next: a*x + u}}, outputs: {y: {mean: x + time, noise: 1}}}"""
    rows, inputs = np.array([0, 1, 4, 5, 9]), np.array([[1.0, 0], [2, 10], [-1, 0], [3, 0], [0, 0]])
    x, held = [0.0], np.r_[1, 1, np.repeat(inputs[:-1, 0], np.diff(rows))]
    for t in range(9):
        x.append(0.5 * x[-1] + held[t] + 10 * (t == 1))
    np.testing.assert_allclose(
        sensitivities(model_of(text), inputs, times=1.0 * rows)[:, 0, 0], np.array(x)[rows] + rows
    )


@pytest.mark.parametrize(
    "method", [GridEstimator(method="grid"), ParticleEstimator(method="particle")], ids=["grid", "particle"]
)
def test_every_filter_reads_the_same_schedule(method):
    text = """{parameters: {k: 0.8, lag: 0.43, F: 1}, outputs: {y: {mean: x, noise: 0.1}},
        inputs: {u: {delay: lag, between: linear}, d: {dose: x, fraction: F, delay: 0.25}},
        states: {x: {rate: u - k*x + sin(time), noise: 0.1}}}"""
    t, inputs = schedule_of(2, rows=40)
    exact, sampled = (
        estimate(text, inputs[:, [3, 0]], each, times=t, period=0.5, error=0.01) for each in (None, method)
    )
    assert exact.method == "kalman"
    assert sampled.log_det == pytest.approx(exact.log_det, abs=4 * sampled.log_det_se + 0.005)


def test_the_steps_follow_the_rows_and_not_a_common_divisor_of_their_times():
    times = np.array([1e-6, np.pi, 1e6])
    assert (
        len(
            setup_of(
                "{parameters: {k: 1e-3}, states: {x: {rate: -k*x^2, initial: 1}}, outputs: {y: {mean: x}}}",
                np.empty((3, 0)),
                times=times,
            ).schedule
        )
        <= 5
    )


@pytest.mark.parametrize("between", ["held", "linear"])
def test_the_rows_added_for_drawing_change_nothing(between):
    model, (t, inputs) = model_of(DOSED % (between, 0.2)), schedule_of(3)
    filled = experiment_of(model, inputs, times=t).filled(model.spec)
    found = simulate(model, model.nominal, filled, tolerance=1e-10).outputs[0, filled.measured]
    assert len(filled) >= 200
    np.testing.assert_allclose(found, dosed(model.nominal, t, inputs, between == "linear", 0.2), atol=1e-7)


def test_a_gap_too_long_to_follow_noise_through_is_refused():
    text = "{parameters: {k: 1}, states: {x: {rate: -k*x^3, noise: 1}}, outputs: {y: {mean: x, noise: 1}}}"
    with pytest.raises(ModelFailure, match=r"over 10,000,000 steps, and its longest gap is 1e\+09"):
        fitted(text, pd.DataFrame({"time": [0, 1, 2, 3, 1e9], "y": [0, 1, 0, 1, 0]}))
