"""How good the default search is: against the best designs known, and against itself at 30 times the effort."""

import math
import time
from dataclasses import replace

import numpy as np
from harness import Row

from models import BEST_KNOWN, sequence_problem
from oedflow import operations
from varied_cases import CASES

SEEDS = 5
LONG_EFFORT = 30


def designed(model, case, seed=1):
    """The problem, its design, and the processor time taken."""
    problem, start = sequence_problem(model, case, seed=seed), time.process_time()
    return problem, operations.design(problem), time.process_time() - start


def run():
    for name, (model, levels, best) in BEST_KNOWN.items():
        runs = [
            designed(model, f"{{samples: 1000, inputs: {{u: {{levels: {levels}}}}}}}", seed) for seed in range(SEEDS)
        ]
        worst = min(design.summary.log_det for _, design, _ in runs)
        note = f"worst of {SEEDS} seeds {worst:.3f}; best known {best:.3f}"
        yield Row(f"Design of {name}", min(taken for *_, taken in runs), note=note, sound=worst > best - 0.01)
    for name, (model, case) in CASES.items():
        designed(model, f"{case[:-1]}, search: {{effort: 0.01}}}}")  # Compiles.
        problem, usual, taken = designed(model, case)
        _, long, long_taken = designed(model, f"{case[:-1]}, search: {{effort: {LONG_EFFORT}}}}}", seed=2)
        both = usual.experiments[0].inputs, long.experiments[0].inputs
        if assumed := usual.summary.assumed_sd:  # The search was for the average over this doubt, here by fresh draws.
            doubts = np.array([assumed.get(parameter, 0.0) for parameter in problem.model.parameters])
            problem = replace(problem, seed=3, belief=replace(problem.belief, doubts=doubts))
        values = [problem.true_value(inputs, problem.truth(inputs, "both")) for inputs in both]
        efficiency = math.exp(values[0] - values[1])
        note = f"{efficiency:.1%} as efficient"
        yield Row(f"Design: {name}", taken, f"effort {LONG_EFFORT}", long_taken, note=note, sound=efficiency >= 0.98)
