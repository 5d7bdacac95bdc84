"""No rerun loses the user's work, and none leaves an old result among the current ones."""

import os
import shutil
import sys

import pytest

from oedflow import api
from oedflow.pipeline.keeping import originals
from projects import command, contents, line_case, oedflow, snakemake, succeeded, write_config

LAG = "  lag: {model: linear, samples: 8, inputs: {u: {levels: [-1, 1]}}, search: {effort: 0.02}, simulations: 0}\n"
STUDY = """
studies:
  trial: {model: line, inputs: {u: {range: [-1, 1]}}, start: [-1, 0, 1], rules: D, added: 1, replications: 2}
"""
MEASURED = b"u,y\n1,0.31\n-1,0.27\n"
OUTPUTS = "design.csv", "baseline.csv", "search.json", "summary.json", "evidence.json"
LINE = "results/line/design.csv"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = write_config(tmp_path_factory.mktemp("project"), LAG, line_case("line"), rest=STUDY)
    succeeded(run(folder))
    return folder


@pytest.fixture
def project(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def run(folder, *options):
    return oedflow(folder, "run", "config.yaml", *options)


def results(folder):
    return {name: content for name, content in contents(folder, "results").items() if ".originals" not in name}


def outputs_of(case):
    return {f"results/{case}/{name}" for name in OUTPUTS}


def set_aside(folder):
    return contents(folder, "results-kept", "results-outdated")


def test_edits_are_moved_to_safety_and_later_rules_read_our_design(project):
    before = results(project)
    edited = "lag/design.csv", "lag/baseline.csv", "report.html"
    for name in (*edited, "lag/mine.csv"):
        (project / "results" / name).write_bytes(MEASURED)
    os.utime(project / "results/report.html", (0, 0))
    as_edited = contents(project, "results")
    succeeded(run(project, "--dry-run", "--forceall"))
    assert contents(project, "results") == as_edited and not set_aside(project)

    printed = succeeded(snakemake(project, "--configfile", "config.yaml", "--cores=1")).stdout
    assert results(project) == before | {"results/lag/mine.csv": MEASURED}
    assert set_aside(project) == {f"results-kept/{name}": MEASURED for name in edited}
    assert all(f"results/{name} was edited. Your version is now results-kept/{name}" in printed for name in edited)
    assert "rule design:" not in printed


def test_each_edit_survives_a_forced_run_from_python_without_snakemakes_records(project, caplog):
    before = results(project)
    (project / "results-kept/line").mkdir(parents=True)
    (project / "results-kept/line/design.csv").write_bytes(b"last week's")
    (project / LINE).write_bytes(MEASURED)
    shutil.rmtree(project / ".snakemake")
    api.run(project / "config.yaml", LINE, "--forceall", folder=project)
    assert results(project) == before
    assert set_aside(project) == {
        "results-kept/line/design.csv": b"last week's",
        "results-kept/line/design-2.csv": MEASURED,
    }
    assert caplog.messages == [f"{LINE} was edited. Your version is now results-kept/line/design-2.csv"]


def test_results_without_originals_are_kept_unless_the_run_makes_the_same(project):
    before = results(project)
    shutil.rmtree(project / originals.FOLDER)
    (project / LINE).write_bytes(MEASURED)
    write_config(project, line_case("line"))
    printed = succeeded(run(project)).stdout
    assert results(project).keys() == {*outputs_of("line"), "results/report.html"}
    assert results(project)[LINE] == before.pop(LINE)
    kept = {
        name.replace("results", "results-kept"): content for name, content in before.items() if "/line/" not in name
    }
    assert set_aside(project) == kept | {"results-kept/line/design.csv": MEASURED}
    assert "results-kept/line/design.csv" in printed.partition("may hold your edits")[2]


def test_a_run_that_fails_in_part_leaves_only_what_is_current(project):
    """The dynamic case becomes a regression, the other case fails, and the study is removed."""
    before = results(project)
    (project / LINE).write_bytes(MEASURED)
    write_config(project, line_case("lag"), line_case("line", samples=1))
    process = run(project)
    assert process.returncode == 2
    assert results(project).keys() == {*outputs_of("lag"), "results/report-partial.html"}
    assert sorted(path.name for path in project.glob("results/[!.]*/")) == ["lag"]
    replaced = LINE, *outputs_of("lag")
    outdated = {name.replace("results", "results-outdated"): before[name] for name in before if name not in replaced}
    assert set_aside(project) == outdated | {"results-kept/line/design.csv": MEASURED}
    assert "no longer current are now in results-outdated/, results-outdated/line/" in process.stdout


def test_a_renamed_case_leaves_the_users_files_and_the_tables_that_the_config_names(project):
    for name in ("line/design.csv", "line/mine.csv", "lag/design.csv"):
        (project / "results" / name).write_bytes(MEASURED)
    write_config(project, line_case("renamed", more=f", previous: {LINE}"))
    succeeded(run(project, "results/renamed/design.csv"))
    assert results(project).keys() == {LINE, "results/line/mine.csv", *outputs_of("renamed")}
    assert results(project)[LINE] == MEASURED
    assert contents(project, "results-kept") == {"results-kept/lag/design.csv": MEASURED}


def test_one_target_takes_along_what_has_changed_and_nothing_else(project):
    before = results(project)
    write_config(project, LAG.replace("8", "9"), line_case("line", samples=5), rest=STUDY)
    succeeded(run(project, "results/lag/design.csv"))
    study = {name: content for name, content in before.items() if "studies" in name}
    assert results(project).keys() == outputs_of("lag") | study.keys()
    assert results(project).items() >= study.items()


def test_another_config_in_the_folder_leaves_the_first_ones_results(project):
    before = results(project)
    del before["results/report.html"]
    write_config(project / "other", line_case("other"))
    succeeded(oedflow(project, "run", "other/config.yaml"))
    assert results(project).items() >= before.items()
    assert not set_aside(project)


def test_deleting_all_output_spares_edits(project):
    (project / LINE).write_bytes(MEASURED)
    succeeded(run(project, "--delete-all-output"))
    assert not results(project)
    assert set_aside(project) == {"results-kept/line/design.csv": MEASURED}


def test_a_job_refuses_a_result_that_was_edited_during_the_run(project):
    (project / LINE).write_bytes(MEASURED)
    job = f"""
import types, oedflow.pipeline.jobs
with oedflow.pipeline.jobs.logged(types.SimpleNamespace(input=["{LINE}"], output=[], log=["logs/report.log"])):
    pass
"""
    process = command(project, sys.executable, "-c", job)
    assert process.returncode == 2 and f"{LINE} was edited during the run" in process.stdout
