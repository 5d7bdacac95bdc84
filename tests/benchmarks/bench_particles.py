"""The estimators and a finished design, against the `particles` library, on Example 3."""

import numpy as np
from bench_gpo import SETTINGS, plain_george
from harness import Row, run_peer, seconds

from models import QUADRATIC, designed, experiment_of, model_of, white
from oedflow.estimators.choice import estimate_information
from oedflow.estimators.settings import FfbsiEstimator, GridEstimator, ParticleEstimator
from oedflow.papers.valenzuela.estimator6 import estimator6

ERROR = 0.01


def run():
    model, rng = model_of(QUADRATIC), np.random.default_rng(0)
    experiment = experiment_of(model, white(1000))
    peer = run_peer("particles_smoother.py", ["particles==0.4"], python="3.12")
    ours = seconds(lambda: estimator6(model, experiment, FfbsiEstimator(method="ffbsi"), rng), repeats=21)
    yield Row("Algorithms 1 and 2", ours, "particles, rejection", peer["reject"], 12)
    yield Row("Algorithms 1 and 2", ours, "particles, MCMC smoother", peer["mcmc"], 2)

    # The log det of a covariance from n normal draws in p dimensions has variance 2p/n.
    runs = 2 * len(model.parameters) / ERROR**2
    for settings, target in ((GridEstimator(method="grid"), 1000), (ParticleEstimator(method="particle"), 100)):

        def estimate(settings=settings):
            return estimate_information(model, experiment, settings, rng, error=ERROR)

        reached = estimate().log_det_se
        note = f"ours reached {reached:.1g}; theirs extrapolated to {runs:,.0f} runs"
        task = f"Log det to {ERROR}, {settings.method}"
        yield Row(
            task,
            seconds(estimate),
            "covariance of particles' scores",
            runs * peer["mcmc"],
            target,
            note,
            reached <= ERROR,
        )

    case = "{samples: 1000, inputs: {u: {levels: [-1, -1/3, 1/3, 1]}}}"
    theirs = SETTINGS.iterations * peer["reject"] + seconds(lambda: plain_george(rng), repeats=1, warm_up=False)
    ours = seconds(lambda: designed(QUADRATIC, case), repeats=3)
    note = f"theirs is {SETTINGS.iterations} times one run, plus the timed george loop"
    yield Row("Design of Example 3, Case 3", ours, "particles and george", theirs, 50, note)
