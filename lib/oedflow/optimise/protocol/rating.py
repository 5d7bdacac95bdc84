"""The sampling times that the sensitivity of the equivalence theorem rates highest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.forecast.additive import Additive
from oedflow.estimators.forecast.arms import Arms
from oedflow.experiment.protocols import ChosenTimes
from oedflow.experiment.sampling import SLACK
from oedflow.optimise.protocol.aim import NUMBERS_AT_ONCE, Aim
from oedflow.optimise.protocol.grid import Options

FEW_SETTINGS = 4
"""With up to so many, a pool and a local search cover every setting too."""
_CELLS = 2000


@dataclass(frozen=True)
class Rater:
    """The best samples for each of a batch of settings, by a rating that adds up."""

    aim: Aim
    rows: Floats
    settings: Floats

    def best(self, gradient: Floats) -> Floats:
        """The information of one experiment with each of the settings. NaN where the model fails."""
        size = self._at_once
        parts = (self._forecast(self.settings[k : k + size]) for k in range(0, len(self.settings), size))
        return np.concatenate([self._best_of(each, gradient) for each in self._remembered or parts])

    def ratings(self, gradient: Floats) -> Floats:
        return np.nan_to_num(np.einsum("cdij,dij->c", self.best(gradient), gradient), nan=-np.inf)

    @property
    def _at_once(self) -> int:
        """No matrix is formed for each row, so there is room for more than in a search."""
        return self.aim.most_at_once(self.rows) * max(1, self.aim.base.shape[1] // 2)

    @cached_property
    def _remembered(self) -> list[Additive | Arms]:
        return [self._forecast(self.settings)] if len(self.settings) <= self._at_once else []

    def _forecast(self, settings: Floats) -> Additive | Arms:
        forecast = self.aim.forecast(self.rows, settings)
        assert isinstance(forecast, Additive | Arms)
        return forecast

    def _best_of(self, forecast: Additive | Arms, gradient: Floats) -> Floats:
        space, of_picks = self.aim.space, forecast.ratings(gradient)
        found = forecast.totals(space.picks(self.rows, space.even_samples.take(np.empty(0, int))))[0]
        for series in space.series:
            options = Options.of(series, self.rows)
            ratings = np.nan_to_num(of_picks[:, options.picks].sum(axis=2), nan=-1e300, posinf=-1e300)
            if series.gap and series.size > 1:
                parts = np.array_split(ratings, min(len(ratings), 1 + ratings.size * series.size // NUMBERS_AT_ONCE))
                chosen = np.concatenate([_spaced(series, options.times, each) for each in parts])
                found += forecast.own_totals(options.picks[chosen].reshape(len(chosen), -1))
            else:
                found += series.size * forecast.own_totals(options.picks[ratings.argmax(axis=1)])
        return found


def best_of(raters: Sequence[Rater], gradient: Floats) -> Floats:
    """The information of the one experiment that is rated highest."""
    found = np.concatenate([each.best(gradient) for each in raters])
    return np.asarray(found[np.nan_to_num(np.einsum("cdij,dij->c", found, gradient), nan=-1).argmax()])


def _cell_width(series: ChosenTimes) -> float:
    """A whole number of cells make up the gap. It is 0 on a clock, and where the gap is too short to count."""
    span = float(np.ptp(series.windows))
    if series.is_on_clock or series.gap * _CELLS < span:
        return 0.0
    return series.gap / (series.gap * _CELLS // span)


def cell_edges(series: ChosenTimes) -> Floats:
    edges = (
        np.arange(series.windows[0, 0], series.windows[-1, 1], width) if (width := _cell_width(series)) else np.empty(0)
    )
    return edges[series.admits(edges)]


def _spaced(series: ChosenTimes, times: Floats, ratings: Floats) -> Integers:
    """For each row of ratings, the best options that keep the gap, by dynamic programming.

    Between continuous times only their cells must keep it, so no choice off the grid is left out.
    """
    options, low = np.arange(len(times)), series.windows[0, 0]
    if width := _cell_width(series):
        cells = (times - low) / width
        places = np.r_[np.floor(cells + SLACK), np.floor(cells - SLACK)] * width  # An edge belongs to both its cells.
        order = np.argsort(places, kind="stable")
        options, times = np.tile(options, 2)[order], places[order]
    elif not series.is_on_clock:
        return ratings.argmax(axis=1)[:, None].repeat(series.size, axis=1)
    before = np.searchsorted(times, times - series.gap * (1 - 100 * SLACK), side="right")
    sums, nothing = [ratings[:, options]], np.full((len(ratings), 1), -np.inf)
    for _ in range(series.size - 1):
        sums.append(sums[0] + np.hstack([nothing, np.maximum.accumulate(sums[-1], axis=1)])[:, before])
    chosen, ends = [], np.full(len(ratings), len(times))
    for own in reversed(sums):
        chosen.append(np.where(np.arange(len(times)) < ends[:, None], own, -np.inf).argmax(axis=1))
        ends = before[chosen[-1]]
    return options[np.transpose(chosen)]
