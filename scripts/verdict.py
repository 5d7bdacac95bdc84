"""Write the verdict page from each paper's claims."""

from typing import TYPE_CHECKING

from oedflow.files import write_text
from oedflow.pipeline.jobs import logged
from oedflow.report.claims import Findings
from oedflow.report.verdict import verdict_page

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    write_text(snakemake.output[0], verdict_page([Findings.read(path) for path in snakemake.input]))
