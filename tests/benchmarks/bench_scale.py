"""`oedflow run` at ten times the usual size, in each dimension in turn."""

from tempfile import TemporaryDirectory

from commands import measure, write_config
from harness import Row

from models import QUADRATIC


def chain(states, parameters):
    """A row of lags with a saturating link. Parameters beyond its poles are the output's weights."""
    poles, weights = [f"a{i}" for i in range(min(states, parameters))], [f"w{i}" for i in range(parameters - states)]
    values = {name: 0.3 + 0.05 * i for i, name in enumerate(poles)} | dict.fromkeys(weights, 0.5)
    links = ["u", "tanh(x0)", *(f"0.5*x{i}" for i in range(1, states))]
    moves = {
        f"x{i}": {"next": f"{poles[i] if i < len(poles) else 0.5}*x{i} + {links[i]}", "noise": 0.05}
        for i in range(states)
    }
    waves = "".join(f" + {name}*sin({1 + i // states}*x{i % states} + 1)" for i, name in enumerate(weights))
    outputs = {"y": {"mean": f"x{states - 1}{waves}", "noise": 1}}
    return str({"parameters": values, "inputs": ["u"], "states": moves, "outputs": outputs})


def case(samples=1000, more=""):
    return f"{{samples: {samples}, inputs: {{u: {{levels: [-1, -1/3, 1/3, 1]}}}}, {more}}}"


def by_gpo(iterations, particles, samples=1000):
    settings = (
        f"search: {{method: gpo, iterations: {iterations}}}, estimator: {{method: ffbsi, particles: {particles}}}"
    )
    return case(samples, f"{settings}, simulations: 0")


SIZES = {
    "samples": (1000, lambda size: (QUADRATIC, {"c": case(size)})),
    "particles": (2500, lambda size: (QUADRATIC, {"c": by_gpo(20, size)})),
    "GPO iterations": (500, lambda size: (QUADRATIC, {"c": by_gpo(size, 100, 100)})),
    "states": (2, lambda size: (chain(size, 2), {"c": case(200)})),
    "parameters": (2, lambda size: (chain(2, size), {"c": case(200)})),
    "cases": (
        10,
        lambda size: (QUADRATIC, {f"c{k}": case(30, "simulations: 0, search: {effort: 0.05}") for k in range(size)}),
    ),
}


def cost_at(build, size):
    with TemporaryDirectory() as folder:
        write_config(folder, *build(size))
        return measure(folder, "oedflow", "run", "config.yaml")


def run():
    for name, (usual, build) in SIZES.items():
        large = 10 if name == "states" else 10 * usual
        small, big = cost_at(build, usual), cost_at(build, large)
        note = (
            f"{big.seconds / small.seconds:.1f} times the {small.seconds:.1f} s of {usual:,}; "
            f"{big.megabytes:.0f} MB against {small.megabytes:.0f}"
        )
        yield Row(f"run with {large:,} {name}", big.seconds, note=note)
