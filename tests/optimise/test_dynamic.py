from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constraints import ANY_INPUT, TWO_INPUTS, assert_obeys
from models import (
    BEST_KNOWN,
    LINEAR,
    QUADRATIC,
    STATE_DEPENDENT_NOISE,
    designed,
    estimate,
    job_of,
    model_of,
    repeated,
    sequence_problem,
    simulated,
)
from oedflow.errors import UserError
from oedflow.io.tables.table import write_table
from oedflow.optimise.sequence import candidates, search
from oedflow.optimise.sequence.ascent import Ascent
from oedflow.optimise.sequence.cube import UnitCube
from oedflow.optimise.sequence.scenarios import Draft

QUICK = "search: {effort: 0.1}"
GAIN_AND_POLE = (
    "{parameters: {a: 0.5, b: 1}, inputs: u, states: {x: {next: a*x + b*u}}, outputs: {y: {mean: x, noise: 1}}}"
)
UNCERTAIN = LINEAR.replace("phi: 0.8", "phi: {value: 0.8, sd: 0.03}")


def design(model, case, **options):
    return designed(model, f"{{{case}}}", **options)


def information(model, inputs, theta=None):
    return estimate(model, inputs, theta=theta)


@pytest.mark.parametrize(("model", "levels", "best"), BEST_KNOWN.values(), ids=BEST_KNOWN)
def test_default_settings_reach_the_best_known_designs(model, levels, best):
    summary = design(model, f"samples: 1000, inputs: {{u: {{levels: {levels}}}}}").summary
    assert summary["log_det"] > best - 0.01
    assert len(summary["baselines"]) == 5
    assert all(baseline["efficiency"] >= 1 for baseline in summary["baselines"])


def test_a_finite_memory_model_reaches_its_long_run_optimum():
    model = """{parameters: {a: 1, b: 1, c: 1, d: 1}, inputs: u, states: {last: {next: u}},
        outputs: {y: {mean: a*u + b*last + c*u^2 + d*last^2, noise: 1}}}"""
    found = design(model, "samples: 1000, inputs: {u: {levels: [-1, 0, 1]}}")
    assert np.exp(found.summary["log_det"]) == pytest.approx(0.179558, rel=0.003)
    uniform = np.random.default_rng(0).choice([-1.0, 0, 1], (100_000, 1))
    assert np.exp(information(model, uniform).log_det) == pytest.approx(0.10974, rel=0.02)


def test_under_a_power_limit_a_first_order_model_gets_its_sine():
    found = design(GAIN_AND_POLE, "samples: 1000, inputs: {u: {power: 1}}")
    assert np.exp(found.summary["log_det"]) == pytest.approx(12.953, rel=0.003)
    spectrum = np.abs(np.fft.rfft(found.inputs[:, 0], 20_000))
    assert 2 * np.pi * spectrum.argmax() / 20_000 == pytest.approx(0.39973, abs=0.01)


def test_more_freedom_is_no_worse():
    choices = ["levels: [-1, 1]", "levels: [-1, -1/3, 1/3, 1]", "range: [-1, 1]"]
    values = [design(QUADRATIC, f"samples: 200, inputs: {{u: {{{choice}}}}}").summary["log_det"] for choice in choices]
    assert np.diff(values).min() > 0


@settings(max_examples=12)
@given(ANY_INPUT, ANY_INPUT)
def test_every_design_obeys_its_constraints(u, v):
    case = f"{{samples: 100, inputs: {{u: {u}, v: {v}}}, search: {{effort: 0.02}}}}"
    found = designed(TWO_INPUTS, case)
    assert_obeys(job_of(TWO_INPUTS, case), np.stack([found.inputs, found.baseline], axis=2))


def test_each_criterion_is_best_served_by_its_own_design():
    criteria = ["D", "A", "E", "I", "{c: a/b}", "{Ds: [c]}"]
    case = "{samples: 80, inputs: {u: {power: 1}, v: {range: [0, 1]}}, search: {effort: 0.2}, criterion: %s}"
    problems = [sequence_problem(TWO_INPUTS, case % criterion) for criterion in criteria]
    matrices = np.array([designed(TWO_INPUTS, case % criterion).summary["information"] for criterion in criteria])
    for own, problem in enumerate(problems):
        values = problem.criterion.value(matrices)
        assert values[own] > values.max() - 0.005
        assert values[own] > values.min() + 0.02


GRADIENT_CASES = {
    "noisy states": (QUADRATIC.replace("gamma: 2", "gamma: {value: 2, sd: 0.2}"), "limits: {x: [-1, 1]}"),
    "rates, a start from the input and a varying noise": (
        """{parameters: {a: {value: 1, sd: 0.1}, b: 2, c: 0.3}, inputs: u, sample_time: 0.3,
        states: {x: {rate: b*u - a*x - c*x^3, initial: u}, z: {rate: x - z}},
        outputs: {y: {mean: z, noise: 1 + x^2}}}""",
        "limits: {y: [-3, 3], x: [-inf, 0.5]}, criterion: A",
    ),
    "an uncertain dead time": (
        """{parameters: {a: 1, lag: {value: 0.3, sd: 0.1, bounds: [0.01, 1]}}, inputs: {u: {delay: lag}},
        sample_time: 0.3, states: {x: {rate: u - a*x}}, outputs: {y: {mean: x, noise: 1}}}""",
        "limits: {x: [-0.2, 0.2]}",
    ),
}


@pytest.mark.parametrize("name", GRADIENT_CASES)
def test_the_adjoint_gradient_matches_differences_of_whole_runs(name):
    model, more = GRADIENT_CASES[name]
    problem = sequence_problem(model, f"{{samples: 12, inputs: {{u: {{range: [-1, 1], power: 0.2}}}}, {more}}}")
    inputs, steps = np.random.default_rng(0).uniform(-1, 1, (12, 1)), 1e-6 * np.eye(12)[..., None]
    lagrangian = Ascent(replace(candidates.prepare(problem), tolerance=1e-7), inputs).lagrangian
    differences = np.array([lagrangian(inputs + h).value - lagrangian(inputs - h).value for h in steps]) / 2e-6
    assert lagrangian(inputs).excess > 0
    np.testing.assert_allclose(lagrangian(inputs).slopes[:, 0], differences, atol=1e-5 * np.abs(differences).max())


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.sampled_from(["", ", hold: 3", ", max_step: 0.3", ", max_step: 0.4, first: 0, last: 1, hold: 2"]), st.integers(0)
)
def test_every_point_of_the_cube_is_an_admissible_sequence(more, seed):
    space = sequence_problem(GAIN_AND_POLE, f"{{samples: 20, inputs: {{u: {{range: [-1, 1]{more}}}}}}}").space
    rng, place = np.random.default_rng(seed), UnitCube(space, space.nearest(np.zeros((20, 1, 1)))[..., 0])
    point, weights, step = rng.random(len(place.start)), rng.normal(size=(20, 1)), rng.normal(size=len(place.start))
    sequence, derivatives = place.sequence(point)
    assert sequence == pytest.approx(space.nearest(sequence[..., None])[..., 0], abs=1e-8)
    assert UnitCube(space, sequence).sequence(UnitCube(space, sequence).start)[0] == pytest.approx(sequence)
    change = np.sum(weights * (place.sequence(point + 1e-8 * step)[0] - sequence)) / 1e-8
    assert place.pull_back(weights, derivatives) @ step == pytest.approx(change, abs=1e-5)


def test_units_do_not_change_the_design():
    scaled = """{parameters: {a: 5e-11, b: 1e9}, inputs: u, states: {x: {next: 1e10*a*x + b*u/1e9}},
        outputs: {y: {mean: x, noise: 1}}}"""
    case = f"samples: 60, inputs: {{u: {{levels: [-1, 1]}}}}, criterion: A, {QUICK}"
    first, second = (design(model, case).summary["standard_errors"] for model in (GAIN_AND_POLE, scaled))
    assert [1e10 * second["a"], second["b"] / 1e9] == pytest.approx([first["a"], first["b"]], rel=0.005)


def test_the_same_seed_gives_the_same_design():
    case = f"samples: 100, inputs: {{u: {{range: [-1, 1]}}}}, {QUICK}"
    first, second, other = (design(QUADRATIC, case, seed=seed) for seed in (1, 1, 2))
    assert first.summary == second.summary != other.summary


def test_confounded_parameters_are_named():
    with pytest.raises(UserError, match="b and c cannot be told apart"):
        design(
            TWO_INPUTS.replace("b*u + c*v^2", "b*c*u + v"),
            f"samples: 40, inputs: {{u: {{power: 1}}, v: {{power: 1}}}}, {QUICK}",
        )


@pytest.mark.parametrize("noise", ["", ", noise: 0.03"], ids=["noise-free", "noisy"])
def test_inputs_on_which_the_model_fails_lose(noise):
    model = f"""{{parameters: {{a: 0.3, b: 0.5}}, inputs: u, outputs: {{y: {{mean: x, noise: 0.1}}}},
        states: {{x: {{next: x - a*sqrt(x) + b*u, initial: 1{noise}}}}}}}"""
    found = design(model, f"samples: 100, inputs: {{u: {{range: [0, 1]}}}}, {QUICK}")
    states = simulated(model_of(model), np.array([0.3, 0.5]), found.inputs, np.random.default_rng(0), 1000).states
    assert 0 < states[:, :-1].min() < 0.5


@pytest.mark.parametrize("noise", ["", ", noise: 0.05"], ids=["noise-free", "noisy"])
def test_a_design_does_not_end_on_the_way_to_a_blow_up(noise):
    """Above x = 1 + √5 no admissible input brings the state back."""
    model = f"""{{parameters: {{a: 0.5, b: 1}}, inputs: u, outputs: {{y: {{mean: x, noise: 1}}}},
        states: {{x: {{next: a*x^2 + b*u{noise}}}}}}}"""
    found = design(model, f"samples: 60, inputs: {{u: {{range: [-2, 2]}}}}, {QUICK}")
    states = simulated(model_of(model), np.array([0.5, 1]), found.inputs).states
    assert 1 < np.abs(states).max() < 1 + np.sqrt(5)
    assert np.isfinite(found.summary["log_det"])


def test_a_previous_experiment_is_complemented(tmp_path):
    write_table(tmp_path / "first.csv", {"u": [1] * 400})
    case = f"samples: 100, inputs: {{u: {{levels: [-1, 1]}}}}, {QUICK}"
    alone, second = (
        design(GAIN_AND_POLE, case),
        design(GAIN_AND_POLE, f"{case}, previous: first.csv", folder=tmp_path),
    )
    earlier = 400 * information(GAIN_AND_POLE, repeated([1], 400)).matrix
    totals = [earlier + 100 * np.array(found.summary["information"]) for found in (alone, second)]
    assert np.linalg.det(totals[1]) > 1.1 * np.linalg.det(totals[0])
    assert list(second.summary["standard_errors"].values()) == pytest.approx(np.diag(np.linalg.inv(totals[1])) ** 0.5)


@pytest.mark.parametrize(("signal", "low", "high"), [("x", -1.5, 2.5), ("y", -np.inf, 2)])
def test_limits_hold_in_fresh_simulations(signal, low, high):
    found = design(
        UNCERTAIN, f"samples: 100, inputs: {{u: {{range: [-1, 1]}}}}, limits: {{{signal}: [{low}, {high}]}}, {QUICK}"
    )
    rng, runs = np.random.default_rng(5), 20_000
    phi, x, kept = rng.normal(0.8, 0.03, runs), np.zeros(runs), np.ones(runs, bool)
    for (u,) in found.inputs:
        y, x = x + rng.normal(0, 0.1, runs), phi * x + u + rng.normal(0, 0.1, runs)
        kept &= (low <= {"x": x, "y": y}[signal]) & ({"x": x, "y": y}[signal] <= high)
    assert 0.99 <= kept.mean() < 0.9999
    assert found.summary["limits"]["kept"] == pytest.approx(kept.mean(), abs=4 * np.sqrt(0.005 / 4000))


def test_without_randomness_a_limit_is_approached_and_never_crossed():
    exact = GAIN_AND_POLE.replace("0.5", "{value: 0.5, sd: 0}").replace("b: 1", "b: {value: 1, sd: 0}")
    found = design(exact, f"samples: 60, inputs: {{u: {{range: [-1, 1]}}}}, limits: {{x: [0, 1]}}, {QUICK}")
    states = simulated(model_of(GAIN_AND_POLE), np.array([0.5, 1]), np.vstack([found.inputs, [0]])).states
    assert states.min() >= 0 and 0.99 < states.max() <= 1


def test_a_limit_that_cannot_be_met_is_named():
    with pytest.raises(UserError, match=r"limits.y: no input was found.*'y' goes above 2"):
        design(LINEAR, f"samples: 40, inputs: {{u: {{range: [1, 2]}}}}, limits: {{x: [-1, 99], y: [-1, 2]}}, {QUICK}")


def test_a_design_for_an_uncertain_resonance_is_better_on_average():
    model = """{parameters: {frequency: %s, radius: 0.97}, inputs: u, outputs: {y: {mean: x, noise: 1}},
        states: {x: {next: 2*radius*cos(frequency)*x - radius^2*z + u}, z: {next: x}}}"""
    case = "samples: 200, inputs: {u: {levels: [-1, 1]}}, search: {effort: 0.05}"
    designs = [design(model % frequency, case).inputs for frequency in ("{value: 0.6, sd: 0.08}", 0.6)]
    gains = [
        np.subtract(*(information(model % 0.6, inputs, np.array([frequency, 0.97])).log_det for inputs in designs))
        for frequency in np.random.default_rng(7).normal(0.6, 0.08, 200)
    ]
    assert np.mean(gains) > 4 * np.std(gains) / np.sqrt(200)


@pytest.mark.slow
def test_where_linearisation_misleads_the_true_information_is_searched(monkeypatch):
    """Only the noise tells this model's two noise levels apart, and the linearisation does not see it."""
    monkeypatch.setattr(candidates, "SIGNALS", {"white": lambda settings, steps, _: np.resize([0.0, 1.0], (steps, 1))})
    case = "samples: 100, inputs: {u: {range: [-2, 2]}}, search: {effort: 0.3}"
    found = design(STATE_DEPENDENT_NOISE, case).summary
    monkeypatch.setattr(search, "DISAGREEMENT", np.inf)
    unchallenged = design(STATE_DEPENDENT_NOISE, case).summary
    assert found["search"]["winner"] in ("gpo", "patterns")
    assert found["log_det"] - unchallenged["log_det"] > 4 * np.hypot(found["log_det_se"], unchallenged["log_det_se"])


def test_a_usual_signal_wins_if_the_searched_sequence_fails(monkeypatch):
    model = "{parameters: {b: 1}, inputs: u, states: {x: {next: b*sqrt(u)}}, outputs: {y: {mean: x, noise: 1}}}"
    monkeypatch.setattr(search, "optimise", lambda objective, *_: [Draft(repeated([-1], 30), objective)])
    monkeypatch.setattr(candidates, "avoiding_failure", lambda *_: None)
    found = design(model, "samples: 30, inputs: {u: {range: [-1, 1]}}")
    assert found.summary["search"]["winner"] != "sequence"
    assert found.inputs.min() >= 0


def test_a_usual_signal_that_tuning_has_flattened_is_called_a_constant():
    model = "{parameters: {b: 1}, inputs: u, states: {x: {next: 0.9*x + b*u}}, outputs: {y: {mean: x, noise: 1}}}"
    found = design(model, f"samples: 60, inputs: {{u: {{range: [0, 1]}}}}, {QUICK}")
    names = [baseline["name"] for baseline in found.summary["baselines"]]
    assert names[0] == "constant" and names.count("constant") == 1
    assert np.ptp(found.baseline) < 0.05
