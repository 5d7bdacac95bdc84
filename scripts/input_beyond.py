"""Set the paper's designs beside ours, in a figure and a table."""

from typing import TYPE_CHECKING

from oedflow.papers.valenzuela.beyond import FittedDesign, beyond_figure, beyond_rows
from oedflow.pipeline.jobs import logged
from oedflow.report.style import save
from oedflow.report.tables import save_table

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    outcomes = list(map(FittedDesign.read, snakemake.input.summaries, snakemake.input.details, strict=False))
    pairs = dict(zip(snakemake.params.titles, zip(outcomes[::2], outcomes[1::2], strict=True), strict=True))
    save(beyond_figure(pairs), snakemake.output.figure)
    save_table(beyond_rows(pairs), snakemake.output.table, labels=2)
