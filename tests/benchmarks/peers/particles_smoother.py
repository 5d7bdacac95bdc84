"""Time the `particles` library's filter and its two smoothers on Example 3, used as fast as it allows.

Its densities are replaced by plain numpy, and it resamples systematically. Both favour it.
"""

import json
import statistics
import time

import numpy as np
import particles
from particles import distributions, state_space_models

SAMPLES, PARTICLES, TRAJECTORIES, REPEATS = 1000, 2500, 100, 5
NOISE = 0.1
LOG_PEAK = -0.5 * np.log(2 * np.pi * NOISE**2)
RNG = np.random.default_rng(0)
INPUTS = RNG.choice([-1.0, 1.0], SAMPLES)


def mean_after(t, state):
    return 1 / (2 + state * state) + INPUTS[t]


class Plant(state_space_models.StateSpaceModel):
    def PX0(self):
        return distributions.Normal(mean_after(0, 0.0), NOISE)

    def upper_bound_log_pt(self, t):
        return LOG_PEAK


class Filter(state_space_models.Bootstrap):
    def M(self, t, previous):
        return RNG.normal(mean_after(t, previous), NOISE)

    def logG(self, t, previous, state):
        return -0.5 * (self.data[t] - 0.8 * state * state) ** 2

    def logpt(self, t, previous, state):
        return LOG_PEAK - 0.5 * ((state - mean_after(t, previous)) / NOISE) ** 2


def seconds(smoother):
    state, outputs = 0.0, []
    for t in range(SAMPLES):
        state = RNG.normal(mean_after(t, state), NOISE)
        outputs.append(RNG.normal(0.8 * state**2))
    start = time.perf_counter()
    run = particles.SMC(fk=Filter(Plant(), np.array(outputs)), N=PARTICLES, ESSrmin=1, store_history=True)
    run.run()
    getattr(run.hist, f"backward_sampling_{smoother}")(TRAJECTORIES)
    return time.perf_counter() - start


print(json.dumps({name: statistics.median(seconds(name) for _ in range(REPEATS)) for name in ("reject", "mcmc")}))
