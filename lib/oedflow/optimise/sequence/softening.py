"""The model that a search integrates, in which the root of a kink is straight close to 0.

A tank's outflow sqrt(max(h, 0)) has an infinite slope as it runs dry. That takes the integrator hundreds of steps, and
leaves no gradient to follow. Good inputs often empty a tank, so the search takes z/(z² + ε²)^¼ for the root of z.
"""

from collections.abc import Iterator

import numpy as np

from oedflow.arrays import Floats
from oedflow.experiment.events import UNDIVIDED
from oedflow.experiment.schedule import Scheduler
from oedflow.experiment.simulate import NOISY_TOLERANCE, simulate
from oedflow.experiment.space import InputSpace
from oedflow.formulas import syntax
from oedflow.formulas.evaluation import evaluate
from oedflow.formulas.graph import exponent_of_root
from oedflow.formulas.syntax import Tree
from oedflow.model.model import Model

WIDTH = 0.005
"""Of the argument's largest value. In the tanks example three times this still finds the best input."""


def softened(model: Model, space: InputSpace, trials: Floats, limits: Floats) -> Model:
    """The scale is that of a batch of inputs, while they keep the states' `limits` (states, 2)."""
    rates = [model.spec.expand(state.rate) for state in model.spec.states.values() if state.rate]
    arguments = [
        z for z in dict.fromkeys(*_kinked_roots(rate) for rate in rates) if syntax.names(z) & set(model.states)
    ]
    if not arguments:
        return model
    points = []
    for experiment in map(space.experiment, np.moveaxis(trials, 2, 0)):
        scheduler, theta = Scheduler(model, experiment, UNDIVIDED), model.nominal
        states = simulate(model, theta, experiment, scheduler=scheduler, tolerance=NOISY_TOLERANCE).states[0]
        is_within = ((limits[:, 0] <= states) & (states <= limits[:, 1])).all(axis=1)
        points.append(model.points(theta, scheduler.at(theta).row_drive, states)[:, is_within])
    nodes = [model.equations.graph.of(z) for z in arguments]
    values = evaluate(model.equations.graph, nodes, np.hstack(points))
    sizes = {z: values[node].max(initial=0) for z, node in zip(arguments, nodes, strict=True)}
    # Few distinct widths, since each is compiled.
    return model.softened({z: 2.0 ** round(np.log2(WIDTH * size)) for z, size in sizes.items() if 0 < size < np.inf})


def _kinked_roots(tree: Tree) -> Iterator[Tree]:
    """Their arguments. Without a kink, 0 is the edge of the model's domain, which the search must see."""
    if isinstance(tree, tuple):
        if exponent_of_root(tree) and _is_never_negative(tree[1]):
            yield tree[1]
        for operand in tree[1:]:
            yield from _kinked_roots(operand)


def _is_never_negative(tree: Tree) -> bool:
    """Or it has such a factor."""
    match tree:
        case ("abs", _) | ("max", _, 0.0) | ("max", 0.0, _):
            return True
        case ("*", *factors):
            return any(map(_is_never_negative, factors))
        case ("/", top, _):
            return _is_never_negative(top)
    return False
