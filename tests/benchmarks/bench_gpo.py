"""GPO's own cost and the quality of its designs, against a george loop that refits at every iteration.

Both maximise a stand-in for Example 3, Case 3 that costs nothing and whose true value is known: the log det
of a quadratic regression's information under the weights on four levels, plus noise as large as estimator
(6)'s.
"""

import time

import george
import numpy as np
from george import kernels
from harness import Row
from scipy.optimize import minimize

from oedflow.estimates import Estimate
from oedflow.experiment.constraints import InputSpec
from oedflow.optimise.gpo.family import Family
from oedflow.optimise.gpo.search import expected_improvement, maximise
from oedflow.optimise.gpo.settings import GpoSearch
from oedflow.seeds import generator

SETTINGS = GpoSearch(method="gpo")
SEEDS = 10
LEVELS = [-1, -1 / 3, 1 / 3, 1]
FAMILY = Family("markov", 1, {"u": InputSpec(levels=LEVELS)}, 1000)
FEATURES = np.vander(LEVELS, 3)
NOISE = 0.1


def truth(weights):
    return np.linalg.slogdet(FEATURES.T * weights @ FEATURES + 0.01 * np.eye(3))[1]


def score(weights, rng):
    return truth(weights) + NOISE * rng.standard_normal()


def ours(rng, settings=SETTINGS):
    return maximise(score, FAMILY, settings, rng).point


def plain_george(rng):
    """It fits one Matérn and not three, and warm-starts each fit, which both favour it."""
    points = FAMILY.random_points(SETTINGS.random_starts, rng)
    scores = np.array([score(point, rng) for point in points])
    kernel = 1.0 * kernels.Matern52Kernel(0.3, ndim=4) + kernels.ConstantKernel(-3.0, ndim=4)
    process = george.GP(kernel, mean=scores.mean(), fit_mean=True, white_noise=-3.0, fit_white_noise=True)
    while True:
        process.compute(points)
        fit = minimize(
            process.nll,
            process.get_parameter_vector(),
            args=(scores,),
            jac=process.grad_nll,
            method="L-BFGS-B",
            bounds=[(-20, 20), *[(-10, 5)] * 4],
            options={"ftol": 1e-6},
        )
        process.set_parameter_vector(fit.x)
        means = process.predict(scores, points, return_cov=False)
        near_peak = FAMILY.project(points[means.argmax()] + 0.03 * rng.standard_normal((250, 4)))
        candidates = np.vstack([FAMILY.random_points(250, rng), near_peak])
        mean, variance = process.predict(scores, candidates, return_var=True)
        if len(points) == SETTINGS.iterations:
            return candidates[mean.argmax()]
        gain = expected_improvement(mean, np.sqrt(np.maximum(variance, 1e-12)), means.max() + SETTINGS.xi)
        point = FAMILY.project(candidates[gain.argmax()] + rng.uniform(-SETTINGS.jitter, SETTINGS.jitter, 4))
        points, scores = np.vstack([points, point]), np.append(scores, score(point, rng))


def measure(search, seeds):
    """The mean time of a search, and how far its designs fall short of the best log det."""
    best = -minimize(lambda roots: -truth(roots**2 / (roots @ roots)), np.ones(4)).fun
    start = time.perf_counter()
    shortfalls = [best - truth(search(generator(seed, "benchmark"))) for seed in range(seeds)]
    return (time.perf_counter() - start) / seeds, Estimate.of(shortfalls)


def run():
    our_time, our_loss = measure(ours, SEEDS)
    their_time, their_loss = measure(plain_george, SEEDS)
    worse_by = our_loss - their_loss
    yield Row(
        "GPO's own cost, 500 iterations",
        our_time,
        "george, refitted at every iteration",
        their_time,
        target=5,
        note=f"log det short of the best over {SEEDS} seeds: {our_loss}, against {their_loss}",
        sound=worse_by.value <= 2 * worse_by.se,
    )
    long_time, long_loss = measure(lambda rng: ours(rng, GpoSearch(method="gpo", iterations=5000)), 2)
    yield Row("GPO's own cost, 5,000 iterations", long_time, note=f"log det short of the best: {long_loss}")
