"""How good any design could be, where measurements add up.

Let an experiment be shared among many protocols. The best such mixture is a convex problem, whose atoms are found one
by one: each is the design that the equivalence theorem's sensitivity rates highest. That rating is the bound.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimators.matrices import square_root
from oedflow.experiment.protocols import Protocol
from oedflow.optimise.convex.support import least_efficiency
from oedflow.optimise.convex.weights import Tangent, optimal_weights
from oedflow.optimise.protocol.aim import Aim

GAP = 3e-4
_ROUNDS = 30

type BestAtom = Callable[[Floats], Floats]
"""From the criterion's gradient to the information of the whole design that it rates highest."""


class Ceiling(NamedTuple):
    """Values count from the design's own."""

    reached: float
    """By the best mixture so far."""
    upper: float
    tangent: Tangent
    """The one that gave the lowest `upper`."""
    efficiency: float
    """The design's, at least."""


class Mixing:
    def __init__(self, aim: Aim, design: Sequence[Protocol]) -> None:
        self._aim, self._design, self._total = aim, design, aim.total(design)
        self._mixture = aim.mixture(self._total)
        self._whitened = self._mixture.whitened_matrices(self._total)
        self._value = float(self._mixture.value(self._whitened))

    def ceilings(self, best_atom: BestAtom, are_interchangeable: bool) -> Iterator[Ceiling]:
        """Ever closer ones. If the protocols `are_interchangeable`, every experiment may follow any one of them."""
        mixture, aim = self._mixture, self._aim
        tangent = Tangent.at(mixture, self._whitened)
        best, atom = self.at(tangent, best_atom)
        yield best
        atoms = [self._total - aim.base, *self._concentrated()]
        if are_interchangeable and len(self._design) > 1:
            atoms += [aim.space.experiments * aim.information(each) for each in self._design]
        for _ in range(_ROUNDS):
            atoms.append(atom)
            roots = mixture.whitened(np.moveaxis(square_root(np.array(atoms)), 0, -1))
            found, atom = self.at(optimal_weights(mixture, roots, GAP / 4)[1], best_atom)
            best = min(best, found, key=lambda each: each.upper)._replace(reached=found.reached)
            yield best

    def at(self, tangent: Tangent, best_atom: BestAtom) -> tuple[Ceiling, Floats]:
        """With the atom that sets it."""
        atom = best_atom(gradient := self._mixture.pulled_back(tangent.gradient))
        upper, of_base = tangent.upper_bound(self._mixture, float(np.sum(atom * gradient)))
        efficiency = least_efficiency(self._value, upper, of_base)
        return Ceiling(tangent.value - self._value, upper - self._value, tangent, efficiency), atom

    def _concentrated(self) -> Iterator[Floats]:
        """Designs with one series of one protocol gathered at one of its times. Their mixtures reweigh the design."""
        aim, space = self._aim, self._aim.space
        for protocol in self._design:
            samples, rows, part = protocol.samples, space.rows(protocol.samples.times), aim.information(protocol)
            free = [k for k in samples.distinct()[0] if not space.series[samples.series[k]].gap]
            if len(free) < 2:
                continue
            forecast = aim.forecast(rows, protocol.settings[None])
            for k in free:
                gathered = samples.take(np.where(samples.series == samples.series[k], k, np.arange(len(samples.times))))
                change = forecast.totals(space.picks(rows, gathered))[0, 0] - part
                yield self._total - aim.base + protocol.copies * change
