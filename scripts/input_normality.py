"""Run estimator (6) many times on one data set, and test the results for normality."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.io.config.case import Case
from oedflow.io.config.input_paper import BaselineJob
from oedflow.io.records import read_experiments
from oedflow.papers.valenzuela.normality import study_normality
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = BaselineJob.model_validate_json(snakemake.params.job)
    (record,) = read_experiments(snakemake.input, job.model, Case(model=job.name), "data")
    write_json(snakemake.output[0], study_normality(job, record, snakemake.params.realisations))
