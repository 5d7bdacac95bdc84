"""Design one case, and gather the evidence for it."""

from typing import TYPE_CHECKING

from oedflow import operations
from oedflow.files import write_json
from oedflow.io.build import build_problem
from oedflow.io.config.root import Job
from oedflow.io.records import as_columns
from oedflow.io.tables.table import write_table
from oedflow.pipeline.jobs import logged
from oedflow.progress import LOG
from oedflow.results import as_mapping

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job, output = Job.model_validate_json(snakemake.params.job), snakemake.output
    problem = build_problem(job)
    design = operations.design(problem)
    write_json(output.search, as_mapping(design.summary))
    design = operations.with_evidence(problem, design)
    write_table(output.design, as_columns(job.model, design.experiments))
    write_table(output.baseline, as_columns(job.model, design.baseline or [design.experiments[0].without_rows()]))
    write_json(output.details, as_mapping(design.details))
    write_json(output.summary, as_mapping(design.summary))
    for warning in design.summary.warnings:
        LOG.warning(warning)
