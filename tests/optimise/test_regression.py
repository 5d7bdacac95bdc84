import re
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from models import designed, experiment_of, job_of, model_of, problem_of, scored
from oedflow.errors import UserError
from oedflow.estimators.regression import total_information
from oedflow.model.belief import Belief
from oedflow.model.model import Model
from oedflow.optimise.convex.weights import Tangent
from oedflow.optimise.runs.atoms import RunMixture
from oedflow.optimise.runs.design import DRAWS
from regression_models import case_on, curve, enzyme, puromycin

COMPARTMENTS = curve("c: 21.8, a: 0.05884, b: 4.298", "c*(exp(-a*x) - exp(-b*x))")
QUADRATIC = curve("a: 1, b: 1, c: 1", "a + b*x + c*x^2")
SURFACE = curve("a: 1, b: 1, c: 1, d: 1, e: 1, f: 1", "a + b*x + c*z + d*x*z + e*x^2 + f*z^2", "x, z")
CRITERIA = ["D", "A", "E", "I", "{c: a*b}", "{Ds: [a, b]}"]


def design(model, case, **options):
    runs, summary, _ = designed(model, case, **options)
    assert summary["optimum"]["efficiency_bound"] >= 0.999
    assert summary["efficiency_bound"] <= 1 + 1e-7
    assert len(runs) == job_of(model, case, **options).case.samples
    return runs, summary


def mixture_after(model, case, earlier):
    problem = problem_of(model, case)
    problem = replace(problem, previous=[experiment_of(problem.model, np.reshape(earlier, (-1, 1)))] if earlier else [])
    thetas = problem.belief.draws(DRAWS, problem.rng()) if problem.belief.is_averaged else problem.model.nominal[None]
    return RunMixture(problem, thetas, len(problem.template()))


def support(summary):
    optimum = summary["optimum"]
    return np.array([list(point.values()) for point in optimum["support"]]), np.array(optimum["weights"])


@pytest.mark.parametrize(
    ("model", "high", "expected"),
    [
        (curve("a: 0.7, b: 0.2", "a/(a - b)*(exp(-b*x) - exp(-a*x))"), 20, [1.22947, 6.85769]),
        (enzyme("V: 200, K: 0.06412"), 1.1, [0.057425, 1.1]),
        (enzyme("V: 1e9, K: 6.412e-10"), 1.1e-8, [5.7425e-10, 1.1e-8]),
        (enzyme("V: 1, K: 1e-6"), 100, [1e-6, 100]),
        (curve("E0: 1, Emax: 3, D50: 25", "E0 + Emax*x/(D50 + x)"), 150, [0, 18.75, 150]),
        (COMPARTMENTS, 48, [0.22877, 1.38859, 18.41684]),
    ],
)
def test_known_d_optimal_designs(model, high, expected):
    runs, summary = design(model, case_on(0, high))
    points, weights = support(summary)
    np.testing.assert_allclose(points[:, 0], expected, rtol=2e-5)
    np.testing.assert_allclose(weights, 1 / len(expected), atol=1e-5)
    np.testing.assert_allclose(runs[:, 0], np.repeat(expected, 12 // len(expected)), rtol=2e-5)
    assert summary["baselines"][0]["efficiency"] > 1


def test_features_far_smaller_than_the_range():
    peak = design(curve("a: 1, m: {value: 512.3, sd: 0}, s: 0.2", "a*exp(-((x - m)/s)^2)"), case_on(200, 800, 3))[0]
    assert peak[:, 0] == pytest.approx(512.3 + 0.2 * np.sqrt(0.75) * np.array([-1, 0, 1]), abs=1e-4)
    logistic = curve("lo: 0, hi: 100, E: 1e-7, n: 1.2", "lo + (hi - lo)/(1 + (E/x)^n)")
    doses = design(logistic, case_on(0, 1e-3, 4))[0][:, 0]
    assert 1.2 * np.log(doses[1:3] / 1e-7) == pytest.approx([-1.0436, 1.0436], abs=1e-3)


def test_log_det_of_atkinson_et_al():
    assert design(COMPARTMENTS, case_on(0, 48))[1]["log_det"] == pytest.approx(7.38869, abs=1e-5)


def test_singular_c_optimal_design():
    exact = re.sub(r"(\d+\.\d+)", r"{value: \1, sd: 0}", COMPARTMENTS)
    _, summary = design(exact, case_on(0, 48, 74, "criterion: {c: c/a - c/b}"))
    points, weights = support(summary)
    assert (round(points[0, 0], 3), round(points[1, 0], 2)) == (0.233, 17.63)
    assert weights[0] == pytest.approx(0.0135, abs=5e-5)
    c, a, b = 21.8, 0.05884, 4.298
    area = np.array([1 / a - 1 / b, -c / a**2, c / b**2])
    inverse = np.linalg.pinv(summary["information"], 1e-12)
    assert area @ inverse @ area == pytest.approx(2193.9, abs=0.05)
    np.testing.assert_allclose(summary["information"] @ inverse @ area, area, rtol=1e-5)


@pytest.mark.parametrize(
    ("criterion", "points", "weights"),
    [
        ("A", [-1, 0, 1], [1 / 4, 1 / 2, 1 / 4]),
        ("I", [-1, 0, 1], [1 / 4, 1 / 2, 1 / 4]),
        ("E", [-1, 0, 1], [1 / 5, 3 / 5, 1 / 5]),
        ("{Ds: b}", [-1, 1], [1 / 2, 1 / 2]),
        ("{c: a + 0.3*b + 0.09*c}", [0.3], [1]),
    ],
)
def test_textbook_designs_for_a_quadratic(criterion, points, weights):
    _, summary = design(QUADRATIC, case_on(-1, 1, 20, f"criterion: {criterion}"))
    np.testing.assert_allclose(np.column_stack(support(summary)), np.column_stack([points, weights]), atol=1e-4)
    if criterion == "A":
        assert np.trace(np.linalg.inv(summary["information"])) == pytest.approx(8)


def test_full_quadratic_in_two_factors():
    _, summary = design(SURFACE, "{samples: 6, inputs: {x: {range: [-1, 1]}, z: {range: [-1, 1]}}}")
    points, weights = support(summary)
    assert points.tolist() == [[x, z] for x in (-1, 0, 1) for z in (-1, 0, 1)]
    expected = np.array([0.09619, 0.08016, 0.14579])[np.abs(points).sum(axis=1).astype(int)]
    np.testing.assert_allclose(weights, expected, atol=1e-5)
    # The saturated design of Box and Draper (1971), which leaves the support.
    best = [[-1, -1], [1, -1], [-1, 1], [-0.1315, -0.1315], [1, 0.3945], [0.3945, 1]]
    rows = [[1, x, z, x * z, x * x, z * z] for x, z in best]
    assert summary["log_det"] >= np.log(np.linalg.det(rows) ** 2 / 6**6) - 1e-6


@pytest.mark.parametrize("criterion", CRITERIA)
def test_exact_design_on_levels_is_the_best_of_all(criterion):
    levels = [0.1, 0.3, 1, 2, 5, 12, 20, 40]
    case = f"{{samples: 5, criterion: {criterion}, inputs: {{x: {{levels: {levels}}}}}}}"
    runs, summary, _ = designed(COMPARTMENTS, case)
    problem, even = mixture_after(COMPARTMENTS, case, []), np.full(5, 0.2)
    best = max(problem.true_value(np.array(x)[:, None], even) for x in combinations_with_replacement(levels, 5))
    assert problem.true_value(runs, even) == pytest.approx(best, abs=1e-9)
    assert summary["efficiency_bound"] <= 1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_sensitivity_and_curvature_match_differences(criterion):
    model = curve("c: 21.8, a: {value: 0.06, sd: 0.01}, b: 4.298", "c*(exp(-a*x) - exp(-b*x))")
    problem = mixture_after(model, case_on(0, 48, 9, f"criterion: {criterion}"), [3.0])
    roots, weights = problem.roots(np.array([[0.2], [1], [6], [30]])), np.array([0.1, 0.2, 0.3, 0.4])
    here, *pairs = (
        Tangent.at(problem, problem.information(roots, weights + step), sharpest=3)
        for step in np.vstack([np.zeros(4), 1e-6 * np.eye(4), -1e-6 * np.eye(4)])
    )
    slopes = [(up.value - down.value) / 2e-6 for up, down in zip(pairs[:4], pairs[4:], strict=True)]
    bends = [
        (down.sensitivity(roots) - up.sensitivity(roots)) / 2e-6 for up, down in zip(pairs[:4], pairs[4:], strict=True)
    ]
    np.testing.assert_allclose(here.sensitivity(roots), slopes, atol=1e-6)
    np.testing.assert_allclose(here.curvature(roots), bends, atol=1e-5)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(a=st.floats(0.01, 1), ratio=st.floats(2, 500), lifetimes=st.floats(0.5, 50))
def test_equivalence_theorem_on_an_independent_grid(a, ratio, lifetimes):
    b, high = a * ratio, lifetimes / a
    _, summary = design(curve(f"c: 1, a: {a}, b: {b}", "c*(exp(-a*x) - exp(-b*x))"), case_on(0, high))
    points, weights = support(summary)

    def gradients(x):
        return np.array([np.exp(-a * x) - np.exp(-b * x), -x * np.exp(-a * x), x * np.exp(-b * x)])

    root = np.linalg.qr((gradients(points[:, 0]) * np.sqrt(weights)).T, mode="r")
    variances = (np.linalg.solve(root.T, gradients(np.geomspace(1e-6, high, 20_000))) ** 2).sum(axis=0)
    assert variances.max() == pytest.approx(3, abs=1e-3)


def test_counts_and_noise_formulas():
    counts = "{parameters: {a: 3, b: 0.5}, inputs: [x], outputs: {n: {counts: exp(a - b*x)}}}"
    assert support(design(counts, case_on(0, 30))[1])[0][:, 0] == pytest.approx([0, 4], abs=1e-4)  # 0 and 2/b
    _, summary = design(curve("a: 1, s: 2", "a*x", noise="s"), case_on(0, 1))
    np.testing.assert_allclose(summary["information"], np.diag([1 / 4, 2 / 4]))
    _, summary = design(curve("a: 1", "a*x", noise="0.1"), "{samples: 1, inputs: {x: {levels: [1]}}}")
    assert summary["information"] == [[pytest.approx(100)]]


def test_two_outputs_against_a_general_optimiser():
    outputs = "{A: {mean: exp(-a*x), noise: 1}, B: {mean: a/(a - b)*(exp(-b*x) - exp(-a*x)), noise: 2}}"
    text = f"{{parameters: {{a: 0.7, b: 0.2}}, inputs: [x], outputs: {outputs}}}"
    model = model_of(text)

    def loss(x):
        law = model.observe(model.nominal, x[:, None])
        rows = (law.mean_by_parameter / law.sd[..., None]).reshape(-1, 2)
        return -np.linalg.slogdet(rows.T @ rows / 2)[1]

    assert design(text, case_on(0, 20, 2))[1]["log_det"] == pytest.approx(-minimize(loss, [1, 7]).fun, abs=1e-7)


def test_previous_runs_count(tmp_path):
    (tmp_path / "before.csv").write_text("x,y\n-1,0\n1,0\n1,0\n-1,0\n0,NA\n0,NA\n")
    runs, summary = design(QUADRATIC, case_on(-1, 1, 2, "previous: before.csv"), folder=tmp_path)
    assert runs.tolist() == [[0], [0]]
    assert summary["standard_errors"]["b"] == pytest.approx(0.5)


def test_limits_restrict_the_region():
    runs, _ = design(
        enzyme("V: {value: 200, sd: 0}, K: {value: 0.1, sd: 0}"), case_on(0, 1.1, 2, "limits: {y: [-inf, 150]}")
    )
    assert runs[:, 0] == pytest.approx([0.1 * 0.3 / (0.2 + 0.3), 0.3], rel=1e-5)
    with pytest.raises(UserError, match=r"limits\.y: no run"):
        design(enzyme(), case_on(0, 1.1, 2, "limits: {y: [190, 300]}"))


def test_a_singular_optimum_gives_way_to_one_that_works_for_other_values():
    """Two times determine the area only at the very values that they were chosen for."""
    runs, summary = design(COMPARTMENTS, case_on(0, 48, 74, "criterion: {c: c/a - c/b}"))
    assert len(np.unique(runs)) >= 3 and set(summary["assumed_sd"]) == {"a", "b", "c"}
    area = np.array([1 / 0.05884 - 1 / 4.298, -21.8 / 0.05884**2, 21.8 / 4.298**2])
    assert 2193.9 < area @ np.linalg.solve(summary["information"], area) < 2193.9 / 0.95


def test_limits_hold_on_fresh_parameters():
    text = enzyme("V: {value: 200, sd: 10}, K: {value: 0.1, sd: 0.01}")
    runs, _ = design(text, case_on(0, 1.1, 4, "limits: {y: [80, 150]}"))
    model = Model(job_of(text, case_on(0, 1)).model)
    means = model.observe(Belief.stated(model).draws(5000, np.random.default_rng(7))[:, None], runs).mean
    assert ((means >= 80) & (means <= 150)).all(axis=(1, 2)).mean() >= 0.99


def test_uncertain_parameters_give_a_design_that_is_better_on_average():
    text = curve("c: 21.8, a: {value: 0.05884, sd: 0.1, bounds: [0.01, 1]}, b: 4.298", "c*(exp(-a*x) - exp(-b*x))")
    model = Model(job_of(text, case_on(0, 48)).model)
    designs = [design(source, case_on(0, 48))[0] for source in (text, COMPARTMENTS)]
    gains = [
        np.subtract(
            *(np.linalg.slogdet(total_information(model, theta, experiment_of(model, runs)))[1] for runs in designs)
        )
        for theta in Belief.stated(model).draws(300, np.random.default_rng(3))
    ]
    assert np.mean(gains) > 3 * np.std(gains) / np.sqrt(300)


def test_more_choice_or_more_runs_never_hurt():
    choices = ["levels: [0.5, 2, 20]", "levels: [0.25, 0.5, 2, 20]", "range: [0.25, 20]"]
    by_choice = [design(COMPARTMENTS, f"{{samples: 7, inputs: {{x: {{{x}}}}}}}")[1]["log_det"] for x in choices]
    by_runs = [design(COMPARTMENTS, case_on(0, 48, n))[1]["log_det"] + 3 * np.log(n) for n in range(3, 8)]
    assert (np.diff(by_choice) > 0).all()
    assert (np.diff(by_runs) > 0).all()


@pytest.mark.parametrize(
    ("model", "samples", "message"),
    [
        (curve("a: 1, b: 2", "a*b*x"), 4, "a and b cannot be told apart"),
        (curve("a: 1, b: 2", "a + b*log(x)"), 4, r"at x = 0, output 'y' fails: log\(x\) is undefined"),
        (curve("a: 1, c: 0.3123", "a/(x - c)"), 4, r"near x = 0.312\d* the information grows"),
        (curve("a: 1, c: 0.3123", "a*sqrt(x - c)"), 4, r"near x = 0.312\d* the information grows"),
        (QUADRATIC, 2, "samples: 2 is too few"),
    ],
)
def test_refusals(model, samples, message):
    with pytest.raises(UserError, match=message):
        design(model, case_on(0, 1, samples))


def test_score_of_the_puromycin_design():
    summary = scored(enzyme("V: 212.684, K: 0.064121"), case_on(0, 1.1, 3), x=puromycin()[0])
    assert summary["efficiency_bound"] == pytest.approx(0.769, abs=5e-4)


def test_score_warns_of_runs_outside_the_region():
    (warning,) = scored(enzyme(noise=1), case_on(0, 1.1), x=[0.1, 5])["warnings"]
    assert "first in DataFrame, row 3" in warning


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    logs=st.tuples(*[st.floats(-1, 1)] * 3),
    criterion=st.sampled_from(["E", *CRITERIA]),
    samples=st.integers(3, 15),
    limits=st.sampled_from(["", "limits: {y: [-inf, 0.07]}"]),
)
def test_every_design_is_certified_and_admissible(logs, criterion, samples, limits):
    a, b, c = 10 ** np.array(logs)
    model = curve(f"a: {a}, b: {b}, c: {c}", "c*exp(-a*x/5)*cos(b*x)")
    x = design(model, case_on(0, 15, samples, f"criterion: {criterion}, {limits}"))[0][:, 0]
    assert ((x >= 0) & (x <= 15)).all()
    assert not limits or (c * np.exp(-a * x / 5) * np.cos(b * x) <= 0.07 + 1e-12).all()


def test_a_sigmoid_gets_one_design_however_it_is_spelt():
    """The optimum has b(x − m) = ±z, where z tanh(z/2) = 1/2."""
    for mean in ("1/(1 + exp(-b*(x - m)))", "exp(b*(x - m))/(1 + exp(b*(x - m)))", "(1 + tanh(b*(x - m)/2))/2"):
        runs, summary = design(curve("b: 1, m: {value: 50, sd: 0}", mean), case_on(0, 500, 8))
        z = np.abs(runs[:, 0] - 50)
        np.testing.assert_allclose(z * np.tanh(z / 2), 0.5, rtol=1e-4)
        assert summary["efficiency_bound"] > 0.999


def test_a_decay_from_a_calendar_year():
    runs, _ = design(curve("a: 1, tau: 2", "a*exp(-(x - 2020)/tau)"), case_on(2020, 2030, 2))
    np.testing.assert_allclose(runs[:, 0] - 2020, [0, 2], atol=1e-3)


@pytest.mark.parametrize("mean", ["a*(exp(-b*x) - exp(-3*x))", "a*x/(b + x)", "a*x^2*exp(-b*x)"])
def test_noise_that_vanishes_with_the_signal_is_named(mean):
    with pytest.raises(UserError, match=r"noise of 'y' vanishes\. Add a constant"):
        design(curve("a: 2, b: 0.3", mean, noise=f"0.1*{mean}"), case_on(0, 24))


def test_equal_rates_are_refused_for_their_zero_over_zero():
    with pytest.raises(UserError, match="0/0"):
        scored(
            curve("ka: 0.013, CL: 0.39", "ka/(ka - CL/30)*(exp(-CL/30*x) - exp(-ka*x))"),
            case_on(0, 200),
            x=[1, 3, 6, 12, 24, 48, 96, 200],
        )
