"""The runs of a model without states, as the atoms of a convex design."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import regression
from oedflow.estimators.independent import information_roots
from oedflow.experiment.region import Region
from oedflow.experiment.restrictions import RestrictedRegion, limit_rules, required_rules
from oedflow.goals.criteria import Criterion, build_criterion
from oedflow.model.faults import describe_output_fault, describe_point
from oedflow.model.precision import imprecise
from oedflow.model.response import respond
from oedflow.optimise.assumed_noise import assumed_noise
from oedflow.optimise.convex.atoms import RegionMixture
from oedflow.problem import Problem

LIMIT_DRAWS = 2000
_SAMPLED = 200


class RunMixture(RegionMixture):
    """The case's criterion, averaged over `thetas`, of the information per new run."""

    def __init__(self, problem: Problem, thetas: Floats, samples: float) -> None:
        self._problem, self.model, self.region, self.thetas = problem, problem.model, region_of(problem), thetas
        model = problem.model
        self._yardstick: Floats | None = None
        """Typical runs, beside which to judge the precision of others, if the model loses digits anywhere."""
        self.noise = model.noise_levels
        if not model.noise_is_estimated and len(model.outputs) > 1:
            typical = respond(model, model.nominal[None], self.region.grid(500))
            self.noise = assumed_noise(model.has_unknown_noise, typical.mean[0], typical.sd[0])
        candidates, self.undefined = self._usable_candidates()
        earlier = regression.previous_informations(model, thetas, problem.previous, self.noise) + problem.known
        for theta in thetas[~np.isfinite(earlier).all(axis=(1, 2))][:1]:
            for runs in problem.previous:
                regression.total_information(model, theta, runs)
        # Relative errors refer to the nominal values; the quantity of c and the curve of I move with θ.
        criteria = [
            self.criterion_at(theta) for theta in (thetas if problem.goal.name in ("c", "I") else [model.nominal])
        ]
        super().__init__(criteria, self._run_roots, self.region, candidates, earlier / samples)
        regression.refuse_undetermined(
            model,
            self.correlations.mean(axis=0),
            f"cases.{problem.name}: whatever runs are made",
            "Make one of them a constant, merge them into one parameter, or give the inputs other ranges",
        )

    def criterion_at(self, theta: Floats) -> Criterion:
        """In the parameters' own coordinates."""
        model, noise = self.model, self.noise
        return build_criterion(
            self._problem.goal, model, theta, lambda: regression.prediction_moment(model, theta, *self._nodes, noise)
        )

    def _run_roots(self, points: Floats) -> Floats:
        """NaN where the model is undefined, or mostly rounding error."""
        response = respond(self.model, self.thetas, points)
        roots = information_roots(
            replace(response, sd=response.sd * self.noise[:, None]), self.model.spec.output_noise_varies
        )
        if self._yardstick is not None:
            roots[..., self._imprecise(np.concatenate([points, self._yardstick]))[: len(points)]] = np.nan
        return roots

    def _usable_candidates(self) -> tuple[Floats, Floats]:
        count = 1600 if len(self.thetas) > 1 else min(2000 + 2000 * len(self.model.inputs), 12_000)
        points = self.region.candidates(count)
        model, place = self.model, f"cases.{self._problem.name}.inputs"
        response = respond(model, self.thetas, points)
        roots = information_roots(response)
        usable: np.ndarray = np.asarray(np.isfinite(roots).all(axis=(0, 1, 2)))
        faults = np.isinf(roots).any(axis=1).reshape(len(roots), 2, -1, len(points)).any(axis=1) | (response.sd == 0)
        if not usable.any():
            faults |= ~np.isfinite(roots[:, :, : len(model.outputs)]).all(axis=1)
        for k, output, run in np.argwhere(faults)[:1]:
            cause = describe_output_fault(model, output, model.points(self.thetas[k], points[run]))
            where = describe_point(model, points[run])
            raise UserError(f"{place}: no design is best, because at {where}, {cause}.")
        # Most models lose no digits anywhere, which a sample shows.
        sample = points[usable][:: 1 + usable.sum() // _SAMPLED]
        if (is_lost := self._imprecise(sample)).mean() > 0.5:
            regression.refuse_imprecise(model, model.nominal, sample, place)
        if is_lost.any():
            self._yardstick = sample
            usable = np.asarray(np.isfinite(self._run_roots(points)).all(axis=(0, 1, 2)))
        return points[usable], points[~usable]

    def _imprecise(self, points: Floats) -> np.ndarray:
        return imprecise(self.model, "output", self.model.points(self.model.nominal, points))

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        nodes, weights = self.region.quadrature(4096)
        usable = np.isfinite(self._run_roots(nodes)).all(axis=(0, 1, 2))
        return nodes[usable], weights[usable]


def region_of(problem: Problem, thetas: Floats | None = None) -> Region:
    """The case's region. Its limits hold at `thetas`: by default, wherever the parameters may be."""
    model, inputs = problem.model, problem.every_constraint()
    if not inputs:
        raise UserError(f"cases.{problem.name}: the model has no inputs, so there is nothing to design.")
    whole = Region(inputs)
    if not (problem.limits or problem.required):
        return whole
    rules = required_rules(model.spec, whole.grid(500), problem.required)
    if rules:
        _refuse_if_empty(problem, RestrictedRegion(inputs, rules), "meets it", "Change it, or widen the inputs.")
    if thetas is None:
        belief, rng = problem.belief, problem.rng("limits")
        thetas = np.vstack([model.nominal, belief.limit_draws(0 if belief.is_exact else LIMIT_DRAWS, rng)])
    region = RestrictedRegion(inputs, [*rules, *limit_rules(whole, model, problem.limits, thetas)])
    if problem.limits:
        remedy = f"Widen the limits or the inputs.{problem.belief.caveat}"
        _refuse_if_empty(problem, region, "keeps this output within its limits", remedy, len(rules))
    return region


def _refuse_if_empty(problem: Problem, region: RestrictedRegion, fault: str, remedy: str, first: int = 0) -> None:
    """The rule that is named is the farthest from being met, from the `first` on."""
    if not len(region.candidates(2000)):
        closest = np.nan_to_num(region.violations(region.grid(2000)), nan=np.inf).min(axis=1)
        key = region.rules[first + closest[first:].argmax()].key
        raise UserError(f"cases.{problem.name}.{key}: no run {fault}, along with the others. {remedy}")
