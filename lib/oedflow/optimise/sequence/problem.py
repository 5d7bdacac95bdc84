"""The search for an input sequence: what is allowed, what is already known, and what is wanted."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np

from oedflow.arrays import Floats
from oedflow.engine.lanes import MEAN, SD, VALUE
from oedflow.errors import Discontinuity, ModelFailure, Unreliable, UserError
from oedflow.estimators import matrices
from oedflow.estimators.arrow import shared_part
from oedflow.estimators.choice import estimate_information, linearised_information
from oedflow.estimators.extended.linearised import TOLERANCE
from oedflow.estimators.extended.prediction import noise_free_laws
from oedflow.estimators.result import Information
from oedflow.estimators.settings import AutoEstimator
from oedflow.estimators.setup import Setup
from oedflow.experiment.experiment import Experiment
from oedflow.experiment.signals import assorted_signals
from oedflow.experiment.simulate import simulate
from oedflow.experiment.space import InputSpace
from oedflow.goals.criteria import Criterion, build_criterion
from oedflow.goals.objective import Objective
from oedflow.model.model import Model
from oedflow.optimise.sequence.domain import followed_by, survives
from oedflow.optimise.sequence.softening import softened
from oedflow.problem import Problem

DRAWS = 24
"""How many parameter vectors the criterion is averaged over, where they are uncertain."""
FEW_DRAWS = 8
"""Enough of those to find the shape of an input under limits."""
_SUBSETS = 4000
ROUGH = 0.03
"""An error in log det that is enough for steering."""
PRECISE = 1e-6
"""The integrator's tolerance for comparisons that are reported."""


@dataclass(frozen=True)
class SequenceProblem(Problem):
    """With the clock on which a sequence is sought, and what the search needs again and again."""

    space: InputSpace
    tolerated_sds: Floats | None = None
    """If `caution` found that runs diverge: each state's sd beyond which a sample counts less."""

    @classmethod
    def of(cls, problem: Problem, template: Experiment) -> Self:
        stated = {field.name: getattr(problem, field.name) for field in fields(Problem)}
        return cls(**stated, space=InputSpace.of(problem.model.spec, problem.constraints, template))

    def truth(self, inputs: Floats, purpose: str, error: float | None = None) -> Information:
        """Estimates for the same `purpose` share their random numbers, so their differences are precise."""
        if (key := inputs.tobytes()) in self._exact_truths:
            return self._exact_truths[key]
        experiment = self.space.experiment(inputs)
        found = estimate_information(self.model, experiment, self.estimator, self.rng(purpose), error=error)
        if self.model.is_deterministic and purpose == "contest":
            self._exact_truths[key] = found
        return found

    @cached_property
    def _exact_truths(self) -> dict[bytes, Information]:
        return {}

    @cached_property
    def previous_information(self) -> Floats:
        return previous_information(self)

    @cached_property
    def trial_inputs(self) -> Floats:
        """Admissible sequences of many kinds on which the model runs, as a batch."""
        model, batch = self.model, assorted_signals(self.space, self.rng("trials"))
        if not len(self.space.bounds.free):
            return batch
        trials = [self.space.experiment(inputs) for inputs in np.moveaxis(batch, 2, 0)]
        usable = [survives(model, trial, trial.inputs) for trial in trials]
        if not any(usable):
            try:
                simulate(model, model.nominal, followed_by(trials[0], trials[0].inputs))
            except ModelFailure as failure:
                raise UserError(f"The model fails on every input tried. {failure}") from None
        for trial in trials if model.equations.jumps else ():
            try:
                simulate(model, model.nominal, trial)
            except Discontinuity:  # The search would avoid the jump without a word, as it does any other failure.
                raise
            except ModelFailure:
                continue
        return batch[..., usable]

    @cached_property
    def searched_model(self) -> Model:
        limits = np.array([self.limits.get(name, (-np.inf, np.inf)) for name in self.model.states])
        return softened(self.model, self.space, self.trial_inputs, limits)

    def criterion_at(self, theta: Floats) -> Criterion:
        return build_criterion(self.goal, self.model, theta, lambda: self._prediction_moment)

    @cached_property
    def criterion(self) -> Criterion:
        return self.criterion_at(self.model.nominal)

    @cached_property
    def _prediction_moment(self) -> Floats:
        """For criterion I: the mean of g gᵀ over the trial inputs, for the outputs' gradients g over their noise."""
        theta = self.model.nominal
        laws = np.hstack(
            [
                noise_free_laws(Setup(self.model, theta, self.space.experiment(u)), 1e-9)
                for u in np.moveaxis(self.trial_inputs, 2, 0)
            ]
        )
        noises = np.sqrt(np.mean(laws[SD, ..., VALUE] ** 2, axis=0))
        slopes = (laws[MEAN, ..., 1:] / noises[:, None]).reshape(-1, len(theta))
        return slopes.T @ slopes / len(slopes)

    def objective(self, thetas: Floats | None = None, precise: bool = False) -> Objective:
        """Without limits, and with the previous experiments' linearised information as its base.

        For given `thetas` it is the plain information, and otherwise what the design is to maximise.
        """
        model, p, tolerance = self.model, len(self.model.parameters), PRECISE if precise else TOLERANCE
        divergence = None
        if thetas is None and self.tolerated_sds is not None:
            divergence = np.linalg.norm(self.belief.spread_root, axis=1)[:, None] / self.tolerated_sds
        if thetas is None:
            thetas = self.belief.draws(DRAWS, self.rng("draws")) if self.belief.is_averaged else model.nominal[None]
            thetas = _typical_ones_first(thetas, self.rng("few draws")) if self.limits else thetas
        varies = self.criterion.name == "c"
        criteria = [self.criterion_at(theta) if varies else self.criterion for theta in thetas]
        base = np.zeros((len(thetas), p, p)) + self.known
        for each in self.previous:
            base += shared_part(linearised_information(model, thetas, each, PRECISE), model.is_per_experiment)
        model = model if precise else self.searched_model
        return Objective(model, self.space, thetas, criteria, base, tolerance=tolerance, divergence=divergence)

    @cached_property
    def averaged(self) -> Objective:
        return self.objective(precise=True)

    @cached_property
    def at_nominal(self) -> Objective:
        return self.objective(self.model.nominal[None], precise=True)

    @cached_property
    def previous_nonlinear_information(self) -> Floats:
        """The total information that linearisation misses in the previous experiments, such as that on noise levels."""
        return self._missed(self.previous_information, self.at_nominal.base[0])

    def nonlinear_information(self, inputs: Floats, truth: Information) -> Floats:
        """The same for those and this input together."""
        if self.model.is_deterministic:
            return self.previous_nonlinear_information
        linear = self.at_nominal.information_filter.run(inputs[..., None])[0][0, 0]
        return self.previous_nonlinear_information + self._missed(truth.matrix, linear)

    @cached_property
    def typical_nonlinear_information(self) -> Floats:
        """For the most informative trial input that the true information can be estimated for."""
        if self.model.is_deterministic:
            return self.previous_nonlinear_information
        failures, trials, objective = [], self.trial_inputs, self.objective(self.model.nominal[None])
        totals = objective.information(trials)[0]
        ridge = 1e-10 * np.diag(np.diagonal(totals[np.isfinite(totals).all(axis=(1, 2))], axis1=1, axis2=2).sum(axis=0))
        for k in np.argsort(-self.criterion.value(totals + ridge), kind="stable"):
            try:
                return self.nonlinear_information(trials[..., k], self.truth(trials[..., k], "trial", 0.1))
            except Unreliable, Discontinuity:
                raise
            except ModelFailure as failure:
                failures.append(failure)
        raise failures[0]

    def _missed(self, true: Floats, linear: Floats) -> Floats:
        return np.zeros_like(true) if self.model.is_deterministic else matrices.excess_over(true, linear)

    def true_value(self, inputs: Floats, truth: Information) -> float:
        """The criterion of all experiments together. Linearisation gives its change over uncertain parameters."""
        value = float(self.criterion.value(truth.matrix + self.previous_information))
        if not (self.belief.is_averaged or self.tolerated_sds is not None) or value == -np.inf:
            return value
        extra = self.nonlinear_information(inputs, truth)
        averaged, nominal = (
            objective.with_information(extra).score(inputs) for objective in (self.averaged, self.at_nominal)
        )
        return value + averaged - nominal if nominal > -np.inf else -np.inf


def standardised(draws: Floats) -> Floats:
    """The columns that vary, in sds from their means."""
    varying = draws[:, np.ptp(draws, axis=0) > 0]
    return np.asarray((varying - varying.mean(axis=0)) / varying.std(axis=0))


def _typical_ones_first(thetas: Floats, rng: np.random.Generator) -> Floats:
    """The first FEW_DRAWS have nearly the mean and the covariance of all. Otherwise they would mistime an input."""
    if len(thetas) <= FEW_DRAWS:
        return thetas
    orders = rng.permuted(np.tile(np.arange(len(thetas)), (_SUBSETS, 1)), axis=1)
    few = standardised(thetas)[orders[:, :FEW_DRAWS]]
    moments = few.mT @ few / FEW_DRAWS - np.eye(few.shape[2])
    misfits = 10 * np.sum(few.mean(axis=1) ** 2, axis=1) + np.sum(moments**2, axis=(1, 2)) / 4
    return np.asarray(thetas[orders[misfits.argmin()]])


def shared_error(problem: Problem, count: int) -> float | None:
    """For each of so many individuals, whose independent errors average out."""
    if not (problem.model.variations and isinstance(problem.estimator, AutoEstimator)):
        return None
    return problem.estimator.error * max(count, 1)


def previous_information(problem: Problem) -> Floats:
    """What the previous experiments tell a new one, at the nominal values."""
    model, rng = problem.model, problem.rng("previous")
    total = np.zeros((len(model.parameters),) * 2) + problem.known
    error = shared_error(problem, len(problem.previous))
    for each in problem.previous:
        try:
            total += shared_part(
                estimate_information(model, each, problem.estimator, rng, error=error).matrix, model.is_per_experiment
            )
        except ModelFailure as failure:
            raise UserError(f"{each.name}: {failure}") from None
    return total
