"""Run estimator (6) many times on one data set, and test the results for normality."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.io.config.input_paper import BaselineJob
from oedflow.io.tables.table import read_table
from oedflow.papers.valenzuela.normality import study_normality
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = BaselineJob.model_validate_json(snakemake.params.job)
    data = read_table(snakemake.input[0], job.model.inputs, list(job.model.outputs))
    write_json(snakemake.output[0], study_normality(job, data.inputs, data.outputs, snakemake.params.realisations))
