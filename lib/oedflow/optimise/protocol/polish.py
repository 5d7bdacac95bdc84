"""Moving all the settings and times of a design at once, to the nearest optimum."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import Bounds, OptimizeResult, minimize

from oedflow.arrays import Floats
from oedflow.experiment.protocols import Protocol, ProtocolSpace
from oedflow.optimise.convex.weights import Tangent
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.grid import stretches
from oedflow.optimise.protocol.guard import TOLERANCE, Guard
from oedflow.optimise.sequence.envelopes import PEAK_TOLERANCE

ROUGHLY, FULLY = 1e-6, 1e-11
"""Gains in the criterion at which to stop."""
_NUDGE = 1e-4
_PATIENCE, _STALLED = 5, 30
"""SLSQP has stalled if the median loss of so many steps is within so many tolerances of the one before."""
_FAILED = 1e3
_ROOM = 2 * PEAK_TOLERANCE
"""The steps aim so far inside a limit. Its peaks are no more exact, and SLSQP would chase their error."""


class Coordinates:
    """A protocol's continuous settings, and then its distinct times that can move. A step of 1 in any is a long one."""

    def __init__(self, space: ProtocolSpace, protocol: Protocol) -> None:
        self._space, self._protocol, region, samples = space, protocol, space.controls.region, protocol.samples
        self._free = np.flatnonzero(region.is_continuous & (region.high > region.low))
        firsts, self._kinds = samples.distinct()
        self._times, series = samples.times[firsts], samples.series[firsts]
        since = np.searchsorted(space.jumps, self._times, side="right") - 1
        ends = stretches(space)[since]
        for k, each in enumerate(space.series):
            ends[series == k] = ends[series == k].clip(*each.window_of(self._times[series == k]).T[..., None])
        self._moving = np.flatnonzero((ends[:, 1] > ends[:, 0]) & (self._times <= ends[:, 1]))
        self.start = np.r_[protocol.settings[self._free], self._times[self._moving]]
        self.low = np.r_[region.low[self._free], ends[self._moving, 0]]
        self.high = np.r_[region.high[self._free], ends[self._moving, 1]]
        span = space.end - space.start
        sizes = (
            np.minimum(np.abs(protocol.settings), protocol.settings - region.low)
            if len(region.low) < 5
            else region.width
        )
        sizes = np.where(sizes > 0, np.clip(3 * sizes, 1e-4 * region.width, region.width), region.width)
        self.scale = np.r_[
            sizes[self._free] / 2, (self._times - space.jumps[since]).clip(1e-5 * span, span / 2)[self._moving]
        ]
        gaps = np.array([each.gap for each in space.series])[series]
        order = np.lexsort([self._times, series])
        is_pair = (np.diff(series[order]) == 0) & (gaps[order[1:]] > 0) & np.isin(order[1:], self._moving)
        self._pairs, self._gaps = np.array([order[:-1], order[1:]])[:, is_pair], gaps[order[1:]][is_pair]
        self._series = series

    def protocol(self, values: Floats) -> Protocol:
        samples = self._protocol.samples._replace(times=self._distinct_times(values)[self._kinds])
        return self._protocol._replace(settings=self._settings(values[None])[0], samples=samples)

    def spaced(self, values: Floats) -> Protocol:
        """With the gaps kept exactly."""
        protocol = self.protocol(values)
        for k, series in enumerate(self._space.series):
            own = np.flatnonzero(protocol.samples.series == k)
            own = own[np.argsort(protocol.samples.times[own])]
            protocol.samples.times[own] = series.nearest(protocol.samples.times[own])
        return protocol

    def information(self, aim: Aim, values: Floats) -> tuple[Floats, Floats]:
        """Of one experiment, with its derivative by each coordinate along a first axis."""
        (nudged, runs), count, protocol = self._nudged(values), len(self._free), self.protocol(values)
        batch = np.vstack([protocol.settings, self._settings(nudged[:, :count].reshape(-1, len(values)))])
        if not len(self._moving):
            found = aim.informations(batch, protocol.samples)
            return found[0], _slopes(found[1:], runs)
        times = np.tile(self._distinct_times(values), (2, len(self._moving), 1))
        times[:, np.arange(len(self._moving)), self._moving] = np.diagonal(nudged, axis1=1, axis2=2)[:, count:]
        rows = self._space.rows(protocol.samples.times, times.ravel())
        is_small = len(batch) <= aim.most_at_once(rows)
        forecast = aim.forecast(rows, batch if is_small else batch[:1])
        picks = self._space.picks(rows, protocol.samples)
        found = aim.shared(forecast.totals(picks)[0]) if is_small else aim.informations(batch, protocol.samples)
        picks = self._space.picks(rows, protocol.samples, times.reshape(-1, len(self._times))[:, self._kinds])
        moved = aim.shared(forecast.first().totals(picks)[:, 0])
        return found[0], np.concatenate([_slopes(found[1:], runs[:count]), _slopes(moved, runs[count:])])

    def constraints(self, guard: Guard, values: Floats) -> tuple[Floats, Floats]:
        """What must not be negative, and what must be zero. Each has rows of a value and its derivatives."""
        (nudged, runs), count = self._nudged(values), len(self._free)
        batch = self._settings(np.vstack([values, nudged[:, :count].reshape(-1, len(values))]))
        spare, zeros = self._space.controls.slack(batch)
        limits, padding = guard.slack(batch), np.zeros((len(self._moving), 1))
        spare, zeros = (
            np.vstack([each[0], _slopes(each[1:], runs[:count]), padding + 0 * each[0]]).T
            for each in (np.hstack([spare, limits - _ROOM]), zeros)
        )
        selects = np.zeros((len(self._times), 1 + len(values)))
        selects[:, 0], selects[self._moving, 1 + count + np.arange(len(self._moving))] = self._distinct_times(values), 1
        apart = (selects[self._pairs[1]] - selects[self._pairs[0]]) / self._gaps[:, None]
        apart[:, 0] -= 1
        self.rooms = np.repeat([0, _ROOM, 0], [len(spare) - limits.shape[1], limits.shape[1], len(apart)])
        return np.vstack([spare, apart]), zeros

    def _settings(self, values: Floats) -> Floats:
        settings = np.tile(self._protocol.settings, (len(values), 1))
        settings[:, self._free] = values[:, : len(self._free)]
        return settings

    def _distinct_times(self, values: Floats) -> Floats:
        times = self._times.copy()
        times[self._moving] = values[len(self._free) :]
        return times

    def _nudged(self, values: Floats) -> tuple[Floats, Floats]:
        """Each coordinate raised and then each lowered, within its bounds, and how far apart the two are."""
        nudged = (values + np.multiply.outer([_NUDGE, -_NUDGE], np.diag(self.scale))).clip(self.low, self.high)
        return nudged, np.diag(nudged[0] - nudged[1])


@np.errstate(invalid="ignore", over="ignore")
def _slopes(found: Floats, runs: Floats) -> Floats:
    """From the values at the raised and then at the lowered points. Beside a failure there is no slope to follow."""
    slopes = (found[: len(runs)] - found[len(runs) :]) / runs.reshape(-1, *[1] * (found.ndim - 1))
    return np.where(np.isfinite(slopes), slopes, 0.0)


def polish(aim: Aim, guard: Guard, design: Sequence[Protocol], rest: Floats, tolerance: float) -> list[Protocol]:
    """The best admissible design that is met on the way, or else the last. `rest` is all other information."""
    parts = [Coordinates(aim.space, each) for each in design]
    start, low, high = (np.concatenate([getattr(part, key) for part in parts]) for key in ("start", "low", "high"))
    total = sum((each.copies * aim.information(each) for each in design), rest) if len(start) else rest
    if not (len(start) and np.isfinite(total).all()):
        return list(design)
    everything = sum(each.copies for each in design)
    scale = np.concatenate(
        [part.scale * np.sqrt(everything / each.copies) for part, each in zip(parts, design, strict=True)]
    )
    cuts, mixture = np.cumsum([len(part.start) for part in parts])[:-1], aim.mixture(total)

    def pieces(point: bytes) -> list[tuple[Coordinates, Floats]]:
        return list(zip(parts, np.split((start + scale * np.frombuffer(point)).clip(low, high), cuts), strict=True))

    @lru_cache(1)
    def constraints(point: bytes) -> list[Floats]:
        kinds = zip(*(part.constraints(guard, values) for part, values in pieces(point)), strict=True)
        return [_side_by_side(blocks) * np.r_[1, scale] for blocks in kinds]

    def are_met(point: bytes) -> bool:
        spare, zeros = (each[:, 0] for each in constraints(point))
        return bool((spare + rooms >= -TOLERANCE / 2).all() and (np.abs(zeros) <= TOLERANCE / 2).all())

    origin = np.zeros(len(start))
    best, sizes = (np.inf, origin.tobytes()), list(map(len, constraints(origin.tobytes())))
    rooms = np.concatenate([part.rooms for part in parts])

    def loss(steps: Floats) -> tuple[float, Floats]:
        nonlocal best
        point = steps.tobytes()
        found = [part.information(aim, values) for part, values in pieces(point)]
        total = sum((each.copies * own for each, (own, _) in zip(design, found, strict=True)), rest)
        if not np.isfinite(total).all():
            return min(best[0], 0) + _FAILED, 0 * steps
        tangent = Tangent.at(mixture, mixture.whitened_matrices(total), sharpest=0.1 / np.sqrt(tolerance))
        gradient = mixture.pulled_back(tangent.gradient)
        slopes = [
            each.copies * np.einsum("vdij,dij->v", own, gradient) for each, (_, own) in zip(design, found, strict=True)
        ]
        if -tangent.value < best[0] and (not any(sizes) or are_met(point)):
            best = -tangent.value, point
        return -tangent.value, -scale * np.concatenate(slopes)

    def of_kind(k: int, columns: int | slice) -> Callable[[Floats], Floats]:
        return lambda steps: constraints(steps.tobytes())[k][:, columns].copy()

    def stop_if_stalled(intermediate_result: OptimizeResult) -> None:
        """Where two scenarios' peaks cross, a limit has a kink at which SLSQP's own test is never met."""
        path.append(intermediate_result.fun)
        if len(path) < 2 * _PATIENCE:
            return
        earlier, later = np.median(np.reshape(path[-2 * _PATIENCE :], (2, -1)), axis=1)
        if abs(later - earlier) < max(_STALLED * tolerance, 1e-7):
            raise StopIteration

    path: list[float] = []
    bounds = Bounds((low - start) / scale, (high - start) / scale)
    if any(sizes):
        stated = [
            {"type": kind, "fun": of_kind(k, 0), "jac": of_kind(k, slice(1, None))}
            for k, kind in enumerate(("ineq", "eq"))
            if sizes[k]
        ]
        options = {
            "ftol": max(tolerance / 10, _ROOM / 2 if guard.problem.has_limits else 1e-10),
            "maxiter": 60 if tolerance == ROUGHLY else 150,
        }
        settings = {"constraints": stated, "options": options, "callback": stop_if_stalled}
        end = minimize(loss, origin, jac=True, method="SLSQP", bounds=bounds, **settings)
    else:
        options = {"ftol": tolerance, "gtol": np.sqrt(tolerance) / 10, "maxiter": 200, "maxcor": 20, "maxls": 12}
        end = minimize(loss, origin, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    is_lost = best[0] == np.inf and np.isfinite(end.x).all()
    return [part.spaced(values) for part, values in pieces(end.x.tobytes() if is_lost else best[1])]


def _side_by_side(blocks: Sequence[Floats]) -> Floats:
    """Each protocol's constraints depend on its own coordinates alone."""
    return np.column_stack(
        [np.concatenate([each[:, 0] for each in blocks]), block_diag(*(each[:, 1:] for each in blocks))]
    )
