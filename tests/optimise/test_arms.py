"""Groups that the case lays out."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize, minimize_scalar

import sampled_plants as plants
from models import config_of
from oedflow import api
from protocol_cases import BATCH, BATCH_INPUTS
from sampled_plants import efficiency, sampled, total_of

ARMS = "[{inputs: {T: 315, charge: 2}, times: [10]%s}, {inputs: {T: 355, charge: 2}%s}]"


def designed(model, case):
    return api.design(config_of(model, case), "c")


def information(temperature, times):
    def means(theta):
        return np.array([plants.batch_states(theta, temperature, 2, time) for time in times])

    return plants.information_of(means, plants.BATCH_THETA, 0.02)


def test_stated_groups_share_the_best_time():
    groups = ARMS % (", experiments: 3", ", experiments: 1")
    result = designed(BATCH, f"{{groups: {groups}, times: {{count: 1, range: [0, 10]}}, {BATCH_INPUTS}}}")

    def total(time):
        return 3 * information(315, [time, 10]) + information(355, [time])

    climbs = [minimize(lambda t: -np.linalg.slogdet(total(t[0]))[1], [t], bounds=[(0.01, 10)]) for t in (0.3, 2)]
    assert efficiency(total_of(result.summary), total(min(climbs, key=lambda each: each.fun).x[0])) > 0.999
    tables = [table for _, table in result.design.groupby("experiment")]
    assert [(table["T"].iloc[0], len(sampled(table))) for table in tables] == [(315, 2)] * 3 + [(355, 1)]
    assert len({sampled(table)[0] for table in tables}) == 1
    precision = np.linalg.inv(best := total(sampled(tables[0])[0]))
    highest = max(np.trace(precision @ total(time)) for time in np.geomspace(0.01, 10, 60))
    assert len(best) / highest - 1e-3 < result.summary["efficiency_bound"] <= 1
    assert not result.summary["bound_is_for_these_inputs"]


def test_the_sizes_of_stated_groups_are_chosen():
    summary = designed(BATCH, f"{{experiments: 20, groups: {ARMS % ('', '')}, times: [1], {BATCH_INPUTS}}}").summary
    cold, hot = information(315, [1, 10]), information(355, [1])
    best = max(range(1, 20), key=lambda size: np.linalg.slogdet(size * cold + (20 - size) * hot)[1])
    assert [group["experiments"] for group in summary["groups"]] == [best, 20 - best]
    mixed = minimize_scalar(lambda w: -np.linalg.slogdet(w * cold + (20 - w) * hot)[1], bounds=(0, 20)).x
    true = efficiency(total_of(summary), mixed * cold + (20 - mixed) * hot)
    assert true - 1e-3 < summary["efficiency_bound"] <= true + 1e-5


@pytest.mark.parametrize(
    ("experiments", "breach"),
    [
        ([(315, 1, 10)] * 3 + [(355, 1)], None),
        ([(315, 1, 10)] * 2 + [(355, 1)] * 2, "sizes of the groups, 2, 2 for 3, 1"),
        ([(315, 1, 10)] * 3 + [(330, 1)], "design's T."),
        ([(315, 1, 10)] * 3 + [(355, 1, 10)], "design's T"),
        ([(315, 1, 10)] * 2 + [(315, 2, 10), (355, 1)], "distinct protocols, 3 for 2"),
    ],
)
def test_a_score_says_what_the_groups_would_not_allow(experiments, breach):
    groups = ARMS % (", experiments: 3", ", experiments: 1")
    config = config_of(BATCH, f"{{groups: {groups}, times: {{count: 1, range: [0, 5]}}, {BATCH_INPUTS}}}")
    rows = [(k, time, T, 2) for k, (T, *times) in enumerate(experiments) for time in times]
    warnings = api.score(config, "c", pd.DataFrame(rows, columns=["experiment", "time", "T", "charge"])).summary[
        "warnings"
    ]
    assert [breach in each for each in warnings if "not allow" in each] == [True] * bool(breach)


@pytest.mark.slow
def test_a_limit_binds_in_every_group():
    inputs = "{T: {range: [310, 360], constant: true}, charge: {range: [0.5, 5], constant: true}}"
    case = (
        f"{{experiments: 4, groups: [{{inputs: {{T: 350}}}}, {{inputs: {{T: 315}}}}], times: [1, 5], inputs: {inputs}"
    )
    charge = designed(BATCH, case + ", limits: {B: [-inf, 1]}}").design.charge.iloc[0]
    peaks = [max(plants.batch_states(plants.BATCH_THETA, T, charge, t)[1] for t in range(1, 6)) for T in (315, 350)]
    assert 0.95 < max(peaks) < 1


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (ARMS % (", experiments: 3", ""), r"state the size of every group"),
        (ARMS % ("", ""), "give each group its 'experiments'"),
        ("[{experiments: 2, inputs: {T: 400}}, {experiments: 2, inputs: {T: 315}}]", "not within the case's range"),
        ("[{experiments: 2, inputs: {T: 320}}, {experiments: 2, times: [3]}]", "must set the same inputs"),
        ("[{experiments: 2, inputs: {t: 320}}, {experiments: 2, inputs: {t: 330}}]", "among the case's inputs"),
        ("[{experiments: 2}, {experiments: 2}]", "like an earlier group"),
    ],
)
def test_groups_that_cannot_be_made_are_refused(groups, message):
    with pytest.raises(api.UserError, match=message):
        api.load(config_of(BATCH, f"{{groups: {groups}, times: [1], {BATCH_INPUTS}}}"))
