"""The parameters of several experiments as one vector, and its information, at a cost that is linear in their number.

The shared parameters come first, and then each experiment's own. No two experiments' own parameters meet in the
information, so it has the shape of an arrow.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators import matrices
from oedflow.estimators.result import Information
from oedflow.experiment.experiment import Experiment
from oedflow.formulas.syntax import names
from oedflow.model.model import Model
from oedflow.results import Precision

_CANCELLED = 1e-11


@dataclass(frozen=True)
class Arrow:
    rows: Floats
    """Shape (parameters, shared + own): each row's entries for the shared parameters, and for its experiment's own."""
    own: int = 0

    @property
    def shared(self) -> int:
        return int(self.rows.shape[1]) - self.own

    @cached_property
    def _blocks(self) -> tuple[Floats, Floats, Floats]:
        """For each experiment: its rows, the inverse of its own part, and how its parameters follow the shared."""
        blocks = self.rows[self.shared :].reshape(-1 if self.own else 1, self.own, self.rows.shape[1])
        inverses = matrices.generalised_inverse(blocks[..., self.shared :])
        return blocks, inverses, -inverses @ blocks[..., : self.shared]

    @cached_property
    def marginal(self) -> Floats:
        """The information on the shared parameters, with the others estimated too."""
        (blocks, _, follows), whole = self._blocks, self.rows[: self.shared, : self.shared]
        left = whole + np.einsum("eoi,eoj->ij", blocks[..., : self.shared], follows)
        is_left = np.diag(left) > _CANCELLED * np.diag(whole)
        return np.asarray((left + left.T) / 2 * np.outer(is_left, is_left))

    @cached_property
    def covariances(self) -> Floats:
        """For each experiment, that of the shared parameters and its own."""
        return np.asarray(self.loadings @ matrices.generalised_inverse(self.marginal) @ self.loadings.mT + self._alone)

    @cached_property
    def loadings(self) -> Floats:
        """For each experiment, how the shared parameters and its own move with the shared ones."""
        follows, s = self._blocks[2], self.shared
        return np.concatenate([np.broadcast_to(np.eye(s), (len(follows), s, s)), follows], axis=1)

    @cached_property
    def joint(self) -> Floats:
        """For each experiment, what all of them tell of the shared parameters and its own."""
        (blocks, _, follows), s = self._blocks, self.shared
        corner = self.marginal - blocks[..., :s].mT @ follows
        return np.concatenate([np.concatenate([corner, blocks[..., :s].mT], axis=2), blocks], axis=1)

    @classmethod
    def of_joint(cls, joint: Floats, own: int) -> "Arrow":
        """The reverse of `joint`."""
        s = joint.shape[1] - own
        through = joint[:, :s, s:] @ matrices.generalised_inverse(joint[:, s:, s:]) @ joint[:, s:, :s]
        corner = (joint[:, :s, :s] - through).mean(axis=0) + through.sum(axis=0)
        return cls(np.vstack([np.hstack([corner, joint[:, :s, s:].sum(axis=0)]), *joint[:, s:]]), own)

    def sandwich(self, variances: Floats) -> Floats:
        """`covariances`, if the experiments' scores have these variances in place of their information."""
        loadings, alone = self.loadings, self._alone
        through = matrices.generalised_inverse(self.marginal) @ loadings.mT
        cross = loadings @ through @ variances @ alone
        shared = (through @ variances @ through.mT).sum(axis=0)
        return np.asarray(loadings @ shared @ loadings.mT + cross + cross.mT + alone @ variances @ alone)

    @property
    def _alone(self) -> Floats:
        """The `covariances` if the shared parameters were known."""
        return np.pad(self._blocks[1], ((0, 0), (self.shared, 0), (self.shared, 0)))

    @cached_property
    def standard_errors(self) -> Floats:
        """Infinite for an undetermined parameter."""
        (blocks, _, follows), s = self._blocks, self.shared
        shared, own = matrices.standard_errors(self.marginal), blocks[..., s:]
        scales = np.sqrt(np.diagonal(own, axis1=1, axis2=2)[..., None] / np.diag(self.rows)[:s].clip(min=1e-300))
        is_open = matrices.undetermined(own) | (np.abs(follows * scales)[..., np.isinf(shared)] > 1e-6).any(axis=2)
        variances = np.diagonal(self.covariances, axis1=1, axis2=2)[:, s:]
        return np.r_[shared, np.where(is_open, np.inf, np.sqrt(variances)).ravel()]

    def solve(self, score: Floats) -> Floats:
        _, inverses, follows = self._blocks
        own = score[self.shared :].reshape(len(follows), self.own)
        shared = matrices.generalised_inverse(self.marginal) @ (
            score[: self.shared] + np.einsum("eoi,eo->i", follows, own)
        )
        return np.r_[shared, (np.matvec(inverses, own) + follows @ shared).ravel()]

    def quadratic(self, offsets: Floats) -> Floats:
        """xᵀ M x for each row x."""
        blocks, s = self._blocks[0], self.shared
        shared, own = offsets[:, :s], offsets[:, s:].reshape(len(offsets), len(blocks), self.own)
        pulls = 2 * np.einsum("eoi,bi->beo", blocks[..., :s], shared) + np.matvec(blocks[..., s:], own)
        return np.asarray(np.einsum("bi,ij,bj->b", shared, self.rows[:s, :s], shared) + (own * pulls).sum(axis=(1, 2)))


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


def shared_part(information: Floats, is_own: Mask) -> Floats:
    """What experiments (..., p, p) tell a later one, which has its own values of some parameters."""
    if not is_own.any():
        return information
    is_known = np.isfinite(information).all(axis=(-2, -1), keepdims=True)
    known = np.where(is_known, information, 0.0)
    cross = known[..., is_own]
    left = known - cross @ matrices.generalised_inverse(cross[..., is_own, :]) @ cross.mT
    is_left = np.diagonal(left, axis1=-2, axis2=-1) > _CANCELLED * np.diagonal(known, axis1=-2, axis2=-1)
    is_left &= ~is_own
    return np.where(is_known, left * is_left[..., None] * is_left[..., None, :], np.nan)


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
