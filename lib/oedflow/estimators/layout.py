"""The parameters of several experiments as one vector: the shared ones, and then each experiment's own."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators import matrices
from oedflow.estimators.arrow import Arrow
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.formulas.syntax import names
from oedflow.model.model import Model
from oedflow.results import Precision


class Reported(NamedTuple):
    names: list[str]
    quantities: Integers
    """Among the model's parameters and then its derived quantities."""
    groups: Integers
    is_own: Mask


class Layout:
    def __init__(self, model: Model, experiments: Sequence[Experiment] = ()) -> None:
        """One experiment has no parameters of its own."""
        self.model, is_own = model, model.is_per_experiment & (len(experiments) > 1)
        self.own, self.groups = int(is_own.sum()), len(experiments) if is_own.any() else 1
        self.shared, self._order = len(is_own) - self.own, np.argsort(is_own, kind="stable")
        self.parameter = np.r_[self._order[: self.shared], np.tile(self._order[self.shared :], self.groups)]
        """For each entry of the vector, its index among the model's parameters."""
        self.entries = np.argsort(self._order) + self.own * np.arange(self.groups)[:, None] * is_own
        """Shape (groups, p): the reverse."""
        self.labels = _labels(experiments)
        suffixes = [""] * self.shared + [f"[{label}]" for label in self.labels for _ in range(self.own)]
        self.names = [model.parameters[k] + suffix for k, suffix in zip(self.parameter, suffixes, strict=True)]
        self.nominal, self.bounds = model.nominal[self.parameter], model.bounds[self.parameter]

    def typical(self, vector: Floats) -> Floats:
        """The model's parameters, with the median over the experiments."""
        return np.asarray(np.median(vector[self.entries], axis=0))

    def gather(self, scores: Floats, information: Floats) -> tuple[Floats, Floats]:
        """From each group's (sets, groups, p, ...) to the vector's score, and the rows of its `Arrow`."""
        if not self.own:
            return scores[:, 0], information[:, 0]
        s, sets = self.shared, len(scores)
        both = np.concatenate([information[..., self._order], scores[..., None]], axis=3)[:, :, self._order]
        rows = np.concatenate([both[:, :, :s].sum(axis=1), both[:, :, s:].reshape(sets, -1, both.shape[3])], axis=1)
        return rows[..., -1], rows[..., :-1]

    def arrow(self, information: Floats) -> Arrow:
        """From each group's (groups, p, p)."""
        return Arrow(self.gather(information[None, ..., 0], information[None])[1][0], self.own)

    def covariances(self, arrow: Arrow) -> Floats:
        """Shape (groups, p, p), in the model's order."""
        return self._as_model(arrow.covariances)

    def joint(self, arrow: Arrow) -> Floats:
        return self._as_model(arrow.joint)

    def loadings(self, arrow: Arrow) -> Floats:
        return arrow.loadings[:, np.argsort(self._order)]

    def sandwich(self, arrow: Arrow, variances: Floats) -> Floats:
        return self._as_model(arrow.sandwich(variances[:, self._order][:, :, self._order]))

    def with_covariances(self, arrow: Arrow, covariances: Floats) -> Arrow:
        """The information that has these covariances, and leaves undetermined what this one does."""
        roots = matrices.square_root(arrow.joint)
        inner = roots.mT @ covariances[:, self._order][:, :, self._order] @ roots
        return Arrow.of_joint(roots @ matrices.generalised_inverse(inner) @ roots.mT, self.own)

    def _as_model(self, squares: Floats) -> Floats:
        back = np.argsort(self._order)
        return squares[:, back][:, :, back]

    @cached_property
    def reported(self) -> Reported:
        """The vector's entries, and then the derived quantities: once, or for each experiment if they use its own."""
        spec, p = self.model.spec, len(self.model.parameters)
        own = {self.model.parameters[k] for k in self._order[self.shared :]}
        groups = [0] * self.shared + [k for k in range(self.groups) for _ in range(self.own)]
        entries = list(zip(self.names, self.parameter, groups, np.arange(len(groups)) >= self.shared, strict=True))
        for k, (name, text) in enumerate(spec.derived.items(), p):
            if own.isdisjoint(names(spec.expand(text))):
                entries.append((name, k, 0, False))
            else:
                entries += [(f"{name}[{label}]", k, group, True) for group, label in enumerate(self.labels)]
        labels, *others = zip(*entries, strict=True)
        return Reported(list(labels), *map(np.array, others))

    def estimates(self, vector: Floats, arrow: Arrow) -> tuple[Floats, Floats]:
        """The values and standard errors of what is `reported`."""
        quantities, groups = (part[len(vector) :] for part in self.reported[1:3])
        if not len(quantities):
            return vector, arrow.standard_errors
        values, gradients = (part[groups, quantities] for part in self.model.quantities(vector[self.entries]))
        variances = np.einsum("ti,tij,tj->t", gradients, self.covariances(arrow)[groups], gradients)
        is_open = matrices.is_inestimable(self.joint(arrow)[groups], gradients)
        return np.r_[vector, values], np.r_[arrow.standard_errors, np.where(is_open, np.inf, np.sqrt(variances))]

    def precision(self, vector: Floats, own: Information, samples: int, in_all: Arrow) -> Precision:
        """`own` is what so many samples tell of the shared parameters, and `in_all` adds any previous experiments."""
        values, errors = (
            list(zip(self.reported.names, part.tolist(), strict=True)) for part in self.estimates(vector, in_all)
        )
        each, derived = own.matrix / max(samples, 1), dict(values[len(vector) :]) or None
        figures = each, matrices.log_det(each), own.log_det_se, own.method, samples
        return Precision(dict(values[: len(vector)]), derived, dict(errors), *figures, [*own.warnings])


def _labels(experiments: Sequence[Experiment]) -> list[str]:
    """The shortest that tell the experiments apart: their own labels, then with their files, then with a number."""
    parts = [
        (each.source.label, Path(each.source.file).stem) if each.source else (None, "design") for each in experiments
    ]
    labels = [label or stem for label, stem in parts]
    for longer in ([f"{stem}:{label}" if label else stem for label, stem in parts], None):
        uses = Counter(labels)
        labels = [own if uses[own] == 1 else longer[k] if longer else f"{own}:{k + 1}" for k, own in enumerate(labels)]
    return labels
