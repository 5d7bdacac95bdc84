"""Checking a design by doing it: simulate many experiments, fit each, and compare their scatter with the prediction."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, digamma

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.errors import ModelFailure, UserError
from oedflow.estimates import Estimate
from oedflow.estimators import matrices
from oedflow.estimators.choice import true_likelihood
from oedflow.estimators.layout import Layout
from oedflow.estimators.planning import plan
from oedflow.estimators.scoring import Maxima
from oedflow.experiment.experiment import Experiment, distinct_plans
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.marginal_maximum import calibrated
from oedflow.inference.restarts import WITH_STATES
from oedflow.optimise.sequence.design import with_assumed_noise
from oedflow.optimise.sequence.envelopes import response
from oedflow.optimise.sequence.problem import previous_information
from oedflow.optimise.several import score_several, total_of
from oedflow.problem import Problem
from oedflow.progress import progress
from oedflow.results import Cloud, Design, Details, Prospect, ScatterCheck, SimulatedFits
lazy from oedflow.optimise.protocol.design import prepared

SIGNIFICANCE = 0.003
"""As rare as three standard errors."""
MOST_FAILED = 0.02
NUMBERS_AT_ONCE = 5_000_000
MOST_DRAWN = 6
"""The distinct experiments whose response the report shows."""
_MOST_AVERAGED = 6
_IF_CALIBRATED = 0.01
"""With the true information a step goes nearly all the way, so a climb can stop early."""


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
    problem, summary, details, model = stated, design.summary, Details(), stated.model
    if model.states:
        problem = prepared(stated)[0] if stated.protocols else with_assumed_noise(stated, design.experiments[0])[0]
        prospects = []
        for experiment in distinct_plans(design.experiments)[0][:MOST_DRAWN]:
            drawn = experiment.filled(model.spec)
            prospects.append(Prospect(response(problem, drawn), None if drawn is experiment else drawn.times))
        details = Details(**vars(prospects[0]), others=prospects[1:])
    if not fits or problem.rivals:
        return design._replace(details=details)
    checks, warnings = {}, list(summary.warnings)
    for role, experiments in (("design", design.experiments), ("baseline", design.baseline)):
        if not (problem.simulations and sum(map(len, experiments))):
            continue
        try:
            own = summary if role == "design" else score_several(replace(problem, limits={}, final={}), experiments)
            scatter = simulate_fits(problem, experiments, total_of(problem, own) + previous_information(problem), role)
        except UserError as failure:
            warnings += [f"The design was not checked by simulated fits. {failure}"] * (role == "design")
            continue
        checks[role] = replace(scatter.check(), name=summary.baselines[0].name if role == "baseline" else None)
        details.fits[role] = Cloud(matrices.generalised_inverse(scatter.information), scatter.estimates)
    if "design" in checks and not checks["design"].holds:
        is_assumed = bool(model.spec.unknown_noises) and not model.noise_is_estimated
        warnings.append(_disagreement(checks["design"], is_assumed))
    summary = replace(summary, warnings=warnings, evidence=SimulatedFits(problem.simulations, **checks))
    return design._replace(summary=summary, details=details)


def simulate_fits(problem: Problem, designed: list[Experiment], total: Floats, purpose: str) -> Scatter:
    """The previous experiments are simulated afresh too, since the `total` information counts them.

    Of several designed experiments, only the parameters that they share are checked.
    """
    model, count, rng = problem.model, problem.simulations, problem.rng(f"fits of the {purpose}")
    checked = np.flatnonzero(~(model.is_per_experiment & (len(designed) > 1)))
    names, total = [model.parameters[k] for k in checked], total[np.ix_(checked, checked)]
    if reason := matrices.describe_undetermined(total, names):
        raise ModelFailure(f"In it, {reason}.")
    experiments = [*designed, *problem.previous]
    (distinct, kinds), layout = distinct_plans(experiments), Layout(model, experiments)
    planned = [plan(model, each) for each in distinct]
    setups = [planned[kind] for kind in kinds]
    estimator, likelihood = true_likelihood(setups, problem.estimator, rng)
    numbers_per_fit = sum(each.measured.size for each in experiments) * (1 + len(total))
    at_once, found = min(max(8, NUMBERS_AT_ONCE // numbers_per_fit), LANES), []
    for first in progress(range(0, count, at_once), f"fitting the {purpose}"):
        runs = min(at_once, count - first)
        data = np.concatenate([setup.draw_data(rng, runs) for setup in setups], axis=1)
        surface = LogLikelihood(likelihood, layout, data, estimator.IS_MONTE_CARLO)
        tolerance = WITH_STATES.tolerance
        if model.variations and not problem.is_searched_exactly:
            surface, tolerance = calibrated(surface, total), _IF_CALIBRATED
        found.append(_estimates(surface, tolerance)[:, layout.entries[0, checked]])
    estimates = np.concatenate(found)
    if len(estimates) <= len(total):
        raise ModelFailure(f"Only {len(estimates)} of {count} fits finished.")
    return Scatter(names, model.nominal[checked], total, estimates, count - len(estimates))


def simulated_maxima(surface: LogLikelihood, start: Floats, tolerance: float = WITH_STATES.tolerance) -> Maxima:
    """For each of its data sets, from one start."""
    iterations = _MOST_AVERAGED if surface.is_monte_carlo else WITH_STATES.iterations
    return surface.climb(np.tile(start, (len(surface.data), 1)), tolerance, iterations)


def _estimates(surface: LogLikelihood, tolerance: float) -> Floats:
    """For each data set on which the fit finishes. A marginal likelihood is dear, so its last step goes unchecked."""
    layout, is_marginal = surface.layout, surface.is_inexact
    maxima = simulated_maxima(surface, layout.nominal, tolerance)
    thetas, scores, information = (
        each[np.isfinite(maxima.log_likelihoods)] for each in (maxima.thetas, maxima.scores, maxima.information)
    )
    if not is_marginal:
        return thetas
    steps = np.matvec(matrices.generalised_inverse(information), scores)
    is_near = np.vecdot(steps, scores) < 1
    return np.clip(thetas + steps * is_near[:, None], *layout.bounds.T)


def _disagreement(check: ScatterCheck, is_noise_assumed: bool) -> str:
    narrowest, widest = check.spread_range
    failed = f", and {check.failed} fits failed" if check.failed else ""
    return (
        f"The predicted errors do not hold{' at the assumed noise' * is_noise_assumed}: simulated fits scatter "
        f"{check.spread_ratio.value:.3g} times as widely overall, and {narrowest:.3g} to {widest:.3g} times depending "
        "on the direction; "
        f"{check.coverage:.0%} of them lie in the predicted 95% ellipse{failed}. Trust the simulated errors."
    )
