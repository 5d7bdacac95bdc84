"""The parameters that `variation` adds to those that are written: each one's sd, and their correlations."""

import math
from collections.abc import Iterator, Mapping

from oedflow.errors import suggestion
from oedflow.formulas.parts import MOST_CORRELATED, Parameter, Variation
from oedflow.schema import Misplaced

MAX_VARYING = 10
LEAST_SHARE = 1e-3
"""Of the stated variation. At 0 the likelihood has no slope, so a fit could not leave it."""


def sd_name(parameter: str) -> str:
    return f"variation({parameter})"


def correlation_name(first: str, second: str) -> str:
    return f"correlation({first}, {second})"


def is_correlation(name: str) -> bool:
    return name.startswith("correlation(")


def is_added(name: str) -> bool:
    return name.endswith(")")


def varying(parameters: Mapping[str, Parameter]) -> dict[str, Variation]:
    return {name: entry.variation for name, entry in parameters.items() if entry.variation}


def correlated(parameters: Mapping[str, Parameter]) -> Iterator[tuple[str, str, float]]:
    for name, entry in varying(parameters).items():
        yield from ((name, other, value) for other, value in entry.correlation.items())


def added_parameters(parameters: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """Those that are to be estimated. A correlation is known if either of its variations is."""
    unknown = {name: entry for name, entry in varying(parameters).items() if not entry.known}
    sds = {
        sd_name(name): Parameter(value=entry.value, sd=entry.sd, bounds=(LEAST_SHARE * entry.value, math.inf))
        for name, entry in unknown.items()
    }
    return sds | {
        correlation_name(first, second): Parameter(value=value, bounds=(-MOST_CORRELATED, MOST_CORRELATED))
        for first, second, value in correlated(parameters)
        if first in unknown and second in unknown
    }


def check_correlations(parameters: Mapping[str, Parameter]) -> None:
    names = list(varying(parameters))
    matrix = [[float(row == column) for column in names] for row in names]
    pairs: set[frozenset[str]] = set()
    for first, second, value in correlated(parameters):
        keys = "parameters", first, "variation", "correlation", second
        if second == first or second not in names:
            others = [name for name in names if name != first]
            raise Misplaced(f"it must be another parameter with a variation. {suggestion(second, others)}", *keys)
        if (pair := frozenset([first, second])) in pairs:
            raise Misplaced("this pair is stated twice. Keep one", *keys)
        pairs.add(pair)
        i, j = names.index(first), names.index(second)
        matrix[i][j] = matrix[j][i] = value
    for k, pivot_row in enumerate(matrix):
        if pivot_row[k] < 1e-6:
            raise Misplaced("its correlations contradict the others. Lower them", "parameters", names[k], "variation")
        for row in matrix[k + 1 :]:
            row[:] = [own - row[k] / pivot_row[k] * other for own, other in zip(row, pivot_row, strict=True)]
