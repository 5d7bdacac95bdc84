import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models import CONTINUOUS_LINEAR, COUNTS, LINEAR, QUADRATIC, TWO_STATES, model_of, repeated, simulated, spec_of
from oedflow.errors import ModelFailure
from oedflow.formulas import syntax

UNARY = [
    "exp(-({})^2)",
    "log(1 + ({})^2)",
    "sqrt(2 + sin({}))",
    "cos({})",
    "tanh({})",
    "atan({})",
    "erf({})",
    "abs({})",
    "-({})",
]
BINARY = [
    "({}) + ({})",
    "({}) - ({})",
    "({})*({})",
    "({})/(2 + ({})^2)",
    "(1 + ({})^2)^sin({})",
    "max({}, {})",
    "min({}, 0.2, {})",
]
FORMULAS = st.recursive(
    st.sampled_from(["a", "b", "u", "0.123456789012345", "3"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=6,
)


def regression(means, parameters="{a: 0.7, b: -1.3}", more=""):
    outputs = ", ".join(f"y{k}: {{mean: '{mean}'}}" for k, mean in enumerate(means))
    return model_of(f"{{parameters: {parameters}, inputs: [u], outputs: {{{outputs}}}, {more}}}")


@settings(max_examples=8)
@given(st.lists(FORMULAS, min_size=12, max_size=12))
def test_formulas_match_direct_evaluation_and_derivatives_match_differences(texts):
    texts = ["a*b", *texts]

    def direct(theta):
        values = {"a": float(theta[0]), "b": float(theta[1]), "u": 0.37}
        return np.array([syntax.substitute(syntax.parse(text), values) for text in texts])

    model = regression(texts)
    law = model.observe(model.nominal, [0.37])
    differences = [(direct(model.nominal + step) - direct(model.nominal - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(law.mean, direct(model.nominal), rtol=1e-12, atol=1e-14)
    np.testing.assert_allclose(law.mean_by_parameter.T, differences, rtol=1e-6, atol=1e-8)


def test_names_that_libraries_reserve_are_ordinary():
    names = ["gamma", "beta", "lambda", "E", "I", "S", "N", "θ", "frame", "v0"]
    model = regression([" + ".join(f"{name}*u^{k}" for k, name in enumerate(names))], dict.fromkeys(names, 1))
    assert model.observe(model.nominal, [2.0]).mean_by_parameter[0].tolist() == [2.0**k for k in range(10)]


def test_derivatives_take_their_limit_at_the_edge():
    means = [
        "u^a",
        "b + (u/a)^0.5",
        "b/(1 + (a/u)^a)",
        "exp(-a/u)",
        "sqrt(a*u)",
        "b + 1/(1 + exp(b*(log(u) - log(a))))",
    ]
    law = (model := regression(means)).observe(model.nominal, [0.0])
    assert law.mean_by_parameter.tolist() == [[0, 0], [0, 1], [0, 0], [0, 0], [0, 0], [0, 1]]


def test_a_table_interpolates_and_is_flat_beyond_its_ends():
    model = regression(["b*f(a*u)"], more="tables: {f: {x: [0, 1, 3], y: [1, 3, 2]}}")
    inputs = np.array([-1, 0.5, 2, 9])
    law = model.observe(model.nominal, inputs[:, None])
    np.testing.assert_allclose(law.mean[:, 0], -1.3 * np.interp(0.7 * inputs, [0, 1, 3], [1, 3, 2]))
    np.testing.assert_allclose(law.mean_by_parameter[:, 0, 0], -1.3 * inputs * [0, 2, -0.5, 0])


@pytest.mark.parametrize(
    ("text", "is_linear"),
    [
        (LINEAR, True),
        (TWO_STATES, True),
        (CONTINUOUS_LINEAR, True),
        (LINEAR.replace("phi*x + u", "exp(phi*u)*x + u^3"), True),
        (QUADRATIC, False),
        (COUNTS, False),
        (LINEAR.replace("phi*x", "phi/(1 + x)"), False),
        (LINEAR.replace("phi*x", "phi*x*sign(x)*abs(x)"), False),
        (LINEAR.replace("alpha*x", "alpha*abs(x)"), False),
        (LINEAR.replace("+ u,", "+ u*sign(u) + x/phi,"), True),
        (LINEAR.replace("u, noise: 0.1", "u, noise: 0.1 + x^2"), False),
    ],
)
def test_linearity_is_read_from_the_formulas(text, is_linear):
    assert spec_of(text).is_linear_gaussian == is_linear


def test_an_input_first_shows_in_the_next_row():
    model = model_of(LINEAR)
    assert simulated(model, model.nominal, repeated([1, 0, 0], 3)).outputs.ravel().tolist() == [0, 1, 0.8]


def test_simulated_noise_has_its_stationary_variance():
    model, runs = model_of(LINEAR), 4000
    last = simulated(model, model.nominal, repeated([0], 40), np.random.default_rng(0), runs).outputs[:, -1]
    assert last.var() == pytest.approx(0.01 / (1 - 0.64) + 0.01, rel=4 * np.sqrt(2 / runs))


@pytest.mark.parametrize(
    ("dynamics", "message"),
    [
        ("phi*sqrt(x) - u", r"sample 1 \(x = -1\), state 'x' fails: sqrt\(x\) is undefined"),
        ("phi*x^2 + 9*u", r"sample 7 .*, state 'x' blows up"),
    ],
)
def test_a_failure_names_the_state_and_the_sample(dynamics, message):
    model = model_of(LINEAR.replace("phi*x + u", dynamics))
    with pytest.raises(ModelFailure, match=message):
        simulated(model, model.nominal, repeated([1], 30))
