"""A likelihood of fixed records, as a function of the one vector that a fit moves."""

from dataclasses import dataclass

from oedflow.arrays import Floats, Integers
from oedflow.estimators.layout import Layout
from oedflow.estimators.result import Likelihood
from oedflow.estimators.scoring import Maxima, ascend
from oedflow.inference.noisy_scoring import ascend_noisily
from oedflow.progress import advance

CLIMBING = "climbing from several starts"


@dataclass(frozen=True)
class LogLikelihood:
    likelihood: Likelihood
    layout: Layout
    data: Floats
    """Shape (sets, rows, outputs): one set for all the starts, or one for each."""
    is_monte_carlo: bool = False

    @property
    def is_inexact(self) -> bool:
        """Quadrature gives a score that is not quite the slope of its value."""
        return self.layout.model.variations is not None

    def __call__(self, vectors: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
        data = self.data if len(self.data) == 1 else self.data[which]
        values, scores, information = self.likelihood(vectors[:, self.layout.entries], data)
        advance(CLIMBING, 1)
        return values, *self.layout.gather(scores, information)

    def climb(self, starts: Floats, tolerance: float, iterations: int) -> Maxima:
        """The local maximum from each start. With Monte Carlo noise, the `iterations` are those that are averaged."""
        if self.is_monte_carlo:
            return ascend_noisily(self, starts, self.layout.bounds, iterations, self.layout.own)
        return ascend(
            self, starts, self.layout.bounds, tolerance, iterations, self.layout.own, is_inexact=self.is_inexact
        )
