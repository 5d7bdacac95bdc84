"""Checking a design by doing it: simulate many experiments, fit each, and compare their scatter with the prediction."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri, digamma

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.errors import ModelFailure
from oedflow.estimates import Estimate
from oedflow.estimators import matrices
from oedflow.estimators.likelihood import true_likelihood
from oedflow.estimators.planning import plan
from oedflow.inference.dynamic import climb
from oedflow.optimise.sequence import candidates
from oedflow.optimise.sequence.envelopes import response
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.progress import progress

SIGNIFICANCE = 0.003
"""As rare as three standard errors."""
MOST_FAILED = 0.02
NUMBERS_AT_ONCE = 5_000_000


@dataclass(frozen=True)
class Scatter:
    """Estimates from simulated experiments, each climbing from the true values."""

    parameters: list[str]
    truth: Floats
    information: Floats
    """Predicted, of the whole experiment."""
    estimates: Floats
    failed: int

    def summary(self) -> dict[str, Any]:
        """Errors are taken about the true values, so a bias counts as scatter."""
        errors, (runs, p) = self.estimates - self.truth, self.estimates.shape
        moment = errors.T @ errors / runs
        distances = np.einsum("ri,ij,rj->r", errors, self.information, errors)
        gap = matrices.log_det(moment) + matrices.log_det(self.information)
        # The likelihood ratio test of a given covariance, with Bartlett's correction.
        statistic = (runs - (2 * p * p + 3 * p - 1) / (6 * p + 6)) * (distances.mean() - gap - p)
        unbiased_gap = gap - (digamma((runs - np.arange(p)) / 2) - math.log(runs / 2)).sum()
        ratio = math.exp(unbiased_gap / (2 * p))
        is_usual = chdtrc(p * (p + 1) / 2, statistic) > SIGNIFICANCE
        return {
            "standard_errors": dict(zip(self.parameters, np.sqrt(np.diag(moment)).tolist(), strict=True)),
            "predicted": dict(zip(self.parameters, matrices.standard_errors(self.information).tolist(), strict=True)),
            "spread_ratio": Estimate(ratio, ratio / math.sqrt(2 * p * runs)).to_json(),
            "spread_range": np.sqrt(
                np.sort(np.linalg.eigvals(moment @ self.information).real.clip(0))[[0, -1]]
            ).tolist(),
            "coverage": float(np.mean(distances <= chdtri(p, 0.05))),
            "failed": self.failed,
            "holds": bool(is_usual and self.failed <= MOST_FAILED * (runs + self.failed)),
        }

    def points(self) -> dict[str, Any]:
        return {"covariance": matrices.generalised_inverse(self.information), "estimates": self.estimates}


def gather_evidence(
    problem: SequenceProblem, summary: dict[str, Any], inputs: Floats, baseline: Floats
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The summary with its check by simulated fits, and the points and curves that the report draws."""
    checks: dict[str, Any] = {"simulations": problem.job.case.simulations}
    details: dict[str, Any] = {"response": response(problem, inputs), "fits": {}}
    warnings = list(summary["warnings"])
    for role, sequence in (("design", inputs), ("baseline", baseline)):
        if not (problem.job.case.simulations and len(sequence)):
            continue
        try:
            each = (
                summary["information"]
                if role == "design"
                else problem.truth(sequence, "contest", candidates.FINE).matrix
            )
            scatter = simulate_fits(problem, sequence, len(sequence) * np.array(each), role)
        except ModelFailure as failure:
            warnings += [f"The design was not checked by simulated fits. {failure}"] * (role == "design")
            continue
        checks[role], details["fits"][role] = scatter.summary(), scatter.points()
    if "baseline" in checks:
        checks["baseline"]["name"] = summary["baselines"][0]["name"]
    if "design" in checks and not checks["design"]["holds"]:
        warnings.append(_disagreement(checks["design"]))
    return summary | {"warnings": warnings, "evidence": checks}, details


def simulate_fits(problem: SequenceProblem, inputs: Floats, information: Floats, purpose: str) -> Scatter:
    """The previous experiments are simulated afresh too, since the prediction counts them."""
    model, count, rng = problem.model, problem.job.case.simulations, problem.rng(f"fits of the {purpose}")
    total = information + problem.previous_information
    if reason := matrices.describe_undetermined(total, model.parameters):
        raise ModelFailure(f"In it, {reason}.")
    experiments = [plan(model, inputs), *(plan(model, t.inputs, measured=t.counted) for t in problem.previous)]
    likelihood = true_likelihood(experiments, [], problem.job.case.estimator, rng)
    numbers_per_fit = sum(run.measured.size for run in experiments) * (1 + len(total))
    at_once = min(max(8, NUMBERS_AT_ONCE // numbers_per_fit), LANES)
    found = []
    for first in progress(range(0, count, at_once), f"fitting the {purpose}"):
        runs = min(at_once, count - first)
        likelihood.data[:] = [experiment.draw_data(rng, runs) for experiment in experiments]
        maxima = climb(likelihood, np.tile(model.nominal, (runs, 1)), model, most_averaged=6)
        found.append(maxima.thetas[np.isfinite(maxima.log_likelihoods)])
    estimates = np.concatenate(found)
    if len(estimates) <= len(total):
        raise ModelFailure(f"Only {len(estimates)} of {count} fits finished.")
    return Scatter(model.parameters, model.nominal, total, estimates, count - len(estimates))


def _disagreement(check: dict[str, Any]) -> str:
    narrowest, widest = check["spread_range"]
    failed = f", and {check['failed']} fits failed" if check["failed"] else ""
    return (
        f"The predicted errors do not hold: simulated fits scatter {check['spread_ratio']['value']:.3g} times as "
        f"widely overall, and {narrowest:.3g} to {widest:.3g} times depending on the direction; "
        f"{check['coverage']:.0%} of them lie in the predicted 95% ellipse{failed}. Trust the simulated errors."
    )
