"""State the sequential-design paper's claims with our numbers."""

from typing import TYPE_CHECKING

from oedflow.files import read_json
from oedflow.papers.el_abiad.claims import findings
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    findings(read_json(snakemake.input[0])).write(snakemake.output[0])
