"""A study's results, and its statistics. Rules share their targets and noise, so differences are paired."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.estimates import Estimate
from oedflow.files import atomic

SPACE_FILLING = "space-filling"


@dataclass(frozen=True)
class Comparison:
    floors: Floats
    """For each target, the loss of its best approximation."""
    losses: dict[str, Floats]
    """For each rule, (targets, replications, added + 1)."""
    first: dict[str, Floats]
    """For the figures: the first target on the `grid`, and each rule's first experiment on it."""

    def write(self, path: str | Path) -> None:
        arrays: dict[str, Any] = {"floors": self.floors} | {
            f"{group}/{key}": value for group in ("losses", "first") for key, value in getattr(self, group).items()
        }
        with atomic(path) as scratch:
            np.savez(scratch, **arrays)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        with np.load(path) as arrays:
            losses, first = (
                {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
                for prefix in ("losses/", "first/")
            )
            return cls(arrays["floors"], losses, first)

    def floor(self) -> Estimate:
        return Estimate.of(self.floors) if len(self.floors) > 1 else Estimate(float(self.floors[0]))

    def loss(self, rule: str, added: int) -> Estimate:
        return Estimate.of(self._independent(rule, added))

    def difference(self, worse: str, better: str, added: int) -> Estimate:
        return Estimate.of(self._independent(worse, added) - self._independent(better, added))

    def excess_ratio(self, rule: str, reference: str, added: int) -> Estimate:
        """Of the mean losses above the floor, with the delta method's error."""
        top, bottom = (self._independent(name, added) - self.floors for name in (rule, reference))
        ratio = float(top.mean() / bottom.mean())
        return Estimate(ratio, Estimate.of(top - ratio * bottom).se / float(bottom.mean()))

    def ranking_share(self, worst_first: list[str], added: int) -> Estimate:
        """The share of targets on which the rules' mean losses fall in this order."""
        means = np.array([self.losses[rule][:, :, added].mean(axis=1) for rule in worst_first])
        holds = np.diff(means, axis=0).max(axis=0) < 0
        return Estimate.of(holds) if len(holds) > 1 else Estimate(float(holds[0]))

    def summary(self) -> dict[str, Any]:
        steps = range(next(iter(self.losses.values())).shape[2])
        best = min(self.losses, key=lambda rule: self.loss(rule, steps[-1]).value)
        return {
            "floor": self.floor().to_json(),
            "best": best,
            "rules": {
                rule: {
                    "mean": [self.loss(rule, added).value for added in steps],
                    "errors": [self.loss(rule, added).se for added in steps],
                    "above_best": self.difference(rule, best, steps[-1]).to_json(),
                }
                for rule in self.losses
            },
        }

    def _independent(self, rule: str, added: int) -> Floats:
        """One loss for each target, or for each replication if there is one target."""
        losses = self.losses[rule][:, :, added]
        return losses.mean(axis=1) if len(losses) > 1 else losses[0]
