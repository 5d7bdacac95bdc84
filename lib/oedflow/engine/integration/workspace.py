"""The adaptive integrator's settings and memory.

A *solution* has shape (columns × states, LANES). Its first column is the states. Then come, as far as they are asked
for, their derivatives by each starting state and by each parameter.
"""

import math
from typing import NamedTuple

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.engine.integration.tableaux import BOGACKI_SHAMPINE, DORMAND_PRINCE, KENNEDY_CARPENTER, STAGES, Tableau
from oedflow.engine.lanes import Routine, aligned_rows
from oedflow.formulas.switches import Switch

LOOSE = 1e-3
"""From this tolerance up, a third-order method takes less work than a fifth-order one."""
ATTEMPTS = 4000
"""In one interval at a tolerance of 1. The limit grows as the steps shrink: to 100,000 at 1e-7."""


class Course(NamedTuple):
    """One number for each lane."""

    status: Floats
    origin: Floats
    """The caller's lane. Lanes that are still running are moved to the front."""
    elapsed: Floats
    step: Floats
    wanted: Floats
    """The step that the error allows, which a switch may cut short."""
    attempts: Floats
    steps: Floats
    """The attempts that were accepted."""
    stalls: Floats
    was_refused: Floats
    evidence: Floats
    """That the other method would be better. It is taken at 1."""
    longest: Floats
    """The longest step tried since the last test of stiffness. Those accepted may all be far from unstable."""
    met_jump: Floats
    """1 if an attempt has crossed a jump, and 2 if a step has."""


class Verdict(NamedTuple):
    """On the step just tried, for each lane."""

    error: Floats
    """Relative to the tolerance. A step is accepted only if this is at most 1, and so never if it is NaN."""
    cut: Floats
    """If finite, a switch refuses the step and asks for this one."""
    growth: Floats
    radius: Floats
    """A bound on the spectral radius of the Jacobian at the step's end."""


class Rates(NamedTuple):
    values: Routine
    derivatives: Routine
    rounding: Routine
    frame: Floats
    """The model's frame, and then the rates, which the switches' speeds need."""
    law: Floats


class Switches(NamedTuple):
    routine: Routine
    kinds: Integers
    knots: Floats
    offsets: Integers
    """Switch k has the knots from offsets[k] to offsets[k + 1]."""
    before: Floats
    """(3, switches, LANES): each one's argument, speed and rounding at the step's start."""
    after: Floats
    edges: Floats
    """(2, switches, LANES): the knots below and above `before`."""


class Extremes(NamedTuple):
    output: Routine
    seen: Floats
    watched: Integers
    """Indices among the states and then the outputs."""
    found: Floats
    """(2, 2, watched, LANES): for the low and the high side, the extreme and its time."""
    samples: Floats


class Workspace(NamedTuple):
    tolerance: float
    most_attempts: float
    clock: int
    movers: Integers
    explicit: Tableau
    implicit: Tableau
    work: Floats
    """One number: about how many slopes have been evaluated."""
    carried: Floats
    """The rows of all arrays that a lane keeps from step to step, starting with its course."""
    rates: Rates
    course: Course
    verdict: Verdict
    switches: Switches
    extremes: Extremes
    start: Floats
    solution: Floats
    peak: Floats
    """The largest size of each entry of the solution in this interval."""
    noise: Floats
    """Each state's rounding error in a unit of time."""
    direction: Floats
    """The power iteration's vector."""
    slopes: Floats
    """One solution's worth for each stage."""
    trial: Floats
    estimate: Floats
    factors: Floats
    scratch: Floats
    """(4, states, LANES)"""
    vectors: Floats
    """(6, LANES)"""


class Routines(NamedTuple):
    values: Routine
    derivatives: Routine
    rounding: Routine
    switches: Routine
    output: Routine


class FrameShape(NamedTuple):
    """What a flow must know of a model's frame."""

    sizes: tuple[int, int, int, int]
    """The numbers of states, channels, parameters and outputs."""
    clock: int
    """The row that takes the time within the interval, or -1 if no formula reads it."""
    movers: list[int]
    """The rows of the channels without which no state moves."""


def new_workspace(
    routines: Routines,
    layout: FrameShape,
    columns: int,
    tolerance: float,
    switches: list[Switch],
    watched: tuple[int, ...] = (),
) -> Workspace:
    n, m, p, outputs = layout.sizes
    rows, count = columns * n, len(switches)
    shapes = {
        "course": (len(Course._fields),),
        "frame": (2 * n + m + p,),
        "before": (3, count),
        "edges": (2, count),
        "found": (2, 2, len(watched)),
        **dict.fromkeys(["start", "noise", "direction"], (n,)),
        **dict.fromkeys(["solution", "peak"], (rows,)),
        "slopes": (STAGES, rows),
    }
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    block = aligned_rows(ends[-1])
    parts = np.split(block, ends[:-1])
    kept = {
        name: part.reshape(*shape, block.shape[1]) for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }
    knots = np.array([*switch.knots for switch in switches], dtype=float)
    offsets = np.cumsum([0, *(len(switch.knots) for switch in switches)])
    kinds = np.array([switch.kind for switch in switches], dtype=np.int64)
    return Workspace(
        tolerance=tolerance,
        most_attempts=ATTEMPTS * tolerance**-0.2,
        clock=layout.clock,
        movers=np.array(layout.movers, dtype=np.int64),
        explicit=BOGACKI_SHAMPINE if tolerance >= LOOSE else DORMAND_PRINCE,
        implicit=KENNEDY_CARPENTER,
        work=np.zeros(1),
        carried=block[: len(block) - (STAGES - 1) * rows],
        rates=Rates(*routines[:3], kept.pop("frame"), aligned_rows(1 + n + p, 2, n)),
        course=Course(*kept.pop("course")),
        verdict=Verdict(*aligned_rows(len(Verdict._fields))),
        switches=Switches(
            routines.switches, kinds, knots, offsets, kept.pop("before"), aligned_rows(3, count), kept.pop("edges")
        ),
        extremes=Extremes(
            routines.output,
            aligned_rows(2, outputs),
            np.array(watched, dtype=np.int64),
            kept.pop("found"),
            aligned_rows(5, len(watched)),
        ),
        trial=aligned_rows(rows),
        estimate=aligned_rows(rows),
        factors=aligned_rows(n, n),
        scratch=aligned_rows(4, n),
        vectors=aligned_rows(6),
        **kept,
    )
