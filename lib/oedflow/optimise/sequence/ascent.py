"""Climbing the inputs that may take any value: L-BFGS-B on an augmented Lagrangian.

A constraint's multiplier acts as a *shift* of its limit. All scenarios share it, so it outlasts a change of them.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import Bounds, minimize

from oedflow.arrays import Floats
from oedflow.engine.lanes import LANES
from oedflow.estimators.extended.linearised import LinearisedFilter
from oedflow.goals.objective import Objective
from oedflow.optimise.sequence.adjoint import Weights, gradient
from oedflow.optimise.sequence.anneal import SEARCHING
from oedflow.optimise.sequence.cube import UnitCube, continuous_inputs
from oedflow.optimise.sequence.problem import FEW_DRAWS
from oedflow.optimise.sequence.scenarios import SLIGHT, Draft, refitted, settled
from oedflow.progress import advance

ROUND = 25
"""Evaluations between two moves of the multipliers."""
FEWEST_EVALUATIONS = 8
GROWTH, FIRMEST = 1.7, 5000.0
"""Of the penalty. A firm one from the start would leave L-BFGS-B only tiny steps."""
SETTLED = 3e-4
MOST_SPELLS, STILL_GAINING = 3, 0.005
"""A resonant plant is still gaining after one spell of the last ascent."""
FINE_TOLERANCE = 1e-4
"""The integrator's at the end, and once a line search has failed, as a coarser one's rough error can make it."""
POWER_PENALTY = 5.0
CHATTER_PRICE = 0.02
"""What an input's total variation costs at the start. So a third more of it must buy two thirds of a percent."""
EVALUATION_OVERHEAD = 6e-4
_FIRST_STEP, _SMALL_STEP = 0.05, 0.03
_LINE_SEARCH_FAILED = 2
_FAILED = 1.0
"""How much worse than the best so far a point counts at which the model fails."""


def _evaluations_in(objective: Objective, sequence: Floats, seconds: float) -> int:
    """How many values with their gradients so much work pays for."""
    states, one = len(objective.model.states), sequence[..., None]
    copies = 1 + 2 * states + sequence.shape[1] + states**2 * (not objective.model.is_deterministic)
    work = objective.information_filter.singly[0].work(one) * (0.5 + 2 * copies * len(objective.thetas) / LANES)
    return int(seconds / (EVALUATION_OVERHEAD + work + sum(run.work(one) for run, _ in objective.restraints)))


def ascend(start: Draft, seconds: float) -> Draft:
    first, ascent = start.objective, Ascent(start.objective, start.inputs)
    ascent.spend(seconds)
    found = Draft(ascent.sequence, replace(first, limits=ascent.objective.with_penalty(first.penalty).limits))
    return found if first.limits else max(found, start, key=Draft.score)


def ascend_to_the_limits(start: Draft, seconds: float) -> Draft:
    """With a few draws, for as long as that gains or the scenarios still change, and at last with all of them."""
    ascent, value = Ascent(start.objective.with_draws(FEW_DRAWS), start.inputs), -np.inf
    for _ in range(MOST_SPELLS):
        ascent.spend(seconds)
        ascent.objective, excess = refitted(ascent.objective, ascent.sequence, in_full=True)
        before, value = value, ascent.objective.unlimited.score(ascent.sequence)
        if excess < SLIGHT / 10 and (ascent.has_settled or value < before + STILL_GAINING):
            break
    ascent.objective = replace(start.objective, limits=ascent.objective.limits, tolerance=FINE_TOLERANCE)
    ascent.spend(seconds)
    return Draft(ascent.sequence, ascent.objective)


class Evaluation(NamedTuple):
    value: float
    slopes: Floats
    excess: float
    """The highest, over any limit."""
    multipliers: list[Floats]
    """For the next round: each restraint's shifts times its penalty, and last those of the inputs' power."""


class Ascent:
    def __init__(self, objective: Objective, sequence: Floats) -> None:
        self.objective, self.sequence, self.evaluations, space = objective, sequence, 0, objective.space
        self.reached: Evaluation | None = None
        self.has_settled = False
        is_priced = np.isin(np.arange(len(space.names)), continuous_inputs(space)) & bool(objective.limits)
        self._per_range = np.divide(1, np.ptp(space.bounds.usual, axis=1), out=0.0 * is_priced, where=is_priced)
        self._price = CHATTER_PRICE / max(float(np.abs(np.diff(sequence, axis=0) * self._per_range).sum()), 1.0)
        self._multipliers = [*(np.zeros((1, 1, 1)) for _ in objective.restraints), np.zeros(len(space.names))]

    def spend(self, seconds: float) -> None:
        """In rounds. After each the multipliers move, the scenarios are found again, and the penalty grows."""
        space, last = self.objective.space, -np.inf
        is_constrained = bool(self.objective.restraints) or np.isfinite(space.bounds.power).any()
        left = allowed = max(_evaluations_in(self.objective, self.sequence, seconds), FEWEST_EVALUATIONS)
        self.has_settled = False
        while left > 0 and not self.has_settled:
            before = self.evaluations
            is_smooth = self.climb(min(ROUND, max(left, FEWEST_EVALUATIONS)) if is_constrained else left)
            advance(SEARCHING, seconds * min(left, self.evaluations - before) / allowed)
            left, reached = left - self.evaluations + before, self.reached
            self.sequence, objective = settled(self.objective, space.nearest(self.sequence[..., None])[..., 0])
            self.objective = objective.with_penalty(min(GROWTH * objective.penalty, FIRMEST))
            if not is_smooth and objective.tolerance > FINE_TOLERANCE and objective.model.is_integrated:
                self.objective = replace(objective, tolerance=FINE_TOLERANCE)
            elif not (is_constrained and reached and max(abs(reached.value - last), reached.excess) > SETTLED):
                self.has_settled = True
            last = reached.value if reached else last

    def climb(self, evaluations: int) -> bool:
        """One round. Returns False if a line search failed."""
        place, scale, self.reached = UnitCube(self.objective.space, self.sequence), 1.0, None

        def loss(point: Floats) -> tuple[float, Floats]:
            nonlocal scale
            (sequence, derivatives), best = place.sequence(point), self.reached
            if not np.isfinite((found := self.lagrangian(sequence)).value):
                return (_FAILED - best.value if best else 0.0) * scale, 0 * point
            slopes = place.pull_back(found.slopes, derivatives)
            if not best:  # L-BFGS-B's first step is the gradient itself.
                scale = _FIRST_STEP / np.abs(slopes[np.where(slopes > 0, point < 1, point > 0)]).max(initial=1e-12)
            if not best or found.value > best.value:
                self.reached, self.sequence = found, sequence
            return -found.value * scale, -slopes * scale

        options = {"maxfun": evaluations, "ftol": 1e-9, "gtol": 1e-7, "maxcor": 20, "maxls": 6}
        end = minimize(loss, place.start, jac=True, method="L-BFGS-B", bounds=Bounds(0, 1), options=options)
        self.evaluations += end.nfev
        self._multipliers = self.reached.multipliers if self.reached else self._multipliers
        return bool(end.status != _LINE_SEARCH_FAILED)

    @np.errstate(over="ignore", invalid="ignore")
    def lagrangian(self, sequence: Floats) -> Evaluation:
        pairs = zip(self.objective.restraints, self._multipliers, strict=False)
        parts = [_criterion(self.objective, sequence), self._smoothness(sequence)]
        parts += [_limits(run, penalty, multipliers / penalty, sequence) for (run, penalty), multipliers in pairs]
        parts.append(_power(self.objective.space.bounds.power, self._multipliers[-1] / POWER_PENALTY, sequence))
        values, slopes, excesses, multipliers = zip(*parts, strict=True)
        return Evaluation(sum(values), np.sum(slopes, axis=0), max(excesses), [*each for each in multipliers])

    def _smoothness(self, sequence: Floats) -> Evaluation:
        steps = np.diff(sequence, axis=0) * self._per_range
        sizes = np.sqrt(steps**2 + _SMALL_STEP**2)
        slopes = self._price * self._per_range * np.diff(steps / sizes, axis=0, prepend=0, append=0)
        return Evaluation(-self._price * np.sum(sizes - _SMALL_STEP), slopes, -np.inf, [])


def _criterion(objective: Objective, sequence: Floats) -> Evaluation:
    run, totals, slopes = objective.information_filter, objective.base.copy(), np.zeros_like(sequence)
    traces = list(zip(run.routes, run.traces(sequence), strict=True))
    for route, trace in traces:
        totals[route.members] += trace.information
    if np.isfinite(value := float(objective.values(totals[:, None]).mean())):
        weights = objective.criterion.gradient(totals) / len(totals)
        for route, trace in traces:
            slopes += gradient(run, route, sequence, trace.history, Weights(weights[route.members], trace.excess))
    return Evaluation(value, slopes, -np.inf, [])


def _limits(run: LinearisedFilter, penalty: float, shifts: Floats, sequence: Floats) -> Evaluation:
    """A shift grows by a SLIGHT excess at most, since that of a runaway says nothing of the limit's worth."""
    traces, slopes = run.traces(sequence), np.zeros_like(sequence)
    moved = np.zeros((max(len(shifts), *(len(each.excess) for each in traces)), *traces[0].excess.shape[1:3]))
    shifts = moved + np.pad(shifts, [(0, len(moved) - len(shifts)), (0, 0), (0, 0)])
    value = penalty * np.sum(shifts**2)
    for route, trace in zip(run.routes, traces, strict=True):
        own = shifts[: len(trace.excess)]
        shifted = np.maximum(trace.excess + own[..., None], 0)
        if not np.isfinite(value := value - penalty * np.sum(shifted**2) + 0 * trace.strain.sum()):
            break
        moved[: len(own)] = np.maximum(moved[: len(own)], np.minimum(shifted.max(axis=3), own + SLIGHT))
        slopes += gradient(run, route, sequence, trace.history, Weights(0 * trace.information, -2 * penalty * shifted))
    return Evaluation(value, slopes, max(each.excess.max() for each in traces), [penalty * moved])


def _power(most: Floats, shifts: Floats, sequence: Floats) -> Evaluation:
    excess = np.mean(sequence**2, axis=0) / most - 1
    shifted = np.maximum(excess + shifts, 0)
    value, slopes = -np.sum(shifted**2 - shifts**2), -4 * shifted * sequence / (most * len(sequence))
    return Evaluation(POWER_PENALTY * value, POWER_PENALTY * slopes, excess.max(), [POWER_PENALTY * shifted])
