"""Cases that nobody picked: each is designed within all that it states."""

import numpy as np
import pytest

from models import config_of
from oedflow import api
from sampled_plants import sampled

MODEL = """
parameters: {k: {value: 0.4, bounds: [0.01, 5]}, V: 2, gain: 0.8}
inputs: {u: {}, d: {dose: x}}
states:
  x: {rate: u - k*x, initial: 0.5}
  z: {rate: k*x - V*z/(1 + z)}
outputs:
  a: {mean: gain*x, noise: 0.1}
  b: {mean: z, noise: 0.05 + 0.05*z}
"""


def generated(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def entry():
        windows = pick([0, 12], [1, 12], [[0.5, 4], [8, 12]])
        return {"count": pick(2, 3, 5), "range": windows, "gap": pick(0, 0, 0.4, 1.5)} | pick({}, {}, {"every": 0.5})

    config = config_of(MODEL) | {"seed": seed}
    config["models"]["m"]["parameters"]["k"]["sd"] = pick(None, None, 0, 0.08)
    times = pick(entry(), entry() | {"outputs": 1}, [12, entry()], {"a": entry(), "b": entry()}, [1, 3, 3, 12])
    clock = pick({"constant": True}, {"at": [2, 7]}, {"every": 3}, {"every": 2, "max_step": 0.5, "first": 0, "last": 0})
    inputs = {
        "u": pick({"range": [0, 1]}, {"levels": [0, 0.5, 1]}) | clock,
        "d": pick({"range": [0, 3]}, {"levels": [0, 2]}) | pick({"constant": True}, {"at": [1, 6]}),
    }
    case = {"times": times, "inputs": inputs, "search": {"effort": 0.2}}
    case["criterion"] = pick("D", "D", "A", "E", "I", {"c": "V/k"}, {"Ds": ["k", "V"]})
    case |= pick({}, {}, {"experiments": 2}, {"experiments": 7, "groups": 2})
    case |= pick({}, {}, {"limits": {"x": [None, 2.5]}}, {"final": {"x": [None, 0.6]}}, {"require": "u + d <= 2.2"})
    config["cases"]["c"] |= case
    return config, case


def assert_times_kept(times, table):
    by_output = times if isinstance(times, dict) and "a" in times else {None: times}
    for output, entries in by_output.items():
        left = sampled(table, output).tolist()
        for entry in entries if isinstance(entries, list) else [entries]:
            if not isinstance(entry, dict):
                left.remove(entry)
                continue
            windows = np.reshape(entry["range"], (-1, 2))
            if "outputs" in entry:
                left = sorted([*sampled(table, "a"), *sampled(table, "b")])
            assert len(left) == entry["count"] and (np.diff(left) >= entry["gap"] - 1e-7).all()
            assert all(((windows[:, 0] <= time) & (time <= windows[:, 1])).any() for time in left)
            assert "every" not in entry or not np.mod(left, entry["every"]).any()


def check(seed):
    config, case = generated(seed)
    result = api.design(config, "c")
    summary, table, u = result.summary, result.design, case["inputs"]["u"]
    experiments = [rows for _, rows in table.groupby("experiment")] if "experiment" in table else [table]
    assert len(experiments) == case.get("experiments", 1) and len(summary["groups"]) <= case.get("groups", 2)
    for rows in experiments:
        assert_times_kept(case["times"], rows)
        assert set(rows.u) <= set(u.get("levels", rows.u)) and 0 <= rows.u.min() <= rows.u.max() <= 1
        assert np.abs(np.diff([0, *rows.u])).max() <= u.get("max_step", 1) + 1e-9
        assert rows.u.iloc[-1] == u.get("last", rows.u.iloc[-1])
        assert "require" not in case or (rows.u + rows.d).max() <= 2.2 + 1e-7
    assert summary.get("limits", {"kept": 1})["kept"] >= 0.99 and 0 < summary.get("efficiency_bound", 1) <= 1
    for rival in summary["baselines"]:
        assert (rival.get("average_efficiency", rival["efficiency"]) or np.inf) > 0.98, rival
    return config, result


@pytest.mark.parametrize("seed", [*range(5), 60])
def test_a_generated_case_is_designed_within_what_it_states(seed):
    check(seed)
