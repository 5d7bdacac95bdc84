"""Write Table I, and test each claim of the input-design paper."""

from typing import TYPE_CHECKING

import pandas as pd

from oedflow.files import read_json
from oedflow.io.config.input_paper import InputPaper
from oedflow.papers.valenzuela.findings import figure_claims, findings, read_scores, table_numbers, table_rows
from oedflow.pipeline.jobs import logged
from oedflow.report.tables import save_table

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    paper = InputPaper.model_validate_json(snakemake.params.paper)
    scores = dict(zip(snakemake.params.names, map(read_scores, snakemake.input.scores), strict=True))
    save_table(table_rows(paper.table, scores), snakemake.output.table, 2, table_numbers(paper.table, scores))
    shown = (pd.read_csv(snakemake.input.design).iloc[:, 0].to_numpy(), read_json(snakemake.input.search)["search"])
    findings(paper, scores, figure_claims(read_json(snakemake.input.normality), *shown)).write(snakemake.output.claims)
