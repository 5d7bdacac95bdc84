"""The extreme points of the stationary Markov processes of one order, which are prime cycles of a graph.

A word of n letters is an edge of the de Bruijn graph, from its first n - 1 letters to its last n - 1. A law
on words is stationary if as much of it flows into each node as out, and every such flow is a mixture of
cycles.
"""

from functools import cache
from itertools import islice

lazy import networkx

MAX_CYCLES = 500


@cache
def prime_cycles(letters: int, order: int) -> list[list[int]] | None:
    """Each cycle as its words, which are numbers in base `letters`; None if there are over MAX_CYCLES."""
    nodes = letters ** (order - 1)
    # A connected graph has at least edges - nodes + 1 cycles.
    if nodes * (letters - 1) + 1 > MAX_CYCLES:
        return None
    if nodes == 1:
        return [[word] for word in range(letters)]

    graph = networkx.DiGraph((word // letters, word % nodes) for word in range(nodes * letters))
    cycles = [
        sorted(node * letters + following % letters for node, following in zip(tour, [*tour[1:], tour[0]], strict=True))
        for tour in islice(networkx.simple_cycles(graph), MAX_CYCLES + 1)
    ]
    return sorted(cycles, key=lambda words: (len(words), words)) if len(cycles) <= MAX_CYCLES else None
