"""A D-optimal input by CasADi and IPOPT: single shooting, with every scenario's states constrained at each sample.

Usage: python casadi_design.py TASK.json. It prints each start's inputs and seconds.
"""

import json
import sys
import time
from pathlib import Path

import casadi as ca
import numpy as np

task = json.loads(Path(sys.argv[1]).read_text())
model, case, substeps = task["model"], task["case"], task["substeps"]
x, u, theta = (ca.SX.sym(key, len(model[key])) for key in ("states", "inputs", "parameters"))
names = {
    name: own[k]
    for own, key in ((x, "states"), (u, "inputs"), (theta, "parameters"))
    for k, name in enumerate(model[key])
}


def formula(text):
    return eval(str(text).replace("^", "**"), {"sqrt": ca.sqrt, "sin": ca.sin, "cos": ca.cos, "max": ca.fmax}, names)


names |= model.get("constants", {})
for name, text in model.get("define", {}).items():
    names[name] = formula(text)
states, outputs = model["states"].values(), model["outputs"].values()
rates = ca.Function("rates", [x, u, theta], [ca.vertcat(*(formula(each["rate"]) for each in states))])
start = ca.vertcat(ca.SX(0, 1), *(formula(each.get("initial", 0)) for each in states))
seen = ca.vertcat(*(formula(each["mean"]) / each["noise"] for each in outputs))
after, h = x, model["sample_time"] / substeps
for _ in range(substeps):
    a = rates(after, u, theta)
    b = rates(after + h / 2 * a, u, theta)
    c = rates(after + h / 2 * b, u, theta)
    after = after + h / 6 * (a + 2 * b + 2 * c + rates(after + h * c, u, theta))

tangent, samples, p = ca.SX.sym("tangent", x.numel(), theta.numel()), case["samples"], theta.numel()
both, moved = ca.vertcat(x, ca.vec(tangent)), ca.jacobian(after, x) @ tangent + ca.jacobian(after, theta)
slopes = ca.jacobian(seen, x) @ tangent
step = ca.Function("step", [both, u, theta], [ca.vertcat(after, ca.vec(moved)), slopes.T]).mapaccum(samples)
first = ca.Function("first", [theta], [ca.vertcat(start, ca.vec(ca.jacobian(start, theta)))])
plain = ca.Function("plain", [x, u, theta], [after]).mapaccum(samples)
matrix = ca.SX.sym("matrix", p, p)
log_det = ca.Function("log_det", [matrix], [ca.sum1(ca.log(ca.ldl(matrix)[0]))])

specs = [case["inputs"][name] for name in model["inputs"]]
values = [ca.MX.sym("values", samples // spec.get("hold", 1)) for spec in specs]
inputs = ca.horzcat(
    *(own[list(np.arange(samples) // spec.get("hold", 1))] for own, spec in zip(values, specs, strict=True))
).T
criterion, rows, lows, highs = 0, [], [], []
for draw in task["draws"]:
    roots = step(first(draw), inputs, ca.repmat(draw, 1, samples))[1]
    criterion += log_det(roots @ roots.T) / (p * len(task["draws"]))
for scenario in task["scenarios"]:
    run = plain(first(scenario)[: x.numel()], inputs, ca.repmat(scenario, 1, samples))
    for name, (low, high) in case["limits"].items():
        rows.append(run[list(model["states"]).index(name), :].T)
        lows, highs = lows + [float(low)] * samples, highs + [float(high)] * samples
for own, spec in zip(values, specs, strict=True):
    if "max_step" in spec:
        rows.append(ca.diff(own))
        lows, highs = lows + [-spec["max_step"]] * rows[-1].numel(), highs + [spec["max_step"]] * rows[-1].numel()

options = {"hessian_approximation": "limited-memory", "max_iter": 300, "tol": 1e-4, "print_level": 0, "sb": "yes"}
problem = {"x": ca.vertcat(*values), "f": -samples * criterion, "g": ca.vertcat(*rows)}
solver = ca.nlpsol("solver", "ipopt", problem, {"ipopt": options, "print_time": False})
ends = np.vstack([[spec["range"]] * own.numel() for own, spec in zip(values, specs, strict=True)]).T
found = []
for guess in map(np.array, task["starts"]):
    began = time.perf_counter()
    point = np.concatenate([guess[:: spec.get("hold", 1), j] for j, spec in enumerate(specs)])
    end = solver(x0=point, lbx=ends[0], ubx=ends[1], lbg=lows, ubg=highs)["x"]
    sequence = ca.Function("sequence", [problem["x"]], [inputs.T])(end).full()
    found.append({"inputs": sequence.tolist(), "seconds": time.perf_counter() - began})
print(json.dumps(found))
