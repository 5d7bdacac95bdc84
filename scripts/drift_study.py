"""Fit records that have a disturbance, and design their next experiments, with it and without it."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.io.config.drift_study import DriftJob
from oedflow.papers.drift.study import run_study
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    write_json(snakemake.output[0], run_study(DriftJob.model_validate_json(snakemake.params.job)))
