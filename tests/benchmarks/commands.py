"""Running a command as a user would, with its wall time and peak memory."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

BIN = Path(sys.executable).parent
# A child's peak memory starts at its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process."""


def measure(folder, *command, status=0, cache=None):
    """`command` starts with a program of this environment. `cache` replaces the folder of compiled code."""
    environment = os.environ | ({"OEDFLOW_CACHE": str(cache)} if cache else {})
    arguments = [sys.executable, "-c", LAUNCHER, BIN / command[0], *command[1:]]
    run = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True, check=True)
    ending, seconds, megabytes = map(float, run.stdout.split())
    if ending != status:
        raise RuntimeError(run.stderr[-2000:])
    return Cost(seconds, megabytes)


def write_config(folder, model, cases):
    """config.yaml, from the YAML of one model and of each named case without its `model` key."""
    content = {
        "models": {"m": yaml.safe_load(model)},
        "cases": {name: {"model": "m", **yaml.safe_load(case)} for name, case in cases.items()},
    }
    Path(folder, "config.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
