"""D-optimal sampling times by pydex, with the faster of its free solvers.

Arguments: the name of the problem, and the samples in each experiment.
"""

import contextlib
import itertools
import json
import sys
import time

import numpy as np
from cvxpy import SolverError
from pydex.core.designer import Designer
from scipy.integrate import odeint


def dose(ti_controls, sampling_times, model_parameters):
    c, a, b = model_parameters
    states = odeint(lambda x, _: [-b * x[0], (b - a) * c * x[0] - a * x[1]], [ti_controls[0], 0], sampling_times)
    return states[:, 1:]


def batch(ti_controls, sampling_times, model_parameters):
    temperature, charge = ti_controls
    r1, r2 = model_parameters[::2] * np.exp(model_parameters[1::2] * (1 / 330 - 1 / temperature))
    return odeint(lambda x, _: [-r1 * x[0] ** 2, r1 * x[0] ** 2 - r2 * x[1]], [charge, 0], sampling_times)


def pinene(ti_controls, sampling_times, model_parameters):
    k1, k2, k3, k4, k5 = 1e-5 * model_parameters

    def rates(x, _):
        return [
            -(k1 + k2) * x[0],
            k1 * x[0],
            k2 * x[0] - (k3 + k4) * x[2] + k5 * x[4],
            k3 * x[2],
            k4 * x[2] - k5 * x[4],
        ]

    return odeint(rates, [100, 0, 0, 0, 0], sampling_times) / [1, 1, 0.5, 0.5, 1]


def order(ti_controls, sampling_times, model_parameters):
    (charge, temperature), (level, energy, power, nu) = ti_controls, model_parameters
    k = np.exp(level + energy * (temperature - 273.15) / temperature)
    return odeint(lambda x, _: [-(r := k * max(x[0], 0) ** power), nu * r], [charge, 0], sampling_times)


SAMPLES = int(sys.argv[2])
SIMULATE, THETA, AXES, TIMES = {
    "order": (
        order,
        [-4.50424, 2.20166, 1, 0.5],
        [np.linspace(1, 5, 11), np.linspace(273.15, 323.15, 11)],
        np.linspace(0, 200, 11),
    ),
    "dose": (dose, [21.8, 0.05884, 4.298], [[1.0]], np.linspace(0, 48, 481)),
    "pinene": (pinene, [5.9, 3.0, 2.0, 27.0, 4.0], [[1.0]], np.linspace(0, 40_000, 401)),
    "batch": (
        batch,
        [0.5, 6000, 0.15, 9000],
        [np.linspace(310, 360, 11), np.linspace(0.5, 2, 4)],
        np.linspace(0, 10, 51),
    ),
}[sys.argv[1]]


def solve(optimizer):
    started, settings = time.perf_counter(), np.array(list(itertools.product(*AXES)))
    designer = Designer()
    designer.simulate = SIMULATE
    designer.model_parameters = np.array(THETA, dtype=float)
    designer.ti_controls_candidates = settings
    designer.sampling_times_candidates = np.tile(TIMES, (len(settings), 1))
    designer.initialize(verbose=0)
    sampling = {"optimize_sampling_times": True} | ({"n_spt": SAMPLES} if SAMPLES > 1 else {})
    designer.design_experiment(designer.d_opt_criterion, package="cvxpy", optimizer=optimizer, write=False, **sampling)
    seconds, weights = time.perf_counter() - started, np.reshape(designer.efforts, (len(settings), -1))
    sets = designer.spt_candidates_combs[0] if SAMPLES > 1 else np.arange(len(TIMES))[:, None]
    support = [[*settings[i], TIMES[k], weights[i, j]] for i, j in np.argwhere(weights > 1e-5) for k in sets[j]]
    return {"seconds": seconds, "solver": optimizer, "support": support}


runs = []
for optimizer in ("CLARABEL", "SCS") * 2:
    with contextlib.redirect_stdout(sys.stderr), contextlib.suppress(SolverError):
        runs.append(solve(optimizer))
print(json.dumps(min(runs, key=lambda run: run["seconds"])))
