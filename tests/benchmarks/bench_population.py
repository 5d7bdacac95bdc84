"""Individuals who vary: first-order designs beside PopED's recorded times, and fits at ten times the size."""

import numpy as np
import pandas as pd
from bench_protocols import designs, first_run
from harness import Row, seconds

from models import config_of
from oedflow import api
from population_cases import DAILY, DAILY_CASE, EIGHT_TIMES, WARFARIN, WARFARIN_ADDITIVE

RECORDED = {
    "Warfarin, eight times": (WARFARIN_ADDITIVE, EIGHT_TIMES, 21.0),
    "Daily doses, five times": (DAILY, DAILY_CASE, 34.0),
}
"""PopED needs R, so its CPU seconds are from an earlier run. Of a range, this is the least."""
TIMES = [0, 0.5, 1, 2, 6, 24, 36, 72, 120]


def run():
    for task, (model, case, theirs) in RECORDED.items():
        found, taken = designs(model, case)
        spread = np.ptp([each.summary["log_det"] for each in found])
        note = f"Five seeds' log dets span {spread:.1g}"
        yield Row(task, taken, "PopED, recorded", theirs, 20, note, sound=spread < 1e-4)
        yield first_run(task, model, case)
    config = api.load(config_of(WARFARIN_ADDITIVE, EIGHT_TIMES.replace("linearised", "auto")))
    yield Row("Warfarin, by the true information", seconds(lambda: api.design(config, "c"), repeats=1))
    config, before = api.load(config_of(WARFARIN)), np.inf
    for count in (100, 1000):
        times = np.tile(TIMES, count)
        plan = {"experiment": np.repeat(range(count), len(TIMES)), "time": times, "pill": 70 * (times == 0)}
        data = api.simulate(config, "c", pd.DataFrame(plan | {"measure": np.where(times > 0, "conc", "")}))
        taken = seconds(lambda data=data: api.fit(config, "c", data), repeats=1, warm_up=count == 100)
        yield Row(f"Fit of {count:,} subjects", taken, sound=taken < 12 * before)
        before = taken
