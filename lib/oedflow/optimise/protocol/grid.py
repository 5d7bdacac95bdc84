"""Candidate sampling times, crowded wherever the information changes quickly."""

from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.experiment.protocols import ChosenTimes, ProtocolSpace
from oedflow.optimise.protocol.aim import Aim

BEFORE_JUMP = 1e-4
"""A sample that is to miss a jump precedes it by this share of the time since the last, so that it reads otherwise."""
FINE_ROWS = 800
_EVEN, _CROWDED, _MOST_EVENTS = 48, 24, 12
_BEND = 0.1
_ROUNDS = 6
_MOST, _MOST_CORRELATED = 1500, 250


class Options(NamedTuple):
    """What one sample of a series could be."""

    times: Floats
    measured: Mask
    picks: Integers

    @classmethod
    def of(cls, series: ChosenTimes, rows: Floats) -> Options:
        allowed, (count, outputs) = np.flatnonzero(series.admits(rows)), series.options.shape
        columns = np.nonzero(series.options)[1].reshape(count, -1)
        picks = (allowed[:, None, None] * outputs + columns).reshape(-1, columns.shape[1])
        return cls(np.repeat(rows[allowed], count), np.tile(series.options, (len(allowed), 1)), picks)


def stretches(space: ProtocolSpace) -> Floats:
    """Shape (jumps, 2): the times between which the outputs are continuous."""
    jumps = space.jumps
    return np.column_stack([jumps, np.append(jumps[1:] - BEFORE_JUMP * np.diff(jumps), np.inf)])


def candidate_times(aim: Aim, settings: Floats) -> Floats:
    """Rows that resolve the information of a batch of settings, with all that every experiment has."""
    space, rows = aim.space, _first_guess(aim.space)
    most = _MOST_CORRELATED // len(space.spec.outputs) if aim.is_correlated else _MOST
    for _ in range(_ROUNDS if not all(each.is_on_clock for each in space.series) else 0):
        outputs = len(space.spec.outputs)
        alone = aim.forecast(rows, settings).gains(np.empty(0, int), np.arange(len(rows) * outputs)[:, None])
        sizes = np.nan_to_num(np.diagonal(alone, axis1=-2, axis2=-1), posinf=0).reshape(len(rows), outputs, -1)
        sizes = (sizes / sizes.max(axis=(0, 1)).clip(min=1e-300)).reshape(len(rows), -1)
        shares = ((rows[1:-1] - rows[:-2]) / (rows[2:] - rows[:-2]))[:, None]
        bends = np.pad(np.abs(sizes[1:-1] - (1 - shares) * sizes[:-2] - shares * sizes[2:]).max(axis=1), 1)
        middles, bends = (rows[1:] + rows[:-1]) / 2, np.maximum(bends[1:], bends[:-1])
        bends *= _is_open(space, middles) & (np.diff(rows) > 1e-7 * (space.end - space.start))
        split = np.argsort(-bends)[: min(int(np.sum(bends > _BEND)), max(most - len(rows), 0))]
        if not len(split):
            break
        rows = np.union1d(rows, middles[split])
    return rows


def subdivided(space: ProtocolSpace, rows: Floats, count: int) -> Floats:
    """To about so many rows, within the windows."""
    parts = max(1, count // len(rows))
    between = (rows[:-1, None] + np.diff(rows)[:, None] * np.arange(1, parts) / parts).ravel()
    return np.union1d(rows, between[_is_open(space, between)])


def _first_guess(space: ProtocolSpace) -> Floats:
    spans = stretches(space).clip(max=space.end)
    times = [spans.ravel(), space.even_samples.times]
    for series in space.series:
        widths = np.diff(series.windows)[:, 0]
        times.append(series.windows.ravel())
        for low, high in series.windows[widths > 0]:
            times.append(
                np.linspace(
                    low, high, 2 + int(max(_EVEN, 2 * series.size * bool(series.gap)) * (high - low) / widths.sum())
                )
            )
    for low, high in spans[:_MOST_EVENTS]:
        times.append(low + (high - low) * np.geomspace(1e-5, 1, max(_CROWDED // min(len(spans), 4), 2), endpoint=False))
    every = np.concatenate(times)
    return space.rows(every[_is_open(space, every)])


def _is_open(space: ProtocolSpace, times: Floats) -> Mask:
    latest = stretches(space)[(np.searchsorted(space.jumps, times, side="right") - 1).clip(min=0), 1]
    is_tick = np.isin(times, np.concatenate([np.empty(0), *(each.windows.ravel() for each in space.series)]))
    return np.asarray(np.any([each.admits(times) for each in space.series], axis=0) & ((times <= latest) | is_tick))
