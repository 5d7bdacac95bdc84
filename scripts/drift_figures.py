"""Show the drift study in a figure and a table."""

from typing import TYPE_CHECKING

from oedflow.files import read_json
from oedflow.papers.drift.figures import drift_figure, drift_rows
from oedflow.pipeline.jobs import logged
from oedflow.report.style import save
from oedflow.report.tables import save_table

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    study = read_json(snakemake.input[0])
    save(drift_figure(study), snakemake.output.figure)
    save_table(drift_rows(study), snakemake.output.table, labels=1)
