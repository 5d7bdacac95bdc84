"""Designs for noise-free differential equations, against Pyomo.DoE with conda-forge's ipopt.

Both designs are scored by our estimator. Neither time includes imports, and ours leaves out compilation.
"""

import json
import math
import shutil
import subprocess
import time

import pandas as pd
from harness import Row, run_peer
from platformdirs import user_cache_path

from oedflow import api

PEER = ["pyomo==6.11.0", "numpy", "scipy", "pandas", "packaging"]
PROBLEMS = {
    "tanks": (
        {
            "parameters": {"drain1": 0.05, "fill2": 0.05, "drain2": 0.06},
            "inputs": ["pump"],
            "sample_time": 5,
            "states": {
                "upper": {"rate": "0.04*pump - drain1*sqrt(upper)", "initial": 2.5},
                "lower": {"rate": "fill2*sqrt(upper) - drain2*sqrt(lower)", "initial": 1.8},
            },
            "outputs": {"level": {"mean": "lower", "noise": 0.1}},
        },
        {"samples": 180, "inputs": {"pump": {"range": [1, 6], "hold": 2}}},
    )
}


def ipopt():
    """The one on PATH, or else conda-forge's, which is installed on first use."""
    folder = user_cache_path("oedflow-peers") / "ipopt"
    if found := shutil.which("ipopt") or shutil.which("ipopt", path=folder / "bin"):
        return found
    if not shutil.which("micromamba"):
        raise SystemExit("This benchmark needs ipopt. Put it on PATH, or install micromamba to fetch it.")
    subprocess.run(["micromamba", "create", "-qy", "-p", folder, "-c", "conda-forge", "ipopt"], check=True)
    return folder / "bin/ipopt"


def config_of(name, **settings):
    model, case = PROBLEMS[name]
    return api.load({"models": {name: model}, "cases": {name: case | {"model": name} | settings}})


def run():
    for name, (model, case) in PROBLEMS.items():
        theirs = run_peer("pyomo_design.py", PEER, name, json.dumps([model, case]), ipopt())
        their_design = pd.DataFrame(theirs["inputs"], columns=model["inputs"])
        their_log_det = api.score(config_of(name), name, their_design).summary["log_det"]
        api.design(config_of(name, search={"effort": 0.01}), name)  # Compiles what the search needs.
        started = time.perf_counter()
        ours = api.design(config_of(name), name)
        seconds = time.perf_counter() - started
        efficiency = math.exp((ours.summary["log_det"] - their_log_det) / len(model["parameters"]))
        yield Row(
            f"Design for the {name}, {case['samples']} samples",
            seconds,
            "Pyomo.DoE 6.11",
            theirs["seconds"],
            target=5,
            note=f"Ours is {efficiency:.3f} times as informative; ipopt ended {theirs['ending']}",
            sound=efficiency >= 0.999,
        )
