"""How the cost of a fit grows with rows and with experiments, each of which has its own start."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Row, seconds

from models import config_of
from oedflow import api

LAG = """{parameters: {k: 0.5, gain: 2, x0: {value: 1, per: experiment}%s}, inputs: {u: {%s}},
    states: {x: {rate: k*(gain*u - x)%s, initial: x0}}, outputs: {y: {mean: x, noise: 0.1}}}"""
MODELS = {
    "linear": LAG % ("", "", ""),
    "nonlinear": LAG % ("", "", " - 0.1*x^3"),
    "dead time": LAG % (", lag: {value: 0.37, bounds: [0, 2]}", "delay: lag", ""),
    "process noise": LAG % ("", "", ", noise: 0.1"),
}
SIZES = {"10,000 rows": [(1, 1000), (1, 10_000)], "1,000 experiments of 20 rows": [(100, 20), (1000, 20)]}
MOST_GROWTH = 15


def records(config, experiments, rows):
    times = np.cumsum(np.random.default_rng(0).exponential(0.7, (experiments, rows)), axis=1)
    times = (times - times[:, :1]).ravel()
    plan = pd.DataFrame({"experiment": np.repeat(np.arange(experiments), rows), "time": times, "u": times // 4 % 2})
    return api.simulate(config, "c", plan)


def run():
    for name, model in MODELS.items():
        config = config_of(model)
        api.fit(config, "c", records(config, 2, 20))
        for size, shapes in SIZES.items():
            fits = (partial(api.fit, config, "c", records(config, *shape)) for shape in shapes)
            small, large = (seconds(fit, repeats=1, warm_up=False) for fit in fits)
            note = f"{large / small:.1f} times as long as a tenth of that"
            yield Row(f"Fit, {name}: {size}", large, note=note, sound=large < MOST_GROWTH * small)
