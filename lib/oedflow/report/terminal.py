"""A summary as the short text that `score`, `fit` and `next` print for people."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

_MOST_CORRELATIONS = 8


def as_text(summary: dict[str, Any]) -> str:
    parts = [_parameters(summary), _facts(summary), _next_runs(summary), _assumptions(summary)]
    parts.append(f"Warning: {warning}" for warning in summary["warnings"])
    return "\n\n".join(filter(None, ("\n".join(part) for part in parts)))


def _parameters(summary: dict[str, Any]) -> Iterator[str]:
    names, is_fit = list(summary["parameters"]), "correlations" in summary
    columns = [
        ["parameter", *names],
        ["estimate" if is_fit else "nominal", *(f"{value:.6g}" for value in summary["parameters"].values())],
        ["std. error", *(_number(error, ".4g") for error in summary["standard_errors"].values())],
    ]
    if following := summary.get("next_experiment"):
        columns.append(["after the next", *(_number(error, ".4g") for error in following["standard_errors"].values())])
    if is_fit and len(names) <= _MOST_CORRELATIONS:
        columns += [
            [
                f"corr. {name}",
                *(_number(row[j], "z.3f") if i > j else "" for i, row in enumerate(summary["correlations"])),
            ]
            for j, name in enumerate(names[:-1])
        ]
    yield from _aligned(list(zip(*columns, strict=True)))
    if is_fit and len(names) > _MOST_CORRELATIONS:
        pairs = [(r, i, j) for i, row in enumerate(summary["correlations"]) for j, r in enumerate(row[:i]) if r == r]
        strongest = sorted(pairs, key=lambda pair: -abs(pair[0]))[:3]
        yield "Strongest correlations: " + ", ".join(f"{names[j]} and {names[i]} {r:.3f}" for r, i, j in strongest)


def _facts(summary: dict[str, Any]) -> Iterator[str]:
    if "measurements" in summary:
        skipped = f" ({summary['missing']} missing, skipped)" if summary["missing"] else ""
        yield f"Measurements: {summary['measurements']}{skipped}, from {', '.join(summary['files'])}"
    else:
        error = f" ± {summary['log_det_se']:.2g}" if summary["log_det_se"] else ""
        yield f"Log det per sample: {summary['log_det']:.4f}{error}, over {summary['samples']} samples"
    if summary.get("noise"):
        yield f"Residual sd: {_named(summary['noise'], '.5g')}"
    if "efficiency_bound" in summary:
        yield f"{summary['criterion']}-efficiency: {summary['efficiency_bound']:.1%} of the optimal weights'"
    for baseline in summary.get("baselines", []):
        ratio = baseline["efficiency"]
        if math.isfinite(ratio):
            average = baseline.get("average_efficiency", math.nan)
            doubt = f", and {average:.3g} on average over the doubt" if math.isfinite(average) else ""
            yield f"Against {baseline['name']}: {ratio:.3g} times as informative{doubt}"
        elif math.isnan(ratio):
            yield f"Against {baseline['name']}: neither determines what the criterion asks for"
        else:
            yield f"Against {baseline['name']}: no number of such runs matches it"
    if "limits" in summary:
        yield f"Limits kept in {summary['limits']['kept']:.1%} of simulated runs"
    for key, label in (("plot", "Plot"), ("design", "Next experiment")):
        if summary.get(key):
            yield f"{label}: {summary[key]}"


def _next_runs(summary: dict[str, Any]) -> Iterator[str]:
    if runs := summary.get("next"):
        yield f"Next {'run' if len(runs) == 1 else 'runs'} (rule: {summary['rule']})"
        yield from _aligned(
            [["", *runs[0]], *([str(n), *(f"{x:.6g}" for x in run.values())] for n, run in enumerate(runs, 1))]
        )


def _assumptions(summary: dict[str, Any]) -> Iterator[str]:
    if not (assumed := summary.get("assumed")):
        return
    yield "Assumed"
    for name, sd in assumed["noise"].items():
        yield f"  noise of {name}: sd {sd:.3g} ({assumed['noise_source'][name]})"
    if "variance" in assumed:
        yield f"  model error: variance {_named(assumed['variance'])}; length {_named(assumed['length'])}"
    for name, description in assumed.get("priors", {}).items():
        yield f"  prior of {name}: {description}"
    if "best_approximation" in summary:
        yield f"Estimate that allows for model error: {_named(summary['best_approximation'], '.5g')}"


def _named(values: Mapping[str, float], form: str = ".3g") -> str:
    return ", ".join(f"{name} = {_number(value, form)}" for name, value in values.items())


def _number(value: float, form: str) -> str:
    return "unknown" if math.isnan(value) else format(value, form)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
