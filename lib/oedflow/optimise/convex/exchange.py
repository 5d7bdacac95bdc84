"""From weights to a whole number of runs: rounding, then exchanging one run at a time."""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.optimise.convex.atoms import RegionMixture
from oedflow.optimise.convex.polish import merged, polish
from oedflow.optimise.convex.support import OptimalWeights
from oedflow.optimise.convex.weights import Tangent

_RESTARTS = 24
_POLISHED = 3
_TRIED = 12
"""How many replacements for a run are evaluated in full, of those that the sensitivity ranks first."""
_POOL = 600
_GOOD_ENOUGH = 3e-4


def exact_design(mixture: RegionMixture, optimum: OptimalWeights, samples: int, rng: np.random.Generator) -> Floats:
    """The best `samples` runs found, sorted, with one row for each."""
    others = rng.permutation(mixture.candidates)[:_POOL]
    pool = np.concatenate([optimum.points, others])
    roots = mixture.roots(pool) / np.sqrt(samples)
    chances = np.concatenate([0.8 * optimum.weights, np.full(len(others), 0.2 / len(others))])
    start = np.concatenate([efficient_rounding(optimum.weights, samples), np.zeros(len(others), int)])
    found = [_exchange(mixture, roots, start)]
    # Restarts matter only where single runs weigh much, and cost in proportion to the work in one exchange.
    restarts = _RESTARTS * 200 // max(200, len(mixture.base) * min(samples, len(optimum.points)))
    for _ in range(restarts if samples < 4 * len(optimum.points) else 0):
        if max(value for value, _ in found) > optimum.upper_bound - _GOOD_ENOUGH:
            break
        found.append(_exchange(mixture, roots, rng.multinomial(samples, chances)))
    distinct = {round(value, 7): counts for value, counts in reversed(found)}
    designs = [_polished(mixture, pool, distinct[value]) for value in sorted(distinct)[::-1][:_POLISHED]]
    values = np.array([mixture.true_value(runs, np.full(samples, 1 / samples)) for runs in designs])
    runs = designs[np.argmax(values >= values.max() - 1e-9)]
    return runs[np.lexsort(runs.T[::-1])]


def efficient_rounding(weights: Floats, samples: int) -> Integers:
    """Pukelsheim and Rieder's apportionment, or the heaviest points if there are more points than runs."""
    if samples < len(weights):
        return np.bincount(np.argsort(-weights)[:samples], minlength=len(weights))
    counts = np.ceil((samples - len(weights) / 2) * weights).astype(np.int64)
    while counts.sum() < samples:
        counts[np.argmin(counts / weights)] += 1
    while counts.sum() > samples:
        counts[np.argmax((counts - 1) / weights)] -= 1
    return counts


def _exchange(mixture: RegionMixture, roots: Floats, counts: Integers) -> tuple[float, Integers]:
    """Fedorov's exchange: take each run out in turn, and put the best one of the pool in."""
    information = mixture.information(roots, counts.astype(float))
    value, improved = float(mixture.value(information)), True
    while improved:
        improved = False
        for old in np.flatnonzero(counts):
            without = information - roots[..., old] @ roots[..., old].mT
            sensitivity = Tangent.at(mixture, (without + 0.01 * information), sharpest=4).sensitivity(roots)
            tried = np.union1d(np.argsort(-sensitivity)[:_TRIED], np.flatnonzero(counts))
            added = roots[..., tried].transpose(3, 0, 1, 2)
            values = mixture.value(without + added @ added.mT)
            if values.max() > value + 1e-5 and tried[values.argmax()] != old:
                counts[old] -= 1
                counts[tried[values.argmax()]] += 1
                information = mixture.information(roots[..., counts > 0], counts[counts > 0].astype(float))
                value, improved = float(values.max()), True
    return value, counts


def _polished(mixture: RegionMixture, pool: Floats, counts: Integers) -> Floats:
    samples = counts.sum()
    points, weights = polish(mixture, pool[counts > 0], counts[counts > 0] / samples, free_weights=False)
    joined = merged(mixture, points, weights, likeness=1e-3)
    if len(joined[0]) < len(points):
        joined = polish(mixture, *joined, free_weights=False)
        if mixture.true_value(*joined) >= mixture.true_value(points, weights) - 1e-6:
            points, weights = joined
    return np.repeat(points, np.rint(weights * samples).astype(int), axis=0)
