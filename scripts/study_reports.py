"""Draw and tabulate each study."""

from typing import TYPE_CHECKING

from oedflow.files import read_json
from oedflow.pipeline.jobs import logged
from oedflow.report.study_figures import convergence_figure, study_table
from oedflow.report.style import save
from oedflow.report.tables import save_table

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    for path, figure, table in zip(snakemake.input, snakemake.output.figures, snakemake.output.tables, strict=True):
        summary = read_json(path)
        save(convergence_figure(summary), [figure])
        save_table(study_table(summary), [table])
