"""Draw Figure 3: the course of the search."""

from typing import TYPE_CHECKING

from oedflow.files import read_json
from oedflow.papers.valenzuela.figures import search_figure
from oedflow.pipeline.jobs import logged
from oedflow.report.style import save

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    search = read_json(snakemake.input[0])["search"]
    save(search_figure(search["scores"], search["peaks"]), snakemake.output)
