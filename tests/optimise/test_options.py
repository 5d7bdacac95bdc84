"""Each option of a dynamic case does what the reference says."""

from functools import cache

import numpy as np
import pytest

from constraints import assert_obeys
from models import QUADRATIC, designed, estimate, job_of, sequence_problem, white
from oedflow.estimators.particle import particle
from oedflow.estimators.settings import ParticleEstimator
from oedflow.optimise.gpo import search as gpo
from oedflow.optimise.sequence import search
from oedflow.papers.valenzuela import estimator6

SEQUENCE = "{samples: 30, inputs: {u: {range: [-1, 1]}}, search: {effort: 0.02}, estimator: {method: auto}}"
GPO = """{samples: 30, inputs: {u: {levels: [-1, 0, 1]}}, search: {method: gpo, iterations: 12},
    estimator: {method: ffbsi, particles: 50}}"""

outcome = cache(lambda case: designed(QUADRATIC, case))


def with_option(case, after, option):
    return case.replace(after, f"{after}, {option}", 1)


def calls_to(monkeypatch, owner, name, case):
    """The positional arguments of each call that designing this case makes."""
    calls, original = [], getattr(owner, name)
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *given, **named: calls.append(given) or original(*given, **named))
        designed(QUADRATIC, case)
    return calls


@pytest.mark.parametrize(
    ("case", "option"), [(SEQUENCE, "hold: 3"), (SEQUENCE, "max_step: 0.5"), (SEQUENCE, "power: 0.3"), (GPO, "hold: 2")]
)
def test_a_constraint_is_obeyed_where_the_free_design_breaks_it(case, option):
    job = job_of(QUADRATIC, constrained := with_option(case, "1]", option))
    assert_obeys(job, outcome(constrained).inputs)
    with pytest.raises(AssertionError):
        assert_obeys(job, outcome(case).inputs)


def test_effort_scales_the_work(monkeypatch):
    work = [
        calls_to(monkeypatch, search, "_Search", SEQUENCE.replace("0.02", effort))[0][1] for effort in ("0.01", "0.03")
    ]
    assert work[1] == pytest.approx(3 * work[0])


def test_error_is_worked_towards():
    assert outcome(with_option(SEQUENCE, "auto", "error: 0.0001")).summary["log_det_se"] <= 1e-4
    assert outcome(with_option(SEQUENCE, "auto", "error: 0.1")).summary["log_det_se"] > 1e-4


def test_particles_are_where_the_filters_start(monkeypatch):
    sizes, original = [], particle.Filters
    monkeypatch.setattr(particle, "Filters", lambda *given: sizes.append(given[1]) or original(*given))
    estimate(QUADRATIC, white(30), ParticleEstimator(method="particle", particles=500, error=0.1))
    assert sizes[0] == 512


def test_the_order_is_the_length_of_the_words():
    (process,) = outcome(with_option(GPO, "gpo", "order: 2")).summary["search"]["processes"]
    assert len(process["probabilities"]) == 3**2


def test_the_surrogate_takes_over_after_the_starts():
    peaks = outcome(with_option(GPO, "gpo", "starts: 3")).summary["search"]["peaks"]
    assert np.isnan(peaks).tolist() == [True] * 2 + [False] * 10


def test_xi_raises_the_threshold_of_improvement(monkeypatch):
    low, high = (calls_to(monkeypatch, gpo, "_most_promising", with_option(GPO, "gpo", f"xi: {xi}")) for xi in (1, 3))
    assert high[0][1] - low[0][1] == pytest.approx(2)


def test_jitter_moves_the_proposals_and_not_the_starts():
    usual, jittered = (
        outcome(case).summary["search"]["scores"] for case in (GPO, with_option(GPO, "gpo", "jitter: 0.3"))
    )
    assert np.equal(usual, jittered)[:7].tolist() == [True] * 6 + [False]


def test_the_smoother_gets_its_settings(monkeypatch):
    case = with_option(GPO, "ffbsi", "trajectories: 9, rejection_limit: 7")
    once, twice = (
        calls_to(monkeypatch, estimator6, "backward_trajectories", with_option(case, "ffbsi", f"repeats: {repeats}"))
        for repeats in (1, 2)
    )
    assert len(twice) == 2 * len(once)
    assert {(system[0].shape[2], count, limit) for *_, system, count, _, limit in once} == {(50, 9, 7)}


@pytest.mark.parametrize(
    ("model", "case"),
    [
        (QUADRATIC, with_option(GPO, "samples: 30", "criterion: A")),
        (QUADRATIC.replace("gamma: 2", "gamma: {value: 2, sd: 0.3}"), GPO),
    ],
    ids=["criterion", "sd"],
)
def test_gpo_scores_by_the_cases_goal(model, case, monkeypatch):
    problem, seen = sequence_problem(model, case), []
    true_value = type(problem).true_value
    monkeypatch.setattr(type(problem), "true_value", lambda _, *given: seen.append(given) or true_value(_, *given))
    first = designed(model, case).summary["search"]["scores"][0]
    own, plain = (2 * (true_value(each, *seen[0]) - np.log(30)) for each in (problem, sequence_problem(QUADRATIC, GPO)))
    assert first == pytest.approx(own, abs=5e-5)
    assert first != pytest.approx(plain, abs=1e-3)
