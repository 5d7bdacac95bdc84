"""What people do now: space their samples evenly or logarithmically, and vary their settings in a factorial."""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.protocols import Protocol, ProtocolSpace, Samples
from oedflow.experiment.region import Region
from oedflow.optimise.protocol.search import Search
from oedflow.optimise.runs.design import farthest_points

_DECADES = (1, 2, 3)
_MOST_POINTS, _MOST_PROTOCOLS = 2000, 32


def usual_designs(search: Search, design: list[Protocol]) -> dict[str, list[Protocol]]:
    """Each is the best of a few of its kind. The spacings have the design's own settings."""
    space, found = search.aim.space, {}

    def best(designs: list[list[Protocol]]) -> list[Protocol]:
        return max(designs, key=lambda each: search.aim.value(search.aim.total(each))) if designs[1:] else designs[0]

    def spaced(samples: Samples) -> list[Protocol]:
        return [each._replace(samples=samples) for each in design]

    if space.series:
        found["even spacing"] = spaced(space.even_samples)
        found["logarithmic spacing"] = best([spaced(_logarithmic(space, decades)) for decades in _DECADES])
    spacings = [each[0].samples for each in found.values()] or [space.even_samples]
    factorials = [
        [Protocol(settings, samples, int(copies)) for settings, copies in zip(*runs, strict=True)]
        for runs in (_factorials(search) if space.controls.has_choice else ())
        for samples in spacings
    ]
    if factorials:
        found["factorial" if min(space.experiments, space.groups) > 1 else "the best constant inputs"] = best(
            factorials
        )
    return found


def _logarithmic(space: ProtocolSpace, decades: int) -> Samples:
    return space.spread([np.geomspace(1, 10.0**-decades, each.size)[::-1] for each in space.series])


def _factorials(search: Search) -> list[tuple[Floats, Integers]]:
    """On two, three and five levels, less what breaks a constraint: the distinct settings, and the copies of each."""
    space, controls = search.aim.space, search.aim.space.controls
    factors = [
        InputSpec.model_construct(range=controls.usual(key), levels=each.levels) for key, each in controls.free.items()
    ]
    region, distinct = Region(factors), min(space.experiments, space.groups, _MOST_PROTOCOLS)
    found: list[tuple[Floats, Integers]] = []
    for levels in (2, 3, 5) if distinct > 1 else (5,):
        settings = np.unique(controls.held(region.grid(min(levels ** len(factors), _MOST_POINTS))), axis=0)
        if not len(settings := settings[search.guard.admits(settings)]):
            continue
        if distinct == 1:
            aim = search.aim.rough
            values = aim.value(aim.base + space.experiments * aim.informations(settings, space.even_samples))
            settings = settings[[values.argmax()]]
        elif len(settings) > distinct:
            if levels == 5 and found:
                continue
            settings = farthest_points(controls.region, settings, settings[-1:], distinct - 1)
        found.append((settings, (space.experiments + np.arange(len(settings))) // len(settings)))
    return found
