"""A regression case as a concave function of the weights on its runs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import UserError
from oedflow.estimators import regression
from oedflow.estimators.regression import MeasuredRuns
from oedflow.experiment.region import Region
from oedflow.goals.criteria import Criterion, build_criterion
from oedflow.io.config.root import Job
from oedflow.model.faults import describe_output_fault
from oedflow.model.model import Model
from oedflow.model.precision import imprecise

RIDGE = 1e-10
"""This share of an even design's information keeps the singular optima of c and Ds within reach."""
_SAMPLED = 200


class Problem:
    """The case's criterion, averaged over `thetas`, of the information per new run.

    Matrices have shape (thetas, p, p), in coordinates where an even spread of runs has the identity.
    """

    def __init__(
        self, job: Job, model: Model, region: Region, thetas: Floats, previous: MeasuredRuns, samples: float
    ) -> None:
        self._name, self.model, self.region, self.thetas = job.name, model, region, thetas
        self._spec, self._with_noise = job.case.criterion, regression.noise_has_parameters(model)
        self._basis = np.eye(thetas.shape[1])[None]
        self._yardstick: Floats | None = None
        """Typical runs, beside which to judge the precision of others, if the model loses digits anywhere."""
        self.noise = assumed_noise(model, region)
        self.candidates, self.undefined = self._usable_candidates(job)
        roots = self.roots(self.candidates)
        earlier = regression.total_informations(model, thetas, previous, self.noise)
        for theta in thetas[~np.isfinite(earlier).all(axis=(1, 2))][:1]:
            regression.total_information(model, theta, previous, "previous")
        even = _gram(roots) / len(self.candidates) + earlier / samples
        scale = np.sqrt(np.maximum(np.diagonal(even, axis1=1, axis2=2), 1e-300))
        regression.refuse_undetermined(
            model,
            (even / scale[:, :, None] / scale[:, None]).mean(axis=0),
            f"cases.{job.name}: whatever runs are made",
            "Make one of them a constant, merge them into one parameter, or give the inputs other ranges",
        )
        values, vectors = np.linalg.eigh(even / scale[:, :, None] / scale[:, None])
        self._basis = (vectors / scale[:, :, None] / np.sqrt(np.maximum(values, 1e-14))[:, None]).mT
        self.candidate_roots = self.roots(self.candidates)
        self.earlier = self._basis @ earlier @ self._basis.mT / samples
        self.base = self.earlier + RIDGE * np.eye(thetas.shape[1])
        self._set_criterion()

    def roots(self, points: Floats) -> Floats:
        """Shape (thetas, p, rows, points). NaN where the model is undefined, or mostly rounding error."""
        response = regression.respond(self.model, self.thetas, points)
        roots = regression.information_roots(replace(response, sd=response.sd * self.noise[:, None]), self._with_noise)
        if self._yardstick is not None:
            roots[..., self._imprecise(np.concatenate([points, self._yardstick]))[: len(points)]] = np.nan
        with np.errstate(invalid="ignore"):
            return (self._basis @ roots.reshape(*roots.shape[:2], -1)).reshape(roots.shape)

    def information(self, roots: Floats, weights: Floats) -> Floats:
        return self.base + _gram(roots * np.sqrt(weights))

    def value(self, information: Floats) -> Floats:
        return self.criterion.value(information).mean(axis=-1)

    def true_value(self, points: Floats, weights: Floats) -> float:
        """Without the ridge."""
        return float(self.value(self.earlier + _gram(self.roots(points) * np.sqrt(weights))))

    def criterion_at(self, theta: Floats) -> Criterion:
        """In the parameters' own coordinates."""
        model, noise = self.model, self.noise
        return build_criterion(
            self._spec, model, theta, lambda: regression.prediction_moment(model, theta, *self._nodes, noise)
        )

    def refuse_spikes(self, peaks: Floats) -> None:
        """Near a pole or a root's end every closer run is better, and a search for peaks ends on a spike."""
        region = self.region
        steps = 1e-6 * region.local_scale(peaks) * region.is_continuous
        here, *beside = (
            (self.roots(np.clip(peaks + sign * steps, region.low, region.high)) ** 2).sum(axis=(0, 1, 2))
            for sign in (0, 1, -1)
        )
        for point in peaks[np.fmax(*beside) < here / 4][:1]:  # On one side the model may be undefined.
            raise UserError(
                f"cases.{self._name}.inputs: near {regression.describe_point(self.model, point)} the "
                "information grows without limit, so no design is best. Keep the inputs away from there."
            )

    def _usable_candidates(self, job: Job) -> tuple[Floats, Floats]:
        count = 1600 if len(self.thetas) > 1 else min(2000 + 2000 * len(self.model.inputs), 12_000)
        points = self.region.candidates(count)
        model, place = self.model, f"cases.{job.name}.inputs"
        response = regression.respond(model, self.thetas, points)
        roots = regression.information_roots(response)
        usable: np.ndarray = np.asarray(np.isfinite(roots).all(axis=(0, 1, 2)))
        faults = np.isinf(roots).any(axis=1).reshape(len(roots), 2, -1, len(points)).any(axis=1) | (response.sd == 0)
        if not usable.any():
            faults |= ~np.isfinite(roots[:, :, : len(model.outputs)]).all(axis=1)
        for k, output, run in np.argwhere(faults)[:1]:
            cause = describe_output_fault(model, output, model.points(self.thetas[k], points[run]))
            where = regression.describe_point(model, points[run])
            raise UserError(f"{place}: no design is best, because at {where}, {cause}.")
        # Most models lose no digits anywhere, which a sample shows.
        sample = points[usable][:: 1 + usable.sum() // _SAMPLED]
        if (is_lost := self._imprecise(sample)).mean() > 0.5:
            regression.refuse_imprecise(model, model.nominal, sample, place)
        if is_lost.any():
            self._yardstick = sample
            usable = np.asarray(np.isfinite(self.roots(points)).all(axis=(0, 1, 2)))
        return points[usable], points[~usable]

    def _imprecise(self, points: Floats) -> np.ndarray:
        return imprecise(self.model, "output", self.model.points(self.model.nominal, points))

    def _set_criterion(self) -> None:
        # Relative errors refer to the nominal values; the quantity of c and the curve of I move with θ.
        references = self.thetas if self._spec.name in ("c", "I") else self.model.nominal[None]
        criteria = [self.criterion_at(theta) for theta in references]
        targets = self._basis @ np.array([criterion.targets for criterion in criteria])
        if criteria[0].order == 0:  # Only their span matters.
            targets = np.linalg.qr(targets / np.abs(targets).max(axis=1, keepdims=True)).Q
        self.criterion = replace(criteria[0], targets=targets)

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        nodes, weights = self.region.quadrature(4096)
        usable = np.isfinite(self.roots(nodes)).all(axis=(0, 1, 2))
        return nodes[usable], weights[usable]


def assumed_noise(model: Model, region: Region) -> Floats:
    """The factor on each output's noise, which is 1 if it is stated, or if there is only one output.

    Among several outputs a noise of 1 would weigh each by its unit. So a noise that is left out is taken to be the same
    share of its output's spread over the region as for the others.
    """
    unknown = regression.has_unknown_noise(model)
    if len(unknown) == 1 or not unknown.any():
        return np.ones(len(unknown))
    response = regression.respond(model, model.nominal[None], region.grid(500))
    means, sds = (np.ma.masked_invalid(values[0]) for values in (response.mean, response.sd))
    sizes, spreads = np.abs(means).max(axis=1).filled(0), means.std(axis=1).filled(0)
    spreads = np.select([spreads > 1e-12 * sizes, sizes > 0], [spreads, sizes], 1.0)
    shares = np.sqrt((sds**2).mean(axis=1).filled(1)) / spreads
    return np.where(unknown, spreads * np.exp(np.log(shares[~unknown if not unknown.all() else unknown]).mean()), 1.0)


def _gram(roots: Floats) -> Floats:
    flat = roots.reshape(*roots.shape[:2], -1)
    return flat @ flat.mT
