"""Every feature through every interface: cold (nothing compiled) and warm, on a small input and a large one."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from commands import measure, write_config
from harness import ROOT, Row, seconds

from oedflow import api

WIENER = """
parameters: {pole: 0.75, gain: 0.9, bend: 0.15}
inputs: [u]
states: {x: {next: pole*x + gain*u, noise: 0.15}}
outputs: {y: {mean: x + bend*x^2, noise: 0.4}}
"""
HILL = """
parameters: {floor: 5, span: 90, half: 12, steepness: 1.6}
inputs: [u]
outputs: {y: {mean: floor + span*u^steepness/(half^steepness + u^steepness), noise: 3}}
"""
KINDS = {"dynamic": (WIENER, "[-1, 1]", (200, 5000)), "regression": (HILL, "[0, 100]", (12, 1000))}
COMMANDS = {
    "design": ["run", "config.yaml", "--forceall"],
    "score": ["score", "config.yaml", "c", "results/c/design.csv"],
    "fit": ["fit", "config.yaml", "c", "data.csv"],
    "next": ["next", "config.yaml", "c", "data.csv"],
}


def start_up(folder):
    Path(folder, "bad.yaml").write_text("models: {m: {parameters: {a: 1}, input: u}}")
    yield Row("oedflow --help", measure(folder, "oedflow", "--help").seconds)
    yield Row("A refused config", measure(folder, "oedflow", "run", "bad.yaml", status=2).seconds)


def features(folder, kind, samples, cold):
    config, data = Path(folder, "config.yaml"), Path(folder, "data.csv")
    calls = {
        "design": lambda: api.design(config, "c", evidence=kind == "dynamic"),
        "score": lambda: api.score(config, "c", data),
        "fit": lambda: api.fit(config, "c", data),
        "next": lambda: api.next(config, "c", data),
    }
    for feature, arguments in COMMANDS.items():
        notes = []
        if cold:
            shutil.rmtree(Path(folder, "cache"), ignore_errors=True)
            notes.append(f"cold {measure(folder, 'oedflow', *arguments, cache=Path(folder, 'cache')).seconds:.0f} s")
        cost = measure(folder, "oedflow", *arguments, cache=Path(folder, "cache") if cold else None)
        if feature == "design":
            api.simulate(config, "c", Path(folder, "results/c/design.csv")).to_csv(data, index=False)
        notes.append(f"Python {seconds(calls[feature], repeats=1, warm_up=cold):.2f} s")
        yield Row(f"{arguments[0]}, {kind}, {samples:,} rows", cost.seconds, note="; ".join(notes))
    if cold:
        command = ["snakemake", "--snakefile", ROOT / "Snakefile", "--configfile", config, "--cores", "1"]
        cost, idle = measure(folder, *command, "--forceall"), measure(folder, *command)
        yield Row(f"snakemake, {kind}, {samples:,} rows", cost.seconds, note=f"{idle.seconds:.1f} s with nothing to do")


def run():
    with TemporaryDirectory() as folder:
        yield from start_up(folder)
        for kind, (model, interval, sizes) in KINDS.items():
            for samples in sizes:
                write_config(folder, model, {"c": f"{{samples: {samples}, inputs: {{u: {{range: {interval}}}}}}}"})
                yield from features(folder, kind, samples, cold=samples == sizes[0])
