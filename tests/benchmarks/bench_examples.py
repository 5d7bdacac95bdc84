"""Every example at full size. It also prints the table of docs/examples.md."""

import time

from harness import Row

from oedflow import api
from oedflow.cli.init import DEFAULT
from oedflow.io.examples import example_names
from oedflow.report.tables import as_markdown

MINUTE = 60
HEADER = ["Example", "Samples", "Efficiency", "Best usual choice", "Limits kept", "Time"]


def compile_for(name):
    content = api.example(name).model_dump(exclude_unset=True)
    if "times" in content["cases"][name]:
        content["cases"][name] |= {"search": {"effort": 0.01}, "precision": None}
    elif content["models"][content["cases"][name]["model"]].get("states"):
        content["cases"][name] |= {"samples": 24, "search": {"effort": 0.01}, "estimator": {"error": 0.05}}
    api.design(content, name)


def run():
    table = [HEADER]
    for name in (name for name in example_names() if name != DEFAULT):
        compile_for(name)
        started = time.perf_counter()
        summary = api.design(api.example(name), name).summary
        seconds = time.perf_counter() - started
        best = summary["baselines"][0]
        kept = f"{summary['limits']['kept']:.1%}" if "limits" in summary else ""
        gain, duration = f"{best['efficiency']:.2f}", f"{seconds:.{0 if seconds >= 10 else 1}f} s"
        table.append([name, str(summary["samples"]), gain, best["name"], kept, duration])
        note = f"{gain} times as informative as {best['name']}" + ("; over a minute" * (seconds > MINUTE))
        yield Row(f"Design the {name} example", seconds, note=note, sound=best["efficiency"] >= 1)
    print(as_markdown(table))
