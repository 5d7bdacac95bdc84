import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from constraints import ANY_INPUT, TWO_INPUTS, assert_obeys
from models import job_of, sequence_problem
from oedflow.engine.random_numbers import new_stream
from oedflow.errors import UserError
from oedflow.experiment.signals import assorted_signals
from oedflow.optimise.sequence.moves import propose


@given(ANY_INPUT, ANY_INPUT, st.integers(1, 40), st.integers(0, 99))
def test_repairs_signals_and_edits_obey_every_constraint(u, v, samples, seed):
    case, rng = f"{{samples: {samples}, inputs: {{u: {u}, v: {v}}}}}", np.random.default_rng(seed)
    job, space = job_of(TWO_INPUTS, case), sequence_problem(TWO_INPUTS, case).space
    repaired, edits = space.nearest(4 * rng.standard_normal((samples, 2, 4))), np.empty((samples, 2, 64))
    propose(space.bounds, repaired[..., 0], new_stream(rng), edits)
    for batch in (repaired, assorted_signals(space, rng), edits):
        assert_obeys(job, batch)
    np.testing.assert_allclose(space.nearest(repaired), repaired, atol=1e-9)


def test_a_given_input_is_read_and_must_be_long_enough(tmp_path):
    (tmp_path / "weather.csv").write_text("v\n3\n4\n5\n")
    case = "{samples: 2, inputs: {u: {power: 1}, v: {given: weather.csv}}}"
    space = sequence_problem(TWO_INPUTS, case, folder=tmp_path).space
    assert space.nearest(np.zeros((2, 2, 1)))[:, 1, 0].tolist() == [3, 4]
    with pytest.raises(UserError, match=r"weather.csv: it has 3 rows of 'v', and the case has 9"):
        sequence_problem(TWO_INPUTS, case.replace("2", "9"), folder=tmp_path)
