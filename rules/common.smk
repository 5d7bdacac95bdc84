"""What every rule file uses: the checked config and the lists of targets."""

import sys
from pathlib import Path

from oedflow.pipeline import jobs
from oedflow.pipeline.choice import chosen_path, runnable_config
from oedflow.errors import UserError
from oedflow.sources import fingerprint

ROOT = Path(workflow.basedir)

with jobs.ending_on_mistakes():
    CONFIG_PATH = chosen_path(ROOT / "config/config.yaml", workflow.config_settings.configfiles)
    CONFIG = runnable_config(CONFIG_PATH, workflow.config_settings.config)
    RECORDS = jobs.records_start()

# Each rule file adds its own paths.
RESULTS = []
FIGURES = []  # everything under figures/
STORED = []  # the results that the figures are drawn from, which the regression checks keep
CLAIMS = []  # one file for each section of the verdict page


def records(wildcards):
    """An input of each rule that starts from the config alone. Only now are the run's options known."""
    with jobs.ending_on_mistakes():
        if workflow.is_main_process and workflow.execution_settings and workflow.execution_settings.no_hooks:
            raise UserError("The workflow's hooks keep your edits to results safe. Remove --no-hooks.")
    return RECORDS


def code(script):
    """As a rule's parameter, it reruns the rule when the script or the part of lib/ that it imports changes."""
    return fingerprint(ROOT / "scripts" / f"{script}.py")


def figure(name):
    return multiext(f"figures/{name}", ".png", ".pdf")


def table(name):
    return multiext(f"figures/{name}", ".md", ".csv", ".tex")
