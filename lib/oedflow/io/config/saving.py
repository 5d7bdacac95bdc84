"""A config as YAML, and with a fit's estimates in it."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from oedflow.formulas.variation import correlated, correlation_name, sd_name
from oedflow.io.config.root import Config

if TYPE_CHECKING:
    from oedflow.inference.fitted import Fit
    from oedflow.results import FitSummary

_DIGITS = 8


def as_yaml(content: dict[str, Any], name_of: Callable[[Path], str]) -> str:
    """`content` is a dumped config, and `name_of` says how each file is to be written."""

    def tidy(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            is_bare = key == "inputs" and bool(value) and not any(value.values())
            return list(value) if is_bare else {own: tidy(item, own) for own, item in value.items()}
        if isinstance(value, list | tuple):
            return [tidy(item) for item in value]
        return name_of(value) if isinstance(value, Path) else value

    return yaml.safe_dump(tidy(content), sort_keys=False, allow_unicode=True, default_flow_style=None, width=120)


def relative_to(folder: Path) -> Callable[[Path], str]:
    return lambda path: Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()


def with_estimates(config: Config, case: str, fit: Fit, summary: FitSummary) -> dict[str, Any]:
    """The config's content, in which the case's model has the estimates as its values and their errors as its `sd`."""
    content, name = config.model_dump(exclude_unset=True, exclude_none=True), config.cases[case].model
    model, spec, noise = content["models"][name], config.models[name], fit.estimated_noise()
    errors = fit.covariance.diagonal() ** 0.5
    undetermined = {label.partition("[")[0] for label in summary.undetermined or ()}
    estimates = dict(zip(fit.model.parameters, zip(fit.theta, errors, strict=True), strict=True))
    entries = model["parameters"] | {sd_name(key): own.get("variation") for key, own in model["parameters"].items()}
    for parameter in entries.keys() & estimates.keys():
        entry, (value, error) = entries[parameter], estimates[parameter]
        low, high = fit.model.spec.parameters[parameter].bounds
        entry["value"] = min(max(_rounded(value), low), high)
        if parameter not in undetermined and math.isfinite(summary.log_likelihood or 0.0):
            entry["sd"] = _rounded(error, 4)
    for first, second, _ in correlated(spec.parameters):
        if found := estimates.get(correlation_name(first, second)):
            entries[sd_name(first)]["correlation"][second] = _rounded(found[0])
    for output, diagnosis in zip(spec.outputs, fit.errors.diagnoses, strict=True):
        law = spec.outputs[output]
        if math.isfinite(noise.get(output, math.nan)):
            law = law.with_spread(repr(_rounded(noise[output], 4)))
        elif (size := estimates.get(spec.noise_parameter(output), [diagnosis.size])[0]) != 1 and law.spread:
            law = law.with_spread(f"{size:.4g}*({law.spread})")
        model["outputs"][output] = law.model_dump(exclude_none=True)
    return content


def _rounded(value: float, digits: int = _DIGITS) -> float:
    return float(f"{value:.{digits}g}")
