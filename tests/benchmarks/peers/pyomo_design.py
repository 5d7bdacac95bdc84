"""A D-optimal input from Pyomo.DoE. Arguments: the name of the problem, its JSON, and the path of ipopt.

Each sample is one finite element with three Radau points. The solver starts from a square wave, with the
states simulated for it.
"""

import json
import logging
import sys
import time

import numpy as np
import pyomo.environ as pyo
from pyomo.contrib.doe import DesignOfExperiments
from pyomo.dae import ContinuousSet, DerivativeVar
from scipy.integrate import solve_ivp


def tanks(x, u, p):
    return {
        "upper": 0.04 * u["pump"] - p["drain1"] * x["upper"] ** 0.5,
        "lower": p["fill2"] * x["upper"] ** 0.5 - p["drain2"] * x["lower"] ** 0.5,
    }


RATES = {"tanks": tanks}[sys.argv[1]]
MODEL, CASE = json.loads(sys.argv[2])
STEP, SAMPLES, STATES = MODEL["sample_time"], CASE["samples"], list(MODEL["states"])


def knob(name, sample):
    return name, sample // CASE["inputs"][name]["hold"]


def first_guess(name, index):
    low, high = CASE["inputs"][name]["range"]
    return low + (high - low) * (0.6 if index // 4 % 2 else 0.2)


def simulate_guess(sample, start):
    inputs = {name: first_guess(*knob(name, sample)) for name in MODEL["inputs"]}

    def slopes(_, x):
        return list(RATES(dict(zip(STATES, x, strict=True)), inputs, MODEL["parameters"]).values())

    return solve_ivp(slopes, (0, STEP), start, dense_output=True, rtol=1e-6).sol


class Experiment:
    def get_labeled_model(self):
        m = pyo.ConcreteModel()
        m.t = ContinuousSet(initialize=range(SAMPLES))  # In samples.
        m.x = pyo.Var(STATES, m.t, bounds=(1e-6, None))
        m.slope = DerivativeVar(m.x, wrt=m.t)
        m.p = pyo.Var(list(MODEL["parameters"]), initialize=MODEL["parameters"])
        m.p.fix()
        knobs = sorted({knob(name, k) for name in MODEL["inputs"] for k in range(SAMPLES)})
        m.u = pyo.Var(
            knobs,
            initialize={key: first_guess(*key) for key in knobs},
            bounds={key: tuple(CASE["inputs"][key[0]]["range"]) for key in knobs},
        )
        pyo.TransformationFactory("dae.collocation").apply_to(m, nfe=SAMPLES - 1, ncp=3)
        state = [entry["initial"] for entry in MODEL["states"].values()]
        for name, value in zip(STATES, state, strict=True):
            m.x[name, 0].fix(value)
        m.balances = pyo.ConstraintList()
        for k in range(SAMPLES - 1):
            guess, inputs = simulate_guess(k, state), {name: m.u[knob(name, k)] for name in MODEL["inputs"]}
            for t in (t for t in m.t if k < t <= k + 1):
                state = guess((t - k) * STEP)
                rates = RATES({name: m.x[name, t] for name in STATES}, inputs, m.p)
                for name, value in zip(STATES, state, strict=True):
                    m.x[name, t].set_value(value)
                    m.balances.add(m.slope[name, t] == STEP * rates[name])
        m.experiment_inputs, m.experiment_outputs, m.measurement_error, m.unknown_parameters = (
            pyo.Suffix(direction=pyo.Suffix.LOCAL) for _ in range(4)
        )
        m.experiment_inputs.update((variable, None) for variable in m.u.values())
        m.unknown_parameters.update((variable, variable.value) for variable in m.p.values())
        for output in MODEL["outputs"].values():
            for k in range(1, SAMPLES):
                m.experiment_outputs[m.x[output["mean"], k]] = None
                m.measurement_error[m.x[output["mean"], k]] = output["noise"]
        return m


started = time.perf_counter()
solver = pyo.SolverFactory("ipopt", executable=sys.argv[3], options={"max_iter": 3000})
doe = DesignOfExperiments(Experiment(), scale_nominal_param_value=True, solver=solver, logger_level=logging.ERROR)
doe.run_doe()
found = doe.model.scenario_blocks[0].u
inputs = [
    [float(np.clip(found[knob(name, k)].value, *CASE["inputs"][name]["range"])) for name in MODEL["inputs"]]
    for k in range(SAMPLES)
]
ending = str(doe.results["Termination Condition"])
print(json.dumps({"seconds": time.perf_counter() - started, "inputs": inputs, "ending": ending}))
