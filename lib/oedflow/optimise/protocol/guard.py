"""Limits as constraints on the settings, by scenarios.

Of many parameter draws, the few worst are set aside, and the noise-free runs of the next worst must keep the limits.
What noise adds to the peaks is a margin. Both depend on the design, so they are found again as it changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.protocols import Protocol, ProtocolSpace
from oedflow.optimise.sequence.envelopes import envelopes
from oedflow.optimise.sequence.limits import AIMED_RATE, OUTWARD, RUNS, outward_limits
from oedflow.problem import Problem

TOLERANCE = 1e-6
"""As a share of a signal's scale."""
_STAGES = 24
"""The stretches of an experiment whose peaks are constraints of their own."""
_NEXT_WORST, _MOST_SCENARIOS = 3, 16
_CLOSE = 0.05


@dataclass(frozen=True)
class Guard:
    """Peaks have shape (2, ..., watched), and are turned outward."""

    problem: Problem
    space: ProtocolSpace
    scenarios: Floats
    margins: Floats | float = 0.0
    """Shape (2, 2, watched): for each side, throughout and at the end."""
    scales: Floats | float = 1.0

    @classmethod
    def of(cls, problem: Problem, space: ProtocolSpace, typical: Floats) -> Self:
        """At the nominal values, with the signals' scales taken from some `typical` settings."""
        guard = cls(problem, space, problem.model.nominal[None])
        if not problem.has_limits:
            return guard
        peaks = np.ma.masked_invalid(guard._peaks(typical))
        swings, sizes = peaks.max(axis=3).sum(axis=0)[:, 0], abs(peaks).max(axis=(0, 2, 3))
        swings, sizes = (np.ma.median(each, axis=0).filled(0) for each in (swings, sizes))
        return replace(guard, scales=np.select([swings > 1e-9 * sizes, sizes > 0], [swings, sizes], 1.0))

    def slack(self, settings: Floats) -> Floats:
        """For each of a batch, how far inside each constraint it is. It is very negative where the model fails."""
        if not self.problem.has_limits:
            return np.empty((len(settings), 0))
        peaks, limits = self._peaks(settings).max(axis=2), self._limits[1][:, :, [0, -1]]
        limits = limits - (self.margins + np.zeros(limits[:, 0].shape))[:, None]
        stages = np.linspace(0, peaks.shape[2] - 1, min(peaks.shape[2], _STAGES), endpoint=False).astype(int)
        with np.errstate(invalid="ignore"):
            always = limits[:, :, :1] - np.maximum.reduceat(peaks, np.unique(stages), axis=2)
            spare = np.concatenate([always, limits[:, :, 1:] - peaks[:, :, -1:]], axis=2) / self.scales
        is_stated = np.isfinite(limits[:, 0, [0] * always.shape[2] + [1]])
        return np.nan_to_num(spare.swapaxes(0, 1)[:, is_stated], nan=-1e6).clip(min=-1e6)

    def admits(self, settings: Floats) -> Mask:
        return self.space.controls.admits(settings) & (self.slack(settings) >= -TOLERANCE).all(axis=1)

    def refitted(self, design: Sequence[Protocol]) -> Self:
        """With the scenarios and margins that this design calls for."""
        problem, (watched, limits) = self.problem, self._limits
        model, rng, limits = problem.model, problem.rng("scenarios"), limits[:, :, [0, -1]]
        thetas, margins, chosen = self._draws, np.zeros(limits[:, 0].shape), []
        is_noisy = not model.is_deterministic or max(watched) >= len(model.states)

        def peaks(experiment: Experiment, own: Floats, noise: np.random.Generator | None) -> Floats:
            batches = (OUTWARD * each for each in envelopes(model, experiment, watched, own, noise))
            found = np.concatenate([np.stack([each.max(axis=2), each[:, :, -1]], axis=2) for each in batches], axis=1)
            return np.nan_to_num(found, nan=1e300)

        set_aside = np.zeros(len(thetas), bool)
        for protocol in self.space.adapted(design, with_empty=True):
            experiment = self.space.experiment(protocol, to_the_end=True)
            exact = peaks(experiment, thetas, None)
            noisy = peaks(experiment, np.resize(thetas, (RUNS, thetas.shape[1])), rng) if is_noisy else exact
            excess = (noisy - limits) / self.scales
            is_close = np.quantile(excess.clip(-1e9, 1e9), 1 - AIMED_RATE, axis=1) > -_CLOSE
            # A limit that holds throughout holds at the end too, and is not counted twice.
            is_close[:, 1] &= limits[:, 0, 1] < limits[:, 0, 0]
            level = 1 - AIMED_RATE / max(1, int(is_close.sum()))
            bar = np.quantile(exact, level, axis=1, method="lower")
            margins = np.maximum(margins, np.quantile(noisy, level, axis=1, method="lower") - bar)
            for side, moment, k in np.argwhere(np.isfinite(limits[:, 0])):
                own = exact[side, :, moment, k]
                set_aside |= (own > bar[side, moment, k]) & is_close[side, moment, k]
                below = np.flatnonzero(own <= bar[side, moment, k])
                chosen += below[np.argsort(-own[below])[: _NEXT_WORST if is_close[side, moment, k] else 1]].tolist()
        earlier = [
            k for k in np.flatnonzero((thetas[:, None] == self.scenarios).all(axis=2).any(axis=1)) if not set_aside[k]
        ]
        kept = list(dict.fromkeys([*chosen, *earlier]))[: max(_MOST_SCENARIOS, len(set(chosen)))]
        return replace(self, scenarios=thetas[kept], margins=margins.clip(max=1e30))

    def tightened(self, overshoot: Floats) -> Self:
        """By so much for each watched signal and side, and by the tolerance there."""
        extra = (overshoot.T + 4 * TOLERANCE * self.scales * (overshoot.T > 0))[:, None]
        return replace(self, margins=self.margins + extra + np.zeros((2, 2, 1)))

    @cached_property
    def _draws(self) -> Floats:
        belief = self.problem.belief
        return belief.limit_draws(1 if belief.is_exact else RUNS, self.problem.rng("scenario draws"))

    @cached_property
    def _rows(self) -> Floats:
        """In continuous time the peaks are found between the rows."""
        space = self.space
        if not space.spec.is_continuous:
            return np.arange(space.start, space.end + 1)
        return space.rows(np.linspace(space.start, space.end, 9))

    @cached_property
    def _limits(self) -> tuple[tuple[int, ...], Floats]:
        return outward_limits(self.problem, len(self._rows))

    def _peaks(self, settings: Floats) -> Floats:
        """Shape (2, settings, scenarios, rows + 1, watched). Each arm has all the scenarios."""
        shape, settings = (2, len(settings), -1), np.concatenate(self.space.in_arms(settings).swapaxes(0, 1))
        count, inputs = len(self.scenarios), self.space.controls.inputs(self._rows, settings)
        experiment, thetas = self.space.on_rows(self._rows, settings[0]), np.tile(self.scenarios, (len(settings), 1))
        batches = envelopes(self.problem.model, experiment, self._limits[0], thetas, None, inputs.repeat(count, axis=2))
        found = OUTWARD * np.concatenate(list(batches), axis=1)
        return found.reshape(*shape, *found.shape[2:])
