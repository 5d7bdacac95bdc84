"""Simulate one study of the next-run rules."""

from typing import TYPE_CHECKING

from oedflow.config.study import StudyJob
from oedflow.files import write_json
from oedflow.jobs import logged
from oedflow.sequential.study import run_study

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    comparison = run_study(StudyJob.model_validate_json(snakemake.params.job))
    comparison.write(snakemake.output.losses)
    write_json(snakemake.output.summary, comparison.summary())
