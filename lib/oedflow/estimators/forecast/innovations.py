"""Any signals that are measured beside a model's outputs, weighed by the inverse covariance of those outputs.

With noise on the states, the Kalman filter of the noise-free run turns them into innovations, which are independent.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.engine.jit import kernel
from oedflow.estimators.forecast.correlated import linearised_runs
from oedflow.experiment.experiment import Experiment
from oedflow.model.model import Model


class Whitener(NamedTuple):
    """Each array begins with the axes (runs, rows). Signals are in units of the outputs' own noise."""

    readings: Floats
    """The outputs' derivatives by the states, in those units."""
    moves: Floats
    kicks: Floats
    """The covariance that the states gain since the row before."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model, thetas: Floats, experiment: Experiment, batch: Floats) -> Self:
        """The runs are the candidates of each of `thetas`, one after another."""
        runs = linearised_runs(model, thetas, experiment, batch)
        _, sds, readings, spreads, moves = (each.swapaxes(0, 1).reshape(-1, *each.shape[2:]) for each in runs)
        carried = moves[:, 1:] @ spreads[:, :-1] @ moves[:, 1:].mT
        return cls(readings / sds[..., None], moves, np.hstack([spreads[:, :1], spreads[:, 1:] - carried]))

    def take(self, runs: Integers | slice) -> Whitener:
        return Whitener(*(each[runs] for each in self))

    def __call__(self, signals: Floats, counts: Integers | Mask) -> Floats:
        """Like the `signals` (runs, signals, outputs, rows), if each is measured so many times (rows, outputs)."""
        found = np.zeros(signals.shape)
        _whiten(*self, signals, counts.astype(float), found)
        return found


@dataclass(frozen=True)
class Innovations:
    """A `Forecast` of the signals' weighted products."""

    whitener: Whitener
    signals: Floats
    draws: int

    def totals(self, picks: Integers) -> Floats:
        runs, size, outputs, rows = self.signals.shape
        found = np.empty((len(picks), runs, size, size))
        for own, total in zip(picks, found, strict=True):
            counts = np.bincount(own, minlength=rows * outputs).reshape(rows, outputs)
            flat = self.whitener(self.signals, counts).reshape(runs, size, -1)
            np.matmul(flat, flat.mT, out=total)
        return found.reshape(len(picks), self.draws, -1, size, size).swapaxes(1, 2)

    def gains(self, picks: Integers, options: Integers, repeats: int = 1) -> Floats:
        both = np.hstack([np.tile(picks, (len(options), 1)), np.tile(options, repeats)])
        return self.totals(both) - self.totals(picks[None])

    def first(self) -> Innovations:
        firsts = slice(None, None, len(self.signals) // self.draws)
        return Innovations(self.whitener.take(firsts), self.signals[firsts], self.draws)


@kernel
def _whiten(readings: Floats, moves: Floats, kicks: Floats, signals: Floats, counts: Floats, found: Floats) -> None:
    runs, size, outputs, rows = signals.shape
    n = moves.shape[2]
    # Its first n columns are the states' covariance, and the others the states that each signal suggests.
    state, moved, gain = np.empty((n, n + size)), np.empty((n, n + size)), np.empty(n)
    for run in range(runs):
        state[:] = 0.0
        for row in range(rows):
            move = moves[run, row]
            for i in range(n):
                for c in range(n + size):
                    moved[i, c] = 0.0
                    for k in range(n):
                        moved[i, c] += move[i, k] * state[k, c]
            for i in range(n):
                for c in range(n + size):
                    state[i, c] = kicks[run, row, i, c] if c < n else moved[i, c]
                    for k in range(n if c < n else 0):
                        state[i, c] += moved[i, k] * move[c, k]
            for j in range(outputs):
                if not counts[row, j]:
                    continue
                reading, variance = readings[run, row, j], 1 / counts[row, j]
                for i in range(n):
                    gain[i] = 0.0
                    for k in range(n):
                        gain[i] += state[i, k] * reading[k]
                    variance += reading[i] * gain[i]
                for c in range(n + size):
                    surprise = 0.0 if c < n else signals[run, c - n, j, row]
                    for k in range(n):
                        surprise -= reading[k] * state[k, c]
                    for i in range(n):
                        state[i, c] += gain[i] * surprise / variance
                    if c >= n:
                        found[run, c - n, j, row] = surprise / np.sqrt(variance)
