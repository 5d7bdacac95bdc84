"""A finished fit, and its summary with every reason not to take it at face value."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.estimators import matrices
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.simulate import simulate
from oedflow.formulas.variation import is_added, is_correlation
from oedflow.inference.errors import Errors
from oedflow.inference.findings import findings, residual_check
from oedflow.inference.restarts import CONFIRMATIONS, HOPELESS, Maximum
from oedflow.model.belief import Belief, stated_sds
from oedflow.model.model import Model
from oedflow.results import FitSummary, Individual, PlainFit, Precision, Reading

VAGUE = 0.3
"""The relative sd that bounds the uncertainty of a parameter with no stated one."""
_PLAUSIBLE = 500
_MOST_LISTED = 12


class Individuals(NamedTuple):
    """The most likely parameters of each record's individual."""

    thetas: Floats
    standard_errors: Floats
    """Of those that vary, at the estimate of all else."""


@dataclass(frozen=True)
class Fit:
    layout: Layout
    records: list[Experiment]
    maximum: Maximum
    """The plain one, which takes the model to be right."""
    errors: Errors
    noise: Floats
    """For each output, the estimated sd; 1 where the model states a formula, NaN if the data are too few."""
    estimator: str
    warnings: list[str]
    predictions: Floats
    """Shape (rows, outputs), with the records one after another. With noise on the states they look one step ahead."""
    sds: Floats
    residuals: Floats
    """In units of their sd. A censored one is its expected value."""
    noise_in_parameters: Sequence[str] = ()
    """The outputs that state no noise, and were given a parameter for it."""
    individuals: Individuals | None = None

    @property
    def model(self) -> Model:
        return self.layout.model

    @property
    def vector(self) -> Floats:
        return self.errors.vector

    @property
    def theta(self) -> Floats:
        return self.layout.typical(self.vector)

    @property
    def estimated_model(self) -> Model:
        """At the estimate, and with its noise levels unless the data are too few for them."""
        return self.model.at(self.theta, None if np.isnan(self.noise).any() else self.noise)

    @property
    def covariance(self) -> Floats:
        """Of `theta`. A parameter per experiment has the spread of its estimates too, as a new experiment would."""
        return self._covariance(self.errors.information)

    @property
    def is_trusted(self) -> bool:
        return self.maximum.confirmations >= CONFIRMATIONS

    @property
    def values(self) -> Floats:
        """The measurements on the working scale, with a censored one's expected value in place of its limit."""
        return self.predictions + self.residuals * self.sds

    def curve(self, index: int) -> tuple[Floats, Floats]:
        """Times and predictions for drawing one record. Without noise on the states they fill its gaps."""
        record, first = self.records[index], sum(map(len, self.records[:index]))
        if not self.model.is_deterministic or (filled := record.filled(self.model.spec)) is record:
            return record.times, self.predictions[first : first + len(record)]
        theta = self.vector[self.layout.entries[index % self.layout.groups]]
        return filled.times, simulate(self.model, theta, filled, may_fail=True).output_means[0]

    def belief(self, group: int | None = None) -> Belief:
        """What a new experiment should allow for, or one that continues this `group`.

        Where the data say little, the stated doubt or a vague one bounds it.
        """
        model, theta, information = self.model, self.theta, self.errors.information
        sizes, stated = np.maximum(np.abs(theta), np.abs(model.nominal)), stated_sds(model)
        doubts = np.where(stated > 0, stated, VAGUE * np.where(sizes > 0, sizes, 1.0))
        # It only caps the doubt. As a prior it would count the data twice, once they have been saved as the `sd`.
        lacking = doubts**-2 - information.standard_errors[self.layout.entries].max(axis=0).clip(min=1e-150) ** -2
        shares = lacking.clip(min=0) / np.where(model.is_per_experiment, 1, self.layout.groups)
        prior = np.tile(np.diag(shares), (self.layout.groups, 1, 1))
        bounded = Arrow(information.rows + self.layout.arrow(prior).rows, information.own)
        covariance = self._covariance(bounded)
        if group is not None:
            theta, covariance = self.vector[self.layout.entries[group]], self.layout.covariances(bounded)[group]
        root, none = np.asarray(np.linalg.cholesky(covariance)), np.zeros_like(theta)
        return Belief(theta, root, model.bounds, guesses=none, doubts=none, variations=model.variations)

    def _covariance(self, information: Arrow) -> Floats:
        spread = np.var(self.vector[self.layout.entries], axis=0, ddof=self.layout.groups > 1)
        return np.asarray(self.layout.covariances(information).mean(axis=0) + np.diag(spread))

    def plausible_parameters(self, rng: np.random.Generator) -> Floats:
        """Draws around the estimate; the estimate alone if the data do not say how far it may be off."""
        if np.isnan(self.noise).any() or np.isinf(self.maximum.information.standard_errors).any():
            return self.theta[None]
        errors = np.sqrt(np.diag(self.covariance))
        draws = rng.multivariate_normal(0 * errors, self.covariance / np.outer(errors, errors), _PLAUSIBLE)
        return np.clip(self.theta + errors * draws, *self.model.bounds.T)

    def summary(self) -> FitSummary:
        layout, maximum, model, arrow = self.layout, self.maximum, self.model, self.errors.information
        names, vector, errors = np.array(layout.names), self.vector, maximum.information.standard_errors
        on_bound = (vector[:, None] == layout.bounds).any(axis=1)
        undetermined = np.isinf(errors) | (errors > np.ptp(layout.bounds, axis=1)) | maximum.unbounded
        undetermined |= (errors > HOPELESS * np.maximum(np.abs(vector), np.abs(layout.nominal))) & (layout.nominal != 0)
        warnings = (*self.warnings, *self._warnings(names, on_bound, undetermined))
        rows = sum(len(each) if model.states else int(each.measured.any(axis=1).sum()) for each in self.records)
        own = Information(arrow.marginal, self.estimator, warnings=warnings)
        summary = of_records(model, self.records, layout.precision(vector, own, rows, arrow))
        shared = arrow.standard_errors[: layout.shared]
        with np.errstate(invalid="ignore"):
            correlations = matrices.generalised_inverse(arrow.marginal) / np.outer(shared, shared)
        summary.correlations = np.where(np.isinf(shared + shared[:, None]), np.nan, correlations).clip(-1, 1)
        summary.log_likelihood, summary.starts = maximum.log_likelihood, maximum.starts
        summary.on_bound, summary.undetermined = names[on_bound].tolist(), names[undetermined].tolist()
        summary.trusted = self.is_trusted
        summary.noise = self.estimated_noise()
        if np.isnan(self.noise[np.any([each.measured.any(axis=0) for each in self.records], axis=0)]).any():
            summary.standard_errors, summary.information = (
                dict.fromkeys(summary.standard_errors, math.nan),
                np.nan * summary.information,
            )
            summary.log_det = summary.log_likelihood = math.nan
        self._add_errors(summary)
        summary.individuals = self._listed_individuals()
        return summary

    def _listed_individuals(self) -> list[Individual] | None:
        if not (self.individuals and (variations := self.model.variations)):
            return None
        values = self.individuals.thetas[:, variations.own[variations.varying]].tolist()
        return [
            Individual(label, *(dict(zip(variations.names, each, strict=True)) for each in parts))
            for label, *parts in zip(self.layout.labels, values, self.individuals.standard_errors.tolist(), strict=True)
        ]

    def estimated_noise(self) -> dict[str, float]:
        """Of the outputs that state none."""
        model, levels = self.model, {}
        for j, (name, output) in enumerate(model.spec.outputs.items()):
            if model.has_unknown_noise[j]:
                levels[name] = float(self.noise[j])
            elif name in self.noise_in_parameters:
                levels[name] = float(self.theta[model.parameters.index(output.spread or "")])
        return levels

    @np.errstate(all="ignore")
    def _add_errors(self, summary: FitSummary) -> None:
        layout, errors, names = self.layout, self.errors, self.layout.reported.names
        honest = np.array(list(summary.standard_errors.values()))
        summary.intervals = dict(zip(names, errors.intervals(honest).tolist(), strict=True))
        summary.residuals = {
            name: residual_check(self.model, diagnosis, sd)
            for name, diagnosis, sd in zip(self.model.outputs, errors.diagnoses, self.sds.T, strict=True)
        }
        summary.experiments_agree = not errors.disagreement if len(self.records) > 1 and not self.individuals else None
        values, plain = layout.estimates(self.maximum.vector, self.maximum.information)
        plain = np.where(np.isnan(honest), np.nan, plain)
        summary.plain = PlainFit(
            *(dict(zip(names, part.tolist(), strict=False)) for part in (values[: len(self.vector)], plain))
        )
        is_noise = np.isin(names, self.model.spec.noise_parameters)
        summary.warnings += findings(errors, summary.residuals, (honest / plain)[~is_noise | is_noise.all()])

    def _warnings(self, names: np.ndarray, on_bound: Mask, undetermined: Mask) -> Iterator[str]:
        maximum = self.maximum
        for name, value in list(zip(names[on_bound], self.vector[on_bound], strict=True))[:_MOST_LISTED]:
            remedy = "The data do not show it. Remove it" if is_added(name) else "Widen it"
            if is_correlation(name):
                remedy = "The data do not tell the two variations apart. Let only one of them vary"
            yield f"{name} sits on its bound {value:g}, where standard errors do not hold. {remedy}, or add data."
        if undetermined.any():
            cause = matrices.describe_undetermined(maximum.information.marginal, names[: self.layout.shared].tolist())
            yield (
                f"The data leave {_some(names[undetermined].tolist())} undetermined"
                f"{f': {cause}' if cause else ''}. Add runs at other inputs, or make a parameter a constant."
            )
        elif maximum.rival is not None:
            values = _some([f"{name} = {value:.6g}" for name, value in zip(names, maximum.rival, strict=True)])
            yield f"Other values fit just as well: {values}. Give bounds to choose between them."
        if not self.is_trusted:
            yield (
                f"Only {maximum.confirmations} of {maximum.starts} starts converged to this optimum, so there "
                "may be a better one. Give closer nominal values, or bounds."
            )


def of_records(model: Model, records: Sequence[Experiment], precision: Precision) -> FitSummary:
    """With what was read."""
    sources = [each.source for each in records if each.source]
    measured = sum(int(each.measured.sum()) for each in records)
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
