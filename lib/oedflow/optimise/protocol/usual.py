"""What people do now: even or logarithmic spacing of samples, a factorial of the constants, and steps or a PRBS."""

import numpy as np

from oedflow.arrays import Floats, Integers
from oedflow.experiment.constraints import InputSpec
from oedflow.experiment.protocols import Protocol, ProtocolSpace, Samples
from oedflow.experiment.region import Region
from oedflow.experiment.signals import SHAPE_SETTINGS, SIGNALS
from oedflow.optimise.protocol.search import Search
from oedflow.optimise.runs.design import farthest_points

_DECADES = (1, 2, 3)
_FEWEST_STEPS, _TUNED = 6, 64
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
    is_several = min(space.experiments, space.groups) > 1
    if factorials and (is_several or not np.array_equal(factorials[0][0].settings, design[0].settings)):
        found["factorial" if is_several else "the best constant inputs"] = best(factorials)
    are_runs = space.spec.is_closed_form and not space.spec.is_continuous and space.controls.has_choice
    if are_runs and (even := _best_of(search, _sweeps(search))) is not None:
        found["evenly spaced"] = [Protocol(even, space.even_samples, space.experiments)]
    has_choice = space.controls.region.high > space.controls.region.low
    if max((has_choice[place].sum() for place in space.controls.places.values()), default=0) >= _FEWEST_STEPS:
        for name in ("steps", "PRBS"):
            if (settings := _best_of(search, _signals(search, name))) is not None:
                found[name] = best([[Protocol(settings, samples, space.experiments)] for samples in spacings])
    return found


def _best_of(search: Search, settings: Floats) -> Floats | None:
    """Of those that are admissible, for every experiment alike."""
    aim = search.aim.rough
    if not len(settings := settings[search.guard.admits(settings)]):
        return None
    values = aim.value(aim.base + aim.space.experiments * aim.informations(settings, aim.space.even_samples))
    return np.asarray(settings[values.argmax()])


def _signals(search: Search, name: str) -> Floats:
    """Of any timing, half of them over the inputs' whole ranges."""
    controls, rng = search.aim.space.controls, search.rng
    settings = np.empty((_TUNED, controls.size))
    for position, (key, place) in enumerate(controls.places.items()):
        (low, high), ends = controls.usual(key), np.sort(rng.random((2, _TUNED)), axis=0)
        ends[:, ::2] = [[0], [1]]
        unit = SIGNALS[name](rng.random((SHAPE_SETTINGS, _TUNED)), place.stop - place.start, position)
        settings[:, place] = (low + (high - low) * (ends[0] + (ends[1] - ends[0]) * unit)).T
    return controls.nearest(settings)


def _sweeps(search: Search) -> Floats:
    """For runs that have no order: each factor's values are evenly spaced, and paired with the others' at random."""
    controls = search.aim.space.controls
    settings = np.empty((_TUNED, controls.size))
    for position, (key, place) in enumerate(controls.places.items()):
        values = np.tile(np.linspace(*controls.usual(key), place.stop - place.start), (_TUNED, 1))
        settings[:, place] = search.rng.permuted(values, axis=1) if position else values
    return controls.nearest(settings)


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
            settings = np.array([_best_of(search, settings)])
        elif len(settings) > distinct:
            if levels == 5 and found:
                continue
            settings = farthest_points(controls.region, settings, settings[-1:], distinct - 1)
        found.append((settings, (space.experiments + np.arange(len(settings))) // len(settings)))
    return found
