"""Starting designs, the study of the next-run rules, and `oedflow next`."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import plain_study
from harness import Row, run_peer, seconds

from models import experiment_of, problem_of
from oedflow.estimators.regression import total_information
from oedflow.optimise.runs.design import design_runs
from oedflow.results import as_mapping
from oedflow.sequential.study import Simulation, run_study
from regression_models import curve, paper_study

PYDEX = ["pydex==0.0.9", "cvxpy==1.10.0"]
DESIGNS = {
    "compartments": (
        curve("c: 21.8, a: 0.05884, b: 4.298", "c*(exp(-a*x) - exp(-b*x))"),
        "{samples: 12, inputs: {x: {range: [0, 48]}}}",
    ),
    "inhibition": (
        curve("V: 10, K: 0.3, Ki: 2, n: 1.5", "V*x^n/(K*(1 + z/Ki) + x^n)", "x, z"),
        "{samples: 12, inputs: {x: {range: [0.01, 5]}, z: {range: [0, 20]}}}",
    ),
}
PLAIN_REPLICATIONS = 25
THREE_FACTORS = """
models:
  rate:
    parameters: {V: 10, K: 0.3, Ki: 2, n: 1.5, E: 4000, b: 0.2}
    inputs: [x, z, T]
    outputs:
      y: {mean: b + V*exp(-E*(1/T - 1/300))*x^n/(K*(1 + z/Ki) + x^n)}
cases:
  assay: {model: rate, samples: 12, inputs: {x: {range: [0, 5]}, z: {range: [0, 10]}, T: {range: [290, 320]}}}
"""


def run():
    yield from map(starting_design, DESIGNS)
    yield study()
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))


def starting_design(name):
    problem = problem_of(*DESIGNS[name])
    ours, summary = seconds(partial(design_runs, problem)), as_mapping(design_runs(problem).summary)
    model = problem.model

    def efficiency(result):
        matrices = [
            total_information(model, model.nominal, experiment_of(model, np.array([x]))) for x in result["points"]
        ]
        log_det = np.linalg.slogdet(np.average(matrices, axis=0, weights=result["weights"]))[1]
        return np.exp((log_det - summary["log_det"]) / len(model.parameters))

    fastest = min(run_peer("pydex_design.py", PYDEX, name, python="3.14"), key=lambda result: result["seconds"])
    note = f"theirs, on {len(fastest['points'])} candidates, is {efficiency(fastest):.1%} as efficient"
    peer = f"pydex with {fastest['solver']}"
    return Row(f"Starting design, {name}", ours, peer, fastest["seconds"], 5, note, efficiency(fastest) <= 1)


def study():
    job = paper_study(polynomial={"size": 0.005}, added=20)
    ours, comparison, simulation = seconds(partial(run_study, job)), run_study(job), Simulation(job)
    noise = 0.05**0.5 * np.random.default_rng(0).standard_normal((PLAIN_REPLICATIONS, 23))
    start = time.perf_counter()
    losses = {
        rule: plain_study.final_losses(rule, lambda x: simulation.targets(x[:, None])[0], noise)
        for rule in job.study.rules
    }
    theirs = (time.perf_counter() - start) * job.study.replications / PLAIN_REPLICATIONS
    agree = all(
        abs(values.mean() - comparison.loss(rule, 20).value)
        < 4 * comparison.loss(rule, 20).spread * np.sqrt(1 / len(values) + 1 / job.study.replications)
        for rule, values in losses.items()
    )
    note = f"theirs is scaled up from {PLAIN_REPLICATIONS} of the replications"
    return Row("Study, 4 rules × 100 × 20", ours, "least_squares and a loop over candidates", theirs, 50, note, agree)


def commands(folder):
    (folder / "config.yaml").write_text(THREE_FACTORS)
    rng = np.random.default_rng(0)

    def timed(command, rows, *options):
        x, z, t = rng.uniform([0, 0, 290], [5, 10, 320], (rows, 3)).T
        y = 0.3 + 12 * np.exp(-3500 * (1 / t - 1 / 300)) * x**1.3 / (0.5 + z / 4 + x**1.3)
        y += 0.3 * np.sin(x + t / 10) + 0.2 * rng.standard_normal(rows)
        np.savetxt(folder / "data.csv", np.column_stack([x, z, t, y]), delimiter=",", header="x,z,T,y")
        line = [Path(sys.executable).with_name("oedflow"), command, "config.yaml", "assay", "data.csv", *options]
        return seconds(partial(subprocess.run, line, cwd=folder, check=True, capture_output=True), 3, rows < 1000)

    start_up = timed("fit", 8, "--no-plot")
    yield Row("oedflow fit, 8 rows, no plot: a command's start-up", start_up)
    for rows, options in ((200, ["--no-plot"]), (200, []), (2000, [])):
        took = timed("next", rows, *options)
        task = f"oedflow next, 3 factors, 6 parameters, {rows} rows{', no plot' if options else ''}"
        yield Row(task, took, note=f"start-up + {took - start_up:.2f} s", sound=rows > 200 or took < start_up + 1)
