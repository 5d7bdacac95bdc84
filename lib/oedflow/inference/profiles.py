"""The ends of profile-likelihood intervals, all sought at once.

A stiff penalty draws each quantity towards a trial value while all else is fitted again. Wherever that settles is an
exact point of the profile. The root of twice the fall there is nearly linear in the quantity, so secants find its end.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers, Mask
from oedflow.estimators.result import Likelihood
from oedflow.estimators.scoring import ascend
from oedflow.inference.log_likelihood import LogLikelihood
from oedflow.inference.restarts import HOPELESS
from oedflow.inference.terrain import Targets, Terrain, apart, whole

STIFFNESS = 20.0
"""The penalty's width is the step to the trial value over this."""
CLOSE, CLOSE_IF_INEXACT = 0.01, 0.05
"""A point whose root is within this share of the end's is close enough for a last secant."""
FURTHEST = 1e4
"""An end that lies beyond this many times the estimate and its error is open."""
_LEAST_FALL = 1e-5
"""A smaller one, as for data far more exact than their stated noise, is lost in the fit's own tolerance."""
_RIDGE = 1e6
"""A variance inflation."""
_GROWTH, _NARROW, _STRAIGHT = 5.0, 1e-3, 0.05
_ROUNDS, _STEPS = 32, 20
_TOLERANCE, _IF_INEXACT = 2e-4, 0.01
"""Of each fit, where the fall to an end is 2."""


@dataclass(frozen=True)
class Profile:
    """A likelihood with its maximum, and those of the model's parameters that are free in it."""

    likelihood: LogLikelihood
    each: Likelihood
    """The same with a value for each experiment."""
    vector: Floats
    is_free: Mask
    measurements: float = np.inf
    """Their number, if the noise's size is free too."""

    def offsets(self, targets: Targets, reaches: Floats, is_apart: bool = False) -> Floats:
        """From the estimates to the ends, of shape (targets, 2) and infinite where open.

        A quadratic likelihood gives ± the `reaches`.
        """
        arguments = self.likelihood, self.vector, self.is_free, targets
        terrain = apart(self.each, *arguments) if is_apart else whole(*arguments)
        layout, targets = terrain.layout, terrain.targets
        centres, gradients = targets.at(layout, terrain.tops)
        variances = np.vecdot(gradients, np.take_along_axis(terrain.directions, layout.entries[targets.groups], 1))
        offsets, falls = reaches[:, None] * [-1, 1], reaches**2 / variances / 2
        if np.isfinite(self.measurements):
            falls = self.measurements / 2 * np.log1p(2 * falls / self.measurements)
        sizes = np.maximum(np.abs(centres), np.abs(targets.at(layout, layout.nominal[None])[0]))
        # Where the likelihood is flat at the estimate, its curvature says nothing about where it falls.
        is_flat = (reaches > HOPELESS * sizes) & (sizes > 0)
        # Nor can the others' searches start along such a ridge, as where two time constants have met.
        moves = np.abs(terrain.directions * (reaches / variances)[:, None])
        is_lost = (moves > HOPELESS * np.maximum(np.abs(terrain.tops), np.abs(layout.nominal))).any(axis=1)
        is_lost &= ~is_flat & (terrain.inflation > _RIDGE)
        if len(own := np.flatnonzero(np.isfinite(falls) & (falls > _LEAST_FALL) & ~is_lost)):
            twice, signs = np.repeat(own, 2), np.tile([-1.0, 1.0], len(own))
            units = signs * np.where(is_flat, sizes, reaches)[twice]
            heading = terrain.directions[twice] * (units / variances[twice])[:, None]
            search = _Search(
                terrain, self.is_free, twice, centres[twice], units, falls[twice], self.likelihood.is_inexact
            )
            offsets[own] = (units * search.run(heading, reaches[twice] / np.abs(units))).reshape(-1, 2)
        return offsets


class _Point(NamedTuple):
    place: float
    """From the estimate, outwards."""
    root: float
    """Of the fall in the likelihood. It is 1 at the end, and infinite where the model is undefined."""


_ESTIMATE, _UNKNOWN = _Point(0.0, 0.0), _Point(math.inf, math.inf)


@dataclass
class _Bracket:
    """The search for one end, between the furthest point inside, with its `vector`, and the nearest outside."""

    vector: Floats
    heading: Floats
    zero: float
    """The place at which the quantity is 0."""
    reach: float
    """Where a quadratic likelihood has the end."""
    close: float
    aim: float = 1.0
    inner: _Point = _ESTIMATE
    outer: _Point = _UNKNOWN
    last: _Point = _ESTIMATE
    is_retried: bool = False
    end: float | None = None

    @property
    def trial(self) -> float:
        """A model is often singular at 0, with a second valley beyond. So 0 is passed only on a straight profile."""
        place, root = self.inner
        is_straight = place > _STRAIGHT and abs(root * self.reach - place) < _STRAIGHT * place
        is_far = self.zero - place > _NARROW * self.zero > 0
        return min(self.aim, (place + 3 * self.zero) / 4) if is_far and not is_straight else self.aim

    @property
    def step(self) -> float:
        return self.trial - self.inner.place

    def add(self, vector: Floats, place: float, root: float) -> None:
        secant = place + (1 - root) * (place - self.last.place) / (root - self.last.root)
        if abs(root - 1) < self.close:
            self.end = secant if abs(secant - place) < 0.2 * place else place
            return
        if root > 1:
            self.outer = _Point(place, root)
        elif place - self.inner.place > _NARROW * self.step and place < FURTHEST * max(abs(self.zero), self.reach):
            self.heading = (vector - self.vector) / (place - self.inner.place)
            self.vector, self.inner = vector, _Point(place, root)
            if math.isinf(self.outer.root) and self.outer is not _UNKNOWN:
                # The start may have been undefined only because it was guessed from too far off.
                self.aim, self.outer, self.last = max(self.outer.place, (1 + _NARROW) * place), _UNKNOWN, self.inner
                return
        else:  # It has met a bound, or gone on for ever.
            self.end = math.inf
            return
        self.last = _Point(place, root) if math.isfinite(root) else self.last
        low, high = self.inner.place, min(self.outer.place, _GROWTH * max(self.inner.place, 0.2))
        if high - low < _NARROW * max(low, _NARROW):
            self._close()
        elif low < secant < high:
            self.aim = secant
        else:
            self.aim = high if self.outer is _UNKNOWN else (low + high) / 2

    def _close(self) -> None:
        """At the edge of the model's domain, or where a fit from further off stopped short and must be tried again."""
        if math.isinf(self.outer.root) or self.is_retried:
            self.end = max(self.inner.place, min(self.reach, 1.0)) if math.isfinite(self.outer.root) else math.inf
        self.aim, self.outer, self.is_retried = 1.2 * self.outer.place, _UNKNOWN, True


@dataclass(frozen=True)
class _Search:
    """One row for each end. Places count from the estimates in `units`."""

    terrain: Terrain
    is_free: Mask
    indices: Integers
    """Among the terrain's targets."""
    centres: Floats
    units: Floats
    falls: Floats
    is_inexact: bool

    def run(self, headings: Floats, reaches: Floats) -> Floats:
        """`headings` are how the vectors move with their places, at first."""
        brackets = [
            _Bracket(*each, CLOSE_IF_INEXACT if self.is_inexact else CLOSE)
            for each in zip(self.terrain.tops[self.indices], headings, -self.centres / self.units, reaches, strict=True)
        ]
        for _ in range(_ROUNDS):
            if not (active := [k for k, each in enumerate(brackets) if each.end is None]):
                break
            own = [brackets[k] for k in active]
            trials, steps = np.array([(each.trial, each.step) for each in own]).T
            starts = np.array([each.vector + each.heading * each.step for each in own])
            for each, *point in zip(own, *self._points(np.array(active), starts, trials, steps), strict=True):
                each.add(*point)
        return np.array([each.end or (each.trial if math.isfinite(each.outer.root) else math.inf) for each in brackets])

    def _points(self, k: Integers, starts: Floats, trials: Floats, steps: Floats) -> tuple[Floats, Floats, Floats]:
        """The fitted vectors, with their places and roots."""
        layout, targets = self.terrain.layout, self.terrain.targets.take(self.indices[k])
        goals, stiffness = self.centres[k] + self.units[k] * trials, STIFFNESS / (self.units[k] * steps)

        def penalised(points: Floats, which: Integers) -> tuple[Floats, Floats, Floats]:
            values, scores, information = self.terrain.evaluate(points, self.indices[k[which]])
            weights, own = 2 / self.falls[k[which]], targets.take(which)
            values, scores = values * weights, scores * weights[:, None, None]
            information *= weights[:, None, None, None]
            quantities, gradients = own.at(layout, points)
            misses, each = (quantities - goals[which]) * stiffness[which], np.arange(len(which))
            gradients = gradients * stiffness[which, None] * self.is_free
            scores[each, own.groups] -= misses[:, None] * gradients
            information[each, own.groups] += gradients[:, :, None] * gradients[:, None]
            return values - misses**2 / 2, *layout.gather(scores, information)

        # Little enough for the first steps to follow the narrowest ridge.
        damping = min(1e-3, 0.1 / self.terrain.inflation) / STIFFNESS**2
        tolerance = _IF_INEXACT if self.is_inexact else _TOLERANCE
        maxima = ascend(penalised, starts, layout.bounds, tolerance, _STEPS, layout.own, damping, self.is_inexact)
        quantities, is_defined = targets.at(layout, maxima.thetas)[0], np.isfinite(maxima.log_likelihoods)
        heights = maxima.log_likelihoods + ((quantities - goals) * stiffness) ** 2 / 2
        places = np.where(is_defined, (quantities - self.centres[k]) / self.units[k], trials)
        return maxima.thetas, places, np.where(is_defined, np.sqrt((-heights / 2).clip(min=0)), np.inf)
