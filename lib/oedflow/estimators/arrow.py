"""The information of several experiments, at a cost that is linear in their number.

The shared parameters come first, and then each experiment's own. No two experiments' own parameters meet in the
information, so it has the shape of an arrow.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oedflow.arrays import Floats, Mask
from oedflow.estimators import matrices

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
    def of_joint(cls, joint: Floats, own: int) -> Arrow:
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
