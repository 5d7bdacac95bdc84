"""Design the input of one dynamic case."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.io.config.root import Job
from oedflow.io.tables.table import write_design
from oedflow.optimise.sequence.design import design_dynamic
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = Job.model_validate_json(snakemake.params.job)
    design = design_dynamic(SequenceProblem.of(job))
    write_design(snakemake.output.design, job.model.inputs, design.inputs, job.model.sample_time)
    write_design(snakemake.output.baseline, job.model.inputs, design.baseline, job.model.sample_time)
    write_json(snakemake.output.summary, design.summary)
