"""One output's residuals, and the part of them that no choice of parameters can change."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators import matrices
from oedflow.experiment.experiment import Experiment, row_owners
from oedflow.model.model import Model

_ABSORBED = 1e-10
"""A slope of which other parameters leave less than this share of its square adds nothing to theirs."""


@dataclass(frozen=True)
class Series:
    rows: Integers
    """Among all the records', in the series' own order."""
    residuals: Floats
    slopes: Floats
    """(rows, p), like the residuals in units of the output's sd."""
    is_own: Mask
    """The parameters that each experiment has for itself."""
    owners: Integers
    """Each row's experiment. They never fall if any parameter `is_own`."""
    inputs: Floats
    gaps: Floats | None
    """As `oedflow.model.disturbance` takes them, if the rows lie along one axis."""

    @cached_property
    def firsts(self) -> Integers:
        """Where each experiment begins."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

    @cached_property
    def bases(self) -> tuple[Floats, Floats]:
        """Orthonormal columns that span the own slopes within each experiment, and then the shared ones."""
        own, shared = self.slopes[:, self.is_own], self.slopes[:, ~self.is_own]
        if own.shape[1]:
            own = np.vecmat(own, self._spread(matrices.inverse_root(self.products(own, own))))
        return own, orthonormal(self._beside(own, shared), shared)

    @cached_property
    def freedom(self) -> int:
        return len(self.rows) - round(sum(float((basis**2).sum()) for basis in self.bases))

    @cached_property
    def contrasts(self) -> Floats:
        return self.unexplained(self.residuals[:, None])[:, 0]

    def over(self, sds: Floats) -> Series:
        return replace(self, residuals=self.residuals / sds, slopes=self.slopes / sds[:, None])

    def unexplained(self, columns: Floats) -> Floats:
        """What is left of each column after a least-squares fit by the slopes."""
        own, shared = self.bases
        return np.asarray(self._beside(own, columns) - shared @ (shared.T @ columns))

    def products(self, left: Floats, right: Floats) -> Floats:
        """leftᵀ right for each experiment that has rows here."""
        return np.stack([np.add.reduceat(right * column[:, None], self.firsts) for column in left.T], axis=1)

    def by_experiment(self, left: Floats, right: Floats, count: int) -> Floats:
        """The same for all of so many experiments, or with a `count` of 1 for all together."""
        if count == 1:
            return (left.T @ right)[None]
        totals = np.zeros((count, left.shape[1], right.shape[1]))
        np.add.at(totals, self.owners[self.firsts], self.products(left, right))
        return totals

    def _beside(self, own: Floats, columns: Floats) -> Floats:
        return columns - np.vecmat(own, self._spread(self.products(own, columns))) if own.shape[1] else columns

    def _spread(self, values: Floats) -> Floats:
        return np.repeat(values, np.diff(self.firsts, append=len(self.rows)), axis=0)


def orthonormal(columns: Floats, original: Floats) -> Floats:
    """A basis of the columns, less what is mere rounding beside the `original` ones that they are the rest of."""
    scaled = columns / np.linalg.norm(original, axis=0).clip(min=1e-150)
    values, vectors = np.linalg.eigh(scaled.T @ scaled)
    return np.asarray(scaled @ (vectors[:, values > _ABSORBED] / np.sqrt(values[values > _ABSORBED])))


def is_in_time(model: Model) -> bool:
    return bool(model.states) or (model.spec.uses_clock and len(model.inputs) == 1)


def series_of(
    model: Model, records: Sequence[Experiment], is_own: Mask, used: Mask, residuals: Floats, slopes: Floats
) -> Series:
    """Of the `used` rows. A curve's one factor serves as a clock, by rank, since doses are often spaced by ratios."""
    rows, inputs = np.flatnonzero(used), np.concatenate([each.inputs for each in records])[used]
    owners, gaps = row_owners(records)[used], None
    has_levels = any(entry.levels for entry in model.spec.inputs.values())
    if is_in_time(model):
        times = np.concatenate([each.times for each in records])[used] if model.states else inputs[:, 0]
        order = np.lexsort([times, owners])
        gaps = np.where(np.diff(owners[order], prepend=-1), np.inf, np.diff(times[order], prepend=0.0))
    elif len(model.inputs) == 1 and not (has_levels or is_own.any()):
        order = np.argsort(inputs[:, 0], kind="stable")
        gaps = np.r_[np.inf, np.sign(np.diff(inputs[order, 0]))][: len(rows)]
    else:
        order = np.arange(len(rows))
    rows = rows[order]
    return Series(rows, residuals[rows], slopes[rows], is_own, owners[order], inputs[order], gaps)
