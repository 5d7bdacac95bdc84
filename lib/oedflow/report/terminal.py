"""A summary as the short text that the commands print for people."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from oedflow.results import Appraisal, FitSummary

_MOST_CORRELATIONS = 8
_MOST_ROWS = 60
_MOST_LABELS = 12


def as_text(summary: Appraisal | FitSummary, written: Mapping[str, str]) -> str:
    """`written` maps what was saved to its file."""
    facts = _of_fit(summary) if isinstance(summary, FitSummary) else _of_design(summary)
    parts = [_parameters(summary), [*facts, *(f"{label}: {path}" for label, path in written.items())]]
    parts += (
        [part(summary) for part in (_individuals, _rivals, _validation, _next_runs, _start, _assumptions)]
        if isinstance(summary, FitSummary)
        else []
    )
    parts.append(_protocols(summary.next_experiment if isinstance(summary, FitSummary) else None))
    parts.append(f"Warning: {warning}" for warning in summary.warnings)
    return "\n\n".join(filter(None, ("\n".join(part) for part in parts)))


def _parameters(summary: Appraisal | FitSummary) -> Iterator[str]:
    values = summary.parameters | (summary.derived or {})
    names, fit = list(values), summary if isinstance(summary, FitSummary) else None
    correlations = None if fit is None else fit.correlations
    columns = [
        ["parameter", *names],
        ["nominal" if correlations is None else "estimate", *(f"{value:.6g}" for value in values.values())],
        ["std. error", *(_number(error, ".4g") for error in summary.standard_errors.values())],
    ]
    if fit and fit.intervals:
        columns.append(["95% interval", *(" to ".join(map(_end, ends)) for ends in fit.intervals.values())])
    if fit and fit.plain and fit.plain.standard_errors != fit.standard_errors and correlations is not None:
        columns.append(["plain error", *(_number(error, ".4g") for error in fit.plain.standard_errors.values())])
    if fit and fit.next_experiment:
        errors = fit.next_experiment.standard_errors
        columns.append(["after the next", *(_number(errors[name], ".4g") if name in errors else "" for name in names)])
    shared = [] if correlations is None else correlations.tolist()
    for j in range(len(shared) - 1 if len(shared) <= _MOST_CORRELATIONS else 0):
        cells = (_number(shared[i][j], "z.3f") if j < i < len(shared) else "" for i in range(len(names)))
        columns.append([f"corr. {names[j]}", *cells])
    yield from _aligned(list(zip(*columns, strict=True))[: 1 + _MOST_ROWS])
    if len(names) > _MOST_ROWS:
        yield f"and {len(names) - _MOST_ROWS} more, which --json lists"
    if len(shared) > _MOST_CORRELATIONS:
        pairs = [(r, i, j) for i, row in enumerate(shared) for j, r in enumerate(row[:i]) if r == r]
        strongest = sorted(pairs, key=lambda pair: -abs(pair[0]))[:3]
        yield "Strongest correlations: " + ", ".join(f"{names[j]} and {names[i]} {r:.3f}" for r, i, j in strongest)


def _of_fit(summary: FitSummary) -> Iterator[str]:
    skipped = f" ({summary.missing} missing, skipped)" if summary.missing else ""
    yield f"Measurements: {summary.measurements}{skipped}" + f", from {', '.join(summary.files)}" * bool(summary.files)
    for file, group in groupby(summary.experiments, key=lambda reading: reading.file):
        readings, indent = list(group), "  " * (len(summary.files) > 1)
        yield from [f"{file}:"] * len(indent[:1])
        labels = [reading.experiment for reading in readings if reading.experiment]
        named = f" ({', '.join(labels[:_MOST_LABELS])}{', ...' * (len(labels) > _MOST_LABELS)})" * bool(labels)
        yield f"{indent}Experiments: {len(readings)}{named}"
        if readings[0].clock:
            starts = dict.fromkeys(str(reading.start_is) for reading in readings)
            yield from (f"{indent}Clock: {readings[0].clock}", f"{indent}Start: {', or '.join(starts)}")
        yield f"{indent}Ignored columns: {', '.join(summary.ignored_columns[file]) or 'none'}"
    if summary.noise:
        yield f"Residual sd: {_named(summary.noise, '.5g')}"
    if white := [name for name, check in (summary.residuals or {}).items() if check.white]:
        yield f"No pattern in the residuals of {', '.join(white)}"


def _individuals(summary: FitSummary) -> Iterator[str]:
    if found := summary.individuals:
        rows = [
            [
                each.experiment,
                *(f"{value:.4g} ± {each.standard_errors[key]:.2g}" for key, value in each.parameters.items()),
            ]
            for each in found[:_MOST_LABELS]
        ]
        yield from _aligned([["individual", *found[0].parameters], *rows])
        yield from [f"and {len(found) - _MOST_LABELS} more, which --json lists"] * (len(found) > _MOST_LABELS)


def _rivals(summary: FitSummary) -> Iterator[str]:
    if summary.rivals:
        rows = [
            [
                r.model,
                str(r.parameters),
                *map(_number, (r.log_likelihood, r.aicc, r.weight), (".2f", ".2f", ".3f"), strict=False),
                ", ".join(r.disturbed),
            ]
            for r in summary.rivals
        ]
        yield from _aligned([["model", "parameters", "log likelihood", "AICc", "weight", "disturbance on"], *rows])


def _validation(summary: FitSummary) -> Iterator[str]:
    if (check := summary.validation) and summary.rmse:
        yield f"Predicted: {check.measurements} measurements, from {', '.join(check.files)}"
        again = dict(list(check.reestimated.items())[:_MOST_LABELS])
        yield f"Estimated again for them: {_named(again, '.5g') or 'nothing'}"
        yield f"Root mean square error: {_named(summary.rmse, '.4g')}"
        yield f"  on the fitted records: {_named(check.fitted_rmse, '.4g')}"
        if check.one_step_rmse:
            yield f"  one step ahead: {_named(check.one_step_rmse, '.4g')}"


def _start(summary: FitSummary) -> Iterator[str]:
    if start := summary.next_start:
        states = (
            f"{name} = {value:.4g}" + f" ± {start.sd[name]:.2g}" * (start.sd[name] > 0)
            for name, value in start.states.items()
        )
        if start.source == "end":
            yield f"The next experiment continues the data at time {start.time:g}, from {', '.join(states)}"
            yield "To fit it, add its rows to the same experiment."
        else:
            yield f"The next experiment starts afresh, from {', '.join(states)}"


def _of_design(summary: Appraisal) -> Iterator[str]:
    error = f" ± {summary.log_det_se:.2g}" if summary.log_det_se else ""
    yield f"Log det per sample: {summary.log_det:.4f}{error}, over {summary.samples} samples"
    if summary.efficiency_bound is not None:
        yield f"{summary.criterion}-efficiency: {summary.efficiency_bound:.1%} of the optimal weights'"
    for baseline in summary.baselines:
        if math.isfinite(ratio := baseline.efficiency):
            average = baseline.average_efficiency or math.nan
            doubt = f", and {average:.3g} on average over the doubt" if math.isfinite(average) else ""
            yield f"Against {baseline.name}: {ratio:.3g} times as informative{doubt}"
        elif math.isnan(ratio):
            yield f"Against {baseline.name}: neither determines what the criterion asks for"
        else:
            yield f"Against {baseline.name}: no number of such runs matches it"
    for name, closest in (summary.discrimination or {}).items():
        yield f"Squared gaps that '{name}' leaves, in units of the noise: {closest.sum_of_squares:.4g}"
    if summary.limits:
        yield f"Limits kept in {summary.limits.kept:.1%} of simulated runs"


def _protocols(summary: Appraisal | None) -> Iterator[str]:
    """Only what is short enough to read; the design's table has it all."""
    if summary and (effort := summary.effort):
        yield f"The wanted precision is first reached with {effort.measure} at {effort.needed}"
    for group in ((summary and summary.groups) or [])[:_MOST_LABELS]:
        parts = [
            f"{name} = " + ", ".join(f"{_level(each.value)}" + f" at {each.time:g}" * (len(own) > 1) for each in own)
            for name, own in group.inputs.items()
            if len(own) <= _MOST_LABELS
        ]
        if len(group.samples) <= _MOST_LABELS:
            times = (
                f"{each.time:.4g}" + f" ×{each.repeats}" * (each.repeats > 1) + f" ({' '.join(each.measure)})"
                for each in group.samples
            )
            parts.append(f"measure at {', '.join(times)}")
        yield from [f"{group.experiments} × " + "; ".join(parts)] * bool(parts)


def _level(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.6g}"


def _next_runs(summary: FitSummary) -> Iterator[str]:
    if runs := summary.next:
        aim = f", for criterion {summary.criterion}" * bool(summary.criterion)
        yield f"Next {'run' if len(runs) == 1 else 'runs'} (rule: {summary.rule}{aim})"
        rows = ([str(n), *map(_level, run.values())] for n, run in enumerate(runs, 1))
        yield from _aligned([["", *runs[0]], *rows])


def _assumptions(summary: FitSummary) -> Iterator[str]:
    if not (assumed := summary.assumed):
        return
    yield "Assumed"
    for name, sd in assumed.noise.items():
        yield f"  noise of {name}: sd {sd:.3g} ({assumed.noise_source[name]})"
    if assumed.variance and assumed.length:
        yield f"  model error: variance {_named(assumed.variance)}; length {_named(assumed.length)}"
    for name, description in (assumed.priors or {}).items():
        yield f"  prior of {name}: {description}"
    if summary.best_approximation:
        yield f"Estimate that allows for model error: {_named(summary.best_approximation, '.5g')}"


def _named(values: Mapping[str, float], form: str = ".3g") -> str:
    return ", ".join(f"{name} = {_number(value, form)}" for name, value in values.items())


def _end(value: float) -> str:
    return "open" if math.isinf(value) else _number(value, ".5g")


def _number(value: float, form: str) -> str:
    return "unknown" if math.isnan(value) else format(value, form)


def _aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *cells in rows:
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=False)]).rstrip()
