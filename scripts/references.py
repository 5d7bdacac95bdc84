"""Store the results that the figures are drawn from, for the regression checks."""

import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from oedflow.files import read_json, write_text
from oedflow.pipeline.jobs import logged

if TYPE_CHECKING:
    from snakemake.iocontainers import snakemake

with logged(snakemake):
    folder = Path(snakemake.params.folder)
    shutil.rmtree(folder, ignore_errors=True)
    for path in snakemake.input.stored:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / path)
    for path in folder.rglob("*.json"):  # One key a line, less the predicted response, which no figure shows.
        content = {key: value for key, value in read_json(path).items() if key != "response"}
        lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items()]
        write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
