"""The regression checks, and that each of them can fail. `make references` updates what they compare with."""

import json
import os

import pandas as pd
import pytest

from benchmarks.commands import measure
from models import PerSample, experiment_of
from oedflow.estimates import Estimate
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.matrices import log_det
from oedflow.io.config.load import load_config
from oedflow.model.model import Model
from oedflow.papers.valenzuela.estimator6 import estimator6
from oedflow.papers.valenzuela.findings import read_scores
from oedflow.seeds import generator
from projects import ROOT
from regression import REFERENCE, agree, changed_figures, changed_numbers, copy_stored_results, draw_figures

BASELINES = "results/papers/input_paper/baselines"
MEGABYTES_A_JOB = 500


def rewrite(path, change):
    """Change a JSON file's content, and keep its time."""
    times = path.stat()
    path.write_text(json.dumps(change(json.loads(path.read_text(encoding="utf-8")))), encoding="utf-8")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def test_figures_drawn_from_the_stored_results_match_their_references(tmp_path):
    copy_stored_results(tmp_path)
    draw_figures(tmp_path)
    assert changed_figures(tmp_path) == set()


@pytest.mark.slow
def test_a_shifted_result_changes_the_figures_that_show_it(tmp_path):
    def shift_search(summary):
        summary["search"]["scores"][50] += 0.2
        return summary

    copy_stored_results(tmp_path)
    results = tmp_path / "results"
    rewrite(results / "example3_case3/summary.json", shift_search)
    rewrite(tmp_path / BASELINES / "example3_ar.json", lambda old: old | {"log_det": old["log_det"] + 0.02})
    rewrite(
        results / "papers/input_paper/normality.json",
        lambda old: old | {"standardised": [value + 0.05 for value in old["standardised"]]},
    )
    rewrite(results / "example2_best/summary.json", lambda old: old | {"log_det": old["log_det"] - 0.02})
    design = results / "example3_case3/design.csv"
    times = design.stat()
    pd.read_csv(design).shift(1).bfill().to_csv(design, index=False)
    os.utime(design, ns=(times.st_atime_ns, times.st_mtime_ns))
    draw_figures(tmp_path)
    tables = {f"input_table1.{kind}" for kind in ("md", "csv", "tex")}
    images = {f"input_figure{number}.png" for number in (1, 2, 3)}
    assert changed_figures(tmp_path) >= {*tables, *images, "verdict.md", "input_beyond.png", "input_beyond.md"}


@pytest.mark.parametrize(
    ("name", "keys", "shift"),
    [
        (f"{BASELINES}/example2_constant.json", ["log_det"], 1e-4),
        (f"{BASELINES}/example3_binary.json", ["log_det"], 0.1),
        (f"{BASELINES}/example3_binary.json", ["estimator6", "value"], -0.15),
        ("results/example3_case3/summary.json", ["estimator6", "value"], -1),
        ("results/example3_case3_best/summary.json", ["log_det"], -0.05),
    ],
)
def test_a_shifted_number_is_reported(name, keys, shift, tmp_path):
    def shifted(content):
        (content[keys[0]] if keys[1:] else content)[keys[-1]] += shift
        return content

    copy_stored_results(tmp_path)
    assert changed_numbers(tmp_path) == []
    rewrite(tmp_path / name, shifted)
    (line,) = changed_numbers(tmp_path)
    assert line.startswith(name)


@pytest.mark.parametrize("name", ["example2", "example3_case3", "example3_case3_sharp"])
def test_a_stored_design_gets_its_stored_scores_from_fresh_random_numbers(name):
    """This is sharper than comparing two searches, which end at different inputs."""
    job, rng = load_config(ROOT / "config/config.yaml").job(name), generator(1, name, "regression")
    model, inputs = Model(job.model), pd.read_csv(REFERENCE / f"results/{name}/design.csv").to_numpy()
    stored = read_scores(REFERENCE / f"results/{name}/summary.json")
    experiment = experiment_of(model, inputs)
    truth = PerSample.of(estimate_information(model, experiment, job.case.estimator, rng), len(inputs))
    estimate = Estimate.of([log_det(estimator6(model, experiment, job.case.estimator, rng)) for _ in range(20)])
    assert agree(Estimate(truth.log_det, truth.log_det_se), stored.truth)
    assert agree(estimate, stored.estimator6)


@pytest.mark.slow
def test_a_fresh_run_at_full_size_gives_the_stored_numbers_in_little_memory(tmp_path):
    cost = measure(ROOT, "snakemake", "--cores=8", f"--directory={tmp_path}")
    assert changed_numbers(tmp_path) == []
    assert cost.megabytes < MEGABYTES_A_JOB
