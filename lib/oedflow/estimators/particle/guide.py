"""How the particle filter differentiates its particles.

A particle's path x_{t+1} = f(x_t) + σ ε_t can be moved with θ in any way, so long as its noise ε moves to
match; every such way gives a valid score. Holding ε fixed is the path derivative, which is noisy for sharp
measurements and slow systems. Holding x fixed is Fisher's identity, which is noisy for weak process noise and
fails without it. Between them lies the way of least variance: the shift v of the noise that minimises |v|²
plus the squared standardised change of the outputs. That is a linear-quadratic control problem, solved here
for each data set along states from a pilot filter. A poor solution costs variance, not consistency.
"""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.elementary import finite_or_zero
from oedflow.engine.elimination import eliminate
from oedflow.engine.jit import helper, kernel
from oedflow.engine.lanes import (
    MEAN,
    SD,
    VALUE,
    Functions,
    call,
    fill_rows,
    load_states,
    new_frame,
    new_move,
    new_result,
)
from oedflow.experiment.schedule import UNMEASURED


@kernel
def solve_guide(
    model: Functions, theta: Floats, drive: Floats, rows: Integers, measured: np.ndarray, states: Floats
) -> Floats:
    """The gains K in v = −K (D; I), where D is the state's derivative, by the Riccati recursion.

    `states` has shape (steps, n, draws). There is one (n, n + p) gain for the initial state, and one for every
    step. `cost` has the same shape: the quadratic and linear parts of the cost to go.
    """
    n, width, draws = model.states, model.states + model.parameters, states.shape[2]
    gains, cost = np.zeros((1 + len(rows), n, width)), np.zeros((n, width))
    frame, move, seen = new_frame(model, theta), new_move(model), new_result(model, model.outputs)
    ahead = np.empty((n, width, draws))
    for step in range(len(rows) - 1, -1, -1):
        fill_rows(frame, n, drive[step])
        load_states(frame, states[step], 0)
        call(model.transition_derivatives, frame, move, draws)
        _steer(move, draws, cost, gains[1 + step])
        _pull_back(move, ahead, cost)
        if rows[step] == UNMEASURED:
            continue
        call(model.output_derivatives, frame, seen, draws)
        for j in range(model.outputs):
            for i in range(n if measured[rows[step], j] else 0):
                for c in range(width):
                    for k in range(draws):
                        change = seen[1 + i, MEAN, j, k] * seen[1 + c, MEAN, j, k] / seen[VALUE, SD, j, k] ** 2
                        cost[i, c] += finite_or_zero(change) / draws
    start = new_result(model, n)
    call(model.initial, frame, start, draws)
    _steer(start, draws, cost, gains[0])
    return gains


@helper
def _steer(law: Floats, draws: int, cost: Floats, gain: Floats) -> None:
    """gain = (I + σᵀ Π σ)⁻¹ σᵀ cost, and the cost that remains with that shift."""
    n, width = cost.shape
    noise, system, weighted = np.zeros((n, n)), np.eye(n, n + width), np.zeros((n, width))
    for i in range(n):
        for band in range(min(law.shape[1] - SD, i + 1)):
            for k in range(draws):
                noise[i, i - band] += finite_or_zero(law[VALUE, SD + band, i, k]) / draws
            for c in range(width):
                weighted[i - band, c] += noise[i, i - band] * cost[i, c]
    for i in range(n):
        for c in range(width):
            system[i, n + c] = weighted[i, c]
        for j in range(n):
            for k in range(j, min(j + law.shape[1] - SD, n)):
                system[i, j] += weighted[i, k] * noise[k, j]
    eliminate(system, 0, n)
    for j in range(n):
        for c in range(width):
            gain[j, c] = finite_or_zero(system[j, n + c])
            for i in range(n):
                cost[i, c] -= weighted[j, i] * gain[j, c]


@helper
def _pull_back(move: Floats, ahead: Floats, cost: Floats) -> None:
    """The cost before a move, averaged over the draws."""
    n, width, draws = ahead.shape
    for i in range(n):
        for c in range(width):
            for k in range(draws):
                ahead[i, c, k] = cost[i, c] if c >= n else 0.0
                for j in range(n):
                    ahead[i, c, k] += 0.5 * (cost[i, j] + cost[j, i]) * move[1 + c, MEAN, j, k]
    for i in range(n):
        for c in range(width):
            mean = 0.0
            for j in range(n):
                for k in range(draws):
                    mean += move[1 + i, MEAN, j, k] * ahead[j, c, k]
            cost[i, c] = finite_or_zero(mean / draws)
