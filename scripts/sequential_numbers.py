"""Reduce the studies to the numbers that the sequential-design paper's tables, figures and claims show."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.papers.el_abiad.numbers import paper_numbers
from oedflow.pipeline.jobs import logged
from oedflow.sequential.comparison import Comparison
from oedflow.sequential.study_settings import SequentialPaper

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    paper = SequentialPaper.model_validate_json(snakemake.params.paper)
    studies = dict(zip(paper.study_names(), map(Comparison.read, snakemake.input), strict=True))
    write_json(snakemake.output[0], paper_numbers(paper, studies, snakemake.params.titles))
