"""A regression case as a concave function of the weights on its runs."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from oedflow.arrays import Floats
from oedflow.config.root import Job
from oedflow.errors import UserError
from oedflow.information import regression
from oedflow.information.criteria import build_criterion
from oedflow.information.region import Region
from oedflow.model.model import Model

RIDGE = 1e-10
"""This share of an even design's information keeps the singular optima of c and Ds within reach."""


class Problem:
    """The case's criterion, averaged over `thetas`, of the information per new run.

    Matrices have shape (thetas, p, p), in coordinates where an even spread of runs has the identity.
    """

    def __init__(self, job: Job, model: Model, region: Region, thetas: Floats, previous: Floats, samples: int) -> None:
        self._name, self.model, self.region, self.thetas = job.name, model, region, thetas
        self._with_noise = regression.noise_has_parameters(model)
        self._basis = np.eye(thetas.shape[1])[None]
        self.candidates, self.undefined = self._usable_candidates(job)
        roots = self.roots(self.candidates)
        earlier = np.array([regression.total_information(model, t, previous, "previous") for t in thetas])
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
        self._set_criterion(job)

    def roots(self, points: Floats) -> Floats:
        """Shape (thetas, p, rows, points). NaN where the model is undefined."""
        response = regression.respond(self.model, self.thetas, points)
        roots = regression.information_roots(response, self._with_noise)
        with np.errstate(invalid="ignore"):
            return (self._basis @ roots.reshape(*roots.shape[:2], -1)).reshape(roots.shape)

    def information(self, roots: Floats, weights: Floats) -> Floats:
        return self.base + _gram(roots * np.sqrt(weights))

    def value(self, information: Floats) -> Floats:
        return self.criterion.value(information).mean(axis=-1)

    def true_value(self, points: Floats, weights: Floats) -> float:
        """Without the ridge."""
        return float(self.value(self.earlier + _gram(self.roots(points) * np.sqrt(weights))))

    def refuse_spikes(self, peaks: Floats) -> None:
        """Near a pole or a root's end every closer run is better, and a search for peaks ends on a spike."""
        region = self.region
        steps = 1e-6 * region.local_scale(peaks) * region.is_continuous
        here, *beside = (
            (self.roots(np.clip(peaks + sign * steps, region.low, region.high)) ** 2).sum(axis=(0, 1, 2))
            for sign in (0, 1, -1)
        )
        for point in peaks[np.fmax(*beside) < here / 4][:1]:
            raise UserError(
                f"cases.{self._name}.inputs: near {regression.describe_point(self.model, point)} the "
                "information grows without limit, so no design is best. Keep the inputs away from there."
            )

    def _usable_candidates(self, job: Job) -> tuple[Floats, Floats]:
        count = 1600 if len(self.thetas) > 1 else min(2000 + 2000 * len(self.model.inputs), 12_000)
        points = self.region.candidates(count)
        roots = regression.information_roots(regression.respond(self.model, self.thetas, points))
        infinite, usable = np.isinf(roots).any(axis=(0, 1, 2)), np.isfinite(roots).all(axis=(0, 1, 2))
        if infinite.any() or not usable.any():
            where = regression.describe_point(self.model, points[infinite.argmax()])
            fault = "infinite or free of noise" if infinite.any() else "undefined"
            raise UserError(
                f"cases.{job.name}.inputs: at {where} the model is {fault}, so no design is best. Narrow "
                "the inputs, or the parameters' bounds."
            )
        return points[usable], points[~usable]

    def _set_criterion(self, job: Job) -> None:
        def at(theta: Floats) -> Floats:
            return regression.prediction_moment(self.model, theta, *self._nodes)

        spec = job.case.criterion
        # Relative errors refer to the nominal values; the quantity of c and the curve of I move with θ.
        references = self.thetas if spec.name in ("c", "I") else self.model.nominal[None]
        criteria = [build_criterion(spec, self.model, theta, partial(at, theta)) for theta in references]
        targets = self._basis @ np.array([criterion.targets for criterion in criteria])
        if criteria[0].order == 0:  # Only their span matters.
            targets = np.linalg.qr(targets / np.abs(targets).max(axis=1, keepdims=True)).Q
        self.criterion = replace(criteria[0], targets=targets)

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        nodes, weights = self.region.quadrature(4096)
        usable = np.isfinite(self.roots(nodes)).all(axis=(0, 1, 2))
        return nodes[usable], weights[usable]


def _gram(roots: Floats) -> Floats:
    flat = roots.reshape(*roots.shape[:2], -1)
    return flat @ flat.mT
