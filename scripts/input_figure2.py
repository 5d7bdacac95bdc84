"""Draw Figure 2: the input that the search found."""

from typing import TYPE_CHECKING

import pandas as pd

from oedflow.papers.valenzuela.figures import input_figure
from oedflow.pipeline.jobs import logged
from oedflow.report.style import save

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    save(input_figure(pd.read_csv(snakemake.input[0]).iloc[:, 0], snakemake.params.levels), snakemake.output)
