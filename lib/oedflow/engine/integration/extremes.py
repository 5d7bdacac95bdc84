"""The lowest and highest value that states and outputs take within an interval, and when."""

import math

from oedflow.arrays import Floats
from oedflow.engine.integration.explicit import set_clock
from oedflow.engine.integration.workspace import Workspace
from oedflow.engine.jit import hot
from oedflow.engine.lanes import EXTREME, HIGHEST, LOWEST, MEAN, TIME, call


@hot
def follow_extremes(space: Workspace, last_slope: Floats, lanes: int) -> None:
    """Over the step just tried, where it is accepted: on Hermite's cubic, with a parabola through each three points."""
    extremes, frame, step, error = space.extremes, space.rates.frame, space.course.step, space.verdict.error
    n, samples, found, watched = len(space.start), extremes.samples, extremes.found, extremes.watched
    pieces = len(samples) - 1
    for point in range(len(samples)):
        s = point / pieces
        shift, leaving, arriving = s * s * (3 - 2 * s), s * (1 - s) ** 2, s * s * (s - 1)
        for i in range(n):
            for lane in range(lanes):
                bend = leaving * space.slopes[0, i, lane] + arriving * last_slope[i, lane]
                change = space.trial[i, lane] - space.solution[i, lane]
                frame[i, lane] = space.solution[i, lane] + shift * change + step[lane] * bend
        if watched[-1] >= n:
            set_clock(space, s, lanes)
            call(extremes.output, frame, extremes.seen, lanes)
        for k in range(len(watched)):
            source = frame[watched[k]] if watched[k] < n else extremes.seen[MEAN, watched[k] - n]
            for lane in range(lanes):
                samples[point, k, lane] = source[lane]
    for k in range(len(watched)):
        for lane in range(lanes):
            if not (error[lane] <= 1 and space.verdict.cut[lane] == math.inf):
                continue
            for point in range(len(samples)):
                value, position = samples[point, k, lane], float(point)
                if 0 < point < pieces:
                    value, offset = _vertex(samples[point - 1, k, lane], value, samples[point + 1, k, lane])
                    position += offset
                for side in (LOWEST, HIGHEST):  # An undefined output leaves NaN, which nothing replaces.
                    best = found[side, EXTREME, k, lane]
                    if value != value or (value > best if side == HIGHEST else value < best):
                        found[side, EXTREME, k, lane] = value
                        found[side, TIME, k, lane] = space.course.elapsed[lane] + step[lane] * position / pieces


@hot
def _vertex(before: float, middle: float, after: float) -> tuple[float, float]:
    """The parabola's extreme and its offset from the middle, if that lies between the outer two; else the middle."""
    slope, curvature = (after - before) / 2, before + after - 2 * middle
    if abs(slope) < abs(curvature):
        return middle - slope * slope / (2 * curvature), -slope / curvature
    return middle, 0.0
