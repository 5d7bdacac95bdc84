"""The workflow as a user meets it, in miniature."""

import json
import os
import re
import shutil

import pytest

from projects import ROOT, contents, gpo_case, line_case, oedflow, snakemake, succeeded, write_config

PAPER = """
input_paper:
  title: A <small> paper on {braces}
  baselines:
    white: {case: first, input: {levels: [-1, 1]}, realisations: 4}
  normality: {baseline: white, realisations: 20}
  table:
    printed: {"Binary & 100%": 10.18, Case_1: 14.57}
    readings: {As printed: [white, first]}
  shown: first
  claims:
    As printed: [{says: The design | wins, of: first, minus: white, above: 0}]
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = write_config(tmp_path_factory.mktemp("project"), gpo_case("first"), gpo_case("second"))
    succeeded(oedflow(folder, "run", "config.yaml"))
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def planned_cases(process):
    return set(re.findall(r"log: logs/design/(\w+)\.log", succeeded(process).stdout))


def test_a_config_without_papers_gets_its_cases_and_no_figures(finished):
    assert {"results/first/design.csv", "results/second/summary.json"} <= contents(finished, "results").keys()
    assert not (finished / "figures").exists()
    assert "done in" in (finished / "logs/design/first.log").read_text()


def test_the_summary_gives_the_truth_and_keeps_the_papers_estimate_apart(finished):
    summary = json.loads((finished / "results/first/summary.json").read_text())
    assert (summary["estimator"], summary["log_det_se"]) == ("kalman", 0)
    assert abs(summary["estimator6"]["value"] - summary["log_det"]) > summary["estimator6"]["se"] > 0


def test_only_edited_and_new_cases_run_again(project):
    write_config(project, gpo_case("third"), gpo_case("second", samples=61), gpo_case("first"))
    assert planned_cases(oedflow(project, "run", "config.yaml", "--dry-run")) == {"second", "third"}


def test_a_table_is_judged_by_its_content_whatever_its_time_and_size(tmp_path):
    def rewrite(content, time):
        (tmp_path / "earlier.csv").write_text(content)
        os.utime(tmp_path / "earlier.csv", (time, time))

    write_config(tmp_path, line_case("line", more=", previous: earlier.csv"))
    run = "run", "config.yaml", "results/line/design.csv"
    rewrite("u\n1\n", time=4e9)
    succeeded(oedflow(tmp_path, *run))
    assert planned_cases(oedflow(tmp_path, *run, "--dry-run")) == set()
    rewrite("u\n0\n", time=1e9)
    assert planned_cases(oedflow(tmp_path, *run, "--dry-run")) == {"line"}


def test_what_else_is_in_the_folder_does_not_change_the_run(project):
    (project / "default").mkdir()
    (project / "profiles/default").mkdir(parents=True)
    (project / "profiles/default/profile.yaml").write_text("forceall: true")
    (project / "yaml.py").write_text("raise SystemExit(1)")
    assert "Nothing to be done" in succeeded(oedflow(project, "run", "config.yaml")).stdout


def test_results_of_unknown_origin_are_not_taken_for_current(project):
    shutil.rmtree(project / ".snakemake")
    write_config(project, gpo_case("first", samples=61))
    assert planned_cases(oedflow(project, "run", "config.yaml", "--dry-run")) == {"first"}


def test_snakemake_takes_a_configfile_alone_and_a_seed_from_the_command_line(project):
    arguments = "--dry-run", "--configfile", "config.yaml"
    assert "Nothing to be done" in succeeded(snakemake(project, *arguments)).stdout
    assert planned_cases(snakemake(project, *arguments, "--config", "seed=2")) == {"first", "second"}


def test_an_edit_to_the_library_reruns_what_imports_it(project, tmp_path, monkeypatch):
    checkout = tmp_path / "checkout"
    for part in ("lib", "rules", "scripts", "profiles"):
        shutil.copytree(ROOT / part, checkout / part, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy2(ROOT / "Snakefile", checkout)
    monkeypatch.setenv("PYTHONPATH", str(checkout / "lib"))

    def planned_after_editing(module):
        with (checkout / "lib/oedflow" / module).open("a") as source:
            source.write("# edited\n")
        return planned_cases(oedflow(project, "run", "config.yaml", "--dry-run"))

    assert planned_after_editing("papers/valenzuela/figures.py") == set()
    assert planned_after_editing("optimise/gpo/prior.py") == {"first", "second"}


@pytest.mark.slow
def test_a_paper_comes_out_the_same_on_one_core_and_on_eight(tmp_path):
    outcomes = []
    for cores in ("1", "8"):
        folder = write_config(tmp_path / cores, gpo_case("first"), rest=PAPER)
        succeeded(snakemake(folder, "--configfile", "config.yaml", "--cores", cores))
        outcomes.append(contents(folder, "results", "figures"))
    assert outcomes[0] == outcomes[1]
    assert not list(tmp_path.glob("*/results-*"))
    assert {f"figures/input_figure{n}.{kind}" for n in "123" for kind in ("png", "pdf")} <= outcomes[0].keys()
    assert r"Binary \& 100\% & Case\_1" in outcomes[0]["figures/input_table1.tex"].decode()
    verdict = outcomes[0]["figures/verdict.md"].decode()
    assert r"A \<small\> paper on {braces}" in verdict
    assert r"| The design \| wins |" in verdict


def test_a_fresh_clone_plans_every_job_with_a_log_memory_and_time(tmp_path):
    shutil.copytree(ROOT / "figures", tmp_path / "figures")
    plan = succeeded(snakemake(tmp_path, "--dry-run")).stdout
    jobs = [job for job in plan.split("\nrule ")[1:] if not job.startswith("all:")]
    assert any(job.startswith("verdict:") for job in jobs)
    for job in jobs:
        assert all(word in job for word in ("log: ", "mem_mb=", "runtime=")), job
