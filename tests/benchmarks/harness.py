"""What a benchmark uses. It is a file `bench_NAME.py` whose `run()` yields a `Row` for each comparison."""

import hashlib
import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[2]
PEERS = Path(__file__).parent / "peers"


@dataclass(frozen=True)
class Row:
    """Times are in seconds. A row without a peer only reports our time."""

    task: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    """The least ratio of their time to ours that passes."""
    note: str = ""
    sound: bool = True
    """False if our answer is worse than the peer's, which fails the row at any speed."""

    @property
    def passed(self):
        return self.sound and (self.target is None or self.theirs / self.ours >= self.target)


def seconds(function, repeats=5, warm_up=True):
    """The median wall time of `function()`."""
    if warm_up:
        function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peer_python(requirements, version):
    """The interpreter of an environment that holds `requirements` alone. It is made on first use."""
    name = hashlib.sha256(" ".join([version, *requirements]).encode()).hexdigest()[:12]
    folder, uv = user_cache_path("oedflow-peers") / name, Path(sys.executable).with_name("uv")
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", version, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *requirements], check=True
        )
        installed.touch()
    return python


def run_peer(script, requirements, *arguments, python=sys.executable):
    """Run `peers/SCRIPT` in its own environment, on our core, and return the JSON on its last line.

    A peer that does not install on our Python names the version that it needs.
    """
    command = [peer_python(requirements, python), PEERS / script, *map(str, arguments)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])
