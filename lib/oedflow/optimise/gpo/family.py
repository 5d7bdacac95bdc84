"""A family of random inputs, whose members are the points of a subset of the unit cube (Section III-D)."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.autoregressive import autoregressions
from oedflow.optimise.gpo.markov import markov_chains


class Process(Protocol):
    """The stationary processes of one kind on some of the inputs. Points lie along the last axis."""

    names: list[str]
    dimension: int

    def project(self, points: Floats) -> Floats:
        """A valid point near each of these."""

    def random_points(self, count: int, rng: np.random.Generator) -> Floats: ...

    def draw(self, point: Floats, samples: int, rng: np.random.Generator) -> Floats:
        """One realisation, with a column for each of `names`."""

    def describe(self, point: Floats) -> dict[str, Any]: ...


KINDS: dict[str, Callable[[Mapping[str, InputSpec], int], list[Any]]] = {"markov": markov_chains, "ar": autoregressions}


class Family:
    """Independent processes that cover `inputs` between them. A point holds their points side by side."""

    def __init__(self, kind: str, order: int, inputs: Mapping[str, InputSpec], samples: int) -> None:
        self._names, self._samples = list(inputs), samples
        self._processes: list[Process] = KINDS[kind](inputs, order)
        ends = np.cumsum([process.dimension for process in self._processes]).tolist()
        self._parts = list(zip(self._processes, map(slice, [0, *ends], ends, strict=False), strict=False))
        self.dimension: int = ends[-1]

    def project(self, points: Floats) -> Floats:
        return np.hstack([process.project(points[..., part]) for process, part in self._parts])

    def random_points(self, count: int, rng: np.random.Generator) -> Floats:
        return np.hstack([process.random_points(count, rng) for process in self._processes])

    def draw(self, point: Floats, rng: np.random.Generator) -> Floats:
        """One realisation, with shape (samples, inputs)."""
        inputs = np.empty((self._samples, len(self._names)))
        for process, part in self._parts:
            columns = [self._names.index(name) for name in process.names]
            inputs[:, columns] = process.draw(point[part], self._samples, rng)
        return inputs

    def describe(self, point: Floats) -> list[dict[str, Any]]:
        return [{"inputs": process.names} | process.describe(point[part]) for process, part in self._parts]
