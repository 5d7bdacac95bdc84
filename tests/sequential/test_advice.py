import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from models import job_of
from oedflow.errors import UserError
from oedflow.results import as_mapping
from oedflow.sequential.advice import advise
from oedflow.sequential.sections import next_view
from regression_models import bump, case_on, curve, enzyme, puromycin, with_data

X = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
Y = 210 * X / (0.07 + X) + 15 * np.sin(5 * X) + 4 * np.random.default_rng(0).standard_normal(12)
RULES = ["bayes", "conditional", "robust", "L", "D"]


def advice(x=X, y=Y, more="", model=None, high=1.1, **options):
    return advise(with_data(model or enzyme(), case_on(0, high, more=more), x, y, **options))


def test_puromycin():
    assert advice(*puromycin(), "next: D").summary.next == [{"x": 1.1}]


@pytest.mark.parametrize(("rule", "best"), [("robust", -0.69), ("conditional", -0.57), ("L", 0), ("D", 0)])
def test_the_run_is_the_continuous_optimum(rule, best):
    kernel = ", variance: 1, length: 0.6" if len(rule) > 1 else ""
    case = case_on(-1, 1, more=f"next: {{rule: {rule}{kernel}}}")
    result = advise(with_data(bump("sqrt(0.05)"), case, [-1, -0.3, 0, 0.4, 1], [0.95, 1.35, 1.5, 1.1, 1.1]))
    assert result.runs.item() == pytest.approx(best, abs=0.005)
    assert result.scores(result.runs).item() <= result.scores(np.linspace(-1, 1, 20_001)[:, None]).min() + 1e-11


@pytest.mark.parametrize("rule", RULES)
def test_units_do_not_matter(rule):
    more = f"next: {{rule: {rule}, runs: 2}}"
    rescaled = advice(X * 1e-10, Y * 1e9, more, enzyme("V: 2e11, K: 1e-11"), 1.1e-10)
    np.testing.assert_allclose(rescaled.runs * 1e10, advice(more=more).runs, rtol=1e-4)


def test_bayes_is_the_default_and_says_what_it_assumed():
    summary = as_mapping(advice().summary)
    assert summary["rule"] == "bayes"
    assert summary["assumed"].keys() == {"noise", "noise_source", "variance", "length", "priors"}
    between_replicates = np.sqrt(np.mean((Y[::2] - Y[1::2]) ** 2) / 2)
    assert summary["assumed"]["noise"]["y"] == pytest.approx(between_replicates, rel=1 / np.sqrt(12))
    assert summary["noise"]["y"] > 2 * between_replicates


def test_every_option_counts():
    options = ["{}", "{variance: 3}", "{length: 0.05}", "{variance: 3, length: 0.05}", "robust", "conditional"]
    results = [advice(more=f"next: {option}") for option in options]
    assert len({result.runs.item() for result in results}) == len(options)
    assert results[3].summary.assumed.variance == {"y": pytest.approx(3)}
    assert results[3].summary.assumed.length == {"x": pytest.approx(0.05)}
    with pytest.raises(UserError, match=r"next\.length: D and L"):
        job_of(enzyme(), case_on(0, 1, more="next: {rule: L, length: 1}"))


def test_the_model_error_is_recovered():
    x = np.linspace(0, 1.1, 60)
    wiggle = 10 * np.sin(12 * x)
    result = advice(x, 210 * x / (0.07 + x) + wiggle + np.random.default_rng(1).standard_normal(60))
    (section,) = next_view(result)["sections"]
    grid, (v, k) = section["grid"], result.fit.theta
    truth = 210 * grid / (0.07 + grid) + 10 * np.sin(12 * grid) - v * grid / (k + grid)
    assert np.sqrt(np.mean((section["error"][0] - truth) ** 2)) < 1


def test_a_planned_run_counts_like_one_of_the_batch(tmp_path):
    first, second = advice(more="next: {runs: 2}").runs[:, 0]
    (tmp_path / "planned.csv").write_text(f"x\n{first}\n")
    assert advice(more="previous: planned.csv", folder=tmp_path).runs.item() == pytest.approx(second)


def test_limits_hold_under_the_fit():
    result = advice(more="next: D, limits: {y: [0, 190]}")
    (v, k), x = result.fit.theta, result.runs.item()
    assert v * x / (k + x) < 190 < v * 1.1 / (k + 1.1)


def test_too_few_runs_start_from_the_nominal_values():
    both = advice([], [], "next: {runs: 2}").runs[:, 0]
    assert both == pytest.approx([0.1 * 1.1 / 1.3, 1.1], rel=1e-5)
    assert advice(both[:1], [90]).runs.item() == pytest.approx(1.1)
    assert advice([0.5, 0.5, 1], [np.nan, np.nan, 2]).summary.missing == 2


def test_several_factors_and_outputs():
    outputs = "{p: {mean: a*x/(b + x + z)}, q: {counts: 20*a*exp(-b*z)}}"
    model = f"{{parameters: {{a: 2, b: 0.5}}, inputs: [x, z], outputs: {outputs}}}"
    case = "{samples: 4, inputs: {x: {range: [0, 5]}, z: {levels: [0, 1, 3]}}, next: {runs: 3}}"
    rng = np.random.default_rng(2)
    x, z = rng.uniform(0, 5, 15), rng.choice([0, 1, 3], 15)
    y = np.column_stack([2 * x / (0.5 + x + z) + 0.05 * rng.standard_normal(15), rng.poisson(40 * np.exp(-z / 2))])
    y[:4, 0] = np.nan
    result = advise(with_data(model, case, np.column_stack([x, z]), y))
    grid = np.array([[x, z] for x in np.linspace(0, 5, 500) for z in (0, 1, 3)])
    assert result.region.contains(result.runs).all()
    assert result.scores(result.runs[:1]).item() <= result.scores(grid).min() + 1e-12


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    rows=st.lists(
        st.tuples(st.sampled_from([0, 0.1, 0.5, 1.1, 3]), st.sampled_from([0, 1, -5, 100, 101, 1e6])), max_size=6
    ),
    rule=st.sampled_from(RULES),
    model=st.sampled_from([enzyme(), enzyme(noise=1e-6), bump(), curve("a: 0, k: 1, c: 0", "a*exp(-k*x) + c")]),
)
@example([(0, 1), (0, 1), (0, 1), (0.5, 1)], "bayes", curve("a: 0, k: 1, c: 0", "a*exp(-k*x) + c"))
@pytest.mark.filterwarnings("error")
def test_any_data_give_a_run_in_the_range(rows, rule, model):
    x, y = np.array(rows, dtype=float).reshape(-1, 2).T
    try:
        result = advice(x, y, f"next: {rule}", model)
    except UserError as error:
        assert len(rows) < 3
        assert "whatever runs are made" in str(error)
        return
    assert 0 <= result.runs.item() <= 1.1
    if result.fit:
        assert np.isfinite(result.scores(result.runs)).all()
        assert np.isfinite(next_view(result)["sections"][0]["error"]).all()
