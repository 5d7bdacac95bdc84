"""Design the input of one dynamic case."""

from typing import TYPE_CHECKING

from oedflow.config.root import Job
from oedflow.config.tables import write_design
from oedflow.files import write_json
from oedflow.jobs import logged
from oedflow.search.design import design_dynamic
from oedflow.search.dynamic_problem import DynamicProblem

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = Job.model_validate_json(snakemake.params.job)
    design = design_dynamic(DynamicProblem.of(job))
    write_design(snakemake.output.design, job.model.inputs, design.inputs, job.model.sample_time)
    write_design(snakemake.output.baseline, job.model.inputs, design.baseline, job.model.sample_time)
    write_json(snakemake.output.summary, design.summary)
