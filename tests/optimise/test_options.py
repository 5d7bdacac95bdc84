"""No option of a dynamic case is silently ignored."""

from functools import cache

import pytest

from models import QUADRATIC, job_of
from oedflow.optimise.sequence.design import design_dynamic
from oedflow.optimise.sequence.problem import SequenceProblem

SEQUENCE = "{samples: 30, inputs: {u: {range: [-1, 1]}}, search: {effort: 0.02}, estimator: {method: auto}}"
PARTICLE = SEQUENCE.replace("auto", "particle, error: 0.1")
GPO = """{samples: 30, inputs: {u: {levels: [-1, 0, 1]}}, search: {method: gpo, iterations: 12},
    estimator: {method: ffbsi, particles: 50}}"""


@cache
def outcome(case, model=QUADRATIC):
    design = design_dynamic(SequenceProblem.of(job_of(model, case)))
    return design.inputs.tolist(), design.summary["log_det"], design.summary["search"].get("scores")


@pytest.mark.parametrize(
    ("case", "after", "option"),
    [
        *((SEQUENCE, "[-1, 1]", option) for option in ("hold: 3", "max_step: 0.5", "power: 0.3")),
        *((SEQUENCE, "samples: 30", option) for option in ("criterion: A", "limits: {x: [-1, 1]}")),
        (SEQUENCE.replace("effort: 0.02", "method: sequence"), "sequence", "effort: 0.01"),
        (SEQUENCE, "auto", "error: 0.0001"),
        (PARTICLE, "particle", "particles: 512"),
        *((GPO, "gpo", option) for option in ("order: 2", "starts: 3", "xi: 2", "jitter: 0.3")),
        *((GPO, "ffbsi", option) for option in ("trajectories: 9", "repeats: 2", "pairing: shifted")),
        (GPO, "ffbsi", "rejection_limit: 101"),
        (GPO, "0, 1]", "hold: 2"),
        (GPO, "samples: 30", "criterion: A"),
    ],
    ids=lambda value: "" if len(value) > 30 else None,
)
def test_an_option_changes_the_outcome(case, after, option):
    assert outcome(case.replace(after, f"{after}, {option}", 1)) != outcome(case)


@pytest.mark.parametrize("case", [SEQUENCE, GPO], ids=["sequence", "gpo"])
def test_a_parameters_sd_changes_the_outcome(case):
    assert outcome(case, QUADRATIC.replace("gamma: 2", "gamma: {value: 2, sd: 0.3}")) != outcome(case)
