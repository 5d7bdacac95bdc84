"""What every rule file uses: the checked config and the lists of targets."""

import sys
from pathlib import Path

from oedflow import jobs
from oedflow.config.choice import chosen_config
from oedflow.errors import UserError
from oedflow.sources import fingerprint

ROOT = Path(workflow.basedir)

try:
    CONFIG = chosen_config(
        ROOT / "config/config.yaml", workflow.config_settings.configfiles, workflow.config_settings.config
    )
except UserError as error:
    print(f"Error: {error}", file=sys.stderr)
    sys.exit(jobs.MISTAKE)

RECORDS = jobs.records_start()  # an input of each rule that starts from the config alone

# Each rule file adds its own paths.
RESULTS = []
FIGURES = []  # everything under figures/
STORED = []  # the results that the figures are drawn from, which the regression checks keep
CLAIMS = []  # one file for each section of the verdict page


def code(script):
    """As a rule's parameter, it reruns the rule when the script or the part of lib/ that it imports changes."""
    return fingerprint(ROOT / "scripts" / f"{script}.py")


def figure(name):
    return multiext(f"figures/{name}", ".png", ".pdf")


def table(name):
    return multiext(f"figures/{name}", ".md", ".csv", ".tex")
