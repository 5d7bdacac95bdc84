"""Score one baseline input by estimator (6) and by the truth."""

from typing import TYPE_CHECKING

from oedflow.files import write_json
from oedflow.io.config.input_paper import BaselineJob
from oedflow.papers.valenzuela.baselines import score_baseline
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    write_json(snakemake.output[0], score_baseline(BaselineJob.model_validate_json(snakemake.params.job)))
