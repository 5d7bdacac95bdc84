"""Generate the data set of Example 1."""

from typing import TYPE_CHECKING

from oedflow.io.config.input_paper import BaselineJob
from oedflow.io.records import as_columns
from oedflow.io.tables.table import write_table
from oedflow.papers.valenzuela.normality import generate_data
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = BaselineJob.model_validate_json(snakemake.params.job)
    write_table(snakemake.output[0], as_columns(job.model, [generate_data(job)]))
