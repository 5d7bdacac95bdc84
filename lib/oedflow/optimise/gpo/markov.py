"""Stationary Markov inputs on a finite alphabet, as mixtures of the extreme points of (19).

A process of order n is a law on words of n letters, so order 1 is independent draws. Each extreme point is
uniform on the words of one prime cycle, and a point α weights them as in (20).
"""

from bisect import bisect
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.cycles import prime_cycles
from oedflow.optimise.gpo.settings import in_step


class MarkovChain:
    """One chain for inputs with the same `hold`. Its letters are the combinations of their levels."""

    def __init__(self, inputs: Mapping[str, InputSpec], order: int) -> None:
        self.names = list(inputs)
        self._hold = inputs[self.names[0]].hold
        self._alphabet = np.array(list(product(*(entry.levels or () for entry in inputs.values()))))
        cycles = prime_cycles(len(self._alphabet), order)
        assert cycles, "the config refuses an order whose cycles cannot be listed"
        self.dimension = len(cycles)
        self.extreme_points = np.zeros((len(cycles), len(self._alphabet) ** order))
        for law, words in zip(self.extreme_points, cycles, strict=True):
            law[words] = 1 / len(words)
        self._order = order

    def project(self, points: Floats) -> Floats:
        """Clip to (21a), then normalise to (21b)."""
        weights = np.maximum(points, 0)
        weights += weights.sum(axis=-1, keepdims=True) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    def random_points(self, count: int, rng: np.random.Generator) -> Floats:
        """Uniform on the simplex up to four extreme points. With more, uniform draws are all alike."""
        return rng.dirichlet(np.full(self.dimension, min(1.0, 4 / self.dimension)), count)

    def draw(self, point: Floats, samples: int, rng: np.random.Generator) -> Floats:
        letters = self._walk(point @ self.extreme_points, -(-samples // self._hold), rng)
        return self._alphabet[letters[np.arange(samples) // self._hold]]

    def _walk(self, law: Floats, steps: int, rng: np.random.Generator) -> Integers:
        """Letters whose words have this stationary law from the first one on."""
        size = len(self._alphabet)
        if self._order == 1:
            return rng.choice(size, steps, p=law)
        by_history = np.cumsum(law.reshape(-1, size), axis=1)
        totals = by_history[:, -1:]
        thresholds = (by_history / np.where(totals > 0, totals, 1)).tolist()
        word = int(rng.choice(len(law), p=law))
        letters = []
        for uniform in rng.random(steps).tolist():
            history = word % len(thresholds)
            letters.append(bisect(thresholds[history], uniform))
            word = history * size + letters[-1]
        return np.array(letters)

    def describe(self, point: Floats) -> dict[str, Any]:
        """The probability of each word, with the last letter changing fastest."""
        return {"letters": self._alphabet.tolist(), "probabilities": (point @ self.extreme_points).tolist()}


def markov_chains(inputs: Mapping[str, InputSpec], order: int) -> list[MarkovChain]:
    return [MarkovChain({name: inputs[name] for name in names}, order) for names in in_step(inputs)]
