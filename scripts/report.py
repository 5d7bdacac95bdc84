"""Write the page that shows every result."""

from typing import TYPE_CHECKING

from oedflow.pipeline.jobs import logged
from oedflow.report.page import write_report

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    write_report(snakemake.output[0], snakemake.params.contents)
