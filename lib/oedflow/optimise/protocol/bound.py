"""How good any design could be, where measurements add up.

Let an experiment be shared among many protocols. The best such mixture is a convex problem, whose atoms are found one
by one: each is the design that the equivalence theorem's sensitivity rates highest. That rating is the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.forecast.additive import Forecast
from oedflow.estimators.matrices import square_root
from oedflow.experiment.protocols import Protocol, Series
from oedflow.experiment.sampling import SLACK
from oedflow.optimise.convex.climb import climb, distinct_peaks
from oedflow.optimise.convex.support import least_efficiency
from oedflow.optimise.convex.weights import Tangent, optimal_weights
from oedflow.optimise.protocol.grid import Options, subdivided
from oedflow.optimise.protocol.search import Search

FEW_SETTINGS = 4
"""With up to so many in each of several experiments, the bound covers every setting too."""
GAP = 3e-4
_ROWS, _CELLS = 800, 2000
_ROUNDS = 30


@dataclass(frozen=True)
class Rater:
    """The best samples for each of a batch of settings, by a rating that adds up."""

    search: Search
    rows: Floats
    settings: Floats

    @cached_property
    def _forecast(self) -> Forecast:
        return self.search.aim.forecast(self.rows, self.settings)

    @cached_property
    def _listed(self) -> Floats:
        space = self.search.aim.space
        return self._forecast.totals(space.picks(self.rows, space.even_samples.take(np.empty(0, int))))[0]

    @cached_property
    def _options(self) -> list[tuple[Floats, Floats]]:
        options = (Options.of(each, self.rows) for each in self.search.aim.space.series)
        return [(each.times, self._forecast.gains(np.empty(0, int), each.picks)) for each in options]

    def best(self, gradient: Floats) -> Floats:
        """The information of one experiment with each of the settings. NaN where the model fails."""
        found = self._listed.copy()
        for series, (times, atoms) in zip(self.search.aim.space.series, self._options, strict=True):
            ratings = np.nan_to_num(atoms.reshape(*atoms.shape[:2], -1) @ gradient.ravel(), nan=-1e300, posinf=-1e300)
            if series.gap:
                found += [atoms[_spaced(series, times, own), k].sum(axis=0) for k, own in enumerate(ratings.T)]
            else:
                found += series.size * atoms[ratings.argmax(axis=0), np.arange(len(found))]
        return found

    def ratings(self, gradient: Floats) -> Floats:
        return np.nan_to_num(np.einsum("cdij,dij->c", self.best(gradient), gradient), nan=-np.inf)


def efficiency_bound(search: Search, design: Sequence[Protocol]) -> tuple[float, bool] | None:
    """The design's least efficiency, and whether that is only among designs with its own settings."""
    aim, space = search.aim, search.aim.space
    is_global = (
        space.controls.has_choice and space.controls.size <= FEW_SETTINGS and min(space.experiments, space.groups) > 1
    )
    if not (aim.adds_up and (space.series or is_global)):
        return None
    total, own = aim.total(design), np.array([each.settings for each in design])
    mixture, coarse = aim.mixture(total), space.rows(search.grid, *(each.samples.times for each in design))
    fine = space.rows(subdivided(space, coarse, _ROWS), *map(_cell_edges, space.series))
    copies, rater = np.array([each.copies for each in design]), Rater(search, fine, own)
    pool = Rater(search, coarse, search.pool)

    def best_atom(gradient: Floats, in_full: bool) -> Floats:
        if not is_global:
            return np.tensordot(copies, rater.best(gradient), 1)
        raters = [rater, Rater(search, fine, _climbed(pool, own, gradient)) if in_full else pool]
        found = np.concatenate([each.best(gradient) for each in raters])
        return space.experiments * found[np.nan_to_num(np.einsum("cdij,dij->c", found, gradient), nan=-1).argmax()]

    def bound_at(tangent: Tangent, in_full: bool) -> tuple[tuple[float, float], Floats]:
        gradient = mixture.pulled_back(tangent.gradient)
        atom = best_atom(gradient, in_full)
        return tangent.upper_bound(mixture, float(np.sum(atom * gradient))), atom

    atoms, tangent = (
        [total - aim.base, *_concentrated(search, design)],
        Tangent.at(mixture, mixture.whitened_matrices(total)),
    )
    value, best = float(mixture.value(mixture.whitened_matrices(total))), (np.inf, tangent)
    for _ in range(_ROUNDS):
        (upper, _), atom = bound_at(tangent, in_full=False)
        best = min(best, (upper, tangent), key=lambda pair: pair[0])
        if best[0] - tangent.value < max(GAP, 0.05 * (tangent.value - value)):
            break
        atoms.append(atom)
        roots = mixture.whitened(np.moveaxis(square_root(np.array(atoms)), 0, -1))
        tangent = optimal_weights(mixture, roots, GAP / 4)[1]
    share = least_efficiency(value, *bound_at(best[1], in_full=True)[0])
    return min(max(share, 0.0), 1.0), space.controls.has_choice and not is_global


def _concentrated(search: Search, design: Sequence[Protocol]) -> list[Floats]:
    """Designs with one series of one protocol gathered at one of its times. Their mixtures reweigh the design."""
    aim, parts, found = search.aim, [search.aim.information(each) for each in design], []
    total = sum(each.copies * part for each, part in zip(design, parts, strict=True))
    for protocol, part in zip(design, parts, strict=True):
        samples, rows = protocol.samples, aim.space.rows(protocol.samples.times)
        forecast = aim.forecast(rows, protocol.settings[None])
        for k in (k for k in samples.distinct()[0] if not aim.space.series[samples.series[k]].gap):
            gathered = samples.take(np.where(samples.series == samples.series[k], k, np.arange(len(samples.times))))
            found.append(total + protocol.copies * (forecast.totals(aim.space.picks(rows, gathered))[0, 0] - part))
    return found


def _climbed(pool: Rater, own: Floats, gradient: Floats) -> Floats:
    """The settings at the rating's local peaks."""
    search, region = pool.search, pool.search.aim.space.controls.region

    def height(settings: Floats) -> Floats:
        ratings = Rater(search, pool.rows, settings).ratings(gradient)
        return np.where(search.guard.admits(settings), ratings, -np.inf)

    starts = pool.settings[distinct_peaks(region, pool.settings, pool.ratings(gradient), 3)]
    peaks, heights = climb(height, region, np.unique(np.vstack([own, starts]), axis=0), tolerance=0.03)
    return peaks[heights > -np.inf]


def _cell_width(series: Series) -> float:
    """A whole number of cells make up the gap. It is 0 on a clock, and where the gap is too short to count."""
    span = float(np.ptp(series.windows))
    if series.is_on_clock or series.gap * _CELLS < span:
        return 0.0
    return series.gap / (series.gap * _CELLS // span)


def _cell_edges(series: Series) -> Floats:
    edges = (
        np.arange(series.windows[0, 0], series.windows[-1, 1], width) if (width := _cell_width(series)) else np.empty(0)
    )
    return edges[series.admits(edges)]


def _spaced(series: Series, times: Floats, ratings: Floats) -> Integers:
    """The best options that keep the gap, by dynamic programming.

    Between continuous times only their cells must keep it, so no choice off the grid is left out.
    """
    options, low = np.arange(len(times)), series.windows[0, 0]
    if width := _cell_width(series):
        cells = (times - low) / width
        places = np.r_[np.floor(cells + SLACK), np.floor(cells - SLACK)] * width  # An edge belongs to both its cells.
        order = np.argsort(places, kind="stable")
        options, times = np.tile(options, 2)[order], places[order]
    elif not series.is_on_clock:
        return np.full(series.size, ratings.argmax())
    before = np.searchsorted(times, times - series.gap * (1 - 100 * SLACK), side="right")
    sums = [ratings[options]]
    for _ in range(series.size - 1):
        sums.append(sums[0] + np.r_[-np.inf, np.maximum.accumulate(sums[-1])][before])
    chosen, end = [], len(times)
    for own in reversed(sums):
        chosen.append(int(own[:end].argmax()))
        end = before[chosen[-1]]
    return options[chosen]
