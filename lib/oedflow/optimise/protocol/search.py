"""The search over protocols: build a design from screened settings, improve it, regroup it, and start again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple, Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.protocols import Protocol, Samples
from oedflow.optimise.protocol.aim import Aim
from oedflow.optimise.protocol.breeding import bred
from oedflow.optimise.protocol.exchange import best_copies, exchange_settings, exchange_times
from oedflow.optimise.protocol.grid import Options, candidate_times
from oedflow.optimise.protocol.guard import Guard
from oedflow.optimise.protocol.mixing import Mixing
from oedflow.optimise.protocol.polish import FULLY, ROUGHLY, Coordinates, polish
from oedflow.optimise.protocol.rating import FEW_SETTINGS, Rater, best_of
from oedflow.progress import progress

RIDGE = 1e-10
"""This share of a typical design's information lets the search rank designs that are singular."""
POOL = 128
STARTS, AGREEING = 8, 2
"""At effort 1 it starts so many times at most, and stops once so many starts have reached the best value."""
LONE_STARTS, LONE_SETTINGS = 24, 32
"""One protocol's starts are cheap, and its times and settings have many joint optima. With more, few starts agree."""
PER_OPTIMUM = 3
"""It makes so many of those times the square of the optima found, after Boender and Rinnooy Kan (1987)."""
FIRST_DRAWS = 6
SAME = 1e-4
UNBEATABLE = 0.999
_CYCLES = _BOUNDS = 8
_PROMISING = 0.03
"""A new protocol that loses less than this may win once the others have adapted to it."""
_ALIKE = 3e-3


class Found(NamedTuple):
    design: list[Protocol]
    value: float
    """-inf if it is not admissible."""


@dataclass(frozen=True)
class Search:
    aim: Aim
    guard: Guard
    pool: Floats
    """Admissible settings of many kinds."""
    grid: Floats
    rng: np.random.Generator

    @classmethod
    def of(cls, aim: Aim, guard: Guard, pool: Floats, rng: np.random.Generator) -> Self:
        grid = candidate_times(aim.with_draws(1) if aim.is_correlated else aim.rough, pool[:8])
        sizes = np.diagonal(aim.rough.informations(pool[:16], aim.space.even_samples), axis1=-2, axis2=-1)
        typical = np.ma.median(np.ma.masked_less_equal(np.ma.masked_invalid(sizes), 0), axis=(0, 1)).filled(1.0)
        ridged = replace(aim, base=aim.base + RIDGE * aim.space.experiments * np.diag(typical))
        return cls(ridged, guard, pool[: max(16, 4 * aim.rough.most_at_once(grid))], grid, rng)

    def best(self, effort: float, starts: Sequence[list[Protocol]] = ()) -> Found:
        """Beside its own starts, it improves these. Its own are made for a few of the draws, and then judged by all."""
        aim, space, found = self.aim, self.aim.space, list[Found]()
        is_hard = space.experiments > 1 or bool(space.series and space.controls.has_choice)
        is_lone = is_hard and min(space.experiments, space.groups) == 1 and space.controls.size <= LONE_SETTINGS
        few = math.ceil(max(effort, 1) * FIRST_DRAWS)
        quick = replace(self, aim=aim.with_draws(few)) if few < len(aim.draws) else self
        for start in progress(range(math.ceil(effort * (LONE_STARTS if is_lone else STARTS))), "searching", True):
            found.append(quick._regrouped(quick.improved(quick._bred(quick._built(start)))))
            values = np.array([each.value for each in found])
            has_agreed = np.sum(values > values.max() - SAME) >= effort * (AGREEING + is_hard)
            has_agreed &= not is_lone or len(found) >= PER_OPTIMUM * len(np.unique(values.round(2))) ** 2
            if values[-1] > -np.inf and (has_agreed or (effort <= 1 and quick._is_unbeatable(found[-1].design))):
                break
        if found and quick is not self:
            distinct = {round(each.value, 3): self.judged(each.design) for each in found}.values()
            found = [self.improved(each.design) for each in sorted(distinct, key=lambda each: -each.value)[:2]]
            found = [self._regrouped(max(found, key=lambda each: each.value))]
        return max([*map(self.improved, starts), *found], key=lambda each: each.value)

    def improved(self, design: Sequence[Protocol], tolerance: float = ROUGHLY, rest: Floats | None = None) -> Found:
        """Until neither a leap nor a small step gains anything. `rest` is any information beside the design's."""
        aim, found, rest = self.aim, Found(list(design), -np.inf), self.aim.base if rest is None else rest
        for cycle in range(_CYCLES):
            trial = list(found.design)
            parts = [each.copies * aim.information(each) for each in trial]
            for k, protocol in enumerate(trial):
                others = sum(parts[:k] + parts[k + 1 :], rest)
                protocol = exchange_times(aim, protocol, others, self.grid, self.rng)
                trial[k] = exchange_settings(aim, self.guard, protocol, others, self.rng)
                parts[k] = protocol.copies * aim.information(trial[k])
            trial, value = self._balanced(trial, parts, rest)
            if cycle and value < found.value + 10 * tolerance:
                break
            trial = self._joined(polish(aim, self.guard, trial, rest, tolerance), rest, tolerance)
            before, found = found.value, max(self.judged(trial, rest), found, key=lambda each: each.value)
            if found.value < before + 10 * tolerance or found.value == -np.inf:
                break
        return found

    def judged(self, design: list[Protocol], rest: Floats | None = None) -> Found:
        if not self.guard.admits(np.array([each.settings for each in design])).all():
            return Found(design, -np.inf)
        total = self.aim.total(design)
        return Found(design, float(self.aim.value(total if rest is None else total - self.aim.base + rest)))

    def finished(self, design: list[Protocol]) -> Found:
        """To the last digits that matter, and without those that do not."""
        found = self.improved(design, FULLY)
        for digits in (5, 7, 9):
            short = self.judged([self._rounded(each, digits) for each in found.design])
            if short.value > found.value - ROUGHLY:
                return short
        return found

    @property
    def covers_settings(self) -> bool:
        """Whether a bound can hold for all settings. Along a limit's edge, a local search could miss the best."""
        space = self.aim.space
        is_few = space.controls.size <= FEW_SETTINGS and min(space.experiments, space.groups) > 1
        return not space.controls.has_choice or (is_few and not self.guard.problem.has_limits)

    @cached_property
    def pool_rater(self) -> Rater:
        return Rater(self.aim, self.grid, self.pool)

    def _is_unbeatable(self, design: list[Protocol]) -> bool:
        """By the equivalence theorem, on the grid and the pool. Several protocols need more than its first bound."""
        aim = self.aim
        if not (aim.adds_up and self.covers_settings):
            return False
        count, raters = aim.space.experiments, [self.pool_rater]
        if aim.space.controls.has_choice:
            raters.append(Rater(aim, self.grid, np.array([each.settings for each in design])))
        ceilings = Mixing(aim, design).ceilings(lambda gradient: count * best_of(raters, gradient), True)
        for ceiling in islice(ceilings, _BOUNDS if len(design) > 1 else 1):
            if ceiling.efficiency > UNBEATABLE or math.exp(-ceiling.reached) < UNBEATABLE:
                break
        return ceiling.efficiency > UNBEATABLE

    def _built(self, start: int) -> list[Protocol]:
        """Protocols are added one by one. The first start takes the best settings, and later ones begin elsewhere."""
        space, total, design = self.aim.space, self.aim.base, []
        count = min(space.experiments, space.groups, 1 + self.aim.base.shape[1] // max(1, space.measurements // 4))
        for k in range(count):
            copies = (space.experiments + k) // count
            rank = min(int(self.rng.exponential(2.0 * start)) + start, len(self.pool) - 1) if not k else 0
            design.append(self._newcomer(total, copies, rank))
            total = total + copies * np.nan_to_num(self.aim.information(design[-1]))
        return design

    def _bred(self, design: list[Protocol]) -> list[Protocol]:
        """If it is one protocol with several settings: with the best that can be bred for its samples."""
        if len(design) > 1 or self.aim.space.controls.size <= 2:
            return design
        pool = np.vstack([design[0].settings, self.pool])
        return [design[0]._replace(settings=bred(self.aim.rough, self.guard, pool, design[0].samples, self.rng))]

    def _newcomer(self, rest: Floats, copies: int, rank: int) -> Protocol:
        settings = self.pool[np.argsort(-self._screened(rest, copies), kind="stable")[min(rank, len(self.pool) - 1)]]
        return exchange_times(self.aim, Protocol(settings, self._any_samples(), copies), rest, self.grid, self.rng)

    def _any_samples(self) -> Samples:
        """Without a gap, on few distinct times, since the exchange takes each of those in turn."""
        space, shares = self.aim.space, []
        for each in space.series:
            distinct = self.rng.random(each.size if each.gap else min(each.size, 2 * self.aim.base.shape[1]))
            shares.append(np.sort(np.resize(distinct, each.size) ** self.rng.uniform(1, 3)))
        return space.spread(shares)

    @cached_property
    def _pool_information(self) -> tuple[Floats, list[Floats]]:
        """For all of the pool: that of the listed measurements, and for each series that of each option by itself."""
        aim, space, grid = self.aim.rough, self.aim.space, self.grid
        listed = aim.informations(self.pool, space.even_samples.take(np.empty(0, int))) if len(space.listed) else 0.0
        if not space.series:
            return np.asarray(listed), []
        forecast, thinning = aim.forecast(grid, self.pool), 1 + len(grid) // 64
        options = [Options.of(each, grid) for each in space.series]
        kept = [np.isin(each.times, np.unique(each.times)[::thinning]) for each in options]
        alone = [forecast.gains(np.empty(0, int), each.picks[own]) for each, own in zip(options, kept, strict=True)]
        return np.asarray(listed), alone

    def _screened(self, rest: Floats, copies: int) -> Floats:
        """The pool's values, with a few samples chosen greedily and taken to add up."""
        if len(self.pool) == 1:
            return np.zeros(1)
        aim, (own, alone), members = self.aim.rough, self._pool_information, np.arange(len(self.pool))
        rest = rest[: len(aim.draws)]
        for series, options in zip(aim.space.series, alone, strict=True):
            steps = min(series.size, aim.base.shape[1])
            for _ in range(steps):
                trials = own + options * (series.size / steps)
                own = trials[aim.value(rest + copies * aim.shared(trials)).argmax(axis=0), members]
        return aim.value(rest + copies * aim.shared(own))

    def _balanced(self, design: list[Protocol], parts: list[Floats], rest: Floats) -> tuple[list[Protocol], float]:
        copies = np.array([each.copies for each in design])
        copies, value = best_copies(self.aim, np.array(parts) / copies[:, None, None, None], copies, rest)
        return [each._replace(copies=int(own)) for each, own in zip(design, copies, strict=True) if own], value

    def _regrouped(self, found: Found) -> Found:
        """Give one experiment, or if the groups are capped a whole one, a protocol of its own."""
        aim, space = self.aim, self.aim.space
        for _ in range(2 * _CYCLES if space.experiments > 1 and space.groups > 1 and found.value > -np.inf else 0):
            design, parts = found.design, [aim.information(each) for each in found.design]
            total, trials = aim.total(design), []
            is_full = len(design) >= space.groups
            sizes = [each.copies if is_full else 1 for each in design]
            left = [float(aim.value(total - size * part)) for size, part in zip(sizes, parts, strict=True)]
            donors = np.argsort(left)[::-1][: 1 if space.experiments > 8 * len(design) and not is_full else 4]
            for k in donors:
                kept = [each._replace(copies=each.copies - sizes[k] * (j == k)) for j, each in enumerate(design)]
                rest = sum((each.copies * part for each, part in zip(kept, parts, strict=True)), aim.base)
                newcomers = [self._newcomer(rest, sizes[k], 0), *[design[k]._replace(copies=1)] * bool(kept[k].copies)]
                for new, value in (self.improved([each], rest=rest) for each in newcomers):
                    if not any(_are_alike(aim, new[0], each) for each in design if value < found.value + ROUGHLY):
                        trials.append(Found([*(each for each in kept if each.copies), *new], value))
            best = max(trials, key=lambda each: each.value, default=None)
            if best is None or best.value < found.value - _PROMISING / len(design):
                break
            if (adapted := self.improved(best.design)).value < found.value + SAME / 10:
                break
            found = adapted
        return found

    def _joined(self, design: list[Protocol], rest: Floats, tolerance: float) -> list[Protocol]:
        """Times and protocols that have come together are made one, unless that loses anything."""
        joined: list[Protocol] = []
        for protocol in design:
            protocol = protocol._replace(samples=_with_replicates(self.aim, protocol.samples))
            twin = next((k for k, each in enumerate(joined) if _are_alike(self.aim, protocol, each)), None)
            if twin is None:
                joined.append(protocol)
            else:
                joined[twin] = joined[twin]._replace(copies=joined[twin].copies + protocol.copies)
        if sum(len(each.samples.distinct()[0]) + 1 for each in joined) == sum(
            len(each.samples.distinct()[0]) + 1 for each in design
        ):
            return design
        joined = polish(self.aim, self.guard, joined, rest, tolerance)
        return joined if self.judged(joined, rest).value > self.judged(design, rest).value - ROUGHLY else design

    def _rounded(self, protocol: Protocol, digits: int) -> Protocol:
        place = Coordinates(self.aim.space, protocol)
        decimals = (digits - np.ceil(np.log10(place.scale))).astype(int).tolist()
        short = np.array([round(*pair) for pair in zip(place.start.tolist(), decimals, strict=True)])
        for end in (place.low, place.high):
            short = np.where(np.abs(place.start - end) < place.scale * 10.0**-digits, end, short)
        found = place.spaced(short.clip(place.low, place.high))
        return found._replace(settings=self.aim.space.controls.nearest(found.settings[None])[0])


def _with_replicates(aim: Aim, samples: Samples) -> Samples:
    space, times, order = aim.space, samples.times.copy(), np.lexsort([samples.times, samples.series])
    since = times - space.jumps[np.searchsorted(space.jumps, times, side="right") - 1]
    for before, k in pairwise(order):
        is_free = samples.series[k] == samples.series[before] and not space.series[samples.series[k]].gap
        if is_free and times[k] - times[before] < 5 * _ALIKE * since[k]:
            times[k] = times[before]
    return samples._replace(times=times).take(order)


def _are_alike(aim: Aim, one: Protocol, other: Protocol) -> bool:
    region = aim.space.controls.region
    first, second = (each.samples.take(np.lexsort([each.samples.times, each.samples.series])) for each in (one, other))
    sizes = np.minimum(np.abs(one.settings) + 1e-3 * region.width, region.width) * region.is_continuous
    return bool(
        (np.abs(one.settings - other.settings) <= _ALIKE * sizes).all()
        and np.array_equal(first.measured, second.measured)
        and (np.abs(first.times - second.times) <= 5 * _ALIKE * (first.times - aim.space.start)).all()
    )
