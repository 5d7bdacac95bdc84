"""A finished fit, and its summary with every reason not to take it at face value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.estimators import matrices
from oedflow.estimators.layout import Arrow, Layout
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.inference.restarts import CONFIRMATIONS, HOPELESS, Maximum
from oedflow.model.belief import Belief, stated_sds
from oedflow.model.model import Model
from oedflow.results import FitSummary, Precision, Reading

VAGUE = 0.3
"""The relative sd that bounds the uncertainty of a parameter with no stated one."""
_PLAUSIBLE = 500
_MOST_LISTED = 12


@dataclass(frozen=True)
class Fit:
    layout: Layout
    records: list[Experiment]
    maximum: Maximum
    noise: Floats
    """For each output, the estimated sd; 1 where the model states a formula, NaN if the data are too few."""
    estimator: str
    warnings: list[str]
    predictions: Floats
    """Shape (rows, outputs), with the records one after another. With noise on the states they look one step ahead."""
    residuals: Floats
    """In units of their sd."""

    @property
    def model(self) -> Model:
        return self.layout.model

    @property
    def theta(self) -> Floats:
        return self.layout.typical(self.maximum.vector)

    @property
    def covariance(self) -> Floats:
        """Of `theta`. A parameter per experiment has the spread of its estimates too, as a new experiment would."""
        return self._covariance(self.maximum.information)

    def curve(self, index: int) -> tuple[Floats, Floats]:
        """Times and predictions for drawing one record. Without noise on the states they fill its gaps."""
        record, first = self.records[index], sum(map(len, self.records[:index]))
        if not self.model.is_deterministic or (filled := record.filled(self.model.spec)) is record:
            return record.times, self.predictions[first : first + len(record)]
        theta = self.maximum.vector[self.layout.entries[index % self.layout.groups]]
        return filled.times, simulate(self.model, theta, filled, may_fail=True).output_means[0]

    def belief(self) -> Belief:
        """What a next design should allow for. Where the data say little, the stated doubt or a vague one bounds it."""
        model, theta, information = self.model, self.theta, self.maximum.information
        sizes, stated = np.maximum(np.abs(theta), np.abs(model.nominal)), stated_sds(model)
        doubts = np.where(stated > 0, stated, VAGUE * np.where(sizes > 0, sizes, 1.0))
        prior = np.tile(np.diag(doubts**-2), (self.layout.groups, 1, 1)) / np.where(
            model.is_per_experiment, 1, self.layout.groups
        )
        bounded = Arrow(information.rows + self.layout.arrow(prior).rows, information.own)
        root, none = np.asarray(np.linalg.cholesky(self._covariance(bounded))), np.zeros_like(theta)
        return Belief(theta, root, model.bounds, guesses=none, doubts=none)

    def _covariance(self, information: Arrow) -> Floats:
        spread = np.var(self.maximum.vector[self.layout.entries], axis=0, ddof=self.layout.groups > 1)
        return np.asarray(self.layout.covariances(information).mean(axis=0) + np.diag(spread))

    def plausible_parameters(self, rng: np.random.Generator) -> Floats:
        """Draws around the estimate; the estimate alone if the data do not say how far it may be off."""
        if np.isnan(self.noise).any() or np.isinf(self.maximum.information.standard_errors).any():
            return self.theta[None]
        errors = np.sqrt(np.diag(self.covariance))
        draws = rng.multivariate_normal(0 * errors, self.covariance / np.outer(errors, errors), _PLAUSIBLE)
        return np.clip(self.theta + errors * draws, *self.model.bounds.T)

    def summary(self) -> FitSummary:
        layout, maximum, model, arrow = self.layout, self.maximum, self.model, self.maximum.information
        names, vector, errors = np.array(layout.names), maximum.vector, arrow.standard_errors
        on_bound = (vector[:, None] == layout.bounds).any(axis=1)
        undetermined = np.isinf(errors) | (errors > np.ptp(layout.bounds, axis=1)) | maximum.unbounded
        undetermined |= (errors > HOPELESS * np.maximum(np.abs(vector), np.abs(layout.nominal))) & (layout.nominal != 0)
        warnings = (*self.warnings, *self._warnings(names, on_bound, undetermined))
        rows = sum(len(each) if model.states else int(each.measured.any(axis=1).sum()) for each in self.records)
        own = Information(arrow.marginal, self.estimator, warnings=warnings)
        summary, shared = (
            of_records(model, self.records, layout.precision(vector, own, rows, arrow)),
            errors[: layout.shared],
        )
        with np.errstate(invalid="ignore"):
            correlations = matrices.generalised_inverse(arrow.marginal) / np.outer(shared, shared)
        summary.correlations = np.where(np.isinf(shared + shared[:, None]), np.nan, correlations).clip(-1, 1)
        summary.log_likelihood, summary.starts = maximum.log_likelihood, maximum.starts
        summary.on_bound, summary.undetermined = names[on_bound].tolist(), names[undetermined].tolist()
        summary.trusted = maximum.confirmations >= CONFIRMATIONS
        summary.noise = {
            name: float(self.noise[j]) for j, name in enumerate(model.outputs) if model.has_unknown_noise[j]
        }
        if np.isnan(self.noise[np.any([each.measured.any(axis=0) for each in self.records], axis=0)]).any():
            summary.standard_errors, summary.information = (
                dict.fromkeys(layout.names, math.nan),
                np.nan * summary.information,
            )
            summary.log_det = summary.log_likelihood = math.nan
        return summary

    def _warnings(self, names: np.ndarray, on_bound: Mask, undetermined: Mask) -> Iterator[str]:
        maximum = self.maximum
        for name, value in list(zip(names[on_bound], maximum.vector[on_bound], strict=True))[:_MOST_LISTED]:
            yield f"{name} sits on its bound {value:g}, where standard errors do not hold. Widen it, or add data."
        if undetermined.any():
            cause = matrices.describe_undetermined(maximum.information.marginal, names[: self.layout.shared].tolist())
            yield (
                f"The data leave {_some(names[undetermined].tolist())} undetermined"
                f"{f': {cause}' if cause else ''}. Add runs at other inputs, or make a parameter a constant."
            )
        elif maximum.rival is not None:
            values = _some([f"{name} = {value:.6g}" for name, value in zip(names, maximum.rival, strict=True)])
            yield f"Other values fit just as well: {values}. Give bounds to choose between them."
        if maximum.confirmations < CONFIRMATIONS:
            yield (
                f"Only {maximum.confirmations} of {maximum.starts} starts converged to this optimum, so there "
                "may be a better one. Give closer nominal values, or bounds."
            )


def of_records(model: Model, records: Sequence[Experiment], precision: Precision) -> FitSummary:
    """With what was read."""
    sources, measured = (
        [each.source for each in records if each.source],
        sum(int(each.measured.sum()) for each in records),
    )
    readings = [
        Reading(own.file, own.label, len(each), own.clock or None, each.start if own.start else None, own.start or None)
        for each in records
        if (own := each.source)
    ]
    return FitSummary(
        **vars(precision),
        measurements=measured,
        missing=sum(map(len, records)) * len(model.outputs) - measured,
        files=list(dict.fromkeys(source.file for source in sources)),
        experiments=readings,
        ignored_columns={source.file: list(source.ignored) for source in sources},
    )


def place_of(records: Sequence[Experiment], row: int) -> str:
    """Of a row among all the records'."""
    ends = np.cumsum([len(each) for each in records])
    index = int(np.searchsorted(ends, row, side="right"))
    return records[index].place(row - ends[index] + len(records[index]))


def _some(items: list[str]) -> str:
    return ", ".join(items[:_MOST_LISTED]) + (
        f" and {len(items) - _MOST_LISTED} more" if len(items) > _MOST_LISTED else ""
    )
