"""The next-run rules by name."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.sequential.bayes import bayes_rule
from oedflow.sequential.classical import Scores, d_rule, l_rule
from oedflow.sequential.linearisation import Assumptions, LinearisedFit
from oedflow.sequential.posterior import Posterior
from oedflow.sequential.risk import conditional_rule, robust_rule
from oedflow.sequential.setting import Kernel, Setting


@dataclass(frozen=True)
class Rule:
    scores: Callable[[LinearisedFit], Scores]
    quantity: str
    """What the scores are."""
    allows_for_model_error: bool = False
    projects: bool = False
    """Whether it estimates θ from the posterior of the target, and not by least squares."""

    def belief(self, setting: Setting, fitted: Floats, posterior: Callable[[], Posterior]) -> Assumptions:
        if self.projects:
            return posterior().belief
        if not self.allows_for_model_error:
            return Assumptions(fitted, np.ones(len(fitted)))
        if setting.stated_variance is None or setting.stated_length is None:
            return replace(posterior().belief, theta=fitted)
        kernel = Kernel(setting.stated_length[None], setting.stated_variance[None, None])
        return Assumptions(fitted, np.ones(len(fitted)), kernel)


RULES = {
    "D": Rule(d_rule, "log det of the covariance"),
    "L": Rule(l_rule, "integrated variance"),
    "robust": Rule(robust_rule, "risk", allows_for_model_error=True),
    "conditional": Rule(conditional_rule, "risk given the data", allows_for_model_error=True),
    "bayes": Rule(bayes_rule, "expected change in error", allows_for_model_error=True, projects=True),
}


def first_best(scores: Floats) -> np.ndarray:
    """For each row, the first of the lowest scores. Symmetry makes ties that only rounding splits."""
    lowest, highest = (np.fmin.reduce(scores, axis=-1, keepdims=True), np.fmax.reduce(scores, axis=-1, keepdims=True))
    if np.isnan(lowest).any():
        raise ModelFailure(
            "The rule cannot score any run, as the model's slopes overflow at the estimate. Give the parameters bounds."
        )
    return (scores <= lowest + 1e-9 * (highest - lowest)).argmax(axis=-1)
