"""Replace the references of the regression checks with the current results and figures."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    folder = Path(snakemake.params.folder)
    shutil.rmtree(folder, ignore_errors=True)
    for path in snakemake.input:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path)
