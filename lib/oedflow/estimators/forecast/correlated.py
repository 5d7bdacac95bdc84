"""With noise on the states or a disturbance, measurements are correlated, and their information does not add up.

Linearised about the noise-free run they are jointly Gaussian. That law's information counts how the parameters move
both its mean and its covariance, and is exact for a linear model. Derivatives are differences between *variants* of θ.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.experiment.events import Substeps
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.schedule import UNMEASURED, Schedule, Scheduler
from oedflow.model import disturbance
from oedflow.model.model import Model

TOLERANCE = 1e-8
RELATIVE_STEP = 1e-5
KICKS = 64
"""In the whole experiment, at least, if its noise needs substeps."""


@dataclass(frozen=True)
class Correlated:
    """A `Forecast`. Each array begins with the axes (candidates, draws, variants, rows)."""

    model: Model
    times: Floats
    steps: Floats
    """Shape (draws, p): how far each variant has moved its parameter."""
    means: Floats
    sds: Floats
    readings: Floats
    """The outputs' derivatives by the states."""
    spreads: Floats
    """The states' covariance."""
    moves: Floats
    """The states' derivatives by those of the row before."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model, thetas: Floats, experiment: Experiment, batch: Floats) -> Correlated:
        (draws, p), count = thetas.shape, batch.shape[2]
        steps = RELATIVE_STEP * np.where(thetas == 0, 1.0, np.abs(thetas))
        variants = (thetas[:, None] + steps[:, None] * np.eye(1 + p, p, -1)).reshape(-1, p)
        joined = linearised_runs(model, variants, experiment, batch)
        means, sds, *others = (each.reshape(count, draws, 1 + p, *each.shape[2:]) for each in joined)
        sds = np.where(sds > 0, np.where(model.is_count, sds[:, :, :1], sds), np.nan) * model.unexplained_noise
        return cls(model, experiment.times, steps, means, sds, *others)

    def totals(self, picks: Integers) -> Floats:
        return self.gains(picks[0, :0], picks)

    @np.errstate(all="ignore")
    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        """The information of each option's law given the picks, whose mean follows them by some `weights`."""
        options = np.tile(options, repeats)
        means, own = self._flat(self.means), self._covariance(options)
        shifts, through = means[..., options], 0.0
        if len(picks):
            cross = self._joint[..., options[..., None], picks]
            known = self._covariance(picks[None])
            weights = cross @ _inverse(known)
            own = own - weights @ cross.mT
            shifts = shifts - np.matvec(weights[:, :, :1], means[..., None, picks])
        precision = _inverse(own[:, :, 0])
        slopes, widening = self._slopes(shifts), precision[:, :, None] @ self._slopes(own)
        if len(picks):
            pulls = self._slopes(weights)
            through = np.einsum("cdanqk,cdbnqk->ncdab", precision[:, :, None] @ pulls @ known[:, :, :1], pulls)
        of_mean = np.einsum("cdanq,cdbnq->ncdab", np.matvec(precision[:, :, None], slopes), slopes)
        return np.asarray(of_mean + through + np.einsum("cdanqr,cdbnrq->ncdab", widening, widening) / 2)

    def first(self) -> Correlated:
        arrays = ("means", "sds", "readings", "spreads", "moves")
        return replace(self, **{name: getattr(self, name)[:1] for name in arrays})

    def _slopes(self, values: Floats) -> Floats:
        return (values[:, :, 1:] - values[:, :, :1]) / self.steps.reshape(*self.steps.shape, *[1] * (values.ndim - 3))

    def _covariance(self, sets: Integers) -> Floats:
        """Of each set of picks. Replicates share all but their white noise."""
        rows, outputs = np.divmod(sets, self.means.shape[-1])
        sds = self._flat(self.sds)[..., sets]
        if (rows == rows[:, :1]).all():  # This spares a screening of many inputs the whole joint law.
            readings = self.readings[..., rows, outputs, :]
            common = readings @ self.spreads[..., rows[:, 0], :, :] @ readings.mT
            common += (outputs[..., None] == outputs[:, None]) * (self._shares[outputs] * sds**2)[..., None]
        else:
            common = self._joint[..., sets[..., None], sets[:, None]]
        return np.asarray(common + np.eye(sets.shape[1]) * ((1 - self._shares[outputs]) * sds**2)[..., None])

    @cached_property
    def _shares(self) -> Floats:
        learnt = self.model.disturbances
        return np.zeros(self.means.shape[-1]) if learnt is None else learnt[:, disturbance.SHARE]

    @cached_property
    def _joint(self) -> Floats:
        """The covariance of all picks, less the white noise."""
        *lanes, rows, m, n = self.readings.shape
        joint, carried = np.empty((*lanes, rows * m, rows * m)), np.zeros((*lanes, n, rows * m))
        for row in range(rows):
            own, so_far = slice(row * m, row * m + m), slice(row * m + m)
            carried[..., so_far] = self.moves[..., row, :, :] @ carried[..., so_far]
            carried[..., own] = self.spreads[..., row, :, :] @ self.readings[..., row, :, :].mT
            joint[..., own, so_far] = self.readings[..., row, :, :] @ carried[..., so_far]
            joint[..., so_far, own] = joint[..., own, so_far].mT
        for j, learnt in enumerate(() if self.model.disturbances is None else self.model.disturbances):
            sds, lags = self.sds[..., j], self.times[:, None] - self.times
            joint[..., j::m, j::m] += (
                self._shares[j] * disturbance.correlations(lags, learnt) * sds[..., None] * sds[..., None, :]
            )
        return joint

    @staticmethod
    def _flat(values: Floats) -> Floats:
        return values.reshape(*values.shape[:3], -1)


def linearised_runs(model: Model, thetas: Floats, experiment: Experiment, batch: Floats) -> list[Floats]:
    """The arrays of a `Correlated`, which here begin with the axes (candidates, `thetas`, rows)."""
    span = float(experiment.times[-1] - experiment.start)
    substeps = Substeps(span / KICKS or np.inf, kicks=True) if model.spec.needs_substeps else Substeps()
    groups = Scheduler(model, experiment, substeps, any_inputs=True).groups(model.shifts(thetas))
    parts = zip(*(_follow(model, each, thetas[members], batch) for each, members in groups), strict=True)
    order = np.argsort(np.concatenate([members for _, members in groups]))
    return [np.concatenate(part, axis=1)[:, order] for part in parts]


def _follow(model: Model, schedule: Schedule, thetas: Floats, batch: Floats) -> list[Floats]:
    fixed = np.broadcast_to(schedule.fixed[..., None], (*schedule.fixed.shape, batch.shape[2]))
    drives, identity = np.hstack([schedule.drives(batch), fixed]).mT[:, :, None], np.eye(len(model.states))
    law = model.initial(thetas, drives[0])
    states, spread, move, rows = law.mean, law.covariance, identity + 0 * law.covariance, []
    for step in range(1 + schedule.row_steps[-1]):
        if schedule.rows[step] != UNMEASURED:
            rows.append((states, spread, move))
            move = identity + 0 * spread
        law = model.transition(thetas, drives[step], states, TOLERANCE)
        # A slope is infinite only where a state rests on a singular point, as an empty tank does.
        slopes = np.where(np.isinf(law.mean_by_state), 0.0, law.mean_by_state)
        states, spread, move = law.mean, slopes @ spread @ slopes.mT + law.covariance, slopes @ move
    states, spreads, moves = (np.stack(part, axis=2) for part in zip(*rows, strict=True))
    seen = model.observe(thetas[:, None], drives[schedule.row_steps].transpose(1, 2, 0, 3), states)
    return [seen.mean, seen.sd, seen.mean_by_state, spreads, moves]


def _inverse(covariances: Floats) -> Floats:
    if covariances.shape[-1] == 1:
        return 1 / covariances
    identity = np.eye(covariances.shape[-1])
    is_known = np.isfinite(covariances).all(axis=(-2, -1), keepdims=True)
    return np.where(is_known, np.linalg.inv(np.where(is_known, covariances * (1 + 1e-13 * identity), identity)), np.nan)


@dataclass(frozen=True)
class FilteredMeans:
    """For fixed times that are too many for their joint law. The linearised filter counts only the means."""

    model: Model
    thetas: Floats
    experiment: Experiment
    batch: Floats

    def totals(self, picks: Integers) -> Floats:
        counts = np.bincount(picks[0], minlength=self.experiment.measured.size).reshape(len(self.experiment), -1)
        run = LinearisedFilter(self.model, self.thetas, replace(self.experiment, measured=counts > 0), tolerance=1e-6)
        return run.run(self.batch)[0].swapaxes(0, 1)[None]

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        raise AssertionError("no time is chosen")

    def first(self) -> FilteredMeans:
        return replace(self, batch=self.batch[..., :1])
