"""Differential equations that nobody picked, and their solution by scipy, which shares no code with the library.

`python tests/generated_systems.py FIRST LAST` compares those seeds and prints a line for each that does not agree.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
from scipy.integrate import solve_ivp

KINDS = ("settling", "stiff", "oscillating", "saturating", "kinked", "pulsed", "linear")
ACCURACY = 1e-5
MOST_EVALUATIONS = 120_000
KNOTS, HEIGHTS = [-1, 0, 0.3, 0.35, 0.4, 1, 2], [-0.5, 0, 0.2, 1.5, 0.3, 0.8, 1]

DECAYS = {
    "smooth": ["{x}", "({x} + {x}^3)", "{x}*(1 + {y}^2)", "sinh({x})"],
    "saturating": ["tanh({p}*{x})", "{x}/(0.01*{p} + abs({x}))", "atan(5*{x})", "{x}/sqrt({p} + {x}^2)"],
    "kinked": ["sqrt(max({x}, 0))", "{x}*abs({x})", "({x} + 5*max({x} - 0.3*{p}, 0))", "max({x}, 0)^1.5"],
}
DRIVES = {
    "smooth": ["{y}", "{y}*{z}/(1 + {z}^2)", "sin({y})", "exp(-{y}^2)", "({y} - {z})/2"],
    "saturating": [
        "exp(9*({y} - {p}/3))/(1 + exp(9*({y} - {p}/3)))",
        "{y}^4/({p}/9 + {y}^4)",
        "log(1 + exp(20*{y}))/30",
    ],
    "kinked": ["min(max({y}, -0.2), 0.4*{p})", "abs({y} - 0.2*{p})", "curve({p}*{y})", "sqrt(max({y}, 0))"],
    "pulsed": [
        "exp(-((t - {at}*{p})/{width})^2)",
        "(tanh((t - {at})/{width}*9) - tanh((t - {at} - {width}*{p})/{width}*9))",
        "max(0, 1 - abs(t - {at}*{p})/{width})",
        "curve((t - {at})/{width} - {p})",
    ],
}


@dataclass
class System:
    """In natural units, which the reference uses. The library gets it in `units`, which may be far from those."""

    kind: str
    rates: dict
    initial: dict
    outputs: list
    parameters: dict
    sample_time: float
    inputs: np.ndarray
    longest_step: float
    units: dict

    def config(self):
        def rescaled(text):
            return re.sub(r"\b[xpt]\d*\b", lambda name: f"({name[0]}/{self.units[name[0]]!r})", text)

        states = {
            x: {
                "rate": f"{self.units[x] / self.units['time']!r}*({rescaled(rate)})",
                "initial": f"{self.units[x]!r}*({rescaled(self.initial[x])})",
            }
            for x, rate in self.rates.items()
        }
        return {
            "parameters": {name: value * self.units[name] for name, value in self.parameters.items()},
            "tables": {"curve": {"x": KNOTS, "y": HEIGHTS}},
            "inputs": ["u"],
            "sample_time": self.sample_time * self.units["time"],
            "states": states,
            "outputs": {f"y{x}": {"mean": rescaled(x), "noise": 1} for x in self.outputs},
        }


def generate(seed):
    rng, kind, parameters = np.random.default_rng(seed), KINDS[seed % len(KINDS)], {}
    names, sample_time = [f"x{i + 1}" for i in range(rng.integers(1, 5))], float(10 ** rng.uniform(-2, 1.7))
    samples, width = int(rng.integers(6, 16)), sample_time * 10 ** rng.uniform(-2.3, -1)

    def parameter(low=-0.3, high=0.3):
        parameters[name := f"p{len(parameters)}"] = float(10 ** rng.uniform(low, high))
        return name

    def term(choices, x):
        own = choices[kind] if kind in choices and rng.random() < 0.7 else choices["smooth"]
        text = choices["smooth"][0] if kind == "linear" else str(rng.choice(own))
        y, z = rng.choice([name for name in names if name < x] or ["u"], 2)
        values = {"x": x, "y": y, "z": z, "at": repr(sample_time * rng.uniform(0.2, 2.5)), "width": repr(width)}
        return text.format(**values, p=parameter() if "{p}" in text else "")

    rates = {}
    for x in names:
        is_fast = kind in ("stiff", "linear") and rng.random() < 0.5
        speed, drive = parameter(2, 7) if is_fast else parameter(-1, 1), term(DRIVES, x)
        feedback = f" - 0.3*{names[-1]}" if x == names[0] != names[-1] and rng.random() < 0.5 else ""
        if kind == "oscillating" or (kind in ("stiff", "linear") and rng.random() < 0.3):
            damping = parameter(-0.5, 0) if is_fast else parameter(-2.5, -0.5)
            rates[x] = f"{speed}*{x}0"
            rates[f"{x}0"] = f"{speed}*({drive} - {term(DECAYS, x)} - 2*{damping}*{x}0)"
        else:
            rates[x] = f"{speed}*({drive} - {term(DECAYS, x)}{feedback})"
    initial = {x: str(rng.choice(["0", "0", "1"])) if rng.random() < 0.8 else parameter() for x in rates}
    if kind == "pulsed":
        rates["t"], initial["t"] = "1", "0"
    inputs = np.repeat(rng.choice([0, 0, 1, 0.5], samples), rng.integers(1, 6, samples))[:samples]
    decades = 9 * (rng.random() < 0.4)
    units = {name: float(10 ** rng.uniform(-decades, decades)) for name in [*rates, *parameters, "time"]}
    longest_step = width / 3 if kind == "pulsed" else np.inf
    return System(kind, rates, initial, names, parameters, sample_time, inputs, longest_step, units)


def _curve(x):
    slopes = np.r_[0, np.diff(HEIGHTS) / np.diff(KNOTS), 0]
    return np.interp(x.real, KNOTS, HEIGHTS) + 1j * x.imag * slopes[np.searchsorted(KNOTS, x.real)]


FUNCTIONS = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "sinh", "tanh")},
    "atan": np.arctan,
    "abs": lambda x: np.where(np.real(x) < 0, -x, x),
    "max": lambda a, b: np.where(np.real(a) > np.real(b), a, b),
    "min": lambda a, b: np.where(np.real(a) < np.real(b), a, b),
    "curve": lambda x: _curve(x + 0j),
}
STEP = 1e-60


def reference(system, method="LSODA", tolerance=1e-11, absolute=1e-13, most_evaluations=MOST_EVALUATIONS):
    """The outputs (samples, outputs, 1 + p) with their derivatives by a complex step, or None if scipy fails."""
    p, n, calls = len(system.parameters), len(system.rates), [0]
    stepped = np.array([*system.parameters.values()])[:, None] * (1 + 1j * STEP * np.eye(p))
    scope = FUNCTIONS | dict(zip(system.parameters, stepped, strict=True))
    rates, initial = (
        compile(f"[{', '.join(texts.values())}]".replace("^", "**"), "system", "eval")
        for texts in (system.rates, system.initial)
    )

    def unstepped(values):
        table = np.empty((n, p), complex)
        for row, value in zip(table, values, strict=True):
            row[:] = value
        return np.column_stack([table[:, 0].real, table.imag / STEP]).ravel()

    def slopes(_, flat, u):
        calls[0] += 1
        if calls[0] > most_evaluations:
            raise TimeoutError
        table = flat.reshape(n, 1 + p)
        scope.update(zip(system.rates, table[:, :1] + 1j * STEP * table[:, 1:], strict=True), u=u)
        return unstepped(eval(rates, scope))

    run = [unstepped(eval(initial, scope))]
    options = {"rtol": tolerance, "atol": absolute}
    for k, u in enumerate(system.inputs[:-1]):
        longest = system.longest_step if k < 6 else np.inf
        try:
            with np.errstate(all="ignore"):
                end = solve_ivp(
                    slopes, (0, system.sample_time), run[-1], method, args=(u,), max_step=longest, **options
                )
        except TimeoutError, ValueError:
            return None
        if not end.success or not np.isfinite(end.y[:, -1]).all():
            return None
        run.append(end.y[:, -1])
    return np.array(run).reshape(-1, n, 1 + p)[:, [list(system.rates).index(x) for x in system.outputs]]


def ours(system):
    """The same from the library, with the simulated outputs and the information, all in relative parameters."""
    from oedflow.estimators.choice import estimate_information
    from oedflow.estimators.extended.prediction import noise_free_laws
    from oedflow.estimators.planning import plan
    from oedflow.estimators.settings import AutoEstimator
    from oedflow.experiment.experiment import Experiment
    from oedflow.formulas.definition import ModelSpec
    from oedflow.model.model import Model

    model = Model(ModelSpec.model_validate(system.config()))
    experiment, theta = Experiment.regular(model.spec, system.inputs[:, None]), model.nominal
    setup = plan(model, experiment)
    laws = noise_free_laws(setup, setup.fine_tolerance)[0] * np.r_[1, theta]
    information = estimate_information(model, experiment, AutoEstimator(), np.random.default_rng(0)).matrix
    return laws, setup.simulate(None, 1).outputs[0], information * np.outer(theta, theta)


def discrepancy(found, expected):
    """The largest error in a state, a sensitivity or the information, beside the size of its own kind."""
    laws, simulated, information = found
    floor = 1e-4 * max(np.abs(expected[..., 0]).max(), 1e-3)  # scipy's absolute tolerance hides what is smaller.
    sizes = np.abs(expected).max(axis=(0, 1)) + floor
    slopes = expected[..., 1:].reshape(-1, len(information))
    norms = np.linalg.norm(slopes, axis=0) + floor
    return max(
        (np.abs(laws - expected) / sizes).max(),
        (np.abs(simulated - expected[..., 0]) / sizes[0]).max(),
        (np.abs(information - slopes.T @ slopes) / np.outer(norms, norms)).max(),
    )


def compare(seed):
    """An outcome and its detail. scipy counts as solving a system if two of its methods agree on it."""
    from oedflow.errors import ModelFailure

    system = generate(seed)
    try:
        found = ours(system)
    except ModelFailure as failure:
        found = str(failure)
    references = []
    for method in ("LSODA", "BDF", "DOP853"):
        if (expected := reference(system, method)) is None:
            continue
        if not isinstance(found, str) and (gap := discrepancy(found, expected)) < ACCURACY:
            return "agrees", gap
        flat = expected[..., 1:].reshape(-1, len(system.parameters))
        if any(discrepancy((expected, expected[..., 0], flat.T @ flat), other) < ACCURACY for other in references):
            return ("refused", found) if isinstance(found, str) else ("differs", gap)
        references.append(expected)
    return ("both fail", found) if isinstance(found, str) else ("scipy fails", "")


if __name__ == "__main__":
    tally = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        outcome, detail = compare(seed)
        tally[outcome] += 1
        if outcome != "agrees":
            print(seed, generate(seed).kind, outcome, detail, flush=True)
    print(dict(tally))
