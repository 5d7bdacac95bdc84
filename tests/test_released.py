"""What users stored with a release opens whole, and means what it meant."""

import numpy as np
import pandas as pd
import pytest

from oedflow import api
from oedflow.files import read_json
from projects import ROOT

FOLDER = ROOT / "tests/released/0.1.0"
CONFIG = FOLDER / "config.yaml"
each_case = pytest.mark.parametrize("case", ["tank", "loop", "decay"])


def assert_same_numbers(ours, stored):
    assert ours["samples"] == stored["samples"]
    errors = np.array(list(stored["standard_errors"].values()))
    gaps = [ours["parameters"][name] - value for name, value in stored["parameters"].items()]
    np.testing.assert_array_less(np.abs(gaps), 0.02 * errors)
    np.testing.assert_allclose(list(ours["standard_errors"].values()), errors, rtol=2e-3)
    np.testing.assert_allclose(ours["information"], stored["information"], rtol=2e-3)


@each_case
def test_a_design_scores_as_its_summary_says(case):
    results = FOLDER / "results" / case
    assert_same_numbers(api.score(CONFIG, case, results / "design.csv").summary, read_json(results / "summary.json"))


@each_case
def test_a_table_gives_the_same_fit_under_the_same_keys(case):
    ours, stored = api.fit(CONFIG, case, FOLDER / f"{case}.csv").summary, read_json(FOLDER / f"{case}.json")
    assert_same_numbers(ours, stored)
    assert ours.keys() >= stored.keys() - {"plot"}
    assert (ours["measurements"], ours["missing"]) == (stored["measurements"], stored["missing"])


@each_case
def test_a_new_design_has_the_columns_and_keys_of_the_old(case):
    results, ours = FOLDER / "results" / case, api.design(CONFIG, case, evidence=case != "decay")
    stored = pd.read_csv(results / "design.csv")
    assert (list(ours.design), len(ours.design)) == (list(stored), len(stored))
    assert ours.summary.keys() >= read_json(results / "summary.json").keys()
