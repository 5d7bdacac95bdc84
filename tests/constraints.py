"""Random constraints on an input, and a check of them that shares no code with the search."""

import numpy as np
from hypothesis import strategies as st

TWO_INPUTS = """
parameters: {a: 0.7, b: 1, c: 0.3}
inputs: [u, v]
states:
  x: {next: a*x + b*u + c*v^2}
outputs:
  y: {mean: x, noise: 1}
"""
ANY_INPUT = st.builds(
    "{{{}, hold: {}{}}}".format,
    st.sampled_from(
        [
            "levels: [-1, 0, 0.5, 1]",
            "levels: [0.75, 0.25]",
            "range: [-1, 2]",
            "range: [0.1, 0.7]",
            "power: 0.3",
            "range: [-1, 2], power: 0.5",
            "range: [1, 3], power: 2",
            "range: [-3, -1], power: 2",
        ]
    ),
    st.sampled_from([1, 1, 2, 3, 7]),
    st.sampled_from(["", ", max_step: 1", ", max_step: 1.3"]),
)


def assert_obeys(job, batch):
    """Exactly, for a sequence (samples, inputs) or a batch of them."""
    for name, values in zip(job.model.inputs, batch.swapaxes(0, 1), strict=True):
        spec, steps = job.case.inputs[name], np.diff(values, axis=0)
        assert len(values) == job.case.samples
        assert not steps[np.arange(1, len(values)) % spec.hold > 0].any()
        assert spec.levels is None or np.isin(values, spec.levels).all()
        assert spec.range is None or spec.range[0] <= values.min() <= values.max() <= spec.range[1]
        assert spec.power is None or (np.mean(values**2, axis=0) <= spec.power).all()
        assert spec.max_step is None or (np.abs(steps) <= spec.max_step).all()
