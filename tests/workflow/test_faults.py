"""Mistakes and accidents cost as little as they can, and never leave a wrong result."""

import os
import resource
import signal
import subprocess
import time

import pytest

from projects import BIN, MODELS, contents, gpo_case, oedflow, snakemake, succeeded, write_config

FRONT_ENDS = {
    "oedflow": lambda folder, *options: oedflow(folder, "run", "config.yaml", *options),
    "snakemake": lambda folder, *options: snakemake(folder, "--configfile", "config.yaml", "-c1", *options),
}
either_front_end = pytest.mark.parametrize("run", FRONT_ENDS.values(), ids=FRONT_ENDS)
CASES = gpo_case("short"), gpo_case("long", samples=8000)


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    folder = write_config(tmp_path_factory.mktemp("uninterrupted"), *CASES)
    succeeded(oedflow(folder, "run", "config.yaml"))
    return contents(folder, "results")


def assert_refused(process, message):
    assert process.returncode == 2, process.stdout
    assert message in process.stdout.splitlines()[-1]
    assert "Traceback" not in process.stdout


@either_front_end
def test_a_bad_config_is_refused_before_any_work(run, tmp_path):
    write_config(tmp_path, gpo_case("good"), gpo_case("bad", more=", critrion: A"))
    assert_refused(run(tmp_path), "line 15: cases.bad.critrion: unknown key. Did you mean 'criterion'?")
    assert not (tmp_path / "results").exists()


@either_front_end
def test_a_misspelt_override_is_refused(run, tmp_path):
    write_config(tmp_path, gpo_case("good"))
    assert_refused(run(tmp_path, "--config", "sede=2"), "Did you mean 'seed'?")


def test_a_table_that_the_run_would_overwrite_is_refused_and_kept(tmp_path):
    write_config(tmp_path, gpo_case("again", more=", previous: results/again/design.csv"))
    measured = tmp_path / "results/again/design.csv"
    measured.parent.mkdir(parents=True)
    measured.write_text("u,y\n1,0.3\n")
    assert_refused(oedflow(tmp_path, "run", "config.yaml", "--forceall"), "Copy it out of results/")
    assert measured.read_text() == "u,y\n1,0.3\n"


def test_a_run_without_its_hooks_is_refused(tmp_path):
    write_config(tmp_path, gpo_case("good"))
    assert_refused(oedflow(tmp_path, "run", "config.yaml", "--no-hooks"), "Remove --no-hooks")


def test_a_config_with_nothing_to_run_is_refused(tmp_path):
    (tmp_path / "config.yaml").write_text(MODELS)
    assert_refused(oedflow(tmp_path, "run", "config.yaml"), "there is nothing to run")


def test_a_config_is_never_run_as_a_template(tmp_path):
    write_config(tmp_path, gpo_case("good"), rest="__use_yte__: true\nseed: ?open('executed', 'w').write('')")
    assert_refused(oedflow(tmp_path, "run", "config.yaml"), "unknown key")
    assert_refused(oedflow(tmp_path, "run", "config.yaml", "--configfile", "config.yaml"), "one config")
    assert not (tmp_path / "executed").exists()


@either_front_end
def test_a_failing_case_leaves_the_others_their_results_and_has_the_last_word(run, tmp_path):
    failing = "  bad: {model: confounded, samples: 4, inputs: {u: {range: [0, 1]}}}\n"
    write_config(tmp_path, failing, gpo_case("good"))
    process = run(tmp_path, "--cores=1", "--prioritize", "results/bad/design.csv")
    assert_refused(process, "a and b cannot be told apart")
    assert (tmp_path / "results/good/summary.json").exists()
    assert not contents(tmp_path, "results/bad")
    assert "cannot be told apart" in (tmp_path / "logs/design/bad.log").read_text()


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_results(uninterrupted, tmp_path):
    write_config(tmp_path, *CASES)
    arguments = BIN / "oedflow", "run", "config.yaml", "--cores=1", "--prioritize", "results/short/design.csv"
    with subprocess.Popen(arguments, cwd=tmp_path, stderr=subprocess.DEVNULL, start_new_session=True) as run:
        while not (tmp_path / "logs/design/long.log").exists():
            assert run.poll() is None
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGKILL)
    kept = tmp_path / "results/short/summary.json"
    written = kept.stat().st_mtime_ns
    assert not contents(tmp_path, "results/long")
    (tmp_path / "results/long/design.csv").write_text("cut sho")

    succeeded(oedflow(tmp_path, "run", "config.yaml", "--unlock"))
    succeeded(oedflow(tmp_path, "run", "config.yaml"))
    assert contents(tmp_path, "results") == uninterrupted
    assert kept.stat().st_mtime_ns == written
    assert contents(tmp_path, "results-kept") == {"results-kept/long/design.csv": b"cut sho"}


@pytest.mark.slow
def test_a_run_that_runs_out_of_space_resumes_to_the_same_results(uninterrupted, tmp_path):
    """A cap on the size of a file makes a write fail half-way, as a full disk does, without privileges."""
    write_config(tmp_path, *CASES)
    room = len(uninterrupted["results/long/design.csv"]) - 1000
    cramped = oedflow(
        tmp_path, "run", "config.yaml", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    assert_refused(cramped, "Free some space")
    assert (tmp_path / "results/short/summary.json").exists()
    assert not list(tmp_path.glob("results/long/*"))

    succeeded(oedflow(tmp_path, "run", "config.yaml"))
    assert contents(tmp_path, "results") == uninterrupted
