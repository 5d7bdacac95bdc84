"""What a fit's residuals showed, as figures and as sentences."""

import math
from collections.abc import Iterator

import numpy as np

from oedflow.arrays import Floats
from oedflow.inference.diagnostics import Diagnosis, autocorrelations
from oedflow.inference.drift import Drift
from oedflow.inference.errors import Errors
from oedflow.inference.series import is_in_time
from oedflow.model.disturbance import SHARE, SIZE
from oedflow.model.model import Model
from oedflow.results import Disturbance, ResidualCheck


def residual_check(model: Model, diagnosis: Diagnosis, sd: Floats) -> ResidualCheck:
    """`sd` is the output's in every row."""
    series, pattern, learnt = diagnosis.series, diagnosis.pattern, None
    unit = math.sqrt(np.mean((sd[series.rows] * diagnosis.factors[:, 0]) ** 2)) if pattern else 1.0
    if isinstance(pattern, Drift):
        sds = (unit * pattern.best[SIZE] * np.sqrt([pattern.best[SHARE], 1 - pattern.best[SHARE]])).tolist()
        learnt = Disturbance(*sds, *(pattern.correlation_time, pattern.period) * is_in_time(model))
    elif pattern:
        learnt = Disturbance(unit * math.sqrt(pattern.variance), unit * math.sqrt(pattern.white))
    lags = autocorrelations(series.residuals, series.gaps).tolist()
    return ResidualCheck(
        autocorrelation=lags[0] if lags and series.gaps is not None else None,
        white=pattern is None if diagnosis.is_tested else None,
        follows_inputs=diagnosis.follows_inputs if diagnosis.is_tested and model.states else None,
        noise_ratio=None if diagnosis.size == 1 else diagnosis.size,
        size_range=None if diagnosis.envelope is None else float(diagnosis.envelope.max() / diagnosis.envelope.min()),
        disturbance=learnt,
    )


def findings(errors: Errors, checks: dict[str, ResidualCheck], widening: Floats) -> Iterator[str]:
    """`widening` is each standard error over the plain one."""
    model, sentences = errors.layout.model, []
    for (name, check), is_count in zip(checks.items(), model.is_count, strict=True):
        if check.disturbance:
            sentences.append(_pattern(name, check, check.disturbance, is_in_time(model)))
        elif check.noise_ratio and is_count:
            sentences.append(f"The counts of {name} vary {check.noise_ratio**2:.3g} times as much as their law allows.")
        elif check.noise_ratio:
            sentences.append(f"The residuals of {name} are {check.noise_ratio:.3g} times its stated noise.")
        if check.size_range:
            sentences.append(
                f"The size of the errors of {name} changes with its level, by a factor of {check.size_range:.2g}."
            )
    if found := errors.disagreement:
        name, size = model.parameters[found.parameter], abs(errors.layout.typical(errors.vector)[found.parameter])
        spread = float(np.ptp(found.shifts[np.isfinite(found.shifts)]))
        amount = f"{spread / size:.0%}" if 0.01 * size < spread < size else f"{spread:.2g}"
        sentences.append(
            f"The experiments disagree, most of all on {name}, which differs by about {amount} between them. "
            f"If it really does, give it 'per: experiment'."
        )
    if sentences and np.isfinite(widening).any():
        low, high = (
            f"{end:.2g}" if end < 10 else f"{end:.0f}" for end in np.sort(widening[np.isfinite(widening)])[[0, -1]]
        )
        subject = "The estimates, errors and intervals" if errors.is_filtered else "The errors and intervals"
        factors = low if low == high else f"{low} to {high}"
        sentences.append(f"{subject} allow for that, and the errors are {factors} times the plain ones.")
    yield from [" ".join(sentences)] * bool(sentences)


def _pattern(name: str, check: ResidualCheck, learnt: Disturbance, in_time: bool) -> str:
    sizes = f"sd {learnt.sd:.3g}, beside white noise of {learnt.white_sd:.3g}"
    if not in_time:
        return f"The model lacks fit in {name}: it has a smooth error of {sizes}."
    memory = f"period {learnt.period:.3g}" if learnt.period else f"correlation time {learnt.correlation_time:.3g}"
    cause = ", and they follow the inputs, so the model misses some of the response" * bool(check.follows_inputs)
    return (
        f"The residuals of {name} are not white (autocorrelation {check.autocorrelation or 0:.3f}){cause}. "
        f"They show a disturbance with {memory} and {sizes}."
    )
