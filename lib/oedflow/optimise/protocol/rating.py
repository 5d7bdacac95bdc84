"""The sampling times that the sensitivity of the equivalence theorem rates highest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.estimators.forecast.additive import Forecast
from oedflow.experiment.protocols import ChosenTimes
from oedflow.experiment.sampling import SLACK
from oedflow.optimise.protocol.aim import Aim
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

    @cached_property
    def _forecast(self) -> Forecast:
        return self.aim.forecast(self.rows, self.settings)

    @cached_property
    def _listed(self) -> Floats:
        space = self.aim.space
        return self._forecast.totals(space.picks(self.rows, space.even_samples.take(np.empty(0, int))))[0]

    @cached_property
    def _options(self) -> list[tuple[Floats, Floats]]:
        options = (Options.of(each, self.rows) for each in self.aim.space.series)
        return [(each.times, self._forecast.gains(np.empty(0, int), each.picks)) for each in options]

    def best(self, gradient: Floats) -> Floats:
        """The information of one experiment with each of the settings. NaN where the model fails."""
        found = self._listed.copy()
        for series, (times, atoms) in zip(self.aim.space.series, self._options, strict=True):
            ratings = np.nan_to_num(atoms.reshape(*atoms.shape[:2], -1) @ gradient.ravel(), nan=-1e300, posinf=-1e300)
            if series.gap:
                found += [atoms[_spaced(series, times, own), k].sum(axis=0) for k, own in enumerate(ratings.T)]
            else:
                found += series.size * atoms[ratings.argmax(axis=0), np.arange(len(found))]
        return found

    def ratings(self, gradient: Floats) -> Floats:
        return np.nan_to_num(np.einsum("cdij,dij->c", self.best(gradient), gradient), nan=-np.inf)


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
