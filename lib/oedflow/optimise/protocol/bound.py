"""How good any design could be, where measurements add up.

Let an experiment be shared among many protocols. The best such mixture is a convex problem, whose atoms are found one
by one: each is the design that the equivalence theorem's sensitivity rates highest. That rating is the bound.
"""

from collections.abc import Sequence

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.matrices import square_root
from oedflow.experiment.protocols import Protocol
from oedflow.optimise.convex.climb import climb, distinct_peaks
from oedflow.optimise.convex.support import least_efficiency
from oedflow.optimise.convex.weights import Tangent, optimal_weights
from oedflow.optimise.protocol.grid import FINE_ROWS, subdivided
from oedflow.optimise.protocol.rating import Rater, cell_edges
from oedflow.optimise.protocol.search import Search
from oedflow.results import Appraisal

GAP = 3e-4
_ROUNDS = 30


def add_bound(summary: Appraisal, search: Search, design: Sequence[Protocol]) -> None:
    space = search.aim.space
    is_global = space.controls.has_choice and search.covers_settings
    if search.aim.adds_up and (space.series or is_global):
        summary.efficiency_bound = _least_efficiency(search, design, is_global)
        summary.bound_is_for_these_inputs = not search.covers_settings


def _least_efficiency(search: Search, design: Sequence[Protocol], is_global: bool) -> float:
    """Among designs with any settings if it `is_global`, and otherwise with its own."""
    aim, space = search.aim, search.aim.space
    total, own = aim.total(design), np.array([each.settings for each in design])
    mixture, coarse = aim.mixture(total), space.rows(search.grid, *(each.samples.times for each in design))
    fine = space.rows(subdivided(space, coarse, FINE_ROWS), *map(cell_edges, space.series))
    copies, rater = np.array([each.copies for each in design]), Rater(aim, fine, own)
    pool = search.pool_rater

    def best_atom(gradient: Floats, in_full: bool) -> Floats:
        if not is_global:
            return np.tensordot(copies, rater.best(gradient), 1)
        raters = [rater, Rater(aim, fine, _climbed(search, own, gradient)) if in_full else pool]
        found = np.concatenate([each.best(gradient) for each in raters])
        return space.experiments * found[np.nan_to_num(np.einsum("cdij,dij->c", found, gradient), nan=-1).argmax()]

    def bound_at(tangent: Tangent, in_full: bool) -> tuple[tuple[float, float], Floats]:
        gradient = mixture.pulled_back(tangent.gradient)
        atom = best_atom(gradient, in_full)
        return tangent.upper_bound(mixture, float(np.sum(atom * gradient))), atom

    atoms, whitened = [total - aim.base, *_concentrated(search, design)], mixture.whitened_matrices(total)
    value, tangent = float(mixture.value(whitened)), Tangent.at(mixture, whitened)
    best = np.inf, tangent
    for _ in range(_ROUNDS):
        (upper, _), atom = bound_at(tangent, in_full=False)
        best = min(best, (upper, tangent), key=lambda pair: pair[0])
        if best[0] - tangent.value < max(GAP, 0.05 * (tangent.value - value)):
            break
        atoms.append(atom)
        roots = mixture.whitened(np.moveaxis(square_root(np.array(atoms)), 0, -1))
        tangent = optimal_weights(mixture, roots, GAP / 4)[1]
    share = least_efficiency(value, *bound_at(best[1], in_full=True)[0])
    return min(max(share, 0.0), 1.0)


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


def _climbed(search: Search, own: Floats, gradient: Floats) -> Floats:
    """The settings at the rating's local peaks."""
    aim, pool, region = search.aim, search.pool_rater, search.aim.space.controls.region

    def height(settings: Floats) -> Floats:
        ratings = Rater(aim, pool.rows, settings).ratings(gradient)
        return np.where(search.guard.admits(settings), ratings, -np.inf)

    starts = pool.settings[distinct_peaks(region, pool.settings, pool.ratings(gradient), 3)]
    peaks, heights = climb(height, region, np.unique(np.vstack([own, starts]), axis=0), tolerance=0.03)
    return peaks[heights > -np.inf]
