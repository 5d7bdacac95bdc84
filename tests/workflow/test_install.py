"""The installed package, in an empty folder far from the checkout."""

import pytest

from projects import BIN, ROOT, command, succeeded


def wheel(folder):
    succeeded(command(ROOT, BIN / "uv", "build", "--wheel", "--out-dir", folder))
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"oedflow @ git+{ROOT.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_init_then_run_designs_the_starter(source, tmp_path):
    environment, project = tmp_path / "environment", tmp_path / "my project"
    project.mkdir()
    succeeded(command(tmp_path, BIN / "uv", "venv", "--python", BIN / "python", environment))
    install = BIN / "uv", "pip", "install", "--python", environment, "--constraint", "constraints.txt"
    succeeded(command(ROOT, *install, source(tmp_path)))

    succeeded(command(project, environment / "bin/oedflow", "init"))
    run = succeeded(command(project, environment / "bin/oedflow", "run", "config.yaml"))
    assert str(ROOT) not in run.stdout
    assert (project / "results/heating/design.csv").read_text().startswith("power\n")
    assert (project / "results/assay/design.csv").read_text().startswith("conc\n")
