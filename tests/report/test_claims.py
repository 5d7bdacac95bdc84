import math

import pytest

from oedflow.estimates import Estimate
from oedflow.report.claims import Claim, Findings
from oedflow.report.verdict import verdict_page


@pytest.mark.parametrize(
    ("test", "ours", "verdict"),
    [
        ("=", Estimate(4.14, 0.03, 0.04), "yes"),
        ("=", Estimate(4.16, 0.03, 0.04), "no"),
        ("=", Estimate(3.84, 0.03, 0.04), "no"),
        (">", Estimate(0.31, 0.1, 5), "yes"),
        (">", Estimate(0.29, 0.1), "undecided"),
        (">", Estimate(-0.29, 0.1), "undecided"),
        (">", Estimate(-0.31, 0.1), "no"),
        ("p", Estimate(0.011), "yes"),
        ("p", Estimate(0.009), "no"),
        ("=", Estimate.of([1.0, -math.inf]), "undecided"),
    ],
)
def test_the_verdict_follows_the_stated_rule(test, ours, verdict):
    assert Claim("", test, ours, printed=4.0).reproduced == verdict


@pytest.mark.parametrize(("truth", "verdict"), [(Estimate(4.07, 0.01), "yes"), (Estimate(4.09, 0.01), "no")])
def test_the_truth_gets_no_allowance_for_the_estimators_scatter(truth, verdict):
    assert Claim("", "=", Estimate(4.0, 0.1, 1.0), 4.0, truth).true == verdict


def test_the_page_shows_a_claim_that_is_reproduced_and_false(tmp_path):
    claim = Claim("A beats B", ">", Estimate(4.0, 0.03, 0.2) - Estimate(0.0, 0.04), 4.39, Estimate(-1.87))
    Findings("Paper", "Numbers.", [claim]).write(tmp_path / "claims.json")
    page = verdict_page([Findings.read(tmp_path / "claims.json")])
    assert "| A beats B | above 0 | 4.39 | 4.00 ± 0.05 | yes | -1.870 | no |" in page
    assert "Reproduced: 1. Not reproduced: 0. Undecided: 0. Reproduced, but not true: 1." in page


def test_the_mean_of_draws_has_the_usual_errors():
    assert Estimate.of([1, 3, 5, 7]) == Estimate(4, math.sqrt(20 / 3) / 2, math.sqrt(20 / 3))
