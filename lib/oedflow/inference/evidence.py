"""Checking a design by doing it: simulate many experiments, fit each, and compare their scatter with the prediction."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, digamma

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.errors import ModelFailure
from oedflow.estimates import Estimate
from oedflow.estimators import matrices
from oedflow.estimators.choice import true_likelihood
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import plan
from oedflow.experiment.experiment import Experiment
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.restarts import WITH_STATES
from oedflow.optimise.sequence import candidates
from oedflow.optimise.sequence.design import with_assumed_noise
from oedflow.optimise.sequence.envelopes import response
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.problem import Problem
from oedflow.progress import progress
from oedflow.results import Cloud, Design, Details, ScatterCheck, SimulatedFits

SIGNIFICANCE = 0.003
"""As rare as three standard errors."""
MOST_FAILED = 0.02
NUMBERS_AT_ONCE = 5_000_000
_MOST_AVERAGED = 6


@dataclass(frozen=True)
class Scatter:
    """Estimates from simulated experiments, each climbing from the true values."""

    parameters: list[str]
    truth: Floats
    information: Floats
    """Predicted, of the whole experiment."""
    estimates: Floats
    failed: int

    def check(self) -> ScatterCheck:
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
        return ScatterCheck(
            standard_errors=dict(zip(self.parameters, np.sqrt(np.diag(moment)).tolist(), strict=True)),
            predicted=dict(zip(self.parameters, matrices.standard_errors(self.information).tolist(), strict=True)),
            spread_ratio=Estimate(ratio, ratio / math.sqrt(2 * p * runs)),
            spread_range=np.sqrt(np.sort(np.linalg.eigvals(moment @ self.information).real.clip(0))[[0, -1]]).tolist(),
            coverage=float(np.mean(distances <= chdtri(p, 0.05))),
            failed=self.failed,
            holds=bool(is_usual and self.failed <= MOST_FAILED * (runs + self.failed)),
        )


def gather_evidence(stated: Problem, design: Design, fits: bool) -> Design:
    """With the points and curves that the report draws and, if there are to be `fits`, the summary's check by them."""
    problem = SequenceProblem.of(with_assumed_noise(stated, design.experiment)[0], design.experiment)
    summary, drawn = design.summary, design.experiment.filled(problem.model.spec)
    details = Details(response(problem, drawn), None if drawn is design.experiment else drawn.times)
    if not fits:
        return design._replace(details=details)
    checks, warnings = {}, list(summary.warnings)
    for role, experiment in (("design", design.experiment), ("baseline", design.baseline)):
        if not (problem.simulations and len(experiment)):
            continue
        try:
            own = len(experiment) * summary.information
            own = own if role == "design" else problem.truth(experiment.inputs, "contest", candidates.FINE).matrix
            scatter = simulate_fits(problem, experiment, own + problem.previous_information, role)
        except ModelFailure as failure:
            warnings += [f"The design was not checked by simulated fits. {failure}"] * (role == "design")
            continue
        checks[role] = replace(scatter.check(), name=summary.baselines[0].name if role == "baseline" else None)
        details.fits[role] = Cloud(matrices.generalised_inverse(scatter.information), scatter.estimates)
    if "design" in checks and not checks["design"].holds:
        warnings.append(_disagreement(checks["design"]))
    summary = replace(summary, warnings=warnings, evidence=SimulatedFits(problem.simulations, **checks))
    return design._replace(summary=summary, details=details)


def simulate_fits(problem: Problem, experiment: Experiment, total: Floats, purpose: str) -> Scatter:
    """The previous experiments are simulated afresh too, since the `total` information counts them."""
    model, count, rng = problem.model, problem.simulations, problem.rng(f"fits of the {purpose}")
    if reason := matrices.describe_undetermined(total, model.parameters):
        raise ModelFailure(f"In it, {reason}.")
    experiments = [experiment, *problem.previous]
    setups, layout = [plan(model, each) for each in experiments], Layout(model, experiments)
    estimator, likelihood = true_likelihood(setups, problem.estimator, rng)
    numbers_per_fit = sum(each.measured.size for each in experiments) * (1 + len(total))
    at_once, found = min(max(8, NUMBERS_AT_ONCE // numbers_per_fit), LANES), []
    iterations = _MOST_AVERAGED if estimator.IS_MONTE_CARLO else WITH_STATES.iterations
    for first in progress(range(0, count, at_once), f"fitting the {purpose}"):
        runs = min(at_once, count - first)
        data = np.concatenate([setup.draw_data(rng, runs) for setup in setups], axis=1)
        surface = LogLikelihood(likelihood, layout, data, estimator.IS_MONTE_CARLO)
        maxima = surface.climb(np.tile(layout.nominal, (runs, 1)), WITH_STATES.tolerance, iterations)
        found.append(maxima.thetas[np.isfinite(maxima.log_likelihoods)][:, layout.entries[0]])
    estimates = np.concatenate(found)
    if len(estimates) <= len(total):
        raise ModelFailure(f"Only {len(estimates)} of {count} fits finished.")
    return Scatter(model.parameters, model.nominal, total, estimates, count - len(estimates))


def _disagreement(check: ScatterCheck) -> str:
    narrowest, widest = check.spread_range
    failed = f", and {check.failed} fits failed" if check.failed else ""
    return (
        f"The predicted errors do not hold: simulated fits scatter {check.spread_ratio.value:.3g} times as "
        f"widely overall, and {narrowest:.3g} to {widest:.3g} times depending on the direction; "
        f"{check.coverage:.0%} of them lie in the predicted 95% ellipse{failed}. Trust the simulated errors."
    )
