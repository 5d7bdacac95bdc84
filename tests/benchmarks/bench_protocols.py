"""Designs of whole experiments: against Pyomo.DoE and pydex, at ten times the size, and against a longer search.

The peers' designs are scored by scipy. No time includes imports, and only the first run's includes compilation.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
from bench_ode import PEER, ipopt
from bench_regression import PYDEX
from harness import Row, run_peer, seconds
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import sampled_plants as plants
from models import config_of
from oedflow import api
from protocol_cases import (
    BATCH,
    BATCH_INPUTS,
    COMPARTMENTS,
    FISHING,
    FISHING_CASE,
    ONE_DOSE,
    REACTOR,
    REACTOR_CASE,
    UNKNOWN_ORDER,
    UNKNOWN_ORDER_CASE,
    VARIED,
)

SEEDS = range(1, 6)
TIMES = f"{{times: {{count: 3, range: [0, 48]}}, {ONE_DOSE}}}"
BATCHES = f"{{experiments: 100, times: {{count: 1, range: [0, 10]}}, {BATCH_INPUTS}}}"
PINENE = VARIED["Pinene, two of five outputs"][0]
FIRST_RUN = "import json, sys; from oedflow import api; api.design(json.loads(sys.argv[1]), 'c')"


def designs(model, case):
    """One from each seed, and their mean time."""
    configs = [api.load(config_of(model, case) | {"seed": seed}) for seed in SEEDS]
    taken = seconds(lambda: [api.design(each, "c") for each in configs], repeats=3)
    return [api.design(each, "c") for each in configs], taken / len(SEEDS)


def first_run(task, model, case):
    with tempfile.TemporaryDirectory() as cache:
        started, command = time.perf_counter(), [sys.executable, "-c", FIRST_RUN, json.dumps(config_of(model, case))]
        subprocess.run(command, check=True, env=os.environ | {"OEDFLOW_CACHE": cache})
    return Row(f"{task}, first run", time.perf_counter() - started, note="With imports and an empty cache")


def against_pyomo():
    theirs, (found, taken) = run_peer("pyomo_reactor.py", PEER, ipopt()), designs(REACTOR, REACTOR_CASE)
    other = plants.reactor(theirs["charge"], theirs["T"][:8])
    gain = min(plants.efficiency(plants.reactor(each.design.charge[0], each.design["T"][:8]), other) for each in found)
    note = f"Ours is {gain:.3f} times as informative; ipopt ended {theirs['ending']}"
    yield Row("Pyomo.DoE's reactor", taken, "Pyomo.DoE 6.11", theirs["seconds"], 10, note, gain >= 0.999)
    yield first_run("Pyomo.DoE's reactor", REACTOR, REACTOR_CASE)


def after_a_dose(_, time):
    def means(theta):
        return theta[0] * (np.exp(-theta[1] * time) - np.exp(-theta[2] * time))

    return plants.information_of(means, [21.8, 0.05884, 4.298], 1)


def in_a_batch(temperature, charge, time):
    return plants.information_of(
        lambda theta: plants.batch_states(theta, temperature, charge, time), plants.BATCH_THETA, 0.02
    )


def of_pinene(_, time):
    def means(theta):
        k1, k2, k3, k4, k5 = theta
        rates = np.zeros((5, 5))
        rates[[1, 2, 3, 4, 2], [0, 0, 2, 2, 4]] = k1, k2, k3, k4, k5
        return 100 * expm(time * (rates - np.diag(rates.sum(axis=0))))[:, 0]

    return plants.information_of(means, [5.9e-5, 3e-5, 2e-5, 2.7e-4, 4e-5], [1, 1, 0.5, 0.5, 1])


def of_unknown_order(charge, temperature, time):
    def means(theta):
        level, energy, power, nu = theta
        k = np.exp(level + energy * (temperature - 273.15) / temperature)
        solved = solve_ivp(lambda _, x: -k * x**power, (0, time + 1e-12), [charge], rtol=1e-11, atol=1e-13)
        return np.array([left := solved.y[0, -1], nu * (charge - left)])

    return plants.information_of(means, [-4.50424, 2.20166, 1, 0.5], 1)


def against_pydex():
    problems = {
        ("order", 1): ("pydex's reaction, one time each", UNKNOWN_ORDER, UNKNOWN_ORDER_CASE % 1, of_unknown_order),
        ("order", 2): ("pydex's reaction, two times each", UNKNOWN_ORDER, UNKNOWN_ORDER_CASE % 2, of_unknown_order),
        ("dose", 1): ("Sampling times after a dose", COMPARTMENTS, TIMES, after_a_dose),
        ("pinene", 1): ("Sampling times for pinene", PINENE, "times: {count: 20, range: [0, 40000]}", of_pinene),
        ("batch", 1): ("Sampling times, temperatures and charges", BATCH, BATCHES, in_a_batch),
    }
    for arguments, (task, model, case, information) in problems.items():
        theirs, (found, taken) = run_peer("pydex_times.py", PYDEX, *arguments, python="3.14"), designs(model, case)
        support = np.array(theirs["support"])
        other = sum(row[-1] * information(*row[:-1]) for row in support) / support[:, -1].sum()
        gain = min(plants.efficiency(np.array(each.summary["information"]), other) for each in found)
        peer, note = f"pydex with {theirs['solver']}", f"Ours is {gain:.3f} times as informative"
        yield Row(task, taken, peer, theirs["seconds"], 10, note, gain >= 0.999)
        yield first_run(task, model, case)


def hard_known_optima():
    found, taken = designs(FISHING, FISHING_CASE)
    worst = max(np.trace(np.linalg.inv(plants.fishing(each.design))) for each in found)
    yield Row("Sager's fishing problem", taken, note=f"tr F⁻¹ {worst:.6f}, for 0.037075", sound=worst < 0.037075)
    for quantity, variance in (("area", 2193.9), ("peak_time", 0.028138)):
        case = f"{{times: {{count: 150, range: [0, 48]}}, criterion: {{c: {quantity}}}, {ONE_DOSE}}}"
        found, taken = designs(COMPARTMENTS, case)
        least = min(variance / (150 * each.summary["standard_errors"][quantity] ** 2) for each in found)
        yield Row(f"Atkinson's {quantity}, 150 samples", taken, note=f"{least:.2%} efficient", sound=least >= 0.999)


def at_ten_times_the_size():
    cases = {
        "experiments": lambda size: f"{{experiments: {size}, times: {{count: 3, range: [0, 10]}}, {BATCH_INPUTS}}}",
        "candidate times": lambda size: (
            f"{{experiments: 4, times: {{count: 3, range: [0, 10], every: {10 / size}}}, {BATCH_INPUTS}}}"
        ),
    }
    for name, sizes in (("experiments", (10, 100, 1000, 10_000)), ("candidate times", (100, 1000, 10_000))):
        before = math.inf
        for size in sizes:
            config = api.load(config_of(BATCH, cases[name](size)))
            taken = seconds(lambda config=config: api.design(config, "c").design, repeats=1, warm_up=before == math.inf)
            yield Row(f"Batch reaction, {size:,} {name}", taken, sound=taken < 12 * before)
            before = taken


def against_a_longer_search():
    for name, (model, case) in VARIED.items():
        longer = config_of(model, case)
        longer["cases"]["c"]["search"] = {"effort": 30}
        api.design(config := api.load(config_of(model, case)), "c")
        started = time.perf_counter()
        table, taken = api.design(config, "c").design, time.perf_counter() - started
        (best,) = api.score(longer, "c", table).summary["baselines"]
        share = best.get("average_efficiency", best["efficiency"])
        yield Row(name, taken, note=f"{share:.2%} of a search with effort 30", sound=share >= 0.99)


def run():
    for part in (against_pyomo, against_pydex, hard_known_optima, at_ten_times_the_size, against_a_longer_search):
        yield from part()
