"""Draw the sequential-design paper's figures, and write its tables."""

from typing import TYPE_CHECKING

from oedflow.files import read_json
from oedflow.papers.el_abiad.claims import ensemble_table, extension_table, table_one
from oedflow.papers.el_abiad.figures import first_fit_figure, histogram_figure
from oedflow.pipeline.jobs import logged
from oedflow.report.study_figures import convergence_figure
from oedflow.report.style import save
from oedflow.report.tables import save_table

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    numbers, output = read_json(snakemake.input[0]), snakemake.output
    example = numbers["example"]
    save(convergence_figure(example["curves"]), output.convergence)
    save(histogram_figure(example["losses"], numbers["table_at"]), output.histograms)
    save(first_fit_figure(example["fit"]), output.fit)
    save_table(table_one(numbers), output.table)
    save_table(ensemble_table(numbers), output.ensemble)
    if numbers["extensions"]:
        save_table(extension_table(numbers), output.extension)
