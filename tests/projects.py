"""Throwaway projects, and the commands that a user would run in them."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent

MODELS = """
models:
  linear:
    parameters: {phi: 0.8, alpha: 1}
    inputs: [u]
    states: {x: {next: phi*x + u, noise: 0.1}}
    outputs: {y: {mean: alpha*x, noise: 0.1}}
  line: {parameters: {a: 1, b: 2}, inputs: [u], outputs: {y: {mean: a + b*u, noise: 0.5}}}
  confounded:
    parameters: {a: 1, b: 2}
    inputs: [u]
    outputs: {y: {mean: a*b*u}}
"""


def gpo_case(name, samples=60, iterations=8, more=""):
    return (
        f"  {name}: {{model: linear, samples: {samples}, inputs: {{u: {{levels: [-1, 1]}}}}, "
        f"search: {{method: gpo, iterations: {iterations}}}, estimator: {{method: ffbsi, particles: 100}}, "
        f"simulations: 0{more}}}\n"
    )


def line_case(name, samples=4, more=""):
    return f"  {name}: {{model: line, samples: {samples}, inputs: {{u: {{range: [-1, 1]}}}}{more}}}\n"


def write_config(folder, *cases, rest=""):
    folder.mkdir(exist_ok=True)
    (folder / "config.yaml").write_text(f"{MODELS}cases:\n{''.join(cases)}{rest}", encoding="utf-8")
    return folder


def command(folder, *arguments, **options):
    """The finished process, with all that it printed in `stdout`."""
    return subprocess.run(arguments, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)


def oedflow(folder, *arguments, **options):
    return command(folder, BIN / "oedflow", *arguments, **options)


def snakemake(folder, *arguments):
    return command(folder, BIN / "snakemake", "--snakefile", ROOT / "Snakefile", *arguments)


def succeeded(process):
    assert process.returncode == 0, process.stdout
    return process


def contents(folder, *parts):
    """The bytes of every visible file in these parts of the project."""
    files = [path for part in parts for path in (folder / part).rglob("[!.]*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
