"""Score one baseline input by estimator (6) and by the truth."""

from typing import TYPE_CHECKING

from oedflow.config.replication import BaselineJob
from oedflow.files import write_json
from oedflow.jobs import logged
from oedflow.replication.baselines import score_baseline

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    write_json(snakemake.output[0], score_baseline(BaselineJob.model_validate_json(snakemake.params.job)))
