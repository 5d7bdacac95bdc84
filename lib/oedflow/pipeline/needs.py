"""The memory and time that a cluster should reserve for a case. Both are generous upper bounds."""

import math
from typing import NamedTuple

from oedflow.estimators.settings import FfbsiEstimator
from oedflow.io.config.root import Job
from oedflow.optimise.gpo.settings import GpoSearch

_BASE_MEGABYTES = 1000
_BASE_MINUTES = 15
_DISTINCT_PROTOCOLS, _SIZES_TRIED = 4, 8


class Needs(NamedTuple):
    megabytes: int
    minutes: int


def needs(job: Job) -> Needs:
    case, model, samples = job.case, job.model, job.case.rows
    width = (len(model.states) + len(model.outputs)) * (1 + len(model.parameters))
    numbers = 200.0 * samples * width
    work = max(1.0, samples / 1000) * max(1.0, width / 20)
    if isinstance(case.estimator, FfbsiEstimator):
        numbers += 2 * case.estimator.particles * samples * (len(model.states) + 1)
        work *= max(1.0, case.estimator.particles / 2500) * case.estimator.repeats
    if isinstance(case.search, GpoSearch):
        work *= max(1.0, case.search.iterations / 500)
    else:
        work *= max(1.0, case.search.effort)
    work *= min(case.experiments, _DISTINCT_PROTOCOLS) * (_SIZES_TRIED if case.precision else 1)
    return Needs(_BASE_MEGABYTES + math.ceil(8e-6 * numbers), math.ceil(_BASE_MINUTES * work))
