"""How a lane of the adaptive integrator fares."""

from enum import IntEnum


class Status(IntEnum):
    """A lane's method while it runs, and then how it ended."""

    EXPLICIT = 0
    IMPLICIT = 1
    DONE = 2
    UNDEFINED = 3
    """At the start, the rates or their derivatives are not finite."""
    STALLED = 4
    """Its steps no longer move the time."""
    EXHAUSTED = 5
    JUMP = 6
