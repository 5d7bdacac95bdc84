import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.family import Family
from oedflow.seeds import generator

HOLDS = st.integers(1, 4)
LEVELS = st.builds(InputSpec, levels=st.lists(st.integers(-5, 5), min_size=1, max_size=2, unique=True), hold=HOLDS)
CONTINUOUS = st.builds(
    lambda limits, hold: InputSpec(**limits, hold=hold),
    st.sampled_from(
        [
            {"power": 1e-8},
            {"range": (300, 400)},
            {"range": (-1, 3), "power": 2},
            {"range": (2, 9), "power": 5},
            {"range": (-9, -2), "power": 50},
        ]
    ),
    HOLDS,
)
FAMILIES = st.one_of(
    st.tuples(st.just("markov"), st.lists(LEVELS, min_size=1, max_size=2)),
    st.tuples(st.just("ar"), st.lists(CONTINUOUS, min_size=1, max_size=3)),
)


@given(FAMILIES, st.integers(1, 2), st.integers(1, 40), st.integers(0, 99))
def test_every_realisation_obeys_its_constraints_exactly(kind_and_inputs, order, samples, seed):
    kind, inputs = kind_and_inputs
    family, rng = (Family(kind, order, {f"u{i}": spec for i, spec in enumerate(inputs)}, samples), generator(seed))
    realisation = family.draw(family.project(rng.normal(0.5, 1, family.dimension)), rng)
    assert realisation.shape == (samples, len(inputs))
    for values, spec in zip(realisation.T, inputs, strict=True):
        low, high = spec.range or (-np.inf, np.inf)
        assert low <= values.min() <= values.max() <= high
        assert spec.levels is None or set(values) <= set(spec.levels)
        assert spec.power is None or np.mean(values**2) <= spec.power
        assert ((np.flatnonzero(np.diff(values)) + 1) % spec.hold == 0).all()


def test_full_amplitude_uses_all_the_power():
    family = Family("ar", 1, {"u": InputSpec(power=3, hold=7)}, 100)
    np.testing.assert_allclose(np.mean(family.draw(np.array([0.2, 1.0]), generator(1)) ** 2), 3)


def test_inputs_with_one_hold_can_move_together_and_keep_their_columns():
    binary, slow = InputSpec(levels=[-1, 1]), InputSpec(levels=[7], hold=2)
    family = Family("markov", 1, {"a": binary, "b": slow, "c": binary}, 50)
    a, b, c = family.draw(np.array([0, 0.5, 0.5, 0, 1]), generator(1)).T
    assert set(a) == {-1, 1}
    assert (c == -a).all()
    assert (b == 7).all()
