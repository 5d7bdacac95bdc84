"""What a case would not allow in experiments that someone else chose."""

from collections.abc import Iterator, Sequence

import numpy as np

from oedflow.experiment.experiment import Experiment, distinct_plans
from oedflow.experiment.protocols import ProtocolSpace

_TYPED = 1e-3
"""The share of a range by which a typed number may miss it."""


def breaches(space: ProtocolSpace, experiments: Sequence[Experiment]) -> list[str]:
    """A warning, if there are any."""
    distinct, kinds = distinct_plans(experiments)
    spaces = [space.of_arm(arm) for arm in space.arms] or [space]
    faults = [[list(_of_one(own, each)) for own in spaces] for each in distinct]
    closest = np.array([np.argmin([len(own) for own in each]) for each in faults])
    found = dict.fromkeys(*each[k] for each, k in zip(faults, closest, strict=True))
    sizes = np.bincount(closest[kinds], minlength=len(spaces))
    if space.arms and not (found or space.are_sizes_chosen or np.array_equal(sizes, space.sizes)):
        found[f"sizes of the groups, {', '.join(map(str, sizes))} for {', '.join(map(str, space.sizes))}"] = None
    if len(distinct) > (most := len(space.arms) or space.groups) and most < space.experiments:
        found[f"number of distinct protocols, {len(distinct)} for {most}"] = None
    if len(experiments) != space.experiments:
        found[f"number of experiments, {len(experiments)} for {space.experiments}"] = None
    return [f"The case does not allow this design's {'; '.join(found)}."] * bool(found)


def _of_one(space: ProtocolSpace, experiment: Experiment) -> Iterator[str]:
    controls, slack = space.controls, _TYPED * (space.end - space.start) / 10
    times = experiment.times - experiment.start + space.start
    if (count := int(experiment.measured.sum())) > space.measurements:
        yield f"{count} measurements in an experiment, for {space.measurements}"
    for j, name in enumerate(space.spec.outputs):
        own, series = times[experiment.measured[:, j]], [each for each in space.series if each.options[:, j].any()]
        listed = space.listed[space.listed_outputs[:, j]]
        windows = np.vstack([np.column_stack([listed, listed]), *(each.windows for each in series)])
        opened = np.searchsorted(np.sort(windows[:, 0]), own + slack) - np.searchsorted(
            np.sort(windows[:, 1]), own - slack
        )
        is_crowded = len(series) == 1 and not len(listed) and (np.diff(own) < series[0].gap * (1 - _TYPED)).any()
        if (opened == 0).any() or is_crowded:
            yield f"times for {name}"
    settings = np.zeros((1, controls.size))
    for name, place in controls.places.items():
        values, knots = experiment.inputs[:, list(space.spec.inputs).index(name)], space.profiles[name].knots
        if space.spec.inputs[name].dose:
            settings[0, place] = [values[np.abs(times - knot) <= slack].sum() for knot in knots]
        else:
            settings[0, place] = values[(np.searchsorted(times, knots + slack / 100) - 1).clip(min=0)]
    allowed = controls.nearest(settings)
    expected = controls.inputs(times + slack / 100, allowed)[..., 0]
    for name, place in controls.places.items():
        j, knots, width = list(space.spec.inputs).index(name), space.profiles[name].knots, np.ptp(controls.usual(name))
        gaps = np.abs(allowed - settings)[0, place][knots <= times[-1]]
        if space.spec.inputs[name].dose:
            stray = abs(experiment.inputs[:, j].sum() - settings[0, place].sum())
        else:
            stray = np.abs(expected - experiment.inputs)[:, j].max()
        if max(gaps.max(initial=0), stray) > _TYPED * width:
            yield name
