"""How far each sampling time may be missed before the design has lost 5% of its efficiency."""

import math
from collections.abc import Sequence

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.protocols import Protocol
from oedflow.optimise.protocol.aim import NUMBERS_AT_ONCE, Aim
from oedflow.optimise.protocol.grid import FINE_ROWS, subdivided

KEPT = 0.95
MOST_TOGETHER = 40
_ROWS_CORRELATED = 250
_SHRINKINGS = 8


class _Losses:
    """What the design loses as one distinct sample moves, with its replicates and in every copy of its protocol."""

    def __init__(self, time: float, times: Floats, losses: Floats, is_on_clock: bool) -> None:
        self.time, self._times, self._losses, self._is_on_clock = time, times, losses, is_on_clock

    def window(self, most: float) -> list[float]:
        """Between candidates the loss is convex, so its chord errs on the safe side."""
        own, ends = int(np.searchsorted(self._times, self.time)), []
        for side in (slice(own, None, -1), slice(own, None)):
            times, losses = self._times[side], self._losses[side]
            last = int(np.argmax(np.append(losses[1:], np.inf) > most))
            if last + 1 == len(times) or self._is_on_clock or losses[last + 1] == np.inf:
                ends.append(float(times[last]))
            else:
                ends.append(float(np.interp(most, losses[last : last + 2], times[last : last + 2])))
        return ends


def windows(aim: Aim, design: Sequence[Protocol], grid: Floats) -> list[list[tuple[list[float], list[float] | None]]]:
    """For each protocol and each distinct sample: its window alone, and its window if all move at once."""
    parts, most = [each.copies * aim.information(each) for each in design], -math.log(KEPT)
    total = sum(parts, aim.base)
    curves = [_curves(aim, each, total - part, grid) for each, part in zip(design, parts, strict=True)]
    count = sum(map(len, curves))
    joint, allowed = None, most / max(count, 1)
    for _ in range(_SHRINKINGS if 0 < count <= MOST_TOGETHER else 0):
        ends = [np.array([curve.window(allowed) for curve in own]) for own in curves]
        if (loss := float(aim.value(total)) - _worst(aim, design, ends)) <= most * (1 + 1e-6):
            joint = ends
            break
        allowed *= max(0.95 * most / loss, 0.1)
    return [
        [(curve.window(most), joint[k][j].tolist() if joint else None) for j, curve in enumerate(own)]
        for k, own in enumerate(curves)
    ]


def _curves(aim: Aim, protocol: Protocol, rest: Floats, grid: Floats) -> list[_Losses]:
    space, samples = aim.space, protocol.samples
    (firsts, kinds), outputs = samples.distinct(), len(space.spec.outputs)
    if not len(firsts):
        return []
    rows = subdivided(
        space,
        space.rows(grid, samples.times),
        (_ROWS_CORRELATED // outputs) if aim.is_correlated else min(FINE_ROWS, NUMBERS_AT_ONCE // aim.base.size),
    )
    forecast, found = aim.forecast(rows, protocol.settings[None]), []
    for kind, k in enumerate(firsts):
        series, picks = space.series[samples.series[k]], space.picks(rows, samples.take(kinds != kind))
        low, high = series.windows.flat[[0, -1]] if series.is_on_clock else series.window_of(samples.times[k])
        own = np.flatnonzero((low <= rows) & (rows <= high))
        options = own[:, None] * outputs + np.flatnonzero(samples.measured[k])
        information = forecast.totals(picks) + forecast.gains(picks[0], options, int(np.sum(kinds == kind)))
        values = aim.value(rest + protocol.copies * aim.shared(information[:, 0]))
        losses = values[np.searchsorted(rows[own], samples.times[k])] - values
        found.append(_Losses(float(samples.times[k]), rows[own], losses, series.is_on_clock))
    return found


def _worst(aim: Aim, design: Sequence[Protocol], ends: Sequence[Floats]) -> float:
    """The lowest value found with every sample at an end of its window, by flipping one at a time from three starts."""
    space, worst = aim.space, np.inf
    rows = [space.rows(own.ravel()) for own in ends]
    forecasts = [aim.forecast(own, each.settings[None]) for own, each in zip(rows, design, strict=True)]
    kinds = [each.samples.distinct()[1] for each in design]

    def informations(k: int, sides: np.ndarray) -> Floats:
        times = ends[k][np.arange(len(ends[k])), sides][:, kinds[k]]
        return design[k].copies * aim.shared(forecasts[k].totals(space.picks(rows[k], design[k].samples, times))[:, 0])

    for pattern in ([0], [1], [0, 1]):
        sides = [np.resize(pattern, len(own)) for own in ends]
        parts = [informations(k, own[None])[0] for k, own in enumerate(sides)]
        value, before = float(aim.value(sum(parts, aim.base))), np.inf
        while value < before - 1e-9:
            before = value
            for k, own in enumerate(sides):
                flipped = own ^ np.eye(len(own), dtype=int)
                trials = informations(k, flipped)
                values = aim.value(sum(parts[:k] + parts[k + 1 :], aim.base) + trials)
                if values.min() < value:
                    value, sides[k], parts[k] = float(values.min()), flipped[values.argmin()], trials[values.argmin()]
        worst = min(worst, value)
    return worst
