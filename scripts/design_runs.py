"""Design the runs of one regression case."""

from typing import TYPE_CHECKING

from oedflow.config.root import Job
from oedflow.config.tables import write_design
from oedflow.files import write_json
from oedflow.jobs import logged
from oedflow.model.model import Model
from oedflow.search.regression import design_regression

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = Job.model_validate_json(snakemake.params.job)
    runs, summary = design_regression(job, Model(job.model))
    write_design(snakemake.output.design, job.model.inputs, runs)
    write_json(snakemake.output.summary, summary)
