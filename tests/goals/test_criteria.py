import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models import spec_of
from oedflow.errors import UserError
from oedflow.goals.criteria import build_criterion
from oedflow.io.config.case import CriterionSpec
from oedflow.model.model import Model

MODEL = Model(spec_of("{parameters: {a: 2, b: -3, c: 0}, inputs: [x], outputs: {y: {mean: a + b*x + c*x^2}}}"))
MOMENT = np.array([[1, 0, 1 / 3], [0, 1 / 3, 0], [1 / 3, 0, 1 / 5]])
RELATIVE = np.diag([1 / 2, 1 / 3, 1])
TEXTBOOK = [
    ("D", lambda cov: np.linalg.det(cov) ** (1 / 3)),
    ("A", lambda cov: np.trace(RELATIVE @ cov @ RELATIVE)),
    ("E", lambda cov: np.linalg.eigvalsh(RELATIVE @ cov @ RELATIVE)[-1]),
    ("I", lambda cov: np.trace(MOMENT @ cov)),
    ({"c": "a*b"}, lambda cov: np.array([-3, 2, 0]) @ cov @ np.array([-3, 2, 0])),
    ({"Ds": ["a", "c"]}, lambda cov: np.linalg.det(cov[::2, ::2]) ** (1 / 2)),
]
NAMES = [name for name, _ in TEXTBOOK]


def criterion_of(name, theta=MODEL.nominal, moment=MOMENT):
    goal = CriterionSpec.model_validate(name)
    model = Model(MODEL.spec.reporting(goal.c))
    return build_criterion(goal, model, theta, lambda: moment)


def random_matrices(seed, *shape):
    factors = np.random.default_rng(seed).normal(size=(*shape, 3, 6))
    return factors @ factors.mT


def information_at(*points):
    rows = np.vander(points, 3, increasing=True)
    return rows.T @ rows


@pytest.mark.parametrize(("name", "variance"), TEXTBOOK)
def test_value_is_the_textbook_formula(name, variance):
    stack = random_matrices(0, 2, 4)
    expected = [[-np.log(variance(np.linalg.inv(matrix))) for matrix in row] for row in stack]
    np.testing.assert_allclose(criterion_of(name).value(stack), expected, atol=1e-11)


@pytest.mark.parametrize("name", NAMES)
def test_gradient_matches_differences(name):
    criterion, (matrix, step) = criterion_of(name), random_matrices(1, 2)
    slope = (criterion.value(matrix + 1e-6 * step) - criterion.value(matrix - 1e-6 * step)) / 2e-6
    assert np.sum(criterion.gradient(matrix) * step) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("name", NAMES)
@settings(derandomize=True, max_examples=20, deadline=None)
@given(seed=st.integers(0, 10**6), factor=st.floats(1e-6, 1e6))
def test_homogeneous_and_increasing(name, seed, factor):
    criterion, (matrix, more) = criterion_of(name), random_matrices(seed, 2)
    assert criterion.value(factor * matrix) - criterion.value(matrix) == pytest.approx(np.log(factor), abs=1e-9)
    assert criterion.value(matrix + more) > criterion.value(matrix)


@pytest.mark.parametrize("name", NAMES)
def test_efficiency_does_not_depend_on_units(name):
    units, stack = np.array([1e-10, 1e9, 1]), random_matrices(2, 2)
    rescaled = criterion_of(name, MODEL.nominal * units, MOMENT / np.outer(units, units))
    np.testing.assert_allclose(
        np.diff(rescaled.value(stack / np.outer(units, units))), np.diff(criterion_of(name).value(stack))
    )


@pytest.mark.parametrize("name", NAMES)
def test_unusable_matrices_lose(name):
    stack = np.array(
        [information_at(-1.0, 1.0), np.zeros((3, 3)), np.full((3, 3), np.nan), np.diag([1, np.inf, 1]), -np.eye(3)]
    )
    assert (criterion_of(name).value(stack) == -np.inf).all()
    assert not criterion_of(name).gradient(stack).any()


def test_singular_but_estimable():
    assert criterion_of({"Ds": ["b"]}).value(information_at(-1.0, 1.0)) == pytest.approx(np.log(2))
    assert criterion_of({"c": "a + b/2 + c/4"}).value(information_at(0.5, 0.5)) == pytest.approx(np.log(2))
    assert criterion_of({"c": "a"}).value(information_at(0.0)) == pytest.approx(0)
    assert criterion_of({"c": "a + 1e-20*b"}).value(information_at(0.0)) == -np.inf


def test_a_flat_quantity_is_refused():
    with pytest.raises(UserError, match="zero or undefined"):
        criterion_of({"c": "c^2"})
