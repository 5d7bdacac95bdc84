import numpy as np
import pytest

from models import LINEAR, QUADRATIC, spec_of
from oedflow.estimates import Estimate
from oedflow.io.config.input_paper import BaselineJob
from oedflow.papers.valenzuela.baselines import draw_baseline, score_baseline
from oedflow.papers.valenzuela.normality import generate_data, study_normality
from oedflow.seeds import generator


def job_of(model, samples=1000, particles=2500, **baseline):
    return BaselineJob(
        name="b",
        seed=1,
        model=spec_of(model),
        samples=samples,
        estimator={"method": "ffbsi", "particles": particles},
        baseline={"case": "c", "realisations": 12, **baseline},
    )


def test_the_ar_baseline_is_the_papers():
    """(22) with a_1 = -0.9 and an innovation variance of 1 - a_1²."""
    u = draw_baseline(job_of(LINEAR, 20_000, input={"power": 1}, pole=0.9), generator(1))[:, 0]
    assert np.var(u[1:] - 0.9 * u[:-1]) == pytest.approx(0.19, rel=4 * np.sqrt(2 / len(u)))


@pytest.mark.parametrize(
    ("model", "baseline", "estimate", "truth"),
    [
        (LINEAR, {"input": {"levels": [-1, 1]}}, Estimate(9.6, 0.1 / 8**0.5), 9.27),
        (QUADRATIC, {"input": {"power": 1}, "pole": 0.9}, Estimate(-1.9, 0.2 / 8**0.5), -2.5),
    ],
    ids=["binary", "ar"],
)
def test_scores_agree_with_an_independent_implementation(model, baseline, estimate, truth):
    scores = score_baseline(job_of(model, **baseline))
    gap = Estimate.from_json(scores["estimator6"]) - estimate
    assert abs(gap.value) < 3 * gap.se
    assert abs(scores["log_det"] - truth) < 3 * np.sqrt(2) * scores["log_det_se"]


def test_example_1_varies_the_particles_and_not_the_data():
    job = job_of(LINEAR, 100, 500, input={"levels": [-1, 1]}, realisations=30)
    study = study_normality(job, generate_data(job), 30)
    assert 0 < study["sd"] < 0.5 * score_baseline(job)["estimator6"]["spread"]
    assert np.std(study["standardised"], ddof=1) == pytest.approx(1, abs=1e-3)
