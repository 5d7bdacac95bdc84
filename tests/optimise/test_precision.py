"""`precision`, and regions that `require` restricts."""

import math

import numpy as np
import pytest

import sampled_plants as plants
from models import config_of
from oedflow import api
from protocol_cases import SCHEFFE, SERIES_REACTION, SHARES

LINE = "{parameters: {a: 2, b: 0.5}, inputs: [x], outputs: {y: {mean: a + b*x, noise: 0.1}}}"
GAIN = "{parameters: {g: 2}, inputs: [u], states: {x: {next: g*u}}, outputs: {y: {mean: x, noise: 0.1}}}"


def design(model, case, **options):
    return api.design(config_of(model, case), "c", **options)


def test_the_fewest_runs_of_a_line_follow_from_its_formula_and_their_errors_hold():
    result = design(LINE, "{samples: 1000, precision: {b: 2.1%}, inputs: {x: {range: [-1, 1]}}}", evidence=True)
    assert len(result.design) == result.summary["effort"]["needed"] == math.ceil((0.1 / (0.021 * 0.5)) ** 2)
    assert result.summary["evidence"]["design"]["holds"] and "How much is enough" in result.page()


def test_the_shortest_sequence_of_a_gain_follows_from_its_formula():
    result = design(GAIN, "{samples: 99, precision: 0.0099, inputs: {u: {levels: [0, 1]}}, search: {effort: 0.01}}")
    assert len(result.design) == 1 + math.ceil((0.1 / (0.0099 * 2)) ** 2)


@pytest.mark.parametrize(("key", "case"), [("count", "{count: 40"), ("experiments", "{count: 2")])
def test_the_fewest_samples_or_experiments_reach_the_target_and_one_fewer_does_not(key, case):
    more = "\nexperiments: 40" * (key == "experiments")
    result = design(SERIES_REACTION, f"precision: 1%\ntimes: {case}, range: [0, 30]}}{more}")
    effort, information = result.summary["effort"], plants.series_reaction(plants.sampled(result.design))
    assert effort["measure"] == key and (np.sqrt(np.diag(np.linalg.inv(information))) <= [0.007, 0.002]).all()
    fewer = effort["sizes"].index(effort["needed"] - 1)
    assert max(each[fewer] for each in effort["relative_errors"].values()) > 0.01


def test_a_target_out_of_reach_is_refused_with_the_best_that_can_be_had():
    with pytest.raises(api.UserError, match=r"samples at 100, .* has 2% on b, for the 0.9% wanted. Repeating it 5 "):
        design(LINE, "{samples: 100, precision: 0.9%, inputs: {x: {range: [-1, 1]}}}")
    with pytest.raises(api.UserError, match="For 5%, write"):
        design(LINE, "{samples: 100, precision: 5, inputs: {x: {range: [-1, 1]}}}")


@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize("require", ["x1 + x2 + x3 = 1", "1 <= x1 + x2 + x3 <= 1"])
def test_scheffes_quadratic_takes_the_vertices_and_the_edges_midpoints(require, seed):
    runs = api.design(config_of(SCHEFFE, f"{{samples: 6, require: {require}, {SHARES}}}") | {"seed": seed}, "c").design
    expected = [[0, 0, 1], [0, 0.5, 0.5], [0, 1, 0], [0.5, 0, 0.5], [0.5, 0.5, 0], [1, 0, 0]]
    assert runs.to_numpy() == pytest.approx(np.array(expected), abs=1e-6)


def test_a_plane_on_a_disc_takes_runs_on_its_rim_and_next_runs_stay_inside():
    model = "{parameters: {a: 1, b: 1, c: 1}, inputs: [x, z], outputs: {y: {mean: a + b*x + c*z, noise: 0.1}}}"
    config = config_of(
        model, "{samples: 6, require: x^2 + z^2 <= 1, inputs: {x: {range: [-2, 2]}, z: {range: [-2, 2]}}}"
    )
    result = api.design(config, "c")
    assert np.array(result.summary["information"]) == pytest.approx(100 * np.diag([1, 0.5, 0.5]), abs=0.1)
    following = api.next(config, "c", api.simulate(config, "c", result.design)).design
    assert ((following**2).sum(axis=1) <= 1 + 1e-9).all()
