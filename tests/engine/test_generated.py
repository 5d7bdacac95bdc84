"""Models and formulas that nobody picked, against scipy and mpmath."""

from collections import Counter

import pytest

import generated_formulas
import generated_systems

QUICK, IN_ALL = len(generated_systems.KINDS), 42


@pytest.mark.parametrize("seed", [pytest.param(k, marks=[pytest.mark.slow] * (k >= QUICK)) for k in range(IN_ALL)])
def test_states_sensitivities_and_information_agree_with_scipy(seed):
    outcome, detail = generated_systems.compare(seed)
    assert outcome == "agrees", detail


@pytest.mark.parametrize("seed", [pytest.param(k, marks=[pytest.mark.slow] * (k >= 2)) for k in range(12)])
def test_values_and_derivatives_agree_with_mpmath_from_1e_minus_300_to_1e300(seed):
    comparisons = list(generated_formulas.compare(seed))
    assert [detail for outcome, *detail in comparisons if outcome == "wrong"] == []
    assert Counter(outcome for outcome, *_ in comparisons)["to 1e-9"] > len(comparisons) / 2


HARD = {
    "a kink at a subnormal number": 381,
    "the speed of a fast servo": 456,
    "a root that rises from dust": 599,
    "stiffness that only refused steps show": 638,
    "sensitivities beside a state that has died away": 771,
    "a pulse that is over before the next sample": 852,
    "Newton's method at an equilibrium": 925,
    "a long implicit step after a very short one": 1762,
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", HARD.values(), ids=HARD)
def test_a_hard_system_is_solved(seed):
    assert generated_systems.compare(seed)[0] in ("agrees", "scipy fails")


def test_the_comparisons_can_fail():
    system = generated_systems.generate(0)
    laws, simulated, information = generated_systems.ours(system)
    expected = generated_systems.reference(system)
    assert generated_systems.discrepancy((laws, simulated, 1.0001 * information), expected) > generated_systems.ACCURACY
    assert generated_formulas.judge("a*exp(b*x)", (2.0, 0.5, 2.0), (5.43656365692, 2.718281828459, 10.873)) == "wrong"
