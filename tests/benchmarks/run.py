"""Run the benchmarks on one core and print a Markdown table. The exit status is 1 if a row misses its target.

Usage: python tests/benchmarks/run.py [NAME ...]
"""

import argparse
import importlib
import os
import platform
import sys
from pathlib import Path

HERE = Path(__file__).parent
NAMES = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))


def use_one_core():
    """This must precede the first import of numpy. Peers and commands inherit it."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{1 if seconds < 100 else 0}f} s"


def cells(row):
    compared = row.theirs is not None
    return [
        row.task,
        duration(row.ours),
        row.peer,
        duration(row.theirs) if compared else "",
        f"{row.theirs / row.ours:,.1f}" if compared else "",
        ("" if row.target is None else f"{row.target:,g}") + ("" if row.passed else " MISSED"),
        row.note,
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; default: all")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark '{min(unknown)}'. Choose from: {', '.join(NAMES)}")
    use_one_core()
    sys.path.append(str(HERE.parent))
    from oedflow.report.tables import as_markdown

    rows = []
    for name in names:
        print(f"Running {name}", file=sys.stderr)
        rows += importlib.import_module(f"bench_{name}").run()
    print(f"One core of {platform.machine()} {platform.system()}, Python {platform.python_version()}.\n")
    print(as_markdown([["Task", "Ours", "Peer", "Theirs", "Ratio", "Target", "Note"], *map(cells, rows)]))
    return 0 if all(row.passed for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
