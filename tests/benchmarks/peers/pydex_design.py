"""A D-optimal design by pydex, with each of its free solvers. Prints the times and the log determinants."""

import contextlib
import itertools
import json
import sys
import time

import numpy as np
from pydex.core.designer import Designer


def compartments(ti_controls, model_parameters):
    (x,), (c, a, b) = ti_controls, model_parameters
    return np.array([c * (np.exp(-a * x) - np.exp(-b * x))])


def inhibition(ti_controls, model_parameters):
    (x, z), (v, k, ki, n) = ti_controls, model_parameters
    return np.array([v * x**n / (k * (1 + z / ki) + x**n)])


PROBLEMS = {
    "compartments": (compartments, [21.8, 0.05884, 4.298], [np.linspace(0, 48, 481)]),
    "inhibition": (inhibition, [10, 0.3, 2, 1.5], [np.linspace(0.01, 5, 21), np.linspace(0, 20, 21)]),
}


def solve(name, package, optimizer):
    model, theta, axes = PROBLEMS[name]
    start = time.perf_counter()
    designer = Designer()
    designer.simulate = model
    designer.model_parameters = np.array(theta, dtype=float)
    designer.ti_controls_candidates = np.array(list(itertools.product(*axes)))
    designer.initialize(verbose=0)
    designer.design_experiment(designer.d_opt_criterion, package=package, optimizer=optimizer, write=False)
    seconds = time.perf_counter() - start
    weights = np.clip(designer.efforts, 0, None).ravel()
    points = designer.ti_controls_candidates
    return {"seconds": seconds, "solver": optimizer, "points": points.tolist(), "weights": weights.tolist()}


results = []
for solver in (("cvxpy", "CLARABEL"), ("cvxpy", "SCS")):
    with contextlib.redirect_stdout(sys.stderr):
        results.append(min((solve(sys.argv[1], *solver) for _ in range(2)), key=lambda run: run["seconds"]))
print(json.dumps(results))
