"""The configs, commands and Python that the docs show."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
import yaml

from oedflow import api
from oedflow.cli.main import main
from oedflow.io.config.load import load_config
from oedflow.io.examples import example_names, example_path
from projects import BIN, ROOT, command, succeeded

PAGES = [*ROOT.glob("README.md"), *ROOT.glob("config/README.md"), *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(page):
    return [line for block in blocks(page, "sh|bash") for line in block.replace("\\\n", "").splitlines()]


def walkthrough(page):
    """A page's commands can be followed in an empty folder from its `oedflow init` on."""
    lines = [line for line in commands(page) if line.startswith(("oedflow ", "cp ", "echo "))]
    starts = [k for k, line in enumerate(lines) if line.startswith("oedflow init")]
    return [line for line in lines[starts[0] :] if "slurm" not in line] if starts else []


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_yaml_is_valid_and_whole_configs_load(page, tmp_path):
    for text in blocks(page, "yaml"):
        content = yaml.safe_load(text)
        assert isinstance(content, dict)
        if "models" in content:
            for table in re.findall(r"[\w/-]+\.(?:csv|xlsx)", text):
                (tmp_path / table).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / table).touch()
            (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
            assert load_config(tmp_path / "config.yaml").models


@each_page
def test_commands_have_known_options_and_links_lead_somewhere(page):
    for line in commands(page):
        if line.startswith("oedflow "):
            _, name, *arguments = shlex.split(re.split(r" [|>&]", line)[0], comments=True)
            if not {"--help", "--version"} & {name, *arguments}:
                main.commands[name].make_context(name, arguments)
        if line.startswith("make") and shutil.which("make"):
            succeeded(command(ROOT, "make", "--dry-run", *shlex.split(line, comments=True)[1:]))
    links = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_tutorial_shows_the_example_that_init_writes():
    shown = yaml.safe_load("".join(blocks(TUTORIAL, "yaml")))
    assert shown | {"seed": 1} == yaml.safe_load(example_path("tanks").read_text(encoding="utf-8"))


def test_every_example_is_described():
    text = (ROOT / "docs/examples.md").read_text(encoding="utf-8")
    assert [name for name in example_names() if f"examples/{name}.yaml" not in text] == []


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if walkthrough(page)], ids=lambda page: page.name)
def test_a_walkthrough_runs_as_printed(page, tmp_path):
    script = "\n".join([f'PATH="{BIN}:$PATH"', *walkthrough(page)])
    succeeded(subprocess.run(["sh", "-ec", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True))
    if page == TUTORIAL:
        truth = {name: float(value) for name, value in re.findall(r"--true (\w+)=([\d.]+)", script)}
        first, both = (
            api.fit(config, "tanks", tmp_path / data).parameters
            for config, data in ((api.example("tanks"), "first.csv"), (tmp_path / "config.yaml", "second.csv"))
        )
        assert all(abs(both.value[name] - truth[name]) < 4 * both.standard_error[name] for name in both.index)
        assert (both.standard_error < 0.75 * first.standard_error).all()


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_runs_as_printed(page, tmp_path):
    succeeded(command(tmp_path, sys.executable, "-c", "".join(blocks(page, "python"))))
