"""Design the runs of one regression case."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.io.config.root import Job
from oedflow.io.tables.table import write_design
from oedflow.model.model import Model
from oedflow.optimise.runs.design import design_regression
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = Job.model_validate_json(snakemake.params.job)
    runs, summary = design_regression(job, Model(job.model))
    write_design(snakemake.output.design, job.model.inputs, runs)
    write_json(snakemake.output.summary, summary)
