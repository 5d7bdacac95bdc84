"""One case's results, and the charts that show them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.experiment import Experiment, distinct_plans
from oedflow.files import read_json
from oedflow.io.config.root import Job
from oedflow.io.config.saving import as_yaml
from oedflow.io.records import read_experiments
from oedflow.report.page_charts import Axis, Chart, ellipse

MOST_PAIRS = 6
MOST_DOTS = 300
FEW_DOTS = 30
CURVE_COLOURS, RIVAL_COLOURS = 6, 3


@dataclass(frozen=True)
class CaseView:
    job: Job
    design: list[Experiment]
    summary: dict[str, Any]
    details: dict[str, Any]
    """The content of `evidence.json`. In it and in the summary, None stands for what is not finite."""

    @classmethod
    def read(cls, job: Job, design: str | Path, summary: str | Path, details: str | Path) -> Self:
        experiments = read_experiments([design], job.model, job.case.model_copy(update={"columns": {}}), "design")
        return cls(job, experiments, read_json(summary), read_json(details))

    def settings(self) -> str:
        """The case as a config. Files go by their names alone, since the page is passed around."""
        content = self.job.model_dump(exclude_unset=True)
        case = {key: value for key, value in content["case"].items() if key != "rivals" or self.job.rivals}
        models = {case["model"]: content["model"]} | content.get("rivals", {})
        config = {"seed": self.job.seed, "models": models, "cases": {self.job.name: case}}
        return as_yaml(config, lambda path: path.name)

    def signal_charts(self, kind_of_experiment: int) -> Iterator[Chart]:
        """Each input, then each output and limited state, on one time axis."""
        design, model = distinct_plans(self.design)[0][kind_of_experiment], self.job.model
        prospect, is_protocol = [self.details, *self.details["others"]][kind_of_experiment], "groups" in self.summary
        edges = np.append(design.times, design.times[-1] + design.period)
        time = Axis(design.start, max(edges[-1], design.start + 1e-9), 7)
        label = "time" if model.is_continuous else "sample"
        for (name, entry), values in zip(model.inputs.items(), design.inputs.T, strict=True):
            if is_protocol and self.job.case.inputs[name].constant:
                continue
            kind = "given" if self.job.case.inputs[name].given else "input"
            key = "".join(f", {position} is {level}" for position, level in enumerate(entry.levels or ()))
            chart = Chart(
                f"{name} ({'dose' if entry.dose else kind}{key})",
                label,
                time,
                Axis.around([values, [0] * bool(entry.dose)]),
            )
            if entry.dose:
                chart.line(
                    kind, np.repeat(design.times[values != 0], 3), np.outer(values[values != 0], [0, 1, 0]).ravel()
                )
            else:
                is_held = entry.between == "held"
                chart.series(kind, edges if is_held else design.times, values, held=is_held)
            yield chart
        times = np.array(prospect.get("times", design.times))
        for signal in prospect["response"]:
            nominal, low, high = (np.array(signal[key], dtype=float) for key in ("nominal", "low", "high"))
            limits = [end for end in signal["limits"] or [] if end is not None]
            title = f"{signal['name']} ({signal['kind']})"
            is_output = signal["kind"] == "output"
            rivals = [each[signal["name"]] for each in prospect.get("rivals", {}).values()] if is_output else []
            chart = Chart(title, label, time, Axis.around([nominal, low, high, limits, *rivals]))
            chart.band(times, low, high)
            for k, curve in enumerate(rivals):
                chart.series(f"rival{k % RIVAL_COLOURS}", times, np.array(curve, dtype=float))
            chart.series("response", times, nominal)
            if is_protocol and is_output:
                sampled = design.times[design.measured[:, list(model.outputs).index(signal["name"])]]
                if len(sampled := np.unique(sampled)) <= MOST_DOTS:
                    chart.dots("runs" * (len(sampled) <= FEW_DOTS), sampled, np.interp(sampled, times, nominal))
            for limit in limits:
                chart.level("limit", limit)
            yield chart

    def curve_charts(self) -> Iterator[Chart]:
        """A regression case's outputs along one input, with the runs on them."""
        curves, runs = self.summary["curves"], self.summary["runs"]
        along, x = curves["along"], curves["values"]
        for name in self.job.model.outputs:
            lines = [line[name] for line in curves["means"]]
            means = [run["means"][name] for run in runs]
            limits = [end for end in self.job.case.limits.get(name, ()) if math.isfinite(end)]
            chart = Chart(name, along, Axis.around([x], 0.02, 7), Axis.around([*lines, means, limits]))
            for k, line in enumerate(lines):
                chart.line(f"curve{k % CURVE_COLOURS}", x, line)
            for limit in limits:
                chart.level("limit", limit)
            chart.dots(
                "runs", np.unique(self.design[0].inputs, axis=0)[:, self.job.model.input_names.index(along)], means
            )
            yield chart

    def effort_chart(self) -> Chart:
        """Each relative error over its target, so that all are met below 1."""
        effort = self.summary["effort"]
        sizes, errors = effort["sizes"], effort["relative_errors"]
        ratios = [np.array(errors[name], dtype=float) / target for name, target in effort["targets"].items()]
        chart = Chart(
            "error over its target", effort["measure"], Axis.around([sizes], 0.03), Axis.around([*ratios, [0, 1]])
        )
        chart.level("limit", 1)
        for k, own in enumerate(ratios):
            chart.line(f"curve{k % CURVE_COLOURS}", sizes, own)
            chart.dots(f"curve{k % CURVE_COLOURS}", sizes, own)
        return chart

    def scatter_charts(self) -> Iterator[Chart]:
        """Simulated estimates and predicted ellipses, two parameters to a chart."""
        names = list(self.summary["evidence"]["design"]["predicted"])
        truth = np.array([self.job.model.with_variation_parameters().parameters[name].value for name in names])
        fits = {
            role: (np.array(fit["estimates"])[:MOST_DOTS], np.array(fit["covariance"], dtype=float))
            for role, fit in reversed(self.details["fits"].items())
        }
        if len(names) == 1:
            yield _strip(names[0], truth[0], fits)
            return
        for first in range(0, len(names), 2)[:MOST_PAIRS]:
            pair = [first, first + 1] if first + 1 < len(names) else [first - 1, first]
            dots = {role: estimates[:, pair].T for role, (estimates, _) in fits.items()}
            rings = {role: ellipse(truth[pair], fit[1][np.ix_(pair, pair)]) for role, fit in fits.items()}
            x, y = (Axis.around([part[k] for part in (*dots.values(), *rings.values())]) for k in (0, 1))
            chart = Chart(names[pair[1]], names[pair[0]], x, y)
            for role in fits:
                chart.dots(role, *dots[role])
            for role in fits:
                chart.line(role, *rings[role])
            yield chart


def _strip(name: str, truth: float, fits: dict[str, tuple[Floats, Floats]]) -> Chart:
    ends = {role: truth + 1.96 * np.sqrt(fit[1][0, 0]) * np.array([-1, 1]) for role, fit in fits.items()}
    estimates = {role: fit[0][:, 0] for role, fit in fits.items()}
    count = Axis(0, 1 + max(map(len, estimates.values())))
    chart = Chart(name, "simulated experiment", count, Axis.around([*estimates.values(), *ends.values()]))
    for role, values in estimates.items():
        chart.dots(role, 1 + np.arange(len(values)), values)
        for end in ends[role]:
            chart.level(role, end)
    return chart
