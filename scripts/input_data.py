"""Generate the data set of Example 1."""

from typing import TYPE_CHECKING

from oedflow.config.replication import BaselineJob
from oedflow.config.tables import write_design
from oedflow.jobs import logged
from oedflow.replication.normality import generate_data

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = BaselineJob.model_validate_json(snakemake.params.job)
    write_design(snakemake.output[0], [*job.model.inputs, *job.model.outputs], generate_data(job))
