"""How often 95% intervals hold under disturbances that the model leaves out, and what they cost."""

import time
from itertools import product
from unittest.mock import patch

import numpy as np
from harness import Row

from disturbed_plants import DISTURBANCES, PLANTS, covered, record, two_steps
from models import config_of, listed
from oedflow import api
from oedflow.inference import conclusion
from oedflow.inference.errors import Errors

RECORDS = 200
FIRST_SEED = 2000
"""The method's settings were chosen with lower seeds, and without the heater and the valve."""


def timed_fits(config, records):
    """The summaries, the seconds of the fits themselves, and those of their diagnostics and intervals."""
    spent = []

    def counted(function):
        def wrapper(*arguments):
            start = time.process_time()
            result = function(*arguments)
            spent.append(time.process_time() - start)
            return result

        return wrapper

    api.fit(config, "c", records[0][:300])  # Compiles.
    with (
        patch.object(conclusion, "assess_errors", counted(conclusion.assess_errors)),
        patch.object(Errors, "intervals", counted(Errors.intervals)),
    ):
        start = time.process_time()
        summaries = [api.fit(config, "c", each).summary for each in records]
    return summaries, (time.process_time() - start - sum(spent)) / len(records), sum(spent) / len(records)


def run():
    for name, plant in PLANTS.items():
        config = api.load(config_of(plant.model))
        for kind in DISTURBANCES:
            inputs = two_steps(plant) if kind == "weak drift" else None
            records = [record(plant, kind, FIRST_SEED + k, inputs) for k in range(RECORDS)]
            summaries, fit, rest = timed_fits(config, records)
            least = np.mean([covered(each, plant.truth) for each in summaries], axis=0).min()
            reported = np.mean([not each["residuals"]["y"]["white"] for each in summaries])
            errors = [[listed(own, "standard_errors") for own in (each, each["plain"])] for each in summaries]
            widening = np.nanmedian(np.divide(*np.array(errors, float).swapaxes(0, 1)))  # None if undetermined.
            note = f"least coverage {least:.1%}; {reported:.1%} disturbed; errors × {widening:.2f}"
            is_sound = least >= 0.9 and (kind != "none" or (reported <= 0.05 and abs(widening - 1) <= 0.1))
            yield Row(f"Errors of {name}, {kind}", rest, "the fit itself", fit, 0.5, note, is_sound)
    for name, rows in product(("lag", "resonance"), (10_000, 100_000)):
        plant = PLANTS[name]._replace(samples=rows)
        _, fit, rest = timed_fits(config_of(plant.model), [record(plant, "AR(1) drift", 0)])
        yield Row(f"Errors of {name}, {rows:,} rows", rest, "the fit itself", fit, 0.5)
