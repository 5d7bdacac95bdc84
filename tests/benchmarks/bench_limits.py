"""Input sequences under limits: against the best known, a longer search, CasADi with IPOPT, and release 0.1.0."""

import json
import math
import time
from functools import cache
from tempfile import NamedTemporaryFile

import numpy as np
import yaml
from harness import ROOT, Row, run_peer

from limited_cases import CASES
from limited_plants import PLANTS, judged
from models import config_of
from oedflow import api
from oedflow.io.build import build_problem
from oedflow.io.examples import example_path
from oedflow.optimise.sequence import candidates
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.optimise.sequence.restraints import CLEARANCE
from oedflow.optimise.sequence.scenarios import refitted, settled

SEEDS, LONG_EFFORT, STARTS = range(1, 6), 30, 3
CASADI = ["casadi", "numpy"]
RELEASE = [f"oedflow @ git+file://{ROOT}@669c3ca", "numba==0.68.1", "numpy==2.4.6", "scipy==1.17.1"]
EXAMPLES = ["tanks", "reactor", "building", "battery", "bioreactor"]


def example(name):
    content = yaml.safe_load(example_path(name).read_text())
    for entry in content["cases"][name]["inputs"].values():
        if "given" in entry:
            entry["given"] = str(example_path(name).with_name(entry["given"]))
    return content


def with_settings(content, **settings):
    return content | {"cases": {name: case | settings for name, case in content["cases"].items()}}


def designed(content):
    """The inputs, and the time taken once all is compiled."""
    return _designed(json.dumps(content))


@cache
def _designed(text):
    content = json.loads(text)
    (name,) = content["cases"]
    api.design(with_settings(content, search={"effort": 0.001}), name)
    began = time.perf_counter()
    return api.design(content, name).answer.design[0].inputs, time.perf_counter() - began


def problem_of(content):
    stated = build_problem(api.load(content).job(*content["cases"]))
    return SequenceProblem.of(stated, stated.template())


def efficiency(problem, inputs, other):
    """Over fresh draws."""
    objective = problem.objective(problem.belief.draws(256, problem.rng("benchmark")), precise=True)
    return math.exp(objective.score(inputs) - objective.score(other))


def peer(script, requirements, task, python):
    with NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(task, file)
        file.flush()
        return run_peer(script, requirements, file.name, python=python)


def against_the_best_known():
    for name in PLANTS:
        runs = [designed(example(name) | {"seed": seed}) for seed in SEEDS]
        efficiencies, kept = np.transpose([judged(name, inputs[:, 0]) for inputs, _ in runs])
        note = (
            f"{efficiencies.min():.1%} to {efficiencies.max():.1%} of the best known; kept in {kept.min():.2%} or more"
        )
        yield Row(
            f"The {name}, five seeds", np.mean([each for _, each in runs]), note=note, sound=efficiencies.min() >= 0.99
        )


def against_a_longer_search():
    for name, texts in CASES.items():
        (inputs, taken), problem = designed(content := config_of(*texts)), problem_of(content)
        longer, theirs = designed(with_settings(content, search={"effort": LONG_EFFORT}))
        ratio = efficiency(problem, inputs, longer)
        yield Row(
            f"The {name}", taken, f"effort {LONG_EFFORT}", theirs, note=f"{ratio:.1%} as efficient", sound=ratio >= 0.98
        )


def against_casadi():
    """It starts from the best tuned usual signals, with our draws and the scenarios of our answer.

    Its answers break the limits in other draws, so they then retreat as ours would, until they keep them as often.
    """
    tanks = example("tanks")
    plain = {name: [*map(yaml.safe_load, texts)] for name, texts in CASES.items()}
    roots = {f"head{k}": f"max({x}, 0)/sqrt(sqrt({x}^2 + 0.01))" for k, x in ((1, "upper"), (2, "lower"))}
    plain["tanks"] = [tanks["models"]["tanks"] | {"define": roots}, tanks["cases"]["tanks"]]
    for name, (model, case) in plain.items():
        content = tanks if name == "tanks" else config_of(*CASES[name])
        (inputs, taken), problem = designed(content), problem_of(content)
        objective = refitted(candidates.prepare(problem), inputs, in_full=True)[0]
        usual = sorted(candidates.tuned_signals(problem, objective).values(), key=lambda each: -each.score())
        task = {"model": model, "case": case, "substeps": 2, "draws": objective.thetas.tolist()}
        task |= {
            "scenarios": objective.limits.thetas[:, :-1].tolist(),
            "starts": [each.inputs.tolist() for each in usual[:STARTS]],
        }
        ends = peer("casadi_design.py", CASADI, task, "3.14")
        kept = [settled(objective, np.array(each["inputs"]), CLEARANCE, in_full=True) for each in ends]
        ratios = [efficiency(problem, inputs, each.inputs) if each.is_admitted else np.inf for each in kept]
        needed = next((k + 1 for k, ratio in enumerate(ratios) if ratio < 1.01), STARTS)
        theirs, note = sum(each["seconds"] for each in ends[:needed]), f"{min(ratios):.1%} as efficient as their best"
        yield Row(f"The {name}", taken, "CasADi", theirs, 3 if name == "tanks" else None, note, min(ratios) >= 0.98)


def against_the_release():
    for name in EXAMPLES:
        (inputs, taken), quick = designed(content := example(name)), with_settings(content, search={"effort": 0.001})
        theirs = peer("released.py", RELEASE, [name, quick, content], "3.11")
        ratio = efficiency(problem_of(content), inputs, np.array(theirs["design"])[:, 1:])
        yield Row(
            f"The {name} example", taken, "0.1.0", theirs["seconds"], 4, f"{ratio:.1%} as efficient", ratio >= 0.99
        )


def run():
    for part in (against_the_best_known, against_a_longer_search, against_casadi, against_the_release):
        yield from part()
