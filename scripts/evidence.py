"""Check one dynamic design by simulated fits, and complete its summary."""

from typing import TYPE_CHECKING

from oedflow.files import read_json, write_json
from oedflow.inference.evidence import gather_evidence
from oedflow.io.config.root import Job
from oedflow.io.tables.table import read_table
from oedflow.optimise.sequence.problem import SequenceProblem
from oedflow.pipeline.jobs import logged
from oedflow.progress import LOG

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    job = Job.model_validate_json(snakemake.params.job)
    design, baseline = (
        read_table(path, job.model.inputs).inputs for path in (snakemake.input.design, snakemake.input.baseline)
    )
    summary, details = gather_evidence(SequenceProblem.of(job), read_json(snakemake.input.summary), design, baseline)
    write_json(snakemake.output.details, details)
    write_json(snakemake.output.summary, summary)
    for warning in summary["warnings"]:
        LOG.warning(warning)
