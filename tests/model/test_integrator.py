import numpy as np
import pytest
from scipy.integrate import solve_ivp

from models import model_of, repeated
from oedflow.config.tables import read_table, write_design
from oedflow.errors import ModelFailure
from oedflow.information.prediction import sensitivities
from oedflow.model.simulate import simulate

REACTOR = """
parameters: {k0: 7.2e10, cooling: 2.09}
inputs: [jacket]
sample_time: 0.25
define: {k: k0*exp(-8750/T)}
states:
  C: {rate: 1 - C - k*C, initial: 0.88}
  T: {rate: 350 - T + 209.2*k*C + cooling*(jacket - T), initial: 324}
outputs:
  y: {mean: T, noise: 1}
"""
ROBERTSON = """
parameters: {slow: 0.04, fast: 1e4}
inputs: [u]
sample_time: 2
states:
  a: {rate: u - slow*a + fast*b*c, initial: 1}
  b: {rate: slow*a - fast*b*c - 3e7*b^2}
  c: {rate: 3e7*b^2}
outputs:
  y: {mean: c, noise: 1}
"""
TANK = """
parameters: {drain: 0.5, gain: 1}
inputs: [u]
sample_time: 1
states:
  level: {rate: "gain*u - drain*sqrt(max(level, 0)) - 5*max(level - 2, 0)", initial: 1}
outputs:
  y: {mean: level, noise: 1}
"""


def reactor(_, x, u, k0, cooling):
    rate = k0 * np.exp(-8750 / x[1]) * x[0]
    return [1 - x[0] - rate, 350 - x[1] + 209.2 * rate + cooling * (u - x[1])]


def robertson(_, x, u, slow, fast):
    forward, pairing = slow * x[0] - fast * x[1] * x[2], 3e7 * x[1] ** 2
    return [u - forward, forward - pairing, pairing]


def tank(_, x, u, drain, gain):
    return [gain * u - drain * np.sqrt(max(x[0], 0)) - 5 * max(x[0] - 2, 0)]


@pytest.mark.parametrize(
    ("text", "rates", "pattern"),
    [(REACTOR, reactor, [300] * 4 + [312] * 8), (ROBERTSON, robertson, [0, 0.02]), (TANK, tank, [1.5, 1.5, 0, 0, 0])],
    ids=["ignition", "very stiff", "kinks"],
)
def test_outputs_and_sensitivities_agree_with_scipy(text, rates, pattern):
    model, inputs = model_of(text), repeated(pattern, 14)

    def reference(theta):
        states = [model.initial(theta).mean]
        for (u,) in inputs[:-1]:
            span = 0, model.spec.sample_time
            states.append(
                solve_ivp(rates, span, states[-1], "LSODA", args=(u, *theta), rtol=1e-12, atol=1e-16).y[:, -1]
            )
        return np.array(states)[:, -1]

    ours = sensitivities(model, model.nominal, inputs)[0, :, 0]
    np.testing.assert_allclose(ours[:, 0], reference(model.nominal), rtol=1e-6)
    np.testing.assert_allclose(simulate(model, model.nominal, inputs).outputs[0, :, 0], ours[:, 0], rtol=1e-5)
    for j, step in enumerate(np.diag(1e-5 * model.nominal)):
        slope = (reference(model.nominal + step) - reference(model.nominal - step)) / (2 * step[j])
        np.testing.assert_allclose(ours[:, 1 + j], slope, atol=1e-4 * np.abs(slope).max())


def test_sensitivities_are_right_at_a_steady_state():
    model = model_of(TANK)
    slopes = sensitivities(model, model.nominal, repeated([0.5], 6))[0, :, 0, 2]
    np.testing.assert_allclose(slopes, 2 * (1 - np.exp(-0.25 * np.arange(6))), rtol=1e-6)


@pytest.mark.parametrize("rate", ["gain*u - 1 - drain*sqrt(level)", "gain*u + drain*level^2"])
def test_a_state_that_cannot_be_integrated_is_named(rate):
    model = model_of(TANK.replace("gain*u - drain*sqrt(max(level, 0)) - 5*max(level - 2, 0)", rate))
    with pytest.raises(ModelFailure, match=r"At sample [1-3], state 'level'"):
        simulate(model, model.nominal, repeated([0], 10))


def test_a_tank_fills_from_empty():
    """The root's slope is infinite there. With s = √level, the time taken is −4s − 8 log(1 − s/2)."""
    model = model_of(TANK.replace("initial: 1", "initial: 0").replace("sample_time: 1", "sample_time: 0.3"))
    root = np.sqrt(sensitivities(model, model.nominal, repeated([1], 5))[0, :, 0, 0])
    np.testing.assert_allclose(-4 * root - 8 * np.log(1 - root / 2), 0.3 * np.arange(5), rtol=1e-6)


def test_a_fast_forcing_is_resolved():
    """Its rate does not depend on the state that it drives, which blinds some error estimates."""
    text = TANK.replace("gain*u - drain*sqrt(max(level, 0)) - 5*max(level - 2, 0)", "gain*u*cos(40*drain*clock)")
    model = model_of(text.replace("states:", "states:\n  clock: {rate: 1}"))
    outputs = simulate(model, model.nominal, repeated([1], 4)).outputs.ravel()
    np.testing.assert_allclose(outputs, 1 + np.sin(20 * np.arange(4)) / 20, rtol=1e-7)


def test_a_dry_tank_takes_an_input_that_is_zero_but_for_rounding(tmp_path):
    model, pump = model_of(TANK), repeated([1] + [0] * 7, 12)
    write_design(tmp_path / "pump.csv", ["u"], pump + 3e-15, sample_time=1)
    dusty = read_table(tmp_path / "pump.csv", ["u"], sample_time=1).inputs
    np.testing.assert_allclose(*(sensitivities(model, model.nominal, u) for u in (dusty, pump)), atol=1e-5)
