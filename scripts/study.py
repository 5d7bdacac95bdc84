"""Simulate one study of the next-run rules."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.pipeline.jobs import logged
from oedflow.sequential.study import run_study
from oedflow.sequential.study_settings import StudyJob

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    comparison = run_study(StudyJob.model_validate_json(snakemake.params.job))
    comparison.write(snakemake.output.losses)
    write_json(snakemake.output.summary, comparison.summary())
