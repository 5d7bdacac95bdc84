"""Changes that may leap: another time for a sample, another value for a setting, and other sizes of the groups.

The `rest` is all the information beside that of the protocol's own experiments.
"""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.experiment.protocols import Protocol, ProtocolSpace, Samples
from oedflow.experiment.sampling import SLACK
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.grid import Options
from oedflow.optimise.protocol.guard import Guard

GAIN = 1e-6
"""The least change of the criterion that counts."""
_SWEEPS = 30
_TRIED_LEVELS = 8
_COMBINED = 24


def exchange_times(aim: Aim, protocol: Protocol, rest: Floats, grid: Floats, rng: np.random.Generator) -> Protocol:
    """Fedorov's exchange: take each sample out in turn, and put the best one in. Replicates first move in bulk."""
    space, samples = aim.space, protocol.samples.take(np.arange(len(protocol.samples.times)))
    if not space.series:
        return protocol
    rows = np.union1d(grid, samples.times)
    forecast, options = aim.forecast(rows, protocol.settings[None]), [Options.of(each, rows) for each in space.series]

    def worth(information: Floats) -> Floats:
        return aim.value(rest + protocol.copies * aim.shared(information[:, 0]))

    value, bulk = worth(forecast.totals(space.picks(rows, samples)))[0], int(np.bincount(samples.distinct()[1]).max())
    for _ in range(_SWEEPS + 4 * bulk.bit_length()):
        before, (firsts, kinds) = value, samples.distinct()
        for kind in rng.permutation(len(firsts)):
            moved, series = np.flatnonzero(kinds == kind)[:bulk], int(samples.series[firsts[kind]])
            stays = np.ones(len(kinds), bool)
            stays[moved] = False
            others, own = samples.take(stays), options[series]
            picks = space.picks(rows, others)
            if not len(free := _clear_of(others.times[others.series == series], space.series[series].gap, own.times)):
                continue
            values = worth(forecast.totals(picks) + forecast.gains(picks[0], own.picks, len(moved))[free])
            # Where the model is undefined at several samples, no single change shows a gain.
            if is_lost := values.max() == -np.inf:
                values = worth(forecast.gains(picks[0, :0], own.picks)[free])
            if values.max() > value + GAIN:
                best, value = free[values.argmax()], -np.inf if is_lost else values.max()
                samples.times[moved], samples.measured[moved] = own.times[best], own.measured[best]
        if len(slid := _slid(space, samples)):
            values = worth(forecast.totals(space.picks(rows, samples, slid)))
            if values.max() > value + GAIN:
                value, samples.times[:] = values.max(), slid[values.argmax()]
        if value <= before + GAIN * (10 if bulk == 1 else 300):
            if bulk == 1:
                break
            bulk = max(bulk // 3, 1)
    return protocol._replace(samples=samples)


def _slid(space: ProtocolSpace, samples: Samples) -> Floats:
    """Other times, in which a row of samples that a gap holds together on a clock has moved by one tick."""
    found = [np.empty((0, len(samples.times)))]
    for k, series in enumerate(space.series):
        if not (series.gap and series.is_on_clock):
            continue
        own, ticks, reach = np.flatnonzero(samples.series == k), series.windows[:, 0], series.gap * (1 - 100 * SLACK)
        own = own[np.argsort(samples.times[own])]
        places = np.searchsorted(ticks, samples.times[own])
        is_held = ticks[places[1:] - 1] - ticks[places[:-1]] < reach
        rows = np.cumsum(np.r_[0, ~is_held]) == np.arange(1 + np.sum(~is_held))[:, None]
        moved = ticks.take(np.vstack([places + rows, places - rows]), mode="clip")
        moved = moved[(np.diff(moved) >= reach).all(axis=1)]
        found.append(np.tile(samples.times, (len(moved), 1)))
        found[-1][:, own] = moved
    return np.vstack(found)


def _clear_of(taken: Floats, gap: float, times: Floats) -> Integers:
    if not gap:
        return np.arange(len(times))
    taken, reach = np.sort(taken), gap * (1 - 100 * SLACK)
    return np.flatnonzero(np.searchsorted(taken, times - reach, side="right") == np.searchsorted(taken, times + reach))


def exchange_settings(aim: Aim, guard: Guard, protocol: Protocol, rest: Floats, rng: np.random.Generator) -> Protocol:
    """Try other values for each setting by itself, and then the best few of those changes together."""
    controls, settings = aim.space.controls, protocol.settings

    def worth(trials: Floats, floor: float) -> Floats:
        values = aim.value(rest + protocol.copies * aim.informations(trials, protocol.samples))
        if (is_better := values > floor).any():
            values[is_better] = np.where(guard.admits(trials[is_better]), values[is_better], -np.inf)
        return values

    value = float(aim.value(rest + protocol.copies * aim.information(protocol))) if controls.size else np.inf
    for _ in range(_SWEEPS if controls.size else 0):
        which, news = _single_changes(aim, settings, rng)
        if not len(which):
            break
        singles = controls.nearest(np.where(which[:, None] == np.arange(controls.size), news[:, None], settings))
        values = worth(singles, value + GAIN)
        order = np.argsort(-values, kind="stable")[: np.sum(values > value + GAIN)]
        if not len(order):
            break
        order = order[np.sort(np.unique(which[order], return_index=True)[1])]
        together = np.tile(settings, (len(sizes := np.unique(np.geomspace(1, len(order), _COMBINED).round())), 1))
        for row, size in zip(together, sizes.astype(int), strict=True):
            row[which[order[:size]]] = news[order[:size]]
        together[0] = singles[order[0]]
        values = worth(together := controls.nearest(together), value) if len(order) > 1 else values[order]
        if values.max() <= value:
            break
        gain, value, settings = values.max() - value, values.max(), together[values.argmax()]
        if gain < 1e-3 and controls.region.is_continuous.all():  # Polishing does better from here.
            break
    return protocol._replace(settings=settings)


def best_copies(aim: Aim, ones: Floats, copies: Integers, rest: Floats) -> tuple[Integers, float]:
    """Move experiments between protocols, of which `ones` is the information, many at a time and then fewer."""
    pairs, value = np.argwhere(~np.eye(len(ones), dtype=bool)), float(aim.value(rest + np.tensordot(copies, ones, 1)))
    size = max(1, int(copies.max()) // 2) * (len(ones) > 1)
    while size:
        moves = pairs[copies[pairs[:, 0]] >= size]
        trials = copies + size * (np.eye(len(copies), dtype=int)[moves.T] * [[[-1]], [[1]]]).sum(axis=0)
        values = aim.value(rest + np.tensordot(trials, ones, 1))
        if len(moves) and values.max() > value + 1e-10:
            copies, value = trials[values.argmax()], float(values.max())
        else:
            size //= 2
    return copies, value


def _single_changes(aim: Aim, settings: Floats, rng: np.random.Generator) -> tuple[Integers, Floats]:
    """Which setting each changes, and to what."""
    region, pairs = aim.space.controls.region, []
    shares = (np.arange(between := max(1, 24 // len(settings))) + rng.random((len(settings), between))) / between
    for k, value in enumerate(settings):
        if k in region.levels:
            others = rng.permutation(region.levels[k])[: _TRIED_LEVELS * between]
        else:
            others = region.low[k] + (region.high[k] - region.low[k]) * shares[k]
        pairs += [(k, other) for other in {region.low[k], region.high[k], *others} if other != value]
    which, news = np.reshape(sorted(pairs), (-1, 2)).T
    return which.astype(int), news
