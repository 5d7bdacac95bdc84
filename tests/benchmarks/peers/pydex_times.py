"""D-optimal sampling times after a dose, by pydex with each of its free solvers. The states are integrated by scipy."""

import contextlib
import json
import sys
import time

import numpy as np
from pydex.core.designer import Designer
from scipy.integrate import odeint

TIMES = np.linspace(0, 48, 481)


def simulate(ti_controls, sampling_times, model_parameters):
    c, a, b = model_parameters
    states = odeint(lambda x, _: [-b * x[0], (b - a) * c * x[0] - a * x[1]], [ti_controls[0], 0], sampling_times)
    return states[:, 1:]


def solve(optimizer):
    started = time.perf_counter()
    designer = Designer()
    designer.simulate = simulate
    designer.model_parameters = np.array([21.8, 0.05884, 4.298])
    designer.ti_controls_candidates = np.array([[1.0]])
    designer.sampling_times_candidates = TIMES[None]
    designer.initialize(verbose=0)
    designer.design_experiment(
        designer.d_opt_criterion, package="cvxpy", optimizer=optimizer, optimize_sampling_times=True, write=False
    )
    weights = np.clip(designer.efforts, 0, None).ravel()
    return {
        "seconds": time.perf_counter() - started,
        "solver": optimizer,
        "times": TIMES.tolist(),
        "weights": weights.tolist(),
    }


with contextlib.redirect_stdout(sys.stderr):
    runs = [solve(optimizer) for optimizer in ("CLARABEL", "SCS") for _ in range(2)]
print(json.dumps(min(runs, key=lambda run: run["seconds"])))
