"""The `efficiency_bound` of a design of protocols, with its highest sensitivity sought closely."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.protocols import Protocol, ProtocolSpace
from oedflow.optimise.convex.climb import climb, distinct_peaks
from oedflow.optimise.protocol.grid import FINE_ROWS, subdivided
from oedflow.optimise.protocol.mixing import GAP, Mixing
from oedflow.optimise.protocol.rating import Rater, best_of, cell_edges
from oedflow.optimise.protocol.search import Search
from oedflow.results import Appraisal


def add_bound(summary: Appraisal, search: Search, design: Sequence[Protocol]) -> None:
    space = search.aim.space
    is_global = space.controls.has_choice and search.covers_settings
    if search.aim.adds_up and (space.series or is_global or _has_chosen_sizes(space)):
        summary.efficiency_bound = _least_efficiency(search, design, is_global)
        summary.bound_is_for_these_inputs = not search.covers_settings


def _least_efficiency(search: Search, design: Sequence[Protocol], is_global: bool) -> float:
    """Among designs with any settings if it `is_global`, and otherwise with its own."""
    aim, space = search.aim, search.aim.space
    own = np.array([each.settings for each in design])
    coarse = space.rows(search.grid, *(each.samples.times for each in design))
    fine = space.rows(subdivided(space, coarse, FINE_ROWS), *map(cell_edges, space.series))
    copies, rater = np.array([each.copies for each in design]), Rater(aim, fine, own)
    pool = search.pool_rater

    alone = np.eye(len(space.arms), dtype=int) if _has_chosen_sizes(space) else ()
    of_arms = [Rater(replace(aim, space=space.with_sizes(each)), fine, own) for each in alone]

    def best_atom(gradient: Floats, in_full: bool) -> Floats:
        if of_arms:
            return space.experiments * best_of(of_arms, gradient)
        if not is_global:
            return np.tensordot(copies, rater.best(gradient), 1)
        raters = [rater, Rater(aim, fine, _climbed(search, own, gradient)) if in_full else pool]
        return space.experiments * best_of(raters, gradient)

    mixing = Mixing(aim, design)
    for ceiling in mixing.ceilings(partial(best_atom, in_full=False), is_global):
        if ceiling.upper - ceiling.reached < max(GAP, 0.05 * ceiling.reached):
            break
    return min(max(mixing.at(ceiling.tangent, partial(best_atom, in_full=True))[0].efficiency, 0.0), 1.0)


def _has_chosen_sizes(space: ProtocolSpace) -> bool:
    return bool(space.arms) and space.are_sizes_chosen


def _climbed(search: Search, own: Floats, gradient: Floats) -> Floats:
    """The settings at the rating's local peaks."""
    aim, pool, region = search.aim, search.pool_rater, search.aim.space.controls.region

    def height(settings: Floats) -> Floats:
        ratings = Rater(aim, pool.rows, settings).ratings(gradient)
        return np.where(search.guard.admits(settings), ratings, -np.inf)

    starts = pool.settings[distinct_peaks(region, pool.settings, pool.ratings(gradient), 3)]
    peaks, heights = climb(height, region, np.unique(np.vstack([own, starts]), axis=0), tolerance=0.03)
    return peaks[heights > -np.inf]
