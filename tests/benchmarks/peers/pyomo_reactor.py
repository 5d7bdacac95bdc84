"""The D-optimal experiment for the reactor that ships with Pyomo.DoE, set up as its example. Argument: ipopt's path."""

import json
import logging
import sys
import time

import pyomo.environ as pyo
from pyomo.contrib.doe import DesignOfExperiments
from pyomo.contrib.doe.examples.reactor_experiment import ReactorExperiment

DATA = {
    "CA0": 5.0,
    "CA_bounds": [1.0, 5.0],
    "CB0": 0.0,
    "CC0": 0.0,
    "t_range": [0, 1],
    "T_bounds": [300, 700],
    "A1": 84.79,
    "A2": 371.72,
    "E1": 7.78,
    "E2": 15.05,
    "control_points": {k / 8: 300 if k else 500 for k in range(9)},
}


def solve():
    started = time.perf_counter()
    solver = pyo.SolverFactory("ipopt", executable=sys.argv[1], options={"max_iter": 3000})
    doe = DesignOfExperiments(
        ReactorExperiment(data=DATA, nfe=10, ncp=3),
        objective_option="determinant",
        scale_nominal_param_value=True,
        solver=solver,
        logger_level=logging.ERROR,
    )
    doe.run_doe()
    charge, *temperatures = doe.results["Experiment Design"]
    ending = str(doe.results["Termination Condition"])
    return {"seconds": time.perf_counter() - started, "charge": charge, "T": temperatures, "ending": ending}


print(json.dumps(min((solve() for _ in range(3)), key=lambda run: run["seconds"])))
