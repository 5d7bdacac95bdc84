"""Running a command as a user would, with its wall time and peak memory."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import yaml

BIN = Path(sys.executable).parent


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """Of the largest process."""


def measure(folder, *command, status=0, cache=None):
    """`command` starts with a program of this environment. `cache` replaces the folder of compiled code."""
    environment = os.environ | ({"OEDFLOW_CACHE": str(cache)} if cache else {})
    with Path(folder, "output.txt").open("w") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            [BIN / command[0], *command[1:]], cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, ending, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(ending)
    if process.returncode != status:
        raise RuntimeError(Path(folder, "output.txt").read_text()[-2000:])
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def write_config(folder, model, cases):
    """config.yaml, from the YAML of one model and of each named case without its `model` key."""
    content = {
        "models": {"m": yaml.safe_load(model)},
        "cases": {name: {"model": "m", **yaml.safe_load(case)} for name, case in cases.items()},
    }
    Path(folder, "config.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
