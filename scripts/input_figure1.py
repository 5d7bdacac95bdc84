"""Draw Figure 1: the distribution of estimator (6)."""

from typing import TYPE_CHECKING

from oedflow.files import read_json
from oedflow.papers.valenzuela.figures import normality_figure
from oedflow.pipeline.jobs import logged
from oedflow.report.style import save

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    save(normality_figure(read_json(snakemake.input[0])["standardised"]), snakemake.output)
