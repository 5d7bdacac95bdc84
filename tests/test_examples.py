"""Every example in miniature: designed within its constraints, checked, and drawn."""

import numpy as np
import pytest

from oedflow import api
from oedflow.io.examples import EXAMPLES, example_names

CASES = [(name, case) for name in example_names() for case in api.example(name).cases]
MINIATURE = {"samples": 24, "search": {"effort": 0.02}, "estimator": {"error": 0.05}, "simulations": 20}


@pytest.mark.parametrize(("name", "case"), CASES)
def test_an_example_is_designed_within_its_constraints(name, case):
    content, job = api.example(name).model_dump(exclude_unset=True), api.example(name).job(case)
    if job.case.times:
        content["cases"][case] |= {"search": {"effort": 0.1}, "simulations": 20, "precision": None}
        content["cases"][case]["experiments"] = min(job.case.experiments, 12 if job.model.varies else 2)
        content["cases"][case]["estimator"] = MINIATURE["estimator"]
    elif job.model.states:
        content["cases"][case] |= MINIATURE
    result = api.design(content, case, evidence=True)
    for column, spec in job.case.inputs.items():
        values = result.design[column][result.design.time.isin(spec.at) if spec.at else slice(None)].to_numpy()
        assert spec.levels is None or set(values) <= set(spec.levels)
        assert spec.range is None or spec.range[0] <= values.min() <= values.max() <= spec.range[1]
        assert np.mean(values**2) <= (spec.power or np.inf)
        assert np.abs(np.diff(values)).max() <= (spec.max_step or np.inf)
        assert np.array_equal(values, np.repeat(values[:: spec.hold], spec.hold)[: len(values)])
    summary = result.summary
    assert np.isfinite(result.parameters.standard_error).all()
    # With an `sd` it is the average that is maximised, and a usual signal may win at just the nominal values.
    gains = [rival.get("average_efficiency") or rival["efficiency"] for rival in summary["baselines"]]
    assert all(gain is None or gain >= 1 for gain in gains)
    assert not job.case.limits or summary["limits"]["kept"] >= 0.99
    assert f'id="case-{case}"' in result.page()


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.csv")), ids=lambda path: path.name)
def test_example_data_says_that_it_is_simulated(path):
    assert "simulated" in path.read_text(encoding="utf-8").splitlines()[0].lower()
