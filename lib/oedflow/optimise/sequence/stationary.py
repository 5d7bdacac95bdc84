"""Searching on the true information, for models whose linearisation misleads.

That happens under strong process noise, which also makes a model forget quickly. So stationary inputs are
enough, and a short run tells what each is worth. Two searches share the work: Gaussian process optimisation over
Markov inputs, and an evolution of repeating patterns.
"""

import math
from dataclasses import dataclass

import numpy as np

from oedflow.arrays import Floats
from oedflow.errors import ModelFailure
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.space import InputSpace
from oedflow.goals.objective import Objective
from oedflow.optimise.gpo.family import Family
from oedflow.optimise.gpo.search import maximise
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.optimise.sequence import candidates, limits
from oedflow.optimise.sequence.candidates import Candidate
from oedflow.optimise.sequence.patterns import best_patterns
from oedflow.optimise.sequence.problem import SequenceProblem

SHORT_RUN = 120
"""In held values."""
SECONDS = 12.0
"""The work at effort 1, as the estimators count it."""
GPO_SHARE = 0.15
FEWEST_TRIALS, MOST_TRIALS = 60, 800
MOST_LETTERS = 16
_ANY_ERROR = 10.0


@dataclass(frozen=True)
class ShortRuns:
    """The true information of short inputs, scaled up to the whole experiment."""

    problem: SequenceProblem
    objective: Objective
    """Shortened. It tells which inputs strain the limits."""

    def estimate(self, inputs: Floats, purpose: str, error: float = _ANY_ERROR) -> tuple[Floats, float]:
        """The total information, none for an input that fails or breaks a limit, and the work that it took."""
        problem, unusable = self.problem, np.zeros_like(self.problem.previous_information)
        if self.objective.strain(inputs[..., None])[0] > candidates.FINE:
            return unusable, 0.0
        try:
            each = problem.truth(inputs, purpose, error)
        except ModelFailure:
            return unusable, 0.0
        return problem.space.samples / len(inputs) * each.matrix + problem.previous_information, each.work


def stationary_candidates(
    problem: SequenceProblem, objective: Objective, best: Candidate, effort: float
) -> list[Candidate] | None:
    """None if the true information costs too much to search at this effort."""
    space, rng = problem.space, problem.rng("challengers")
    samples = min(space.samples, SHORT_RUN * int(space.bounds.hold[space.bounds.free].min()))
    runs = ShortRuns(problem, objective.shortened(samples))
    work = runs.estimate(best.inputs[:samples], "short")[1] or best.truth.work
    trials = int(effort * min(SECONDS / work, MOST_TRIALS))
    if trials < FEWEST_TRIALS:
        return None
    entries = {"patterns": best_patterns(space, samples, problem.criterion, runs.estimate, best.inputs, trials, rng)}
    if 2 ** len(space.bounds.free) <= MOST_LETTERS:
        entries["gpo"] = _by_gpo(runs, int(GPO_SHARE * trials), rng)
    kept = [
        (name, inputs)
        for name, inputs in entries.items()
        if not problem.limits or limits.check(problem, space.experiment(inputs), rng).holds
    ]
    try:
        return candidates.judge(problem, objective, kept)
    except ModelFailure:
        return []


def _by_gpo(runs: ShortRuns, iterations: int, rng: np.random.Generator) -> Floats:
    problem, short = runs.problem, runs.objective.space
    specs = _alphabets(short)
    order = 2 if len(specs) == 1 and all(len(spec.levels or ()) <= 3 for spec in specs.values()) else 1

    def realise(space: InputSpace, point: Floats, rng: np.random.Generator) -> Floats:
        chosen = Family("markov", order, specs, space.samples).draw(point, rng)
        return space.nearest(space.with_given(chosen)[..., None])[..., 0]

    def score(point: Floats, rng: np.random.Generator) -> float:
        total = runs.estimate(realise(short, point, rng), "short")[0]
        return len(total) * float(problem.criterion.value(total))

    settings = GpoSearch(method="gpo", iterations=iterations)
    optimum = maximise(score, Family("markov", order, specs, short.samples), settings, rng)
    return realise(problem.space, optimum.point, rng)


def _alphabets(space: InputSpace) -> dict[str, InputSpec]:
    """A few values for each chosen input, so that their combinations stay few."""
    bounds = space.bounds
    most = max(2, min(5, math.floor(MOST_LETTERS ** (1 / len(bounds.free)))))
    specs = {}
    for j in bounds.free:
        count, (low, high) = bounds.level_counts[j], bounds.usual[j]
        levels = bounds.levels[j, :count] if 0 < count <= most else np.linspace(low, high, most)
        specs[space.names[j]] = InputSpec(levels=levels.tolist(), hold=int(bounds.hold[j]))
    return specs
