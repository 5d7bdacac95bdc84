import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.cycles import prime_cycles
from oedflow.optimise.gpo.markov import MarkovChain
from oedflow.seeds import generator

SIZES = [(2, 1), (4, 1), (2, 2), (2, 3), (2, 4), (3, 2), (4, 2), (3, 3)]


def chain_on(letters, order):
    return MarkovChain({"u": InputSpec(levels=list(range(letters)))}, order)


def stationarity(letters, order):
    """The equations of (19): a law's first and last n - 1 letters have the same law."""
    words = np.eye(letters**order)
    return (words.reshape(len(words), -1, letters).sum(2) - words.reshape(len(words), letters, -1).sum(1)).T


@pytest.mark.parametrize(("order", "count"), [(1, 2), (2, 3), (3, 6), (4, 19), (5, 179)])
def test_binary_processes_have_the_known_numbers_of_extreme_points(order, count):
    assert len(prime_cycles(2, order)) == count


@pytest.mark.parametrize(("letters", "order"), SIZES)
def test_the_extreme_points_are_the_vertices_that_a_linear_program_finds(letters, order):
    laws, equations = chain_on(letters, order).extreme_points, stationarity(letters, order)
    np.testing.assert_allclose(equations @ laws.T, 0, atol=1e-15)
    np.testing.assert_allclose(laws.sum(axis=1), 1)
    constraints = np.vstack([equations, np.ones(laws.shape[1])])
    for cost in generator(1, "costs").standard_normal((10, laws.shape[1])):
        vertex = linprog(cost, A_eq=constraints, b_eq=np.eye(len(constraints))[-1]).x
        np.testing.assert_allclose(laws[(laws @ cost).argmin()], vertex, atol=1e-9)


@pytest.mark.parametrize(("letters", "order"), [(3, 1), (3, 2), (2, 3)])
def test_realisations_have_the_law_of_words_from_their_first_sample_on(letters, order):
    chain, rng, runs = chain_on(letters, order), generator(1, "words"), 3000
    point = chain.random_points(1, rng)[0]
    law = point @ chain.extreme_points
    draws = np.array([chain.draw(point, 10, rng)[:, 0] for _ in range(runs)]).astype(int)
    for start in (0, 10 - order):
        words = np.ravel_multi_index(draws[:, start : start + order].T, [letters] * order)
        errors = np.abs(np.bincount(words, minlength=len(law)) / runs - law)
        assert (errors <= 4 * np.sqrt(law * (1 - law) / runs) + 1 / runs).all()


def test_an_extreme_point_gives_its_cycle():
    alternating = chain_on(2, 2).draw(np.array([0.0, 0.0, 1.0]), 50, generator(1))[:, 0]
    assert (np.abs(np.diff(alternating)) == 1).all()


@given(st.lists(st.floats(-2, 2), min_size=3, max_size=3))
def test_any_vector_projects_onto_the_simplex(vector):
    weights = chain_on(3, 1).project(np.array(vector))
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
