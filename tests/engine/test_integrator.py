import numpy as np
import pytest
from scipy.integrate import solve_ivp

from generated_systems import System, ours, reference
from models import estimate, model_of, repeated, sensitivities, simulated
from oedflow.engine.integration.tableaux import BOGACKI_SHAMPINE, DORMAND_PRINCE, KENNEDY_CARPENTER
from oedflow.estimators.matrices import standard_errors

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

    def by_scipy(theta):
        states = [np.array([float(state.initial or 0) for state in model.spec.states.values()])]
        for (u,) in inputs[:-1]:
            span = 0, model.spec.sample_time
            states.append(
                solve_ivp(rates, span, states[-1], "LSODA", args=(u, *theta), rtol=1e-12, atol=1e-16).y[:, -1]
            )
        return np.array(states)[:, -1]

    ours = sensitivities(model, inputs)[:, 0]
    np.testing.assert_allclose(ours[:, 0], by_scipy(model.nominal), rtol=1e-6)
    np.testing.assert_allclose(simulated(model, model.nominal, inputs).outputs[0, :, 0], ours[:, 0], rtol=1e-5)
    for j, step in enumerate(np.diag(1e-5 * model.nominal)):
        slope = (by_scipy(model.nominal + step) - by_scipy(model.nominal - step)) / (2 * step[j])
        np.testing.assert_allclose(ours[:, 1 + j], slope, atol=1e-4 * np.abs(slope).max())


def test_sensitivities_are_right_at_a_steady_state():
    model = model_of(TANK)
    slopes = sensitivities(model, repeated([0.5], 6))[:, 0, 2]
    np.testing.assert_allclose(slopes, 2 * (1 - np.exp(-0.25 * np.arange(6))), rtol=1e-6)


def test_a_tank_fills_from_empty():
    """The root's slope is infinite there. With s = √level, the time taken is −4s − 8 log(1 − s/2)."""
    model = model_of(TANK.replace("initial: 1", "initial: 0").replace("sample_time: 1", "sample_time: 0.3"))
    root = np.sqrt(sensitivities(model, repeated([1], 5))[:, 0, 0])
    np.testing.assert_allclose(-4 * root - 8 * np.log(1 - root / 2), 0.3 * np.arange(5), rtol=1e-6)


def test_a_fast_forcing_is_resolved():
    """Its rate does not depend on the state that it drives, which blinds some error estimates."""
    text = TANK.replace("gain*u - drain*sqrt(max(level, 0)) - 5*max(level - 2, 0)", "gain*u*cos(40*drain*clock)")
    model = model_of(text.replace("states:", "states:\n  clock: {rate: 1}"))
    outputs = simulated(model, model.nominal, repeated([1], 4)).outputs.ravel()
    np.testing.assert_allclose(outputs, 1 + np.sin(20 * np.arange(4)) / 20, rtol=1e-7)


@pytest.mark.parametrize("dust", [1e-30, 3e-15, 1e-13, 1e-10, 1e-7])
@pytest.mark.parametrize("start", [0, 1])
def test_a_nearly_dry_tank_settles_where_its_trickle_balances(start, dust):
    model, pump = model_of(TANK.replace("initial: 1", f"initial: {start}")), repeated([0] * 7 + [1], 16)
    dusty, clean = (sensitivities(model, u)[:, 0] for u in (pump + dust, pump))
    np.testing.assert_allclose(dusty, clean, atol=1e-6 - 8 * dust * np.log(dust))  # It runs dry just at a sample.
    assert dusty[7, 0] == pytest.approx((dust / 0.5) ** 2, rel=1e-5, abs=1e-13)


def errors_of(text, inputs):
    information = estimate(text, np.array(inputs, dtype=float)[:, None]).matrix
    return standard_errors(len(inputs) * information)


def system(rates, initial, parameters, sample_time, inputs):
    """With every state measured."""
    units = dict.fromkeys([*rates, *parameters, "time"], 1.0)
    initial = dict(zip(rates, map(str, initial), strict=True))
    return System("", rates, initial, list(rates), parameters, sample_time, np.array(inputs), np.inf, units)


HIRES = {
    "x1": "-p1*x1 + 0.43*x2 + 8.32*x3 + 0.0007",
    "x2": "p1*x1 - 8.75*x2",
    "x3": "-10.03*x3 + 0.43*x4 + 0.035*x5",
    "x4": "8.32*x2 + p1*x3 - 1.12*x4",
    "x5": "-1.745*x5 + 0.43*x6 + 0.43*x7",
    "x6": "-p2*x6*x8 + 0.69*x4 + p1*x5 - 0.43*x6 + 0.69*x7",
    "x7": "p2*x6*x8 - 1.81*x7",
    "x8": "-p2*x6*x8 + 1.81*x7",
}
OREGONATOR = {"x1": "p1*(x2 + x1*(1 - p2*x1 - x2))", "x2": "(x3 - (1 + x1)*x2)/p1", "x3": "p3*(x1 - x3)"}
KINETICS = {"x1": "-p1*x1 + p3*x2*x3", "x2": "p1*x1 - p3*x2*x3 - p2*x2^2", "x3": "p2*x2^2"}
CLASSICS = {
    "Robertson to 1e5": system(KINETICS, [1, 0, 0], {"p1": 0.04, "p2": 3e7, "p3": 1e4}, 2.5e4, [0] * 5),
    "HIRES": system(HIRES, [1, 0, 0, 0, 0, 0, 0, 0.0057], {"p1": 1.71, "p2": 280}, 321.8122 / 4, [0] * 5),
    "Oregonator": system(OREGONATOR, [1, 2, 3], {"p1": 77.27, "p2": 8.375e-6, "p3": 0.161}, 30, [0] * 13),
}


@pytest.mark.parametrize("classic", CLASSICS.values(), ids=CLASSICS)
def test_the_classic_stiff_problems_agree_with_scipy_in_every_state(classic):
    laws, simulated, _ = ours(classic)
    expected = reference(classic, tolerance=1e-10, absolute=1e-15, most_evaluations=10**6)
    sizes = np.abs(expected).max(axis=0)
    np.testing.assert_array_less(np.abs(laws - expected) / (sizes + 1e-6 * sizes[:, :1]), 1e-5)
    np.testing.assert_array_less(np.abs(simulated - laws[..., 0]) / sizes[:, 0], 1e-6)


def test_a_lag_that_settles_keeps_its_information():
    """Between samples x − u decays by e^-k, and the derivative of that gives the sensitivity."""
    text = """{parameters: {k: 1}, inputs: u, sample_time: 1, states: {x: {rate: %s}},
        outputs: {y: {mean: x^2, noise: 0.01}}}"""
    inputs, x, slope, total = [1] * 30 + [0, 1] * 35, 0.0, 0.0, 0.0
    for u in inputs:
        total += (2 * x * slope / 0.01) ** 2
        x, slope = u + (x - u) / np.e, (slope - (x - u)) / np.e
    assert total == pytest.approx(37_330, abs=1)
    for rate in ("k*(u - x)", "k*(u - abs(x))"):
        assert errors_of(text % rate, inputs) ** -2 == pytest.approx([total], rel=1e-7)


LAGGED = """
parameters: {ka: 1, ke: 0.1, lag: 0.6}
inputs: u
sample_time: 0.5
define: {uptake: ka*gut*(1 + tanh((t - lag)/0.05))/2}
states: {t: {rate: 1}, gut: {rate: -uptake, initial: 1}, body: {rate: uptake - ke*body}}
outputs: {y: {mean: u*body, noise: 0.1}}
"""
ACTUATED = """
parameters: {k: 1, a: 0.5}
inputs: u
sample_time: 1
states: {x: {rate: v}, v: {rate: 9e8*(u - x) - 4.2e4*v}, z: {rate: k*x - a*z^2}}
outputs: {y: {mean: z, noise: 0.01}}
"""
RINGING = """
parameters: {w: 260, z: 0.0002, a: 0.1}
inputs: u
sample_time: 1
states: {x: {rate: v}, v: {rate: w^2*(u - x - a*x^3) - 2*z*w*v}}
outputs: {y: {mean: x, noise: 0.01}}
"""
FED = """
parameters: {k1: 0.04, k2: 3e7, k3: 1e4}
inputs: u
sample_time: 40
states: {a: {rate: k3*b*c - k1*a + 0.001*u, initial: 1}, b: {rate: k1*a - k3*b*c - k2*b^2}, c: {rate: k2*b^2}}
outputs: {ya: {mean: a, noise: 0.01}, yb: {mean: b, noise: 1e-7}}
"""
ON_OFF_ON = [1] * 3 + [0] * 6 + [1] * 3


@pytest.mark.parametrize(
    ("text", "inputs", "expected"),
    [
        (LAGGED, [10] * 25, [0.025739, 0.00077314, 0.021133]),
        (ACTUATED, ON_OFF_ON, [0.0090194, 0.0059223]),
        (RINGING, [0.3] * 8 + [1] * 4 + [0] * 4 + [1] * 4, [4.41930e-3, 3.95228e-7, 1.36610e-5]),
        (FED, ON_OFF_ON, [9.7653e-3, 8.1312e5, 2485.3]),
    ],
    ids=["smooth switch", "stiff off the diagonal", "800 oscillations", "Robertson, fed"],
)
def test_standard_errors_are_those_of_the_variational_equations_in_scipy(text, inputs, expected):
    np.testing.assert_allclose(errors_of(text, inputs), expected, rtol=3e-5)


PULSES = {
    "table": ("spike((t - a)/w)", 1),
    "Gaussian": ("exp(-(t - a)^2/w^2)", np.sqrt(np.pi)),
    "two-sided exponential": ("exp(-abs(t - a)/w)", 2),
    "two tanh": ("tanh((t - a)/w*9) - tanh((t - a - w)/w*9)", 2),
    "two sigmoids": ("1/(1 + exp((a - t)/w*40))/(1 + exp((t - a - w)/w*40))", 1),
    "triangle": ("max(0, 1 - abs(t - a)/w)", 1),
    "ramps": ("(max(t - a, 0) - 2*max(t - a - w, 0) + max(t - a - 2*w, 0))/w", 1),
    "parabola": ("max(0, 1 - ((t - a)/w)^2)", 4 / 3),
    "flat top": ("1/(1 + ((t - a)/w)^8)", np.pi / 4 / np.sin(np.pi / 8)),
    "crest of a wave": ("exp(2*(cos((t - a)/4) - 1)*16/w^2)", np.sqrt(np.pi)),
}


@pytest.mark.parametrize("tolerance", [5e-3, 1e-9])
def test_no_step_passes_over_a_narrow_pulse(tolerance):
    rng, count = np.random.default_rng(0), 40
    for name, (pulse, area) in PULSES.items():
        model = model_of(
            "{parameters: {a: 1, w: 1}, inputs: u, sample_time: 10, tables: {spike: {x: [-1, 0, 1], y: [0, 1, 0]}},"
            f"states: {{t: {{rate: 1}}, z: {{rate: '({pulse})/w', initial: 1}}}},"
            "outputs: {y: {mean: z, noise: 1}}}"
        )
        thetas = np.column_stack([rng.uniform(1, 9, count), 10 ** rng.uniform(-3.5, -2.3, count)])
        ends = simulated(model, thetas, repeated([0], 2), tolerance=tolerance).outputs[:, 1, 0]
        np.testing.assert_allclose(ends - 1, area, rtol=max(40 * tolerance, 1e-5), err_msg=name)


def test_lanes_do_not_affect_each_other():
    model = model_of(REACTOR)
    thetas, inputs = model.nominal * np.geomspace(0.2, 50, 70)[:, None] ** [1, 0], repeated([312], 8)
    together = simulated(model, thetas, inputs, tolerance=1e-6).states
    for k in (0, 31, 69):
        np.testing.assert_allclose(
            together[k], simulated(model, thetas[k], inputs, tolerance=1e-6).states[0], rtol=1e-7
        )


@pytest.mark.parametrize("tableau", [BOGACKI_SHAMPINE, DORMAND_PRINCE, KENNEDY_CARPENTER], ids=["3(2)", "5(4)", "4(3)"])
def test_each_pair_meets_its_order_conditions(tableau):
    a = np.vstack([np.zeros(len(tableau.weights)), tableau.weights[1:]])
    c, result = a.sum(axis=1), a[tableau.stages - 1]
    trees = [
        [(c**0, 1)],
        [(c, 2)],
        [(c**2, 3), (a @ c, 6)],
        [(c**3, 4), (c * (a @ c), 8), (a @ c**2, 12), (a @ a @ c, 24)],
        [(c**4, 5), (c**2 * (a @ c), 10), ((a @ c) ** 2, 20), (c * (a @ c**2), 15), (a @ c**3, 20)],
    ]
    trees[4] += [(c * (a @ a @ c), 30), (a @ (c * (a @ c)), 40), (a @ a @ c**2, 60), (a @ a @ a @ c, 120)]
    for weights, order in ((result, tableau.error_order), (result - tableau.weights[0], tableau.error_order - 1)):
        assert [weights @ v * gamma for level in trees[:order] for v, gamma in level] == pytest.approx(
            [1] * sum(map(len, trees[:order])), rel=1e-12
        )
    assert any(abs(tableau.weights[0] @ v) > 1e-5 for v, _ in trees[tableau.error_order - 1])
